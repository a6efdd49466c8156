//! The crate through its public interface.

mod codecs;
mod converting;
mod keyrings;
mod rendering;
mod vectors;

use rowcast_payload::{Codecs, Key, Keyring, MessageTypes};

const COMMON_PROTO: &str = r#"
    syntax = "proto3";
    package temporal.api.common.v1;
    import "google/protobuf/any.proto";
    import "google/protobuf/duration.proto";
    message Box { google.protobuf.Any any = 1; }
    message WorkflowExecution { string workflow_id = 1; string run_id = 2; }
    message Payload { message ExternalPayloadDetails { int64 size_bytes = 1; } }
    message RetryPolicy {
        google.protobuf.Duration initial_interval = 1;
        double backoff_coefficient = 2;
        int32 maximum_attempts = 4;
        repeated string non_retryable_error_types = 5;
    }
"#;

fn types() -> MessageTypes {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("common.proto"), COMMON_PROTO).unwrap();
    let mut compiler = protox::Compiler::new([folder.path()]).unwrap();
    MessageTypes::new()
        .with(
            &compiler
                .include_imports(true)
                .open_file("common.proto")
                .unwrap()
                .encode_file_descriptor_set(),
        )
        .unwrap()
}

/// Keys `old` and `new`, of which this one is active.
fn keyring(active: &str) -> Keyring {
    let mut keyring = Keyring::single("old", Key::from_bytes(&[1; 32]).unwrap());
    keyring.insert("new", Key::from_bytes(&[2; 32]).unwrap());
    keyring.activate(active).unwrap();
    keyring
}

fn encrypting(active: &str) -> Codecs {
    Codecs::new().encrypt(keyring(active))
}

//! The values of a payload's `encoding` metadata that this crate knows.

/// No value.
pub const NULL: &str = "binary/null";
/// Bytes, untouched.
pub const BYTES: &str = "binary/plain";
/// JSON text.
pub const JSON: &str = "json/plain";
/// A protobuf message. Its name is in the `messageType` metadata.
pub const PROTOBUF: &str = "binary/protobuf";
/// A protobuf message as JSON. Its name is in the `messageType` metadata.
pub const PROTOBUF_JSON: &str = "json/protobuf";
/// Another payload, under AES-256-GCM with the key that `encryption-key-id` names.
pub const ENCRYPTED: &str = "binary/encrypted";

/// Today's name for an encoding. The spellings of 2020 are read, and never written.
pub(crate) fn current(encoding: &str) -> &str {
    match encoding.trim() {
        "null" => NULL,
        "raw" => BYTES,
        "json" => JSON,
        "proto" | "protobuf" => PROTOBUF,
        "protobuf-json" => PROTOBUF_JSON,
        other => other,
    }
}

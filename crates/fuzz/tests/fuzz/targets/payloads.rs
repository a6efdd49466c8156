//! Payloads in each written form, and their layers.

use std::sync::LazyLock;

use rowcast_payload::{
    Codec, Codecs, Compression, Document, Form, Key, Keyring, Payload, Payloads, Renderer,
};
use rowcast_table::{DecodedPayload, Value};
use rowcast_testkit::proto::Message;
use serde_json::value::RawValue;

use super::rows::check_value;
use super::{Target, join};

const COMPRESSIONS: [Compression; 6] = [
    Compression::None,
    Compression::Zlib,
    Compression::Gzip,
    Compression::Zstd,
    Compression::Snappy,
    Compression::SnappyFramed,
];

/// With the key of `examples/sample-keyring.toml`, and a limit that a short input can reach.
pub(crate) static CODECS: LazyLock<Codecs> = LazyLock::new(|| {
    let key = Key::from_base64("wVRsK8Qq1QJvfe245sloWDeHQCJZea520yKdSH5C3fE=").unwrap();
    Codecs::new().encrypt(Keyring::single("sample", key)).max_bytes(1 << 20)
});

/// A document. The mode chooses the compression that its payloads then go through.
pub(crate) const PAYLOAD: Target = Target { name: "payload", run: payload, seeds };

fn payload(input: &[u8]) -> bool {
    let (&mode, bytes) = input.split_first().unwrap_or((&0, &[]));
    let codecs = CODECS.clone().compress(COMPRESSIONS[usize::from(mode) % COMPRESSIONS.len()]);
    let renderer = Renderer::new(codecs.clone());
    // The same bytes as what a layer holds.
    let _ = codecs.decode(Payload::new("binary/gzip", super::gzip(bytes)));
    let Ok((document, _)) = Document::recognise(bytes) else { return false };
    let _ = renderer.for_display(document.payloads().to_vec().into());
    for payload in document.payloads().iter().take(8) {
        assert_eq!(Payload::from_bytes(&payload.to_bytes()).as_ref(), Ok(payload));
        assert_eq!(Payload::from_json(payload.to_json().as_bytes()).as_ref(), Ok(payload));
        let rendering = renderer.render(payload);
        assert!(!rendering.to_string().contains(|c: char| c.is_control() && c != '\n'));
        serde_json::from_str::<&RawValue>(&rendering.to_json()).unwrap();
        check_value(&Value::from(DecodedPayload::new(&renderer, payload).json().ok()));

        let Ok(plain) = codecs.decode(payload.clone()) else { continue };
        if let Ok(encoded) = codecs.encode(plain.clone()) {
            assert_eq!(codecs.decode(encoded), Ok(plain));
        }
        if let Ok(migration) = codecs.migrate(payload.clone()) {
            assert_eq!(codecs.needs_migration(&migration.payload), Ok(false));
        }
    }
    true
}

fn seeds() -> Vec<Vec<u8>> {
    let json = Payload::new("json/plain", format!(r#"{{"a":[1e3,"{}"]}}"#, "x".repeat(200)))
        .with("name", "n");
    let message = Message::new().bytes(1, Message::new().number(2, 3)).bytes(2, "text");
    let mut payloads = vec![
        Payload::new("binary/null", ""),
        Payload::new("json/plain", "[NaN]"),
        Payload::new("binary/protobuf", message.0).with("messageType", "a.B"),
        CODECS.encode(json.clone()).unwrap(),
    ];
    let list = Payloads::from(payloads.clone());
    payloads.push(
        Payload::new("binary/protobuf", list.to_bytes())
            .with("messageType", "temporal.api.common.v1.Payloads"),
    );
    payloads.extend(
        COMPRESSIONS
            .map(|compression| Codecs::new().compress(compression).encode(json.clone()).unwrap()),
    );
    let forms = [Form::Wire, Form::Base64, Form::Json]
        .map(|form| Document::Many(list.clone()).to_bytes(form));
    let documents = payloads.iter().map(Payload::to_bytes).chain(forms);
    (0..).zip(documents).map(|(mode, document)| join(mode, &[document])).collect()
}

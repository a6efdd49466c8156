//! Payloads that Temporal's SDKs and samples wrote.

use base64::Engine;
use rowcast_payload::{
    Codec, Codecs, Content, DataConverter, Document, ErrorKind, Form, Key, Keyring, Payload,
    Payloads, Renderer,
};
use rowcast_testkit::shared;
use serde_json::{Value, json};

fn bytes(base64: &Value) -> Vec<u8> {
    base64::engine::general_purpose::STANDARD.decode(base64.as_str().unwrap()).unwrap()
}

fn load() -> Option<(Value, Codecs)> {
    let file: Value =
        serde_json::from_slice(&std::fs::read(shared("temporal/vectors.json")?).unwrap()).unwrap();
    let mut keyring = Keyring::new();
    file["keys_b64"]
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(id, key)| keyring.insert(id, Key::from_bytes(&bytes(key)).unwrap()));
    Some((file, Codecs::new().decrypt(keyring)))
}

#[test]
fn every_vector_decodes_exactly() {
    let Some((file, codecs)) = load() else { return };
    let renderer = Renderer::new(codecs.clone()).types(crate::types());
    let vectors = file["vectors"].as_array().unwrap();
    assert!(vectors.len() >= 72);
    for vector in vectors {
        let (name, wire, expected) =
            (&vector["name"], bytes(&vector["wire_b64"]), &vector["expected"]);
        let payload = Payload::from_bytes(&wire).unwrap();
        assert_eq!(payload.data, bytes(&vector["data_b64"]), "{name}");
        for form in [Form::Wire, Form::Base64, Form::Json] {
            let document = Document::One(payload.clone());
            assert_eq!(
                Document::recognise(&document.to_bytes(form)).unwrap(),
                (document, form),
                "{name}"
            );
        }
        let inner = Payload::from_bytes(&vector.get("inner_wire_b64").map_or(wire, bytes)).unwrap();
        assert_eq!(codecs.decode(payload.clone()).unwrap(), inner, "{name}");

        let rendering = renderer.render(&payload);
        assert_eq!(rendering.layers.len(), vector["layers"].as_array().unwrap().len(), "{name}");
        assert!(
            !format!("{rendering} {rendering:?} {payload:?} {codecs:?}")
                .contains("test-key-test-key"),
            "{name}"
        );
        let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        match (expected["kind"].as_str().unwrap(), rendering.content) {
            ("null", Content::Null) => {}
            ("bytes", Content::Bytes(found)) => {
                assert_eq!(found, bytes(&expected["b64"]), "{name}")
            }
            (
                "json",
                Content::Json(text)
                | Content::Text(text)
                | Content::External { reference: text, size: Some(128) },
            ) => {
                assert_eq!(text, expected["json_text"], "{name}");
            }
            ("protobuf", Content::Json(text)) => {
                assert_eq!(parsed(&text), parsed(expected["json_text"].as_str().unwrap()), "{name}")
            }
            other => panic!("{name}: {other:?}"),
        }
    }
}

#[test]
fn the_vectors_that_must_fail_do() {
    let Some((file, codecs)) = load() else { return };
    let fail = |vector: &Value| {
        codecs.decode(Payload::from_bytes(&bytes(&vector["wire_b64"])).unwrap()).unwrap_err().kind()
    };
    let kinds: Vec<ErrorKind> = file["must_fail"].as_array().unwrap().iter().map(fail).collect();
    assert_eq!(
        kinds,
        [
            ErrorKind::Authentication,
            ErrorKind::UnknownKey,
            ErrorKind::Authentication,
            ErrorKind::Malformed
        ]
    );
}

#[test]
fn an_argument_list_has_the_bytes_of_the_python_sdks() {
    let Some((file, _)) = load() else { return };
    let (list, converter) = (&file["payloads_list"], DataConverter::new());
    let arguments = (42, json!({"name": "ann"}), b"\x89PNG".to_vec(), ());
    let payloads = converter.encode_arguments(&arguments).unwrap();
    assert_eq!(payloads.to_bytes(), bytes(&list["wire_b64"]));
    assert_eq!(
        serde_json::from_str::<Value>(&payloads.to_json()).unwrap(),
        list["codec_server_json"]
    );
    let read = Payloads::from_json(list["codec_server_json"].to_string().as_bytes()).unwrap();
    assert_eq!(converter.decode_arguments::<(i32, Value, Vec<u8>, ())>(&read).unwrap(), arguments);
}

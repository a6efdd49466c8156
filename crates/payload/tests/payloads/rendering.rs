use rowcast_payload::{
    Codecs, Compression, Content, DataConverter, ErrorKind, Named, Payload, Payloads, Renderer,
};
use rowcast_testkit::proto::Message;

use crate::{encrypting, types};

fn execution(message: Message) -> Payload {
    Payload::new("binary/protobuf", message.0)
        .with("messageType", "temporal.api.common.v1.WorkflowExecution")
}

#[test]
fn layers_names_and_nested_lists_unfold() {
    let inner = DataConverter::new()
        .encode_arguments(&(Named("total", u128::MAX), b"\xff".to_vec()))
        .unwrap();
    let outer =
        DataConverter::new().codecs(encrypting("new")).encode(&Named("result", inner)).unwrap();
    let rendering = Renderer::new(encrypting("old").compress(Compression::Zlib)).render(&outer);
    let expected = "\
result: binary/encrypted (key new) > binary/protobuf (temporal.api.common.v1.Payloads), SIZE bytes
  total: json/plain, 39 bytes
    340282366920938463463374607431768211455
  binary/plain, 1 bytes
    base64 /w==";
    assert_eq!(rendering.to_string(), expected.replace("SIZE", &outer.data.len().to_string()));
    assert_eq!(
        rendering.value_json().unwrap(),
        r#"[340282366920938463463374607431768211455,"/w=="]"#
    );
    let json: serde_json::Value = serde_json::from_str(&rendering.to_json()).unwrap();
    assert_eq!(
        (&json["layers"][0]["key"], &json["value"][0]["name"]),
        (&"new".into(), &"total".into())
    );

    let locked = Renderer::default().render(&outer).to_string();
    assert!(
        locked.starts_with("binary/encrypted (key sha256:11507a0e2f5e), ")
            && locked.contains("unreadable: "),
        "{locked}"
    );
}

#[test]
fn any_content_has_a_rendering() {
    let unknown_field = Message::new()
        .bytes(1, "w")
        .number(9, u64::MAX)
        .bytes(7, Message::new().number(1, 1))
        .bytes(7, [0xff]);
    let reference =
        Payload::new("json/plain", r#"{"key":"k"}"#).with("temporal.io/remote-codec", "v2");
    for (payload, expected) in [
        (execution(Message::new().bytes(1, "w")), r#"{"workflowId":"w"}"#),
        (
            execution(unknown_field),
            r#"by field number: {"1":"w","7":[{"1":1},{"base64":"/w=="}],"9":18446744073709551615}"#,
        ),
        (execution(Message(vec![0x0a, 0x05])), "base64 CgU="),
        (Payload::new("json/plain", "[NaN]"), "[NaN]"),
        (Payload::new("json/plain", "\x1b[2J"), "\\u{1b}[2J"),
        (Payload::new("text/yaml", "a: 1"), "a: 1"),
        (Payload::new("binary/gob", [0, 1]), "base64 AAE="),
        (reference, r#"in external storage: {"key":"k"}"#),
    ] {
        let text = Renderer::default().types(types()).render(&payload).to_string();
        assert_eq!(text.lines().nth(1).unwrap().trim(), expected);
    }
}

#[test]
fn any_within_any_is_followed_only_so_deep() {
    let name = "temporal.api.common.v1.Box";
    let boxed = |innermost: Message, depth| {
        (0..depth).fold(innermost, |inner, _| {
            Message::new().bytes(1, Message::any(&format!("a/{name}"), inner))
        })
    };
    assert!(
        types()
            .to_json(name, &boxed(Message::new(), 3).0)
            .unwrap()
            .starts_with(r#"{"any":{"@type":"#)
    );
    assert_eq!(
        types().to_json(name, &boxed(Message::new(), 2000).0).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(
        types().to_json(name, &boxed(Message::new().number(9, 1), 2).0).unwrap_err().kind(),
        ErrorKind::Conversion
    );
}

#[test]
fn a_key_id_inside_an_unknown_message_is_a_fingerprint() {
    let inner =
        Payload::new("binary/encrypted", [0xff]).with("encryption-key-id", "the key itself");
    let shown = Renderer::default()
        .render(&Payload::new("binary/protobuf", Message::new().bytes(4, inner.to_bytes()).0))
        .to_string();
    assert!(shown.contains(r#""2":"sha256:"#) && !shown.contains("itself"), "{shown}");
}

#[test]
fn messages_past_the_limit_are_shown_as_bytes() {
    let message = Payload::new("binary/protobuf", b"\x08\x01".repeat(20));
    let renderings =
        Renderer::new(Codecs::new().max_bytes(1000)).render_all(&[message.clone(), message]);
    assert!(matches!(
        (&renderings[0].content, &renderings[1].content),
        (Content::Fields(_), Content::Bytes(_))
    ));
}

#[test]
fn bytes_with_a_field_number_beyond_protobufs_are_no_message() {
    let content =
        |data: &[u8]| Renderer::default().render(&Payload::new("binary/protobuf", data)).content;
    let (greatest, beyond) = (b"\xfd\xff\xff\xff\x0f\x01\0\0\0", b"\x85\x80\x80\x80\x10\x01\0\0\0");
    assert_eq!(content(greatest), Content::Fields(r#"{"536870911":"0x00000001"}"#.into()));
    assert_eq!(content(beyond), Content::Bytes(beyond.to_vec()));
    assert!(Payloads::from_bytes(greatest).is_ok() && Payloads::from_bytes(beyond).is_err());
}

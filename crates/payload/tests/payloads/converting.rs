use prost::Message;
use rowcast_payload::{
    BlobEncoding, DataBlob, DataConverter, Document, ErrorKind, Form, Header, LocalActivity,
    LocalActivityMarker, Memo, Named, Payload, Payloads, Proto, ProtobufJson, SearchAttributes,
    SearchValue,
};

#[derive(Clone, PartialEq, Message)]
struct Execution {
    #[prost(string, tag = "1")]
    workflow_id: String,
}

impl prost::Name for Execution {
    const NAME: &str = "WorkflowExecution";
    const PACKAGE: &str = "temporal.api.common.v1";
}

fn execution() -> Proto<Execution> {
    Proto(Execution { workflow_id: "w".into() })
}

#[test]
fn each_value_gets_its_encoding_and_comes_back() {
    let converter = DataConverter::new();
    let arguments =
        (None::<u8>, Some(vec![0_u8, 255]), "null".to_owned(), u128::MAX, execution(), vec![1_u16]);
    let payloads = converter.encode_arguments(&arguments).unwrap();
    let encodings: Vec<_> =
        payloads.payloads.iter().map(|payload| payload.encoding().unwrap()).collect();
    assert_eq!(
        encodings,
        [
            "binary/null",
            "binary/plain",
            "json/plain",
            "json/plain",
            "binary/protobuf",
            "json/plain"
        ]
    );
    assert_eq!(
        payloads.payloads[4].message_type(),
        Some("temporal.api.common.v1.WorkflowExecution")
    );
    assert_eq!(arguments, converter.decode_arguments(&payloads).unwrap());
}

#[test]
fn protobuf_json_is_written_for_known_types_and_both_forms_are_read() {
    let converter = DataConverter::new().with(ProtobufJson(crate::types()));
    let payload = converter.encode(&execution()).unwrap();
    assert_eq!(
        (payload.encoding(), &payload.data[..]),
        (Some("json/protobuf"), &br#"{"workflowId":"w"}"#[..])
    );
    let newer = Payload { data: br#"{"workflow_id":"w","added":1}"#.into(), ..payload.clone() };
    for payload in [&payload, &newer, &DataConverter::new().encode(&execution()).unwrap()] {
        assert_eq!(converter.decode::<Proto<Execution>>(payload).unwrap(), execution());
    }
    assert_eq!(
        DataConverter::new().decode::<Proto<Execution>>(&payload).unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn names_are_carried_and_positions_decide() {
    let converter = DataConverter::new().codecs(crate::encrypting("old"));
    let payloads = converter.encode_arguments(&(Named("b", 1), Named("a", "x"))).unwrap();
    assert_eq!(payloads.payloads[1].name(), None, "the name is under the encryption");
    assert_eq!(converter.decode::<Payload>(&payloads.payloads[1]).unwrap().name(), Some("a"));

    assert_eq!(converter.decode_arguments::<(u8,)>(&payloads).unwrap(), (1,));
    assert_eq!(
        converter.decode_arguments::<(u8, String, Option<u8>)>(&payloads).unwrap(),
        (1, "x".into(), None)
    );
    let missing = converter.decode_arguments::<(u8, String, u8)>(&payloads).unwrap_err();
    assert_eq!((missing.kind(), missing.argument()), (ErrorKind::MissingArgument, Some(2)));
    let wrong = converter.decode_arguments::<(u8, u8)>(&payloads).unwrap_err();
    assert!(
        wrong.kind() == ErrorKind::Conversion
            && wrong.to_string().starts_with("argument 2 (`a`): "),
        "{wrong}"
    );
}

#[test]
fn the_first_spellings_are_read() {
    let converter = DataConverter::new();
    let old = [
        Payload::new("json", "42"),
        Payload::new("raw", "ab"),
        Payload::new("proto", execution().0.encode_to_vec()),
    ];
    assert_eq!(
        (42, b"ab".to_vec(), execution()),
        converter.decode_arguments(&old.into_iter().collect()).unwrap()
    );
}

#[test]
fn what_would_come_back_as_something_else_is_an_error() {
    let converter = DataConverter::new();
    let other_message = converter.encode(&execution()).unwrap().with("messageType", "other.Thing");
    assert_eq!(
        converter.decode::<Proto<Execution>>(&other_message).unwrap_err().kind(),
        ErrorKind::Conversion
    );
    assert!(converter.decode::<u8>(&Payload::new("json/plain", "1 2")).is_err());
    assert!(converter.decode::<u8>(&Payload::new("binary/gob", "1")).is_err());
    assert!(converter.decode::<u8>(&Payload::default()).is_err());
    assert!(converter.encode(&Some(f64::NAN)).is_err());
    assert!(converter.encode(&(1, vec![Ok::<_, ()>(f32::INFINITY)])).is_err());
    assert_eq!(
        converter.decode(&converter.encode(&901.5260301538721).unwrap()),
        Ok(901.5260301538721)
    );
    assert_eq!(
        converter.decode::<f64>(&Payload::new("json/plain", "-Infinity")).unwrap(),
        f64::NEG_INFINITY
    );
}

#[test]
fn a_local_activity_marker_is_three_named_items_with_lists_nested() {
    let converter = DataConverter::new();
    let mut data = LocalActivity::default();
    (data.activity_type, data.attempt) = ("charge".into(), 2);
    let marker = LocalActivityMarker {
        data,
        result: converter.encode_arguments(&("paid", 7)).unwrap(),
        error: Payloads::default(),
    };
    let items = marker.clone().encode(&converter).unwrap();
    let kinds: Vec<_> = items
        .payloads
        .iter()
        .map(|item| (item.name().unwrap(), item.encoding().unwrap()))
        .collect();
    assert_eq!(
        kinds,
        [("data", "json/plain"), ("result", "binary/protobuf"), ("error", "binary/protobuf")]
    );
    assert_eq!(
        LocalActivityMarker::decode(&converter, &Payloads::from_bytes(&items.to_bytes()).unwrap())
            .unwrap(),
        marker
    );

    let as_go_nests = Payload { data: marker.result.to_json().into(), ..items.payloads[1].clone() }
        .with("encoding", "json/protobuf");
    assert_eq!(converter.decode::<Payloads>(&as_go_nests).unwrap(), marker.result);
}

#[test]
fn maps_have_typed_access_and_search_attributes_stay_in_clear() {
    let converter = DataConverter::new().codecs(crate::encrypting("old"));
    let mut memo = Memo::default();
    memo.insert(&converter, "owner", &"ann").unwrap();
    let header = Header::decode(&memo.encode_to_vec()[..]).unwrap();
    assert_eq!(header.fields["owner"].encoding(), Some("binary/encrypted"));
    assert_eq!(header.get::<String>(&converter, "owner").unwrap().as_deref(), Some("ann"));
    assert_eq!(memo.get::<u8>(&converter, "absent"), Ok(None));
    assert!(
        memo.get::<u8>(&converter, "owner").unwrap_err().to_string().starts_with("field `owner`")
    );

    let mut attributes = SearchAttributes::default();
    attributes.insert("Tags", &SearchValue::KeywordList(vec!["a".into()])).unwrap();
    assert_eq!(
        attributes.indexed_fields["Tags"],
        Payload::new("json/plain", r#"["a"]"#).with("type", "KeywordList")
    );
    assert_eq!(attributes.get::<Vec<String>>("Tags").unwrap(), Some(vec!["a".into()]));
}

#[test]
fn a_data_blob_goes_to_a_payload_and_back() {
    for (encoding, name) in
        [(BlobEncoding::Proto3, "binary/protobuf"), (BlobEncoding::Json, "json/protobuf")]
    {
        let blob = DataBlob { encoding_type: encoding.into(), data: b"{}".into() };
        let payload = Payload::try_from(blob.clone()).unwrap();
        assert_eq!(
            (payload.encoding(), DataBlob::try_from(payload.clone())),
            (Some(name), Ok(blob))
        );
    }
    assert!(DataBlob::try_from(Payload::new("binary/zlib", "x")).is_err());
    assert!(Payload::try_from(DataBlob { encoding_type: 9, data: Vec::new() }).is_err());
}

#[test]
fn a_file_is_recognised_however_it_was_saved() {
    // The length 123 is written `{`, so this list starts as JSON does.
    let list =
        Document::Many(vec![Payload::new("json/plain", vec![b'1'; 97]), Payload::default()].into());
    assert!(list.to_bytes(Form::Wire).starts_with(b"\n{"));
    let (json, base64) = (list.to_bytes(Form::Json), list.to_bytes(Form::Base64));
    let utf16 = [0xfeff]
        .into_iter()
        .chain(json.iter().map(|&byte| u16::from(byte)))
        .flat_map(u16::to_le_bytes)
        .collect();
    let wrapped = base64.chunks(20).flat_map(|line| [line, b"\r\n"].concat()).collect();
    for bytes in [list.to_bytes(Form::Wire), [b"\xef\xbb\xbf", &json[..]].concat(), utf16, wrapped]
    {
        assert_eq!(Document::recognise(&bytes).unwrap().0, list);
    }
    let loose = br#"{"metadata":{"encoding":"_-8"},"data":null,"external_payloads":[{"size_bytes":5}],"new":1}"#;
    assert_eq!(
        Payload::from_json(loose).unwrap().to_json(),
        r#"{"metadata":{"encoding":"/+8="},"externalPayloads":[{"sizeBytes":"5"}]}"#
    );
    for bytes in [
        &b""[..],
        b"hello",
        b"{}",
        b"[1]",
        br#"{"data":"a secret!"}"#,
        br#"{"payloads":"a secret"}"#,
        &json[..40],
    ] {
        assert!(!Document::recognise(bytes).unwrap_err().to_string().contains("secret"));
    }
}

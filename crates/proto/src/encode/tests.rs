use super::*;
use crate::dialect::Plain;

const PROTO: &str = "syntax = 'proto3';
    import 'google/protobuf/any.proto';
    import 'google/protobuf/duration.proto';
    import 'google/protobuf/timestamp.proto';
    import 'google/protobuf/wrappers.proto';
    enum Colour { RED = 0; BLUE = 1; }
    message All {
        string long_name = 1; sint64 small = 2; repeated fixed32 list = 3; Colour colour = 4;
        google.protobuf.Any any = 5; google.protobuf.Duration wait = 6; google.protobuf.Timestamp at = 7;
        map<uint32, string> map = 8; bytes data = 9; google.protobuf.BoolValue flag = 10; double ratio = 11;
    }";

fn parsed(json: &str) -> JsonDocument {
    let mut document = JsonDocument::default();
    document.parse(format!("{json} ").as_bytes()).unwrap();
    document
}

/// The bytes, and whether the definition describes all of `json`.
fn encode(json: &str) -> Result<(Vec<u8>, bool)> {
    let (types, mut out) = (Types::parse(PROTO).unwrap(), Vec::new());
    let mut encoder = Encoder::new(&types, &Plain);
    encoder.message(types.find("All").unwrap(), parsed(json).root(), &[], &mut out)?;
    Ok((out, encoder.is_complete))
}

#[test]
fn decoding_gives_the_json_back() {
    let name = "é\\\"".repeat(60);
    let json = format!(
        r#"{{"long_name":"{name}","small":"-5","list":[1,0],"colour":"BLUE","any":{{"@type":"/google.protobuf.Duration","value":"3s"}},"wait":"-1.5s","at":"0001-01-01T00:00:00Z","map":{{"7":"x"}},"data":"AP8=","flag":false,"ratio":0.25}}"#
    );
    let (bytes, is_complete) = encode(&json).unwrap();
    let decoded = Types::parse(PROTO).unwrap().message_to_json("All", &bytes).unwrap();
    assert_eq!((decoded.json.as_str(), is_complete), (&json[..], true));
}

#[test]
fn writes_fields_in_order_and_without_defaults() {
    let json =
        r#"{"colour":1,"small":"0","at":"1970-01-01T00:00:00Z","longName":"a","fork":false}"#;
    assert_eq!(encode(json).unwrap(), (b"\x0a\x01a\x20\x01\x3a\x00".to_vec(), true));
}

#[test]
fn reports_what_the_definition_lacks() {
    assert_eq!(encode(r#"{"fork":"1"}"#).unwrap(), (Vec::new(), false));
    let unknown_name = [&[0x20][..], &[0xff; 9], &[1]].concat();
    assert_eq!(encode(r#"{"colour":"GREEN"}"#).unwrap(), (unknown_name, false));
    let (bytes, is_complete) = encode(r#"{"any":{ "@type": "/x", "a": " " }}"#).unwrap();
    assert!(!is_complete && bytes.ends_with(br#"{"@type":"/x","a":" "}"#));
}

#[test]
fn refuses_what_could_give_a_wrong_value() {
    for (json, phrase) in [
        (r#"{"small":9007199254740993}"#, "may have rounded"),
        (r#"{"small":"1.5"}"#, "whole number"),
        (r#"{"long_name":"a","longName":"b"}"#, "twice"),
        (r#"{"wait":"1.0000000001s"}"#, "duration"),
        (r#"{"data":"!"}"#, "base64"),
    ] {
        let error = encode(json).unwrap_err().to_string();
        assert!(error.contains(phrase), "{json}: {error}");
    }
}

#[test]
fn reads_durations_in_gos_units() {
    for (json, nanoseconds) in [
        (r#""-0.000000001s""#, -1),
        (r#""315576000000s""#, 315_576_000_000_000_000_000),
        (r#""504h0m0s""#, 1_814_400_000_000_000),
        (r#""2419200000000000ns""#, 2_419_200_000_000_000),
    ] {
        assert_eq!(parsed(json).root().nanoseconds().unwrap(), nanoseconds, "{json}");
    }
}

#[test]
fn scales_decimals_exactly() {
    let scaled = |json: &str| {
        let mut out = Vec::new();
        parsed(json).root().put_scaled(3, &mut out).ok().map(|()| String::from_utf8(out).unwrap())
    };
    for (json, digits) in
        [(r#""0.050""#, "50"), ("12", "12000"), (r#""-0.0""#, "0"), ("-1.5", "-1500")]
    {
        assert_eq!(scaled(json).as_deref(), Some(digits));
    }
    for json in [r#""0.0001""#, r#"".5""#, r#""1e3""#, r#""--1""#, "true"] {
        assert_eq!(scaled(json), None, "{json}");
    }
}

#[test]
fn tells_a_value_that_is_cut_short_from_a_wrong_one() {
    let (json, mut document) =
        (br#"{"a":[1.5e3,null,"\"\u00e9 long enough"],"b":{}}"#, JsonDocument::default());
    assert_eq!(document.parse(json), Ok(json.len()));
    for length in 0..json.len() {
        assert_eq!(document.parse(&json[..length]), Err(JsonSyntax::Incomplete));
    }
    for wrong in ["[1,]", "[,1]", "[01]", "{\"a\" 1}", "{1:1}", "[1}", "\"\\x\"", "\"\n\"", "[nul]"]
    {
        assert!(
            matches!(document.parse(wrong.as_bytes()), Err(JsonSyntax::Invalid(..))),
            "{wrong}"
        );
    }
    assert_eq!(document.parse(&[b'['; 300]), Err(JsonSyntax::TooDeep));
    assert_eq!(document.parse(b"\"\xff\""), Err(JsonSyntax::NotText));
}

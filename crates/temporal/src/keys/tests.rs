use std::io::Write;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use rowcast_payload::{Codec, Codecs, Compression, Key, Payloads};
use serde_json::json;

use super::*;

fn key(id: &str) -> Key {
    Key::from_bytes(format!("{id:32}").as_bytes()).unwrap()
}

fn sealed(payload: Payload, id: &str) -> Payload {
    Codecs::new().encrypt(Keyring::single(id, key(id))).encode(payload).unwrap()
}

fn secret(id: &str) -> Payload {
    sealed(Payload::new(encoding::JSON, r#""a secret of some length""#), id)
}

fn bytes(data: impl Into<Vec<u8>>) -> Payload {
    Payload::new(encoding::BYTES, data)
}

fn value(json: serde_json::Value) -> Payload {
    Payload::new(encoding::JSON, json.to_string())
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn json_form(payload: &Payload) -> serde_json::Value {
    let metadata =
        payload.metadata.iter().map(|(k, v)| (k.clone(), BASE64_STANDARD.encode(v).into()));
    let metadata: serde_json::Map<_, _> = metadata.collect();
    json!({ "metadata": metadata, "data": BASE64_STANDARD.encode(&payload.data) })
}

/// Scans `payload` as an argument, with the keys `old` and `new` at hand.
#[track_caller]
fn check(payload: Payload, keys: &[&str], blind_spots: &[BlindSpot]) {
    let mut keyring = Keyring::single("new", key("new"));
    keyring.insert("old", key("old"));
    let shown = format!("{:.200}", payload.data.escape_ascii().to_string());
    let expected = KeyScan {
        keys: keys.iter().map(|id| Keyring::fingerprint(id.as_bytes())).collect(),
        blind_spots: blind_spots.iter().copied().collect(),
    };
    let arguments: Payloads = [payload].into_iter().collect();
    assert_eq!(KeyScan::of(&[arguments.to_bytes()], &keyring), expected, "{shown}");
}

/// The ways in which an application may pass `data` on.
fn spellings(data: &[u8]) -> Vec<Payload> {
    let base64 = BASE64_STANDARD.encode(data);
    let wrapped = base64.as_bytes().chunks(76).collect::<Vec<_>>().join(&b"\r\n"[..]);
    let escaped = base64.replace('+', "\\u002B").replace('/', "\\/");
    let in_url = base64.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D");
    let by_position = data.iter().enumerate().map(|(at, byte)| format!("\"{at}\":{byte}"));
    let url_safe = BASE64_URL_SAFE_NO_PAD.encode(data);
    let utf16 =
        json!([base64]).to_string().encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let deflated = gzip(data);
    let deflated = &deflated[10..deflated.len() - 8];
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
    zlib.write_all(data).unwrap();
    let small_window = [&[0x48, 0xc7], &zlib.finish().unwrap()[2..]].concat();
    vec![
        value(json!(format!("enc_{base64}"))),
        value(json!(format!("enc-v1-{url_safe}"))),
        value(json!(format!("https://shop.example/a/b/{url_safe}/done"))),
        bytes(utf16),
        bytes(deflated),
        bytes(small_window),
        bytes([b"\xff framed ", &gzip(data)[..], b" end"].concat()),
        bytes(data),
        bytes(gzip(data)),
        bytes(zstd::encode_all(data, 1).unwrap()),
        bytes(wrapped),
        value(json!({ "order": { "token": base64 } })),
        value(json!(json!({ "token": base64 }).to_string())),
        value(json!(BASE64_STANDARD.encode(&base64))),
        value(json!(format!("token={} and more", BASE64_URL_SAFE_NO_PAD.encode(data)))),
        value(json!(format!("https://shop.example/?token={in_url}&x=1"))),
        value(json!([hex::encode(data)])),
        value(json!({ "type": "Buffer", "data": data })),
        value(json!(data.iter().map(|byte| byte.cast_signed()).collect::<Vec<_>>())),
        Payload::new(encoding::JSON, format!("{{{}}}", by_position.collect::<Vec<_>>().join(","))),
        Payload::new(encoding::JSON, format!("\"{escaped}\"")),
        Payload::new(encoding::PROTOBUF, bytes(data).to_bytes().split_off(28)),
    ]
}

#[test]
fn ciphertext_is_found_however_it_is_passed_on() {
    // Nonces are random, and some ciphertext looks like protobuf or text by chance.
    for _ in 0..40 {
        let secret = secret("old");
        for data in [secret.to_bytes(), json_form(&secret).to_string().into(), secret.data] {
            for payload in spellings(&data) {
                check(payload.clone(), &["old"], &[]);
                check(sealed(payload, "new"), &["new", "old"], &[]);
            }
        }
    }
}

#[test]
fn a_payload_is_found_amid_other_bytes_and_at_any_offset_in_base64() {
    for length in 1..9 {
        let framed = [&vec![0xff; length][..], &secret("old").to_bytes(), b"\xff end"].concat();
        spellings(&framed).into_iter().for_each(|payload| check(payload, &["old"], &[]));
        let joined = "x".repeat(length) + &BASE64_STANDARD.encode(secret("old").to_bytes());
        check(value(json!(joined)), &["old"], &[]);
    }
    let in_a_row = [secret("old").to_bytes(), secret("new").to_bytes()].concat();
    check(bytes(in_a_row), &["new", "old"], &[]);
}

#[test]
fn bare_ciphertext_is_found_in_a_pickle() {
    let data = secret("old").data;
    let length = u32::try_from(data.len()).unwrap().to_le_bytes();
    for opcode in [vec![b'C', length[0]], [&b"B"[..], &length].concat()] {
        check(bytes([b"\x80\x03", &opcode[..], &data, b"q\0."].concat()), &["old"], &[]);
    }
}

#[test]
fn layers_come_off_in_any_order() {
    check(sealed(secret("old"), "new"), &["new", "old"], &[]);
    for name in ["zlib", "gzip", "zstd", "snappy", "snappy-framed"] {
        let codecs = Codecs::new().compress(name.parse::<Compression>().unwrap());
        let packed = codecs.encode(secret("old").with("padding", " ".repeat(1000))).unwrap();
        assert_ne!(packed.encoding(), Some(encoding::ENCRYPTED));
        check(packed, &["old"], &[]);
    }
}

#[test]
fn what_cannot_be_seen_into_is_a_blind_spot() {
    use BlindSpot::*;
    check(sealed(secret("old"), "theirs"), &["theirs"], &[Undecrypted]);
    let both = json!([json_form(&secret("new")), json_form(&secret("theirs"))]);
    let theirs = secret("theirs").to_bytes();
    spellings(&theirs).into_iter().for_each(|payload| check(payload, &["theirs"], &[Undecrypted]));
    check(value(both), &["new"], &[Undecrypted]);
    check(value(json!("key: \"encryption-key-id\" data: \"\\x01\\x02\"")), &[], &[Undecrypted]);
    check(Payload::new("binary/claim-check", "7"), &[], &[UnknownEncoding]);
    check(Payload::new("binary/zlib", "this is not zlib at all"), &[], &[UnknownEncoding]);
    check(Payload::new("json/external-storage-reference", "{}"), &[], &[ExternalStorage]);
    check(bytes(*b"PK\x03\x04 and the rest of a zip file"), &[], &[Archive]);
    check(bytes(zstd::encode_all(&vec![0; MAX_UNPACKED + 1][..], 1).unwrap()), &[], &[TooLarge]);
    let nested = (0..MAX_DEPTH).fold(secret("old"), |inner, _| bytes(inner.to_bytes()));
    check(nested, &[], &[TooLarge]);
}

#[test]
fn ordinary_values_need_no_key() {
    let noise: Vec<u8> =
        (0..3000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    spellings(&noise).into_iter().for_each(|payload| check(payload, &[], &[]));
    check(value(json!({ "error": "unknown payload encoding binary/encrypted" })), &[], &[]);
    check(Payload::new(encoding::JSON, r#"["\ud800 is half of a character", 1e999]"#), &[], &[]);
    check(Payload::new(encoding::NULL, ""), &[], &[]);
}

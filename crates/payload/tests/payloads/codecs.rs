use rowcast_payload::{
    Codec, Codecs, Compression, DataConverter, Error, ErrorKind, Keyring, Layer, Payload, Payloads,
    Renderer,
};
use rowcast_testkit::Random;

use crate::{encrypting, keyring};

const ALL: [Compression; 5] = [
    Compression::Zlib,
    Compression::Gzip,
    Compression::Zstd,
    Compression::Snappy,
    Compression::SnappyFramed,
];

fn compressible() -> Payload {
    Payload::new("json/plain", format!("\"{}\"", "again and ".repeat(100))).with("name", "note")
}

fn layers(payload: &Payload) -> String {
    let layers = Renderer::new(encrypting("old")).render(payload).layers.into_iter();
    layers.map(|layer| layer.key.unwrap_or(layer.encoding)).collect::<Vec<_>>().join(" ")
}

#[test]
fn whatever_the_settings_wrote_any_settings_read() {
    for compression in ALL {
        let codecs = encrypting("old").compress(compression);
        let encoded = codecs.encode(compressible()).unwrap();
        assert!(
            encoded.data.len() < 200 && layers(&encoded).starts_with("old binary/"),
            "{compression}"
        );
        assert_ne!(encoded, codecs.encode(compressible()).unwrap(), "each has its own nonce");
        assert_eq!(encrypting("new").decode(encoded).unwrap(), compressible());
        assert_eq!(compression.to_string().to_uppercase().parse(), Ok(compression));
    }
}

#[test]
fn compression_is_left_out_where_it_does_not_help() {
    let mut random = Random(1);
    let noise =
        Payload::new("binary/plain", (0..500).map(|_| random.number() as u8).collect::<Vec<_>>());
    for compression in ALL {
        for payload in [noise.clone(), Payload::new("json/plain", "1")] {
            assert_eq!(
                Codecs::new().compress(compression).encode(payload.clone()).unwrap(),
                payload
            );
        }
    }
}

#[test]
fn without_an_active_key_nothing_is_written_in_clear() {
    assert_eq!(
        Codecs::new().encrypt(Keyring::new()).encode(compressible()).unwrap_err().kind(),
        ErrorKind::Keyring
    );
}

#[test]
fn a_changed_or_cut_payload_never_gives_other_data() {
    let compressing = ALL.map(|compression| Codecs::new().compress(compression));
    for (position, codecs) in compressing.into_iter().chain([encrypting("old")]).enumerate() {
        let encoded = codecs.encode(compressible()).unwrap();
        for at in 0..encoded.data.len() {
            assert!(
                codecs
                    .decode(Payload { data: encoded.data[..at].into(), ..encoded.clone() })
                    .is_err(),
                "{codecs:?} cut at {at}"
            );
            let mut changed = encoded.clone();
            changed.data[at] ^= 4;
            // A snappy block has no checksum.
            let may_differ = ALL.get(position) == Some(&Compression::Snappy);
            assert!(
                codecs
                    .decode(changed)
                    .map_or(true, |decoded| may_differ || decoded == compressible()),
                "{codecs:?} changed at {at}"
            );
        }
    }
}

#[test]
fn bombs_are_refused_alone_and_in_numbers() {
    let zeros = Payload::new("binary/plain", vec![0; 600_000]);
    for compression in ALL {
        let bomb = Codecs::new().compress(compression).encode(zeros.clone()).unwrap();
        assert_eq!(
            Codecs::new().max_bytes(500_000).decode(bomb.clone()).unwrap_err().kind(),
            ErrorKind::TooLarge
        );

        let limited = Codecs::new().compress(compression).max_bytes(1_000_000);
        assert_eq!(limited.decode(bomb.clone()).unwrap(), zeros);
        let error = limited.decode_all(vec![bomb.clone(), bomb].into()).unwrap_err();
        assert_eq!((error.kind(), error.argument()), (ErrorKind::TooLarge, Some(1)));
        assert!(
            limited.encode_all(vec![zeros.clone(); 2].into()).is_err(),
            "it could not be read back"
        );
    }
    let claims_four_gigabytes = Payload::new("binary/snappy", b"\xff\xff\xff\xff\x0f\0a");
    assert_eq!(
        Codecs::new().decode(claims_four_gigabytes).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(
        Payloads::from_bytes(&b"\x0a\x00".repeat(100_001)).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    let wordy =
        (0..900).fold(Payload::default(), |payload, key| payload.with(&key.to_string(), ""));
    assert_eq!(
        Payloads::from_bytes(&Payloads::from(vec![wordy; 500]).to_bytes()).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
    assert_eq!(
        Payload::from_bytes(&b"\x1a\x00".repeat(1001)).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
}

#[test]
fn endless_nesting_is_refused() {
    let codecs = encrypting("old");
    let layered =
        |count| (0..count).fold(compressible(), |payload, _| codecs.encode(payload).unwrap());
    assert_eq!(codecs.decode(layered(16)).unwrap(), compressible());
    assert_eq!(codecs.decode(layered(17)).unwrap_err().kind(), ErrorKind::TooLarge);

    let lists = (0..1000).fold(compressible(), |payload, _| {
        DataConverter::new().encode(&Payloads::from(vec![payload])).unwrap()
    });
    assert_eq!(Renderer::default().render(&lists).error().unwrap().kind(), ErrorKind::TooLarge);
    assert_eq!(codecs.migrate(lists).unwrap_err().kind(), ErrorKind::TooLarge);
}

struct Reversed;

impl Layer for Reversed {
    fn encoding(&self) -> &str {
        "binary/reversed"
    }

    fn wrap(&self, inner: &[u8]) -> Result<Payload, Error> {
        Ok(Payload::new(self.encoding(), inner.iter().rev().copied().collect::<Vec<_>>()))
    }

    fn unwrap(&self, outer: Payload, _: usize) -> Result<Vec<u8>, Error> {
        Ok(outer.data.into_iter().rev().collect())
    }
}

#[test]
fn a_layer_of_ones_own_chains_with_the_others() {
    let codecs = encrypting("new").layer(Reversed).compress(Compression::Zstd);
    let encoded = codecs.encode(compressible()).unwrap();
    assert_eq!(
        encrypting("new").decode(encoded.clone()).unwrap().encoding(),
        Some("binary/reversed")
    );
    assert_eq!(codecs.needs_migration(&encoded), Ok(false));
    assert_eq!(codecs.decode(encoded).unwrap(), compressible());
}

#[test]
fn migration_rewrites_what_is_not_current_and_only_that() {
    let current = encrypting("new").compress(Compression::Snappy);
    let tiny = Payload::new("binary/gob", "?");
    for (before, plain, changed, after) in [
        (Codecs::new(), compressible(), true, "new binary/snappy"),
        (
            encrypting("old").compress(Compression::Snappy),
            compressible(),
            true,
            "new binary/snappy",
        ),
        (
            encrypting("new").compress(Compression::SnappyFramed),
            compressible(),
            true,
            "new binary/snappy",
        ),
        (encrypting("new"), compressible(), true, "new binary/snappy"),
        (current.clone(), compressible(), false, "new binary/snappy"),
        (encrypting("old"), tiny.clone(), true, "new"),
        (encrypting("new").compress(Compression::Gzip), tiny, false, "new"),
        (Codecs::new(), Payload::new("json/plain", "1").with("type", "Int"), false, ""),
        (Codecs::new(), Payload::new("json/external-storage-reference", "{}"), false, ""),
    ] {
        let payload = before.encode(plain.clone()).unwrap();
        let migration = current.migrate(payload.clone()).unwrap();
        assert_eq!(
            (migration.changed, migration.payload != payload, &*layers(&migration.payload)),
            (changed, changed, after),
            "{before:?}"
        );
        assert_eq!(current.needs_migration(&migration.payload), Ok(false));
        assert_eq!(current.decode(migration.payload).unwrap(), plain);
    }
    let twice = current.encode(current.encode(compressible()).unwrap()).unwrap();
    assert_eq!(layers(&current.migrate(twice).unwrap().payload), "new binary/snappy");
}

#[test]
fn after_migration_nothing_nested_needs_the_old_key() {
    let members =
        DataConverter::new().codecs(encrypting("old")).encode_arguments(&("secret",)).unwrap();
    let outer = DataConverter::new().codecs(encrypting("new")).encode(&members).unwrap();
    let migration = encrypting("new").migrate(outer).unwrap();
    assert!(migration.changed);
    let only_new = Keyring::single("new", rowcast_payload::Key::from_bytes(&[2; 32]).unwrap());
    assert_eq!(
        Renderer::new(Codecs::new().decrypt(only_new))
            .render(&migration.payload)
            .value_json()
            .unwrap(),
        r#"["secret"]"#
    );
    assert_eq!(
        Codecs::new().encrypt(keyring("new")).needs_migration(&migration.payload),
        Ok(false)
    );
}

#[test]
fn a_layer_that_holds_no_payload_is_an_error_and_not_an_empty_payload() {
    let bare_data = Payload::new("binary/reversed", "987654321");
    assert_eq!(
        Codecs::new().layer(Reversed).decode(bare_data).unwrap_err().kind(),
        ErrorKind::Malformed
    );
    let without_metadata = Payload { data: b"x".into(), ..Payload::default() };
    assert_eq!(
        encrypting("old").decode(encrypting("old").encode(without_metadata.clone()).unwrap()),
        Ok(without_metadata)
    );
}

#[test]
fn an_allowance_adds_up_over_calls_and_refuses_past_its_limit() {
    let plain = Payload::new("binary/plain", vec![0; 3 << 20]);
    for compression in [Compression::Zlib, Compression::Zstd, Compression::Snappy] {
        let packed = Codecs::new().compress(compression).encode(plain.clone()).unwrap();
        let allowance = rowcast_payload::Allowance::with_limit(7 << 20);
        let codecs = Codecs::new().allowance(allowance.clone());
        for _ in 0..2 {
            assert_eq!(codecs.decode(packed.clone()).unwrap(), plain);
        }
        assert!(codecs.clone().max_bytes(100).decode(packed.clone()).is_err());
        assert!(!allowance.fell_short());
        assert_eq!(codecs.decode(packed).unwrap_err().kind(), ErrorKind::TooLarge);
        assert!(allowance.fell_short());
        assert_eq!(allowance.spent() >> 20, 6);
    }
}

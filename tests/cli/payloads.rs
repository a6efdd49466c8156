//! `rowcast payload` and `rowcast keys`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rowcast_payload::Payload;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Outcome, repository, rowcast, write};

struct Folder(TempDir);

impl Folder {
    fn with_keyring() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        write(&folder.0.path().join("rowcast.toml"), "keyring = 'ring.toml'");
        folder.run("keys new first").succeeds();
        folder
    }

    fn run(&self, arguments: &str) -> Command {
        let mut command = rowcast(&arguments.split(' ').collect::<Vec<_>>());
        command.current_dir(&self.0);
        command
    }

    fn pipe(&self, input: impl AsRef<[u8]>, arguments: &str) -> Command {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        let mut command = self.run(arguments);
        command.stdin(fs::File::open(&file).unwrap());
        command
    }
}

#[test]
fn values_come_back_exactly_in_every_form() {
    let folder = Folder::with_keyring();
    for form in ["json", "base64", "wire"] {
        for (input, flags, decoded) in [
            (
                &b"\xef\xbb\xbf{\"n\": 9007199254740993.10}\r\n"[..],
                "",
                &b"{\"n\": 9007199254740993.10}\n"[..],
            ),
            (b"1 null \"a\"", "", b"[1,null,\"a\"]\n"),
            (b"{\"data\":\"AQID\"}", "", b"{\"data\":\"AQID\"}\n"),
            (
                br#"{"metadata":{"encoding":"eA=="},"id":7}"#,
                "",
                b"{\"metadata\":{\"encoding\":\"eA==\"},\"id\":7}\n",
            ),
            (b"\0\xff\n", " --as bytes", b"\0\xff\n"),
            (b"\x0a\x02gm", " --message-type a.B", b"{\"1\":\"gm\"}\n"),
        ] {
            let encoded = folder
                .pipe(input, &format!("payload encode --compression zstd --format {form}{flags}"))
                .output()
                .unwrap();
            assert!(encoded.status.success() && encoded.stdout.len() > 60, "{encoded:?}");
            assert_eq!(
                folder.pipe(encoded.stdout, "payload decode").output().unwrap().stdout,
                decoded
            );
        }
    }
}

#[test]
fn payloads_are_passed_through_the_codecs_and_protobuf_is_shown_by_its_definition() {
    let folder = Folder::with_keyring();
    let plain = Payload::new("json/plain", "42").to_json() + "\n";
    let encoded = folder.pipe(&plain, "payload encode").succeeds();
    assert_eq!(folder.pipe(encoded, "payload decode --format json").succeeds(), plain);

    let proto = repository("examples/guestbook");
    let mut encode = folder.pipe(
        r#"{"text":"gm"}"#,
        "payload encode --name note --message-type sample.guestbook.Note --proto",
    );
    let shown = folder
        .pipe(encode.arg(&proto).succeeds(), "payload show --format json --proto")
        .arg(&proto)
        .json();
    assert_eq!((&shown[0]["name"], &shown[0]["value"]), (&json!("note"), &json!({"text": "gm"})));
    assert_eq!(
        (&shown[0]["layers"], &shown[0]["encoding"]),
        (&json!([{"encoding": "binary/encrypted", "key": "first"}]), &json!("binary/protobuf"))
    );
}

#[test]
fn a_key_is_staged_rotated_migrated_from_and_retired() {
    let folder = Folder::with_keyring();
    let ring = folder.0.path().join("ring.toml");
    let active = || {
        folder
            .run("keys list --format json")
            .json()
            .as_array()
            .unwrap()
            .iter()
            .find(|key| key["active"] == true)
            .unwrap()["id"]
            .clone()
    };
    let old = folder.pipe("\"secret\"", "payload encode --format base64").succeeds();

    fs::set_permissions(&ring, fs::Permissions::from_mode(0o644)).unwrap();
    folder.run("keys new second").succeeds();
    assert_eq!(
        (active(), ring.metadata().unwrap().permissions().mode() & 0o777),
        (json!("first"), 0o600)
    );
    assert!(folder.pipe(&old, "payload migrate --check").succeeds().starts_with("0 of 1"));
    folder.run("keys rotate second").succeeds();
    assert_eq!(
        folder.pipe(&old, "payload migrate --check").output().unwrap().status.code(),
        Some(3)
    );
    let new = folder.pipe(&old, "payload migrate").succeeds();

    let before = fs::read_to_string(&ring).unwrap();
    folder.run("keys retire first").fails(&["--force"]);
    folder.run("keys retire second --force").fails(&["is active"]);
    folder.run("keys new first").fails(&["already"]);
    folder.run("keys rotate third").fails(&["no key third"]);
    folder.run("keys rotate --keyring mistyped.toml").fails(&["mistyped.toml"]);
    assert_eq!(fs::read_to_string(&ring).unwrap(), before);
    assert!(!folder.run("keys list").succeeds().contains(before.rsplit('"').nth(1).unwrap()));

    folder.run("keys retire first --force").succeeds();
    assert_eq!(folder.pipe(new, "payload decode").succeeds(), "\"secret\"\n");
    folder.pipe(old, "payload decode").fails(&["standard input", "the keyring lacks it"]);
    for _ in 0..2 {
        let previous = active();
        folder.run("keys rotate").succeeds();
        assert_ne!(active(), previous);
    }
}

#[test]
fn a_key_comes_from_the_environment() {
    let folder = Folder::with_keyring();
    write(&folder.0.path().join("ring.toml"), "active = 'k'\nkeys.k.env = 'PAYLOAD_KEY'");
    let key = "A".repeat(43) + "=";
    let encoded = folder.pipe("1", "payload encode").env("PAYLOAD_KEY", &key).succeeds();
    assert_eq!(folder.pipe(&encoded, "payload decode").env("PAYLOAD_KEY", &key).succeeds(), "1\n");
    folder
        .pipe(&encoded, "payload decode")
        .env("PAYLOAD_KEY", key.replace("AAA", "BBB"))
        .fails(&["key k does not decrypt"]);
    folder.pipe(&encoded, "payload decode").fails(&["PAYLOAD_KEY is not set"]);
    assert!(folder.run("keys list").succeeds().contains("PAYLOAD_KEY is not set"));
}

#[test]
fn bad_input_prints_no_part_of_any_value() {
    let folder = Folder::with_keyring();
    let refuses = |input: &[u8], command: &str, phrases: &[&str]| {
        folder.pipe(input, command).fails(phrases);
        // `fails` returns only the error, and a warning before it could have the value too.
        let stderr = folder.pipe(input, command).output().unwrap().stderr;
        let stderr = String::from_utf8(stderr).unwrap();
        for part in ["walrus", "zebra", "90071992"] {
            assert!(!stderr.contains(part), "{command}: {stderr}");
        }
    };
    let mut encode = folder.pipe(r#""walrus" "zebra""#, "payload encode --format wire");
    let mut list = encode.output().unwrap().stdout;
    *list.last_mut().unwrap() ^= 1;
    let plain = Payload::new("json/plain", r#""walrus and zebra""#).to_bytes();
    for command in ["payload decode", "payload migrate"] {
        refuses(&list, command, &["argument 2", "does not decrypt"]);
        refuses(&list[..list.len() - 5], command, &["not a whole Payload"]);
        refuses(&plain[..plain.len() - 1], command, &["not a whole Payload"]);
        refuses(br#"{"metadata": "walrus", "data": 90071992}"#, command, &["not a Payload"]);
        refuses(br#"{"data": "zebra!"}"#, command, &["not base64"]);
    }
    let message = br#"{"walrus": 90071992,}"#;
    refuses(message, "payload encode --message-type a.B", &["no definition of a.B"]);
    refuses(br#"{"walrus": zebra}"#, "payload encode", &["line 1, column 12", "--as bytes"]);
}

#[test]
fn the_default_keyring_is_used_and_plaintext_is_never_written_silently() {
    let folder = Folder(TempDir::new().unwrap());
    assert!(
        String::from_utf8(folder.pipe("1", "payload encode").output().unwrap().stderr)
            .unwrap()
            .contains("nothing is encrypted")
    );
    folder.run("keys new").succeeds();
    let encoded =
        Payload::from_json(folder.pipe("1", "payload encode").succeeds().as_bytes()).unwrap();
    assert_eq!(encoded.encoding(), Some("binary/encrypted"));

    write(&folder.0.path().join("keyring.toml"), "keys.short.base64 = 'AAAA'");
    folder.run("keys rotate short").fails(&["this has 3"]);
}

#[test]
fn a_file_that_decrypted_values_are_sent_to_becomes_private() {
    let folder = Folder::with_keyring();
    let encoded = folder.pipe("\"secret\"", "payload encode").succeeds();
    for (command, mode) in
        [("decode", 0o600), ("decode --format json", 0o600), ("show", 0o600), ("migrate", 0o644)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        folder
            .pipe(&encoded, &format!("payload {command}"))
            .stdout(file.reopen().unwrap())
            .succeeds();
        let about = file.path().metadata().unwrap();
        assert_eq!(
            (about.permissions().mode() & 0o777, about.len() > 0),
            (mode, true),
            "{command}"
        );
    }
    for (earlier, mode, expected) in [("", 0o640, 0o600), ("1", 0o660, 0o660), ("1", 0o664, 0o600)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, earlier).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
        let log = fs::File::options().append(true).open(&file).unwrap();
        folder.pipe(&encoded, "payload decode").stdout(log).succeeds();
        assert_eq!(file.path().metadata().unwrap().permissions().mode() & 0o777, expected);
    }
}

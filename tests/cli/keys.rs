//! `rowcast keys`, without a Temporal server. `interop/temporal` tests the audit against one.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use rowcast_orm::{Database, RedbStore};
use rowcast_payload::{Codecs, Keyring};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Outcome, rowcast, write};
use crate::table_store::{SCHEMA, save};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

struct Ring(TempDir);

impl Ring {
    fn new(text: &str) -> Ring {
        let ring = Ring(TempDir::new().unwrap());
        write(&ring.0.path().join("keyring.toml"), text.replace("KEY", KEY));
        write(&ring.0.path().join("vault"), KEY);
        write(&ring.0.path().join("value.json"), "42");
        ring
    }

    fn run(&self, arguments: &str) -> Command {
        let mut command = rowcast(&arguments.split(' ').collect::<Vec<_>>());
        command.current_dir(&self.0).env("SECRET", KEY);
        command
    }

    fn text(&self) -> String {
        fs::read_to_string(self.0.path().join("keyring.toml")).unwrap()
    }
}

#[test]
fn a_retired_key_stays_unused_until_it_is_restored_or_destroyed() {
    for keys in [
        "[keys]\n# Since June.\nold = { base64 = 'KEY' }\n",
        "[Keys.old]\nbase64 = 'KEY'\n",
        "[keys]\nold.base64 = 'KEY'\n",
        "keys = { old = { base64 = 'KEY' } }\n",
    ] {
        let ring = Ring::new(&format!("active = 'old'\n{keys}"));
        write(&ring.0.path().join("old.json"), ring.run("payload encode value.json").succeeds());
        ring.run("keys rotate").succeeds();
        ring.run("keys destroy old --force").fails(&["is not retired"]);
        ring.run("keys restore old").fails(&["is not retired"]);

        ring.run("keys retire old --force").succeeds();
        assert!(ring.text().contains(KEY));
        let listed = ring.run("keys list --format json").json();
        assert_eq!((&listed[1]["id"], &listed[1]["retired"]), (&json!("old"), &json!(true)));
        ring.run("payload decode old.json").fails(&["it is retired"]);
        ring.run("keys rotate old").fails(&["is retired"]);
        ring.run("keys new old").fails(&["already"]);

        ring.run("keys restore old").succeeds();
        assert_eq!(ring.run("payload decode old.json").succeeds(), "42\n");
        assert_eq!(ring.text().contains("Since June"), keys.contains("Since June"));

        ring.run("keys retire old --force").succeeds();
        ring.run("keys destroy old").fails(&["no server", "--force"]);
        ring.run("keys destroy old --force").succeeds();
        assert!(!ring.text().contains(KEY) && !ring.text().contains("retired"));
        ring.run("payload encode value.json").succeeds();
    }
}

#[test]
fn a_change_names_its_key_unless_the_id_may_be_a_secret() {
    for id in ["june", "a-secret-of-thirty-two-letters-x"] {
        let keys = format!("a = {{ base64 = 'KEY' }}\n{id} = {{ base64 = 'KEY' }}");
        let ring = Ring::new(&format!("active = 'a'\n[keys]\n{keys}\n"));
        let label = if id == "june" { id.to_owned() } else { Keyring::fingerprint(id.as_bytes()) };
        let says = |verb: &str| {
            let said = ring.run(&format!("keys {verb} {id}")).succeeds();
            assert!(said.starts_with(&format!("Key {label} ")), "{said}");
            assert_eq!(said.contains(id), id == label, "{said}");
        };
        says("rotate");
        ring.run("keys rotate a").succeeds();
        ring.run(&format!("keys retire {id}"))
            .fails(&[&format!("key {label} cannot be retired:"), &format!("keys audit {label}")]);
        ["retire --force", "restore", "retire --force", "destroy --force"]
            .into_iter()
            .for_each(says);
    }
}

#[test]
fn no_key_is_written_into_a_keyring_that_keeps_its_keys_elsewhere() {
    for (source, place) in [("command", "cat vault"), ("file", "vault"), ("env", "SECRET")] {
        let ring = Ring::new(&format!("active = 'a'\n[keys]\na = {{ {source} = '{place}' }}\n"));
        let before = ring.text();
        for command in ["keys rotate", "keys new", "keys new b"] {
            ring.run(command).fails(&[&format!("keys new ID --{source}"), "--inline"]);
        }
        ring.run(&format!("keys new b --{source} {KEY}")).fails(&["not the key itself"]);
        assert_eq!(ring.text(), before);

        ring.run(&format!("keys new b --{source}")).arg(place).succeeds();
        ring.run("keys rotate b").succeeds();
        assert!(!ring.text().contains("base64") && !ring.text().contains(KEY));
        assert!(ring.run("payload encode value.json").succeeds().contains(r#""Yg==""#));

        ring.run("keys new c --inline").succeeds();
        assert!(ring.text().contains("base64"));
    }
}

#[test]
fn a_key_command_is_held_to_limits_of_time_and_output() {
    let with = |line: &str| {
        Ring::new(&format!(
            "command_timeout = 1\nactive = 'a'\n[keys]\na = {{ command = '{line}' }}\n"
        ))
    };
    // The test reads standard error to its end, so it would also wait for a child that was left.
    with("sleep 3600; true")
        .run("payload encode value.json")
        .fails(&["timed out", "command_timeout"]);
    with("yes").run("payload encode value.json").fails(&["not a key"]);
}

#[test]
fn a_server_that_does_not_answer_clears_no_key() {
    let ring = Ring::new("active = 'a'\n[keys]\na = { base64 = 'KEY' }\n");
    ring.run("keys rotate").succeeds();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("--server temporal://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));

    let before = ring.text();
    ring.run(&format!("keys retire a {server}")).fails(&["cannot be reached"]);
    ring.run(&format!("keys retire a {server} --query x")).fails(&["no --query"]);
    assert_eq!(ring.text(), before);
}

#[test]
fn a_table_store_in_the_index_may_need_any_key() {
    let ring = Ring::new("active = 'a'\n[keys]\na = { base64 = 'KEY' }\n");
    let codecs = Codecs::new().encrypt(Keyring::load(ring.0.path().join("keyring.toml")).unwrap());
    let store = RedbStore::open(ring.0.path().join("shop.redb")).unwrap();
    save(&Database::open_with_codecs(store, &SCHEMA, codecs).unwrap(), 0, "7");
    ring.run("index shop.redb --keyring keyring.toml").succeeds();
    ring.run("keys rotate").succeeds();
    ring.run("keys retire a").fails(&["the table store", "may use this keyring"]);
    write(&ring.0.path().join("keyring.toml"), format!("namespaces = ['shop']\n{}", ring.text()));
    ring.run("keys retire a").fails(&["the table store"]);
}

#[test]
fn a_migration_is_not_done_while_a_value_holds_the_old_keys_ciphertext() {
    let ring = Ring::new("active = 'a'\n[keys]\na = { base64 = 'KEY' }\n");
    let token = ring.run("payload encode value.json --format base64").succeeds();
    write(&ring.0.path().join("value.json"), json!({ "token": token }).to_string());
    ring.run("keys rotate").succeeds();
    write(&ring.0.path().join("new.json"), ring.run("payload encode value.json").succeeds());
    for command in ["payload migrate new.json --check", "payload migrate new.json"] {
        let output = ring.run(command).output().unwrap();
        assert_eq!(output.status.code(), Some(3));
        assert!(String::from_utf8_lossy(&output.stderr).contains("1 of 1 payloads have another"));
    }
}

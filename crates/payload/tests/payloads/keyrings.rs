use std::fs;
use std::path::Path;

use rowcast_payload::{Codec, Codecs, Key, Keyring, KeyringFile, Payload};

/// The key `old`: 32 bytes of 01.
const KEY: &str = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";

fn load(folder: &Path, text: impl AsRef<[u8]>) -> Result<Keyring, rowcast_payload::Error> {
    fs::write(folder.join("keyring.toml"), text).unwrap();
    Keyring::load(folder.join("keyring.toml"))
}

#[test]
fn every_source_and_every_way_of_saving_gives_the_key() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old.key"), format!("\u{feff}{KEY}\r\n")).unwrap();
    let payload = Payload::new("json/plain", "1");
    let encrypted = crate::encrypting("old").encode(payload.clone()).unwrap();
    let with = |source: &str| format!("active = 'old'\n[keys]\nold = {{ {source} }}\n");
    let inline = with(&format!("base64 = '{KEY}'"));
    for text in [
        inline.clone().into_bytes(),
        with(&format!("base64 = '{}'", KEY.trim_end_matches('='))).into(),
        with("file = 'old.key'").into(),
        with("command = 'cat old.key | cat'").into(),
        with("command = ['cat', 'old.key']").into(),
        format!("\u{feff}ACTIVE = 'old'\r\n[Keys.old]\r\nBase64 = '{KEY}'\r\n").into(),
        format!("\u{feff}{inline}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        let keyring = load(folder.path(), text).unwrap();
        assert_eq!(keyring.active(), Some("old"));
        assert_eq!(Codecs::new().decrypt(keyring).decode(encrypted.clone()).unwrap(), payload);
    }
}

#[test]
fn a_mistake_is_named_and_no_secret_is_repeated() {
    let folder = tempfile::tempdir().unwrap();
    for (text, phrase) in [
        (format!("[keys]\nold = {{ base64 = '{KEY} }}"), "line 2"),
        (format!("[keys]\nold = '{KEY}'"), "key old: give exactly one of"),
        (format!("[keys]\nold = {{ base64 = '{KEY}', env = 'A' }}"), "exactly one"),
        (format!("[keys]\nold = {{ base64 = 'AQEB{KEY}' }}"), "this has 35"),
        (format!("[keys]\nold = {{ env = '{KEY}' }}"), "is not set"),
        (format!("[keys]\nold = {{ file = '{KEY}' }}"), "cannot read the file"),
        (format!("[keys]\nold = {{ command = 'echo {KEY}; exit 3' }}"), "its command failed"),
        (format!("[keys]\n'{KEY}' = {{ env = 'ROWCAST_UNSET' }}"), "key sha256:"),
        (format!("active = '{KEY}'\n[keys]\nold = {{ base64 = '{KEY}' }}"), "`active` must be"),
        (format!("[keys]\nold = {{ base64 = '{KEY}' }}\nactive = 'old'"), "key active:"),
        (format!("'{KEY}' = 1"), "may hold only"),
        (format!("keys.old.env = '{}'", "AQEB".repeat(8)), "is not set"),
        ("format = 2".to_owned(), "`format`"),
        (String::new(), "no keys"),
    ] {
        let message = load(folder.path(), text).unwrap_err().to_string();
        assert!(
            message.contains("keyring.toml")
                && message.contains(phrase)
                && !message.contains("AQEB"),
            "{message}"
        );
    }
}

#[test]
fn an_id_that_spells_a_key_is_shown_as_a_fingerprint() {
    let key = || Key::from_bytes(b"abcdefghijklmnopqrstuvwxyz012345").unwrap();
    let secrets = [
        "abcdefghijklmnopqrstuvwxyz012345",
        "k-YWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXowMTIzNDU",
        "6162636465666768696A6B6C6D6E6F707172737475767778797A303132333435",
        "pass phrase!",
    ];
    let mut keyring = Keyring::single("2026-12", key());
    secrets.iter().for_each(|id| keyring.insert(*id, key()));
    assert_eq!(keyring.label("2026-12"), "2026-12");
    for id in secrets.into_iter().chain(["not-in-the-keyring"]) {
        assert!(
            keyring.label(id).starts_with("sha256:")
                && !format!("{keyring:?} {:?}", key()).contains(id)
        );
    }
}

#[test]
fn editors_at_the_same_time_lose_no_key_and_no_comment() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keyring.toml");
    load(
        folder.path(),
        format!("# Ours.\nactive = 'old' # since June\n\n[keys]\nold = {{ base64 = '{KEY}' }}\n"),
    )
    .unwrap();
    std::thread::scope(|scope| {
        for number in 0..8 {
            let path = &path;
            scope.spawn(move || {
                let mut file = KeyringFile::edit(path).unwrap();
                file.add(&format!("k.{number}"), &Key::generate().unwrap()).unwrap();
                file.activate(&format!("k.{number}")).unwrap();
                file.save().unwrap();
            });
        }
    });
    assert_eq!(
        KeyringFile::read(&path).unwrap().keys().iter().filter(|key| key.problem.is_none()).count(),
        9
    );
    let text = fs::read_to_string(&path).unwrap();
    assert!(
        text.starts_with("# Ours.\nactive = \"k.") && text.contains(" # since June\n"),
        "{text}"
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn saving_keeps_a_link_and_leaves_one_private_file() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let [folder, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (path, link) = (folder.path().join("keyring.toml"), elsewhere.path().join("link.toml"));
    let before = format!("[keys]\nold = {{ base64 = '{KEY}' }}\n");
    fs::write(&path, &before).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    symlink(&path, &link).unwrap();
    let reader = fs::File::open(&path).unwrap();

    let mut file = KeyringFile::edit(&link).unwrap();
    file.add("new", &Key::generate().unwrap()).unwrap();
    file.save().unwrap();

    assert!(link.is_symlink());
    assert_eq!(KeyringFile::read(&path).unwrap().keys().len(), 2);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    // The file was replaced, and never written in place.
    assert_eq!(std::io::read_to_string(reader).unwrap(), before);
}

//! What is wrong with an archive is said, and leaves nothing behind.

use std::fs;

use rowcast_cosmos::{Archive, Needs, Probed};
use rowcast_engine::Shutdown;

use super::Desk;
use crate::harness::write;

/// Why the library does not unpack these bytes.
fn refusal(desk: &Desk, bytes: &[u8]) -> String {
    write(&desk.path("download"), bytes);
    let Probed::Archive(archive) = Archive::probe(&desk.path("download")).unwrap() else {
        panic!("{} bytes are no archive", bytes.len());
    };
    archive.unpack(Needs::default(), &Shutdown::new(), &mut |_| {}).unwrap_err().to_string()
}

#[test]
fn a_download_that_is_cut_anywhere() {
    let Some(desk) = Desk::new(&["lz4", "zstd", "gzip"]) else { return };
    desk.run("tar -cf a.tar home");
    for packer in ["lz4", "lz4 -l", "zstd", "gzip"] {
        desk.run(&format!("{packer} < a.tar > whole"));
        let whole = fs::read(desk.path("whole")).unwrap();
        for length in (400..whole.len()).step_by(331).chain(whole.len() - 12..whole.len()) {
            let message = refusal(&desk, &whole[..length]);
            assert!(message.contains("download is cut short"), "{packer}, {length}: {message}");
        }
        // The frame is whole, and ends where an entry does.
        desk.fails(
            &format!("head -c 1024 a.tar | {packer} | index -"),
            &["standard input is cut short", "download it again"],
        );
        desk.fails("head -c 20 whole > a; index a", &["cut short"]);
    }
    let tar = fs::read(desk.path("a.tar")).unwrap();
    let end = tar.iter().rposition(|byte| *byte != 0).unwrap().next_multiple_of(512);
    for length in (512..=end).step_by(256) {
        assert!(refusal(&desk, &tar[..length]).contains("is cut short"), "{length}");
    }
    assert!(!desk.path("rowcast.db").exists());
}

#[test]
fn damage_that_only_the_last_checksum_shows() {
    let Some(desk) = Desk::new(&["lz4", "zstd", "gzip"]) else { return };
    for (packer, from_end) in [("lz4", 1), ("zstd", 1), ("gzip", 5)] {
        desk.run(&format!("tar -cf - home | {packer} > whole"));
        let whole = fs::read(desk.path("whole")).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() - from_end] ^= 1;
        for bytes in [flipped, [&whole[..], b"<html>"].concat()] {
            assert!(refusal(&desk, &bytes).contains("download is damaged"), "{packer}");
        }
    }
}

#[test]
fn damage_inside_is_named_by_its_place_in_the_archive() {
    let Some(desk) = Desk::new(&[]) else { return };
    let script = "rm home/data/application.db/MANIFEST-*; tar -cf a.tar home; index a.tar";
    desk.fails(script, &["a.tar/home/data/application.db/MANIFEST-000000 is missing"]);
}

#[test]
fn links_and_entries_that_lead_outside() {
    let Some(desk) = Desk::new(&[]) else { return };
    desk.run("mkdir outside; cp -r home intact");
    for (change, tar, phrase) in [
        ("ln -s $PWD/outside/x home/data/application.db/9.log", "home", "9.log` is a link"),
        ("ln home/data/application.db/CURRENT home/data/application.db/TWIN", "home", "is a link"),
        ("ln -s a.wasm home/wasm/b", "home", "`home/wasm/b` is a link"),
        (
            "mv home/data real; ln -s $PWD/outside home/data",
            "home --transform s,^real,home/data, real",
            "`home/data` is a link",
        ),
        ("true", "-P --transform s,^,../../../outside/, home", "leads outside"),
        ("true", "-P --transform s,^,$PWD/outside/, home", "leads outside"),
        ("true", "-P --transform s,wasm/a,wasm/../../../a, home", "leads outside"),
    ] {
        desk.fails(
            &format!("rm -r home; cp -r intact home; {change}; tar -cf a {tar}; index a"),
            &[phrase],
        );
    }
    // Cosmovisor's link is passed over, so what follows it by name cannot go through it.
    desk.reads_home(
        "mkdir -p top/cosmovisor; ln -s $PWD/outside top/cosmovisor/current
         tar -cf a top --transform s,^home,top/cosmovisor/current, home; index a",
    );
    assert_eq!(fs::read_dir(desk.path("outside")).unwrap().count(), 0);
}

#[test]
fn two_nodes_or_none() {
    let Some(desk) = Desk::new(&["zstd"]) else { return };
    let phrases = ["is ambiguous", "./home/data", "./other/data"];
    let message = desk.fails("cp -r home other; tar -cf a home other; index a", &phrases);
    desk.reads_home(&format!("{}; index node/other", message.split_once("\n\n").unwrap().1.trim()));
    // Unpacking it by hand would not help.
    let message = desk.fails("tar -cf a home/wasm; index a", &["holds neither an application.db"]);
    assert!(!message.contains("unpack"), "{message}");
    // The genesis file is not taken for the state of a database under another name.
    let script = "mv other/data/application.db other/app; tar -cf a other; index a";
    let message = desk.fails(script, &["holds neither an application.db"]);
    desk.reads_home(&format!(
        "rm -r node; {}; index node/other/app",
        message.split_once("\n\n").unwrap().1.trim()
    ));
    desk.fails("echo notes | zstd | index -", &["standard input holds neither"]);
}

#[test]
fn advice_on_links_works() {
    let Some(desk) = Desk::new(&[]) else { return };
    let script = "mv home/data real; ln -s $PWD/real home/data; tar -cf a home; index a";
    assert!(!desk.fails(script, &["`tar -h --hard-dereference`"]).contains("unpack"));
    desk.reads_home(
        "ln home/wasm/a.wasm home/wasm/b; tar -h --hard-dereference -cf a home; index a",
    );
}

#[test]
fn the_parts_of_a_split_download() {
    let Some(desk) = Desk::new(&["gzip", "split"]) else { return };
    desk.run("tar -czf a home; split -n 3 a part.");
    for parts in ["part.*", "part.aa"] {
        desk.fails(&format!("index {parts}"), &["`cat PART... | rowcast index -`"]);
    }
    desk.reads_home("cat part.* | index -");
}

#[test]
fn what_a_failed_download_or_export_leaves_is_named_and_not_quoted() {
    let Some(desk) = Desk::new(&[]) else { return };
    for (content, description) in [
        ("\u{feff}<!DOCTYPE html>\n<p>secret</p>", "it is HTML"),
        ("Error: secret\n", "it is plain text"),
        ("", "it is empty"),
    ] {
        for name in ["export.json", "a.tar.lz4"] {
            write(&desk.path(name), content);
        }
        for source in ["- < a.tar.lz4", "a.tar.lz4", "export.json"] {
            let phrases = ["archive", "genesis export", "Temporal history", description];
            assert!(!desk.fails(&format!("index {source}"), &phrases).contains("secret"));
        }
    }
}

#[test]
fn a_malformed_header_and_an_empty_lz4_block() {
    let Some(desk) = Desk::new(&["lz4"]) else { return };
    desk.run("tar -cf a.tar home; lz4 < a.tar > whole");
    let mut tar = fs::read(desk.path("a.tar")).unwrap();
    tar[512 + 148] = b'x';
    assert!(refusal(&desk, &tar).ends_with("is damaged: a header of its tar is malformed"));

    let whole = fs::read(desk.path("whole")).unwrap();
    write(&desk.path("a"), [&whole[..7], &[0, 0, 0, 0x80], &whole[7..]].concat());
    let message = desk.fails("index a", &["an empty lz4 block"]);
    assert!(desk.run(message.split_once("\n\n").unwrap().1).contains(&desk.app_hash));
}

#[test]
fn headers_without_end() {
    let Some(desk) = Desk::new(&[]) else { return };
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(0);
    builder.append_data(&mut header, "x".repeat(2 << 20), &[][..]).unwrap();
    assert!(refusal(&desk, &builder.into_inner().unwrap()).contains("more than 1 MiB"));
}

#[test]
fn other_packings_get_a_command_that_works() {
    let Some(desk) = Desk::new(&["xz", "bzip2", "zip", "unzip"]) else { return };
    for (pack, name) in [("tar -cJf", "xz"), ("tar -cjf", "bzip2"), ("zip -qr", "zip")] {
        let script = format!("{pack} \"it's.{name}\" home; index \"it's.{name}\"");
        let message = desk.fails(&script, &[&format!("is packed with {name}")]);
        let command = message.split_once("\n\n").unwrap().1;
        assert!(desk.run(command).contains(&desk.app_hash), "{command}");
    }
    desk.fails(
        "index - < \"it's.xz\"",
        &["standard input is packed with xz", "xz -dc FILE | rowcast index -"],
    );
}

#[test]
fn a_scratch_folder_that_is_full_or_missing() {
    let Some(desk) = Desk::new(&[]) else { return };
    write(&desk.path("home/data/application.db/000900.ldb"), vec![1; 2 << 20]);
    desk.run("tar -cf a.tar home");
    desk.fails("ulimit -f 1000; index a.tar", &["a.tar into", "the disk is full", "set TMPDIR"]);
    desk.fails("TMPDIR=/absent index a.tar", &["a.tar into /absent", "set TMPDIR"]);
    assert!(!desk.path("rowcast.db").exists());
}

#[test]
fn other_mistakes_are_refused_before_unpacking() {
    let Some(desk) = Desk::new(&[]) else { return };
    write(&desk.path("notes"), "These are somebody's notes, and long enough to pass for a header.");
    // Unpacking this would fail with another message.
    desk.run("tar -cf - home | head -c 2000 > a.tar");
    desk.fails("index a.tar", &["cut short"]);
    desk.fails("index a.tar --db notes", &["not a database"]);
    desk.fails("index a.tar --db absent/chain.db", &["absent/chain.db"]);
    desk.fails("index a.tar --follow", &["a.tar cannot grow", "the node's home"]);
    desk.fails("index a.tar absent", &["absent"]);
    desk.fails("rowcast verify a.tar", &["nothing has been indexed"]);
    #[cfg(feature = "lake")]
    desk.fails("rowcast export a.tar --to notes/out", &["notes/out"]);
}

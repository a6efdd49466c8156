//! An API key goes to its own address, and nowhere else.

use std::process::Command;

use rowcast_testkit::TestDb;

use super::server::{Reply, Request, Server, failure};
use super::{TIP, node};
use crate::harness::{Outcome, index, rowcast};

const KEY: &str = "s3cr3t";

fn with_keys(server: &Server) -> String {
    format!("{}/v1/{KEY}?key={KEY}", server.address().replace("://", &format!("://me:{KEY}%2F@")))
}

/// Runs `command`, and checks that it prints no key. Returns all that it printed.
#[track_caller]
fn keeps_key(command: &mut Command) -> String {
    let command =
        command.env("ROWCAST_RPC_HEADER", format!("X-Api-Key: {KEY}")).env("RUST_LOG", "trace");
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!printed.contains(KEY), "{command:?}: {printed}");
    printed
}

#[test]
fn a_key_is_sent_and_neither_printed_nor_stored() {
    let (first, second, third) =
        (node(15..=TIP).serve(), node(8..=14).serve(), node(1..=7).serve());
    let (db, proxy) = (TestDb::sqlite(), Server::start(|_| Reply::new(502, "")));
    let mut command = index(&db, with_keys(&first).as_ref(), &[second.address(), third.address()]);
    command
        .env("ROWCAST_RPC_HEADER_3", "Authorization: Bearer third")
        .env("ALL_PROXY", proxy.url());
    assert!(keeps_key(&mut command).contains(first.address()));
    assert!(keeps_key(&mut rowcast(&["status", "--db", &db.address])).contains("1 to 20"));
    for (file, (bytes, _)) in
        crate::harness::files(std::path::Path::new(&db.address).parent().unwrap())
    {
        assert!(!String::from_utf8_lossy(&bytes).contains(KEY), "{}", file.display());
    }

    let sent = |server: &Server| {
        let request = server.requests().pop().unwrap();
        let header = |name| request.headers.get(name).cloned().unwrap_or_default();
        [request.target.clone(), header("x-api-key"), header("authorization")]
    };
    assert_eq!(sent(&first), [&format!("/v1/{KEY}?key={KEY}"), KEY, "Basic bWU6czNjcjN0Lw=="]);
    assert_eq!(sent(&second), ["/", "", ""]);
    assert_eq!(sent(&third), ["/", "", "Bearer third"]);
}

#[test]
fn a_server_that_echoes_the_key_is_not_quoted() {
    let echoes: [fn(&Request) -> Reply; 4] = [
        |request| Reply::new(403, &request.target),
        |request| request.each(|call| failure(call, &request.target)),
        |request| Reply::new(200, format!("<html>{}", request.headers["x-api-key"])),
        |_| Reply::new(200, format!(r#"{{"id":1,"result":{{"node_info":"{KEY}"}}}}"#)),
    ];
    let spare = node(1..=TIP).serve();
    super::in_parallel(echoes, |echo| {
        let server = Server::start(echo);
        let printed = keeps_key(&mut index(
            &TestDb::sqlite(),
            with_keys(&server).as_ref(),
            &[spare.address()],
        ));
        assert!(printed.contains(server.address()), "{printed}");
    });
    let server = Server::start(|request| request.each(|call| failure(call, "the disk is full")));
    let output = index(&TestDb::sqlite(), server.url(), &[spare.address()]).output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("the disk is full"));
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = node(1..=TIP).serve();
    let location = format!("location: {}/{KEY}", elsewhere.address());
    let server = Server::start(move |_| Reply::new(307, "").with(&location));
    assert!(keeps_key(&mut index(&TestDb::sqlite(), server.url(), &[])).contains("a redirect"));
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_mistake_is_reported_without_the_key() {
    let (server, db) = (node(1..=TIP).serve(), TestDb::sqlite());
    let (url, host) = (with_keys(&server), server.address().trim_start_matches("http://"));
    let mistyped =
        ["ws://", "htps://", "://", "http:/", "https//"].map(|it| url.replace("http://", it));
    for malformed in
        [format!("{url} x"), format!("http://me:{KEY}/x@{host}")].iter().chain(&mistyped)
    {
        assert!(keeps_key(&mut index(&db, malformed.as_ref(), &[])).contains("RPC address 1"));
    }
    for method in ["status", "status/", "websocket"] {
        let pasted = format!("{}/{KEY}/{method}", server.address());
        assert!(keeps_key(&mut index(&db, pasted.as_ref(), &[])).contains("give it without that"));
    }
    let message =
        index(&db, server.url(), &[]).env("ROWCAST_RPC_HEADER", KEY).fails(&["NAME: VALUE"]);
    assert!(!message.contains(KEY));
    assert!(server.requests().is_empty());
}

#[test]
fn no_other_command_prints_a_key() {
    let (server, db) = (node(1..=TIP).serve(), TestDb::sqlite());
    let (url, folder) = (with_keys(&server), tempfile::tempdir().unwrap());
    crate::harness::write(&folder.path().join("rowcast.toml"), format!("source = \"{url}\""));
    index(&db, &crate::harness::sample(), &[]).succeeds();
    for arguments in [
        &["index", "--history", &url][..],
        &["verify", &url],
        &["verify"],
        &["diff", &url, &url],
        &["diff", "@1", "@2"],
        &["layout", "suggest"],
        &["keys", "audit"],
        &["export", &url, "--to", "lake"],
    ] {
        keeps_key(rowcast(arguments).args(["--db", &db.address]).current_dir(folder.path()));
    }
}

#[test]
fn an_address_without_its_scheme_is_recognised_and_keeps_its_key() {
    for address in [
        format!("rpc.example.org/{KEY}"),
        format!("localhost:26657?key={KEY}"),
        "rpc.example.org".into(),
    ] {
        let message = index(&TestDb::sqlite(), address.as_ref(), &[]).fails(&["https://"]);
        assert!(!message.contains(KEY));
    }
    index(&TestDb::sqlite(), "order.json".as_ref(), &[]).fails(&["No such file"]);
}

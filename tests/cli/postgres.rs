//! Connecting to a real PostgreSQL the ways that libpq users do.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use rowcast_testkit::{TestDb, certificates, postgres_url};
use serde_json::json;

use crate::follow::{Node, Running};
use crate::harness::{Outcome, assert_same, index, repository, rowcast, sample, state};

/// The test server's password and port.
fn server() -> Option<(String, String)> {
    let url = postgres_url()?;
    let parts: Vec<&str> = url.split([':', '@', '/']).collect();
    Some((parts[4].to_owned(), parts[6].to_owned()))
}

#[test]
fn variables_fill_in_the_url_and_the_password_is_never_shown() {
    let (Some((password, port)), Some(db)) = (server(), TestDb::postgres()) else { return };
    let summary = rowcast(&["index", "--db", &db.address]).arg(sample()).output().unwrap();
    assert!(summary.status.success() && !format!("{summary:?}").contains(&password));

    let variables = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "rowcast"),
        ("PGDATABASE", "postgres"),
        ("PGPASSWORD", &password),
    ];
    let status = || {
        let mut command = rowcast(&["status", "--format", "json", "--db", "postgresql://"]);
        command.envs(variables);
        command
    };
    assert_eq!(status().args(["--schema", db.schema().unwrap()]).json()["height"], 1000);
    assert_eq!(
        status().env("PGOPTIONS", format!("-c search_path={}", db.schema().unwrap())).json()["height"],
        1000
    );
    let refusal = status()
        .env("PGPASSWORD", "not-the-one")
        .fails(&["cannot connect", "password authentication failed"]);
    assert!(!refusal.contains("not-the-one"));
}

#[test]
fn a_role_that_owns_only_its_schema_can_load_and_catch_up() {
    let (Some((_, port)), Some(db)) = (server(), TestDb::postgres()) else { return };
    let role = db.schema().unwrap();
    db.execute(&format!(
        "create role {role} login password 'own'; alter schema {role} owner to {role}"
    ));
    let url = format!("postgres://{role}:own@127.0.0.1:{port}/postgres");
    for _ in 0..2 {
        rowcast(&["index", "--db", &url]).arg(sample()).succeeds();
    }
    let sql = "select amount / 1e18 as gold from bank_supply where denom = 'agold'";
    assert_eq!(
        rowcast(&["sql", "--format", "csv", "--db", &url, sql]).succeeds(),
        "gold\n3072104.453753153105011094\n"
    );
}

#[test]
fn a_role_without_temp_or_create_can_follow_keep_history_and_verify() {
    let (Some((password, port)), Some(admin)) = (server(), TestDb::postgres()) else { return };
    // A database of its own, as every role has TEMP until it is revoked from all.
    let role = admin.schema().unwrap();
    let url = |user: &str| format!("postgres://{user}@127.0.0.1:{port}/{role}");
    admin.execute(&format!("create role {role} login password 'own'"));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, connection) =
            tokio_postgres::connect(&postgres_url().unwrap(), tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("create database {role}")).await.unwrap();
    });
    let mut db = TestDb::on(url(&format!("rowcast:{password}")));
    let schema = db.schema().unwrap().to_owned();
    db.execute(&format!(
        "revoke all on database {role} from public; revoke all on schema public from public;
         grant connect on database {role} to {role}; alter schema {schema} owner to {role}"
    ));
    db.address = format!("{}?schema={schema}", url(&format!("{role}:own")));

    let node = Node::generated(8);
    index(&db, &node.database(1..=3), &["--history"]).succeeds();
    let mut follower = Running::start(&mut index(&db, &node.database(1..=4), &["--follow"]));
    follower.reaches(&db, 4);
    node.database(1..=6);
    follower.reaches(&db, 6);
    follower.terminate();
    assert_same(&state(&db, Some(2)), &node.tables_at(2, &[]));

    let home = node.database(8..=8);
    index(&db, &home, &["--resync"]).succeeds();
    rowcast(&["verify", "--db", &db.address]).arg(home).succeeds();
    index(&db, &repository("examples/histories"), &[]).succeeds();
}

#[test]
fn each_sslmode_means_what_it_does_in_libpq() {
    let (Some((password, port)), Some(folder), Some(db)) =
        (server(), certificates(), TestDb::postgres())
    else {
        return;
    };
    index(&db, &sample(), &[]).succeeds();
    db.execute(&format!("create role by_certificate login; grant usage on schema {0} to by_certificate; grant select on all tables in schema {0} to by_certificate", db.schema().unwrap()));
    let connect = |user: &str, host: &str, options: &str| {
        // `hostaddr` keeps every attempt on loopback, whatever the name.
        let url = format!(
            "postgres://{user}@{host}:{port}/postgres?hostaddr=127.0.0.1&schema={}&{options}",
            db.schema().unwrap()
        );
        let mut command = rowcast(&[
            "sql",
            "--format",
            "json",
            "--db",
            &url,
            "select ssl from pg_stat_ssl where pid = pg_backend_pid()",
        ]);
        command.current_dir(&folder);
        command
    };
    let owner = format!("rowcast:{password}");
    for (user, host, options, is_encrypted) in [
        (&*owner, "localhost", "", true),
        (&owner, "localhost", "sslmode=disable", false),
        (&owner, "localhost", "sslmode=allow", false),
        (&owner, "127.0.0.1", "sslmode=require&channel_binding=require", true),
        (&owner, "127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.crt", true),
        (&owner, "localhost", "sslmode=verify-full&sslrootcert=ca.crt", true),
        (
            "by_certificate",
            "localhost",
            "sslmode=require&sslcert=client.crt&sslkey=client.key",
            true,
        ),
    ] {
        assert_eq!(
            connect(user, host, options).json(),
            json!([{"ssl": is_encrypted}]),
            "{options}"
        );
    }
    for (user, host, options, cause) in [
        (&*owner, "127.0.0.1", "sslmode=verify-full&sslrootcert=ca.crt", "not valid for name"),
        (&owner, "localhost", "sslmode=verify-ca&sslrootcert=other.crt", "UnknownIssuer"),
        (&owner, "localhost", "sslmode=require&sslrootcert=other.crt", "UnknownIssuer"),
        (&owner, "localhost", "sslmode=verify-ca&sslrootcert=absent.crt", "absent.crt"),
        (&owner, "localhost", "sslmode=always", "sslmode must be"),
        (&owner, "%2Fa%2Ffolder", "sslmode=verify-full&sslrootcert=ca.crt", "TLS"),
        ("by_certificate", "localhost", "sslmode=require", "certificate"),
    ] {
        connect(user, host, options).fails(&[cause]);
    }
    db.execute("drop owned by by_certificate; drop role by_certificate");
}

#[test]
fn a_mistyped_url_is_not_taken_for_a_file_or_repeated() {
    for db in [
        "postgres:/ada:secret@localhost/db",
        "ada:secret@localhost/db",
        "host=localhost password=secret",
    ] {
        assert!(!rowcast(&["status", "--db", db]).fails(&["as a URL"]).contains("secret"));
    }
}

#[test]
fn an_unreachable_server_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let attempt = |cause: &str| {
        let url = format!("postgres://ada:secret@{address}/chain?connect_timeout=1");
        assert!(
            !rowcast(&["index", "--db", &url])
                .arg(sample())
                .fails(&["cannot connect", &address, cause])
                .contains("secret")
        );
    };
    attempt("no answer");
    drop(listener);
    attempt("refused");
}

/// Passes one connection on to the test server, without the server's notices. Returns its own port.
fn relay_without_notices(port: &str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    thread::spawn(move || -> io::Result<()> {
        let mut client = listener.accept()?.0;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        loop {
            // A kind, and a length that counts itself.
            let mut message = vec![0; 5];
            server.read_exact(&mut message)?;
            message.resize(1 + u32::from_be_bytes(message[1..].try_into().unwrap()) as usize, 0);
            server.read_exact(&mut message[5..])?;
            if message[0] != b'N' {
                client.write_all(&message)?;
            }
        }
    });
    own_port
}

#[test]
fn a_division_that_cannot_be_checked_is_refused() {
    let (Some((password, port)), Some(db)) = (server(), TestDb::postgres()) else { return };
    index(&db, &sample(), &[]).succeeds();
    let ask = |sql: &str| {
        let (port, schema) = (relay_without_notices(&port), db.schema().unwrap());
        let url = format!(
            "postgres://rowcast:{password}@127.0.0.1:{port}/postgres?sslmode=disable&schema={schema}"
        );
        rowcast(&["sql", "--format", "csv", "--db", &url, sql])
    };
    assert_eq!(ask("select count(*) as n from bank_balances").succeeds(), "n\n151\n");
    ask("select amount / 1e18 from bank_supply").fails(&["no parse tree"]);
}

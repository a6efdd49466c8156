//! Connecting to a real PostgreSQL the ways that libpq users do.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use rowcast_testkit::{OwnServer, Pooler, TestDb, certificates, postgres_url};
use serde_json::json;

use crate::follow::{Node, Running, wait_until};
use crate::harness::{Outcome, assert_same, index, repository, rowcast, rows, sample, state};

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
    let sql = "select amount * 1e-18 as gold from bank_supply where denom = 'agold'";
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
        (&owner, "localhost", "sslmode=require&ssl_min_protocol_version=TLSv1.3", true),
        (&owner, "localhost", "sslmode=require&ssl_max_protocol_version=TLSv1.2", true),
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
        (
            "by_certificate",
            "localhost",
            "sslmode=require&sslcert=client.crt&sslkey=client.key&sslcertmode=disable",
            "certificate",
        ),
        (&owner, "localhost", "ssl_max_protocol_version=TLSv1.1", "must include"),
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

/// What another client finds in the session that it is given.
fn session_of(url: &str) -> Vec<String> {
    let sql = "select pg_backend_pid()::text union all select name from pg_prepared_statements
               union all select name || '=' || setting from pg_settings where source = 'session'
                   and name not in ('application_name', 'client_encoding')";
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, connection) =
            tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        let messages = client.simple_query(sql).await.unwrap().into_iter();
        let value = |message| match message {
            tokio_postgres::SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        messages.filter_map(value).collect()
    })
}

#[test]
fn a_reader_leaves_a_pooled_session_as_it_found_it() {
    let (Some(pooler), Some(db)) = (Pooler::start("transaction", 1), TestDb::postgres()) else {
        return;
    };
    index(&db, &sample(), &["--history"]).succeeds();
    db.execute("create type mood as enum ('fine')");
    let (url, before) =
        (format!("{}?schema={}", pooler.url(), db.schema().unwrap()), session_of(pooler.url()));
    let run = |arguments: &[&str]| {
        let mut command = rowcast(arguments);
        command.args(["--db", &url]);
        command
    };
    for _ in 0..2 {
        let sql = "select count(*) as n, 'fine'::mood as mood from bank_balances";
        assert_eq!(run(&["sql", "--format", "csv", sql]).succeeds(), "n,mood\n151,fine\n");
        run(&["sql", "--at", "1000", sql]).succeeds();
        run(&["sql", "select 1 / 0, 'fine'::mood"]).fails(&["division by zero"]);
        run(&["sql", "with gone as (delete from bank_supply returning 1) select * from gone"])
            .fails(&["read-only"]);
        run(&["status"]).succeeds();
        run(&["verify"]).arg(sample()).succeeds();
        assert_eq!(session_of(pooler.url()), before);
    }
}

#[test]
fn a_writer_refuses_a_pool_that_would_share_its_locks() {
    let Some(db) = TestDb::postgres() else { return };
    for (mode, size) in [("transaction", 1), ("transaction", 5), ("session", 5)] {
        let Some(pooler) = Pooler::start(mode, size) else { return };
        let mut command =
            rowcast(&["index", "--db", pooler.url(), "--schema", db.schema().unwrap()]);
        match mode {
            "session" => command.arg(sample()).succeeds(),
            _ => command.arg(sample()).fails(&["shares sessions"]),
        };
    }
}

#[test]
fn a_signal_ends_the_query_on_the_server() {
    let (Some(pooler), Some(db)) = (Pooler::start("transaction", 1), TestDb::postgres()) else {
        return;
    };
    index(&db, &sample(), &[]).succeeds();
    let schema = db.schema().unwrap();
    let running = format!(
        "select count(*) from pg_stat_activity where state = 'active' and query like '%{schema}_nap'"
    );
    // The server's own check for a lost client is turned off, so only a cancel request ends it.
    let sql = format!(
        "select set_config('client_connection_check_interval', '0', true), pg_sleep(900) as {schema}_nap"
    );
    // PgBouncer loses a request whose sender hangs up early, but only if it notices in time.
    let pooled = std::iter::repeat_n((pooler.url(), 2), 5);
    for (url, signal) in [(&*db.address, 2), (&db.address, 15)].into_iter().chain(pooled) {
        let mut query = rowcast(&["sql", "--db", url, "--schema", schema, &sql]);
        let mut query = query.stdout(Stdio::null()).spawn().unwrap();
        wait_until(|| rows(&db, &running) == ["1"]);
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", query.id())]).succeeds();
        assert_eq!(query.wait().unwrap().signal(), Some(signal));
        wait_until(|| rows(&db, &running) == ["0"]);
    }
}

#[test]
fn each_role_finds_its_server_and_a_follower_outlives_a_failover() {
    let (Some(server), Some(other)) = (OwnServer::new(), postgres_url()) else { return };
    let (node, db) = (Node::generated(6), TestDb::on(server.url().into()));
    let mut follower = Running::start(&mut index(&db, &node.database(1..=4), &["--follow"]));
    follower.reaches(&db, 4);
    let ask = |role: &str| {
        let url = format!("{}&target_session_attrs={role}", db.address);
        rowcast(&["sql", "--format", "csv", "--db", &url, "select pg_is_in_recovery() as standby"])
    };
    for role in ["any", "primary", "read-write", "prefer-standby"] {
        assert_eq!(ask(role).succeeds(), "standby\nfalse\n");
    }
    ask("standby").fails(&["not a standby"]);
    ask("leader").fails(&["target_session_attrs must be"]);

    server.demote();
    node.database(1..=6);
    for role in ["any", "standby", "read-only", "prefer-standby"] {
        assert_eq!(ask(role).succeeds(), "standby\ntrue\n");
    }
    ask("primary").fails(&["is a standby"]);

    // Of two hosts, each with its own password, the second is the primary.
    let folder = tempfile::TempDir::new().unwrap();
    let [first, second] =
        [server.url(), &other].map(|url| url.split([':', '@', '/']).collect::<Vec<_>>());
    let passwords = folder.path().join("pgpass");
    let lines = [&first, &second].map(|url| format!("127.0.0.1:{}:*:rowcast:{}\n", url[6], url[4]));
    std::fs::write(&passwords, lines.concat()).unwrap();
    std::fs::set_permissions(&passwords, std::fs::Permissions::from_mode(0o600)).unwrap();
    let (primary, both) = (
        TestDb::on(other.clone()),
        format!("postgres://rowcast@127.0.0.1:{},127.0.0.1:{}/postgres", first[6], second[6]),
    );
    for url in [both.clone(), format!("{both}?target_session_attrs=primary")] {
        let mut command = rowcast(&["index", "--db", &url, "--schema", primary.schema().unwrap()]);
        command.env("PGPASSFILE", &passwords).arg(sample()).succeeds();
    }
    assert_eq!(rows(&primary, "select count(*) from bank_balances"), ["151"]);

    server.promote();
    follower.reaches(&db, 6);
    follower.terminate();
    assert_same(&state(&db, None), &node.tables_at(6, &[]));
}

#[test]
fn a_follower_outlives_each_error_that_passes_and_no_other() {
    const PASSING: [&str; 9] =
        ["25006", "55P03", "40001", "40P01", "57014", "53200", "55006", "25P03", "08006"];
    let Some(db) = TestDb::postgres() else { return };
    let last = PASSING.len() as u64 + 2;
    let node = Node::generated(last + 1);
    let mut follower = Running::start(&mut index(&db, &node.database(1..=2), &["--follow"]));
    follower.reaches(&db, 2);
    // A sequence is not rolled back, so the next commit fails and the one after it does not.
    let fail_once = |code: &str| {
        db.execute(&format!(
            "create sequence tries_{code};
             create function fail_{code}() returns trigger language plpgsql set search_path from current as $$ begin
                 if nextval('tries_{code}') = 1 then raise 'made to fail' using errcode = '{code}'; end if;
                 return null;
             end $$;
             create trigger fail_{code} before insert or update on _rowcast_streams execute function fail_{code}()"
        ));
    };
    for (code, height) in PASSING.into_iter().zip(3..) {
        fail_once(code);
        node.database(1..=height);
        follower.reaches(&db, height);
        assert_eq!(rows(&db, &format!("select last_value > 1 from tries_{code}")), ["true"]);
    }
    follower.terminate();
    assert_same(&state(&db, None), &node.tables_at(last, &[]));

    fail_once("42501");
    index(&db, &node.database(1..=last + 1), &["--follow"]).fails(&["made to fail"]);
}

//! The explorer's server. Its page is tested in a browser, under `interop/explorer`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rowcast_testkit::TestDb;
use serde_json::{Value, json};

use crate::follow::Running;
use crate::harness::{Outcome, everything, index, rowcast, sample};

struct Explorer {
    _process: Running,
    address: String,
    token: String,
}

impl Explorer {
    fn start(db: &TestDb, flags: &[&str]) -> Explorer {
        index(db, &sample(), &["--only", "bank"]).succeeds();
        let mut process =
            Running::start(rowcast(&["explore", "--listen", "0", "--db", &db.address]).args(flags));
        let line = BufReader::new(process.stdout()).lines().next().unwrap().unwrap();
        let link = line.rsplit_once("http://").unwrap().1;
        let (address, token) = link.split_once("/?token=").unwrap_or((link, ""));
        Explorer { _process: process, address: address.to_owned(), token: token.to_owned() }
    }

    /// The status, the head and the body.
    fn request(&self, line: &str, headers: &str, body: &str) -> (u16, String, String) {
        let (mut socket, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let length = body.len();
        let request = format!(
            "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.to_owned(), body.to_owned())
    }

    fn ask(&self, route: &str, sql: &str) -> (u16, String) {
        let (status, _, body) = self.request(
            &format!("POST /api/{route}"),
            &format!("Host: localhost\r\nRowcast-Token: {}", self.token),
            &json!({ "sql": sql }).to_string(),
        );
        (status, body)
    }
}

#[test]
fn other_sites_are_refused() {
    let db = TestDb::sqlite();
    let explorer = Explorer::start(&db, &["--allow-host", "rows.example"]);
    for (line, headers, status) in [
        ("GET /api/catalog", "Host: localhost:1", 200),
        ("GET /api/catalog", "Host: [::1]:1\r\nOrigin: http://[::1]:1", 200),
        ("GET /api/catalog", "Host: Rows.example\r\nOrigin: https://rows.example", 200),
        ("GET /", "Host: localhost\r\nSec-Fetch-Site: cross-site", 200),
        ("GET /", "Host: localhost.example", 403),
        ("GET /api/catalog", "Accept: */*", 403),
        ("GET /api/catalog", "Host: localhost\r\nSec-Fetch-Site: same-site", 403),
        ("POST /api/rows", "Host: localhost:1\r\nOrigin: http://localhost:2", 403),
        ("POST /api/rows", "Host: localhost\r\nOrigin: null", 403),
        ("POST /api/rows", "Host: localhost", 400),
        ("GET /../Cargo.toml", "Host: localhost", 404),
        ("GET /api/rows", "Host: localhost", 404),
        ("HEAD /api/catalog", "Host: localhost", 404),
        ("POST /api/catalog", "Host: localhost", 405),
        ("DELETE /", "Host: localhost", 405),
        ("GET /api/absent", "Host: localhost\r\nSec-Fetch-Site: cross-site", 403),
        ("OPTIONS *", "Host: localhost.example", 403),
    ] {
        let (found, head, _) =
            explorer.request(line, &format!("{headers}\r\nRowcast-Token: {}", explorer.token), "");
        assert_eq!(found, status, "{line} {headers}");
        assert!(head.contains("content-security-policy: default-src 'none'"));
    }
    rowcast(&["explore", "--listen", "0", "--db", "absent.db"]).fails(&["rowcast index"]);
}

#[test]
fn data_needs_the_token_of_this_run_unless_that_is_turned_off() {
    let db = TestDb::sqlite();
    let (explorer, other) = (Explorer::start(&db, &[]), Explorer::start(&db, &[]));
    let open = Explorer::start(&db, &["--allow-unauthenticated"]);
    assert_eq!((explorer.token.len(), open.token.len()), (48, 0));
    let question = r#"{"sql": "select * from bank_supply"}"#;
    for line in ["GET /api/catalog", "POST /api/rows", "POST /api/csv"] {
        let status = |explorer: &Explorer, header: &str| {
            let body = if line.starts_with("POST") { question } else { "" };
            let (status, head, _) =
                explorer.request(line, &format!("Host: localhost{header}"), body);
            assert!(!head.contains("set-cookie"));
            status
        };
        let with = |token: &str| status(&explorer, &format!("\r\nRowcast-Token: {token}"));
        assert_eq!([status(&explorer, ""), with(""), with(&other.token)], [401; 3], "{line}");
        assert_eq!([with(&explorer.token), status(&open, "")], [200; 2], "{line}");
    }
    assert!(!explorer.request("GET /", "Host: localhost", "").2.contains(&explorer.token));
}

#[test]
fn queries_only_read_and_are_bounded() {
    const ENDLESS: &str = "with recursive n(i) as (select 1 union all select i + 1 from n)";
    for db in TestDb::each() {
        let explorer = Explorer::start(&db, &[]);
        let before = everything(&db);
        for sql in [
            "delete from bank_supply returning denom",
            "with gone as (delete from bank_supply returning denom) select * from gone",
            "select 1; drop table bank_supply",
            "pragma query_only = off",
            "attach 'other.db' as other",
        ] {
            assert_eq!(explorer.ask("rows", sql).0, 422, "{sql}");
        }
        assert_eq!(everything(&db), before);

        let page: Value =
            serde_json::from_str(&explorer.ask("rows", &format!("{ENDLESS} select i from n")).1)
                .unwrap();
        assert_eq!((&page["isCut"], page["rows"].as_array().unwrap().len()), (&json!(true), 2000));
        let csv = explorer
            .ask("csv", "select '=1' as text, amount from bank_supply where denom = 'agold'");
        assert_eq!(csv, (200, "text,amount\n'=1,3072104453753153105011094\n".into()));

        let (status, message) = Explorer::start(&db, &["--time-limit", "1"])
            .ask("csv", &format!("{ENDLESS} select count(*) from n"));
        assert!(status == 422 && message.contains("time limit"), "{message}");
    }
}

#[test]
fn the_page_gets_the_advice_for_a_databases_error() {
    for db in TestDb::each() {
        let explorer = Explorer::start(&db, &[]);
        let headers = format!("Host: localhost\r\nRowcast-Token: {}", explorer.token);
        let question = json!({ "sql": "select * from bank_supply", "at": "1" }).to_string();
        let (status, _, message) = explorer.request("POST /api/rows", &headers, &question);
        assert!(status == 422 && message.ends_with("; index with --history"), "{message}");
    }
}

//! Temporal's histories, from files. Servers are tested under `interop/temporal`.

mod copies;
mod dialects;
mod expected;
mod forms;
mod key_ids;
mod memory;
mod payloads;
mod privacy;
mod stand_ins;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_payload::{Codec, Codecs, Keyring, Payload};
use rowcast_sql::{Answer, Cell, Reader, Target};
use rowcast_testkit::TestDb;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{rowcast, write};
pub(crate) use stand_ins::Frontend;

/// A folder to run commands in, and a database.
struct Desk {
    folder: TempDir,
    /// Kept open, as logging in to PostgreSQL is slow in a debug build.
    reader: Mutex<Option<Reader>>,
    db: TestDb,
}

impl Desk {
    fn on(db: TestDb) -> Desk {
        let desk = Desk { folder: TempDir::new().unwrap(), reader: Mutex::default(), db };
        desk.keyring("keys.toml", &["k1", "k2"]);
        desk
    }

    fn new() -> Desk {
        Desk::on(TestDb::sqlite())
    }

    fn each() -> impl Iterator<Item = Desk> {
        TestDb::each().into_iter().map(Desk::on)
    }

    fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        write(&path, bytes);
        path
    }

    /// A key is its id, repeated.
    fn keyring(&self, name: &str, ids: &[&str]) {
        let key = |id: &str| STANDARD.encode(&id.repeat(32).as_bytes()[..32]);
        let lines = ids.iter().map(|id| format!("{id:?} = {{ base64 = {:?} }}\n", key(id)));
        self.save(name, format!("[keys]\n{}", lines.collect::<String>()));
    }

    fn run(&self, arguments: &str) -> Command {
        let mut command = rowcast(&arguments.split(' ').collect::<Vec<_>>());
        command.args(["--db", &self.db.address]).current_dir(&self.folder);
        command
    }

    fn read<T>(&self, read: impl FnOnce(&mut Reader) -> T) -> T {
        let mut kept = self.reader.lock().unwrap();
        let result = read(kept.get_or_insert_with(|| {
            Reader::open(&Target::parse(&self.db.address).unwrap()).unwrap()
        }));
        kept.take_if(|_| self.db.file().is_some());
        result
    }

    fn rows(&self, sql: &str) -> Vec<Vec<Cell>> {
        let mut answer = Answer::default();
        self.read(|reader| reader.query(sql, &mut answer)).unwrap();
        answer.rows
    }

    /// `|` between cells, and `; ` between rows.
    fn text(&self, sql: &str) -> String {
        let cell = |cell: Cell| match cell {
            Cell::Bool(flag) => flag.to_string(),
            Cell::Integer(number) => number.to_string(),
            Cell::Float(number) => number.to_string(),
            Cell::Number(text) | Cell::Text(text) | Cell::Json(text) => text,
            Cell::Bytes(bytes) => bytes.escape_ascii().to_string(),
            _ => "NULL".to_owned(),
        };
        let rows = self
            .rows(sql)
            .into_iter()
            .map(|row| row.into_iter().map(cell).collect::<Vec<_>>().join("|"));
        rows.collect::<Vec<_>>().join("; ")
    }

    /// Every row of every table but those named.
    fn dump(&self, except: &[&str]) -> String {
        let tables = self.read(Reader::tables).unwrap();
        let dumps = tables.iter().filter(|table| !except.contains(&table.name())).map(|table| {
            let key: Vec<&str> =
                table.key_columns().iter().map(|column| column.name.as_str()).collect();
            self.text(&format!("select * from {} order by {}", table.name(), key.join(", ")))
        });
        dumps.collect::<Vec<_>>().join("\n")
    }
}

fn full(payload: &Payload) -> Value {
    serde_json::from_str(&payload.to_json()).unwrap()
}

pub(crate) fn plain(json: &str) -> Payload {
    Payload::new("json/plain", json)
}

fn sealed(json: &str, key_id: &str) -> Payload {
    let key = rowcast_payload::Key::from_bytes(&key_id.repeat(32).as_bytes()[..32]).unwrap();
    Codecs::new().encrypt(Keyring::single(key_id, key)).encode(plain(json)).unwrap()
}

fn list(payloads: &[Payload]) -> Value {
    json!({ "payloads": payloads.iter().map(full).collect::<Vec<_>>() })
}

/// The nth event happens n seconds into 2024. `kind` is spelt as in old JSON.
fn event(id: usize, kind: &str, attributes: Value) -> Value {
    let member = format!("{}{}EventAttributes", kind[..1].to_lowercase(), &kind[1..]);
    json!({ "eventId": id.to_string(), "eventTime": format!("2024-01-01T00:00:{id:02}Z"), "eventType": kind, member: attributes })
}

/// A run of `workflow_id` that has `input`, charges once and completes.
pub(crate) fn run_of(workflow_id: &str, input: &[Payload]) -> Vec<Value> {
    let start = json!({
        "workflowType": { "name": "Order" }, "workflowId": workflow_id, "input": list(input),
        "originalExecutionRunId": format!("run-of-{workflow_id}"),
    });
    vec![
        event(1, "WorkflowExecutionStarted", start),
        event(
            2,
            "ActivityTaskScheduled",
            json!({ "activityId": "1", "activityType": { "name": "charge" }, "input": list(input) }),
        ),
        event(3, "ActivityTaskStarted", json!({ "scheduledEventId": "2", "attempt": 2 })),
        event(
            4,
            "ActivityTaskCompleted",
            json!({ "scheduledEventId": 2, "result": list(&[plain("true")]) }),
        ),
        event(5, "WorkflowExecutionCompleted", json!({})),
    ]
}

pub(crate) fn history(events: &[Value]) -> String {
    serde_json::to_string_pretty(&json!({ "events": events })).unwrap()
}

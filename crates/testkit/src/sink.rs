use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::postgres_url;

/// A database of one test's own: a SQLite file or a PostgreSQL schema, neither created yet.
pub struct TestDb {
    /// What `--db` takes.
    pub address: String,
    place: Place,
}

enum Place {
    File(PathBuf, TempDir),
    Schema { server: String, schema: String },
}

impl TestDb {
    /// A SQLite file.
    pub fn sqlite() -> TestDb {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("test.db");
        TestDb { address: path.display().to_string(), place: Place::File(path, folder) }
    }

    /// A PostgreSQL schema, if there is a server.
    pub fn postgres() -> Option<TestDb> {
        postgres_url().map(TestDb::on)
    }

    /// A schema on the server that has this URL.
    pub fn on(server: String) -> TestDb {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let schema =
            format!("test_{}_{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        TestDb {
            address: format!("{server}?schema={schema}"),
            place: Place::Schema { server, schema },
        }
    }

    /// One of each kind that can be had.
    pub fn each() -> Vec<TestDb> {
        [TestDb::sqlite()].into_iter().chain(TestDb::postgres()).collect()
    }

    /// The file, if it is SQLite.
    pub fn file(&self) -> Option<&Path> {
        match &self.place {
            Place::File(path, _) => Some(path),
            Place::Schema { .. } => None,
        }
    }

    /// The schema's name, if it is PostgreSQL.
    pub fn schema(&self) -> Option<&str> {
        match &self.place {
            Place::File(..) => None,
            Place::Schema { schema, .. } => Some(schema),
        }
    }

    /// Runs statements as another client would, in the schema, which is created if need be.
    pub fn execute(&self, sql: &str) {
        match &self.place {
            Place::File(path, _) => {
                rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap()
            }
            Place::Schema { server, schema } => {
                on_server(
                    server,
                    &format!(
                        "CREATE SCHEMA IF NOT EXISTS {schema}; SET search_path = {schema}; {sql}"
                    ),
                );
            }
        }
    }

    /// All that is there, for comparing before and after: the bytes of every file in the folder,
    /// or every relation with its rows and their versions. Empty if nothing was ever created.
    pub fn contents(&self) -> Vec<Vec<u8>> {
        let mut contents: Vec<Vec<u8>> = match &self.place {
            Place::File(_, folder) => {
                let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
                files
                    .map(|file| {
                        [file.file_name().into_encoded_bytes(), std::fs::read(file.path()).unwrap()]
                            .concat()
                    })
                    .collect()
            }
            Place::Schema { server, schema } => {
                let sql = format!(
                    "SELECT concat(n.oid, ' ', c.oid, ' ', c.relname, ' ', CASE c.relkind WHEN 'r' THEN query_to_xml(
                         format('SELECT xmin, t::text FROM %s t ORDER BY 2', c.oid::regclass), true, true, '') END)
                     FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid WHERE n.nspname = '{schema}'"
                );
                on_server(server, &sql).into_iter().map(String::into_bytes).collect()
            }
        };
        contents.sort();
        contents
    }
}

impl Drop for TestDb {
    fn drop(&mut self) {
        if let Place::Schema { server, schema } = &self.place
            && !std::thread::panicking()
        {
            on_server(server, &format!("DROP SCHEMA IF EXISTS {schema} CASCADE"));
        }
    }
}

/// The first column of what `sql` returns.
fn on_server(server: &str, sql: &str) -> Vec<String> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, connection) = tokio_postgres::connect(server, NoTls).await.unwrap();
        tokio::spawn(connection);
        let rows =
            client.simple_query(sql).await.unwrap().into_iter().filter_map(
                |message| match message {
                    SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                    _ => None,
                },
            );
        rows.collect()
    })
}

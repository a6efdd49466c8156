//! The settings that rowcast relies on. A reader makes them for each transaction, as a pooler may
//! give its session to others afterwards. A writer needs a session of its own, for its locks.

use std::time::Duration;

use itertools::{Itertools, chain};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::connection::Postgres;
use super::conninfo::Conninfo;
use crate::backend::Backend;
use crate::dialect::{literal, quote};
use crate::{Error, Result};

/// How values are written and read.
const FORMATS: [&str; 5] = [
    "standard_conforming_strings = on",
    "TimeZone = 'UTC'",
    "DateStyle = ISO",
    "bytea_output = hex",
    "extra_float_digits = 3",
];
/// A load is one long transaction that waits on its source.
const WRITING: [&str; 3] =
    ["statement_timeout = 0", "idle_in_transaction_session_timeout = 0", "jit = off"];
/// The server then notices a killed client in mid-statement, and ends its query and frees its locks.
/// PostgreSQL has it from version 14 on, and not on every system.
const CHECK_CONNECTION: &str = "client_connection_check_interval = '1s'";

impl Postgres {
    /// Finds the schema, and the settings that this server takes. It changes nothing.
    pub(super) fn inspect(&mut self, conninfo: &Conninfo) -> Result<()> {
        let row =
            self.select("SELECT current_setting('server_encoding'), current_schema()")?.concat();
        let [encoding, current] = [0, 1].map(|column| row.get(column).cloned().flatten());
        if !matches!(encoding.as_deref(), Some("UTF8" | "SQL_ASCII")) {
            return Err(Error::settings(format!("{} must have the encoding UTF8", self.place)));
        }
        let Some(schema) = conninfo.schema.clone().or(current) else {
            let problem = format!("no schema on the search path of {} exists", self.place);
            return Err(Error::settings(format!("{problem}; create one, or name another")));
        };
        self.schema = schema;

        let can_check = "SELECT set_config('client_connection_check_interval', '1s', true) \
            WHERE current_setting('client_connection_check_interval', true) IS NOT NULL";
        self.settings = FORMATS.to_vec();
        if self.select(can_check).is_ok_and(|rows| !rows.is_empty()) {
            self.settings.push(CHECK_CONNECTION);
        }
        Ok(())
    }

    /// `set` is `SET` for the session, or `SET LOCAL` for the transaction.
    pub(super) fn writing_settings(&self, set: &str) -> String {
        chain(&self.settings, &WRITING).map(|setting| format!("{set} {setting};")).join("")
    }

    /// The statements that begin a reader's transaction.
    pub(super) fn reading_transaction(&self, time_limit: Option<Duration>) -> String {
        let mut sql = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;".to_owned();
        sql.extend(self.settings.iter().map(|setting| format!("SET LOCAL {setting};")));
        if let Some(limit) = time_limit {
            let milliseconds = limit.as_millis().saturating_add(1).min(i32::MAX as u128);
            sql += &format!("SET LOCAL statement_timeout = {milliseconds};");
        }
        let own = literal(&quote(&self.schema));
        let path = format!("concat_ws(', ', {own}, nullif(current_setting('search_path'), ''))");
        format!("{sql} SELECT set_config('search_path', {path}, true)")
    }
}

type Reply<T> = Result<T, tokio_postgres::Error>;

/// Whether a pooler hands server sessions from one client to another between transactions. It does
/// if our session changes, or the other client gets it.
pub(super) async fn is_shared(ours: &Client, other: &Client) -> Reply<bool> {
    let session =
        |client| value(client, "SELECT pg_backend_pid() || ' ' || pg_postmaster_start_time()");
    let first = session(ours).await?;
    for _ in 0..3 {
        if session(ours).await? != first || session(other).await? == first {
            return Ok(true);
        }
    }
    Ok(session(ours).await? != first)
}

/// The one value that `sql` gives.
pub(super) async fn value(client: &Client, sql: &str) -> Reply<Option<String>> {
    Ok(client.simple_query(sql).await?.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    }))
}

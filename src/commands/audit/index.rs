//! What an index adds to an audit: runs from files, runs that only it still has, and fields in clear.

use std::collections::BTreeSet;
use std::io;

use rowcast_payload::Keyring;
use rowcast_sql::{Cell, ErrorKind, Output, Reader, Target};
use rowcast_temporal::{Holder, HolderKind, KeyScan};
use serde::Serialize;

use crate::commands::histories;

const RUN_KEYS: &str =
    "select distinct p.namespace, p.workflow_id, p.run_id, h.server_state, h.server, p.key_fingerprints
    from temporal_payloads p join temporal_histories h using (namespace, workflow_id, run_id)
    where p.key_fingerprints is not null and h.unreadable_payloads = 0 and h.hidden_payloads = 0
    order by 1, 2, 3";

const SCHEDULE_KEYS: &str =
    "select distinct namespace, schedule_id, '' as run_id, 'SCHEDULE' as state, server, key_fingerprints
    from temporal_schedule_payloads join temporal_schedules using (namespace, schedule_id)
    where key_fingerprints is not null and unreadable_payloads = 0 and hidden_payloads = 0
    order by 1, 2";

/// What the index did not see into may have another key inside, so the audit searches it itself.
const UNOPENED: &str =
    "select namespace, workflow_id, run_id, server_state, server, history, description
    from temporal_histories where unreadable_payloads > 0 or hidden_payloads > 0
    union all
    select namespace, schedule_id, '', 'SCHEDULE', server, null, description
    from temporal_schedules where unreadable_payloads > 0 or hidden_payloads > 0";

const IN_CLEAR: &str = "select w.workflow_type, p.field, count(*) as payloads
    from temporal_payloads p join temporal_workflows w using (namespace, workflow_id, run_id)
    join temporal_histories h using (namespace, workflow_id, run_id)
    where p.is_clear and coalesce(p.kind, '') not in ('null', 'external') and coalesce(h.server_state, '') <> 'DELETED' group by 1, 2
    union all
    select s.workflow_type, p.field, count(*) from temporal_schedule_payloads p join temporal_schedules s using (namespace, schedule_id)
    where p.is_clear and coalesce(p.kind, '') not in ('null', 'external') group by 1, 2";

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClearField {
    pub(super) workflow_type: String,
    pub(super) field: String,
    pub(super) payloads: u64,
}

/// Where a stored run or Schedule was when it was last indexed.
#[derive(PartialEq)]
pub(super) enum Origin {
    Server(String),
    /// Its server has deleted it.
    Deleted,
    File,
}

#[derive(PartialEq)]
pub(super) struct Stored {
    pub(super) holder: Holder,
    pub(super) origin: Origin,
}

impl Stored {
    fn new([namespace, id, run_id, state, server]: [String; 5]) -> Stored {
        let (kind, origin) = match state.as_str() {
            "OPEN" => (HolderKind::OpenRun, Origin::Server(server)),
            "CLOSED" => (HolderKind::ClosedRun, Origin::Server(server)),
            "SCHEDULE" => (HolderKind::Schedule, Origin::Server(server)),
            "DELETED" => (HolderKind::ClosedRun, Origin::Deleted),
            _ => (HolderKind::ClosedRun, Origin::File),
        };
        Stored { holder: Holder { kind, namespace, id, run_id }, origin }
    }
}

/// A database that is missing, or holds no histories, reads as an empty index.
#[derive(Default)]
pub(super) struct Index {
    histories: Option<Reader>,
    /// The names of all its streams.
    pub(super) streams: Vec<String>,
}

impl Index {
    pub(super) fn open(target: &Target) -> anyhow::Result<Index> {
        let is_missing = target.path().is_some_and(|file| matches!(file.try_exists(), Ok(false)));
        let mut reader = match (!is_missing).then(|| Reader::open(target)) {
            Some(Ok(reader)) => reader,
            Some(Err(error)) if error.kind() != ErrorKind::NotIndexed => return Err(error.into()),
            _ => return Ok(Index::default()),
        };
        let streams = reader.streams()?.into_keys().collect();
        Ok(Index { streams, histories: histories::are_in(&mut reader)?.then_some(reader) })
    }

    /// The schema's name of each table store that it follows. Those encrypt with keyrings too.
    pub(super) fn table_stores(&self) -> impl Iterator<Item = &str> {
        self.streams.iter().filter_map(|name| name.strip_prefix("orm-"))
    }

    /// Calls `found` with each run and Schedule that needs keys, and their fingerprints.
    pub(super) fn each_stored(
        &mut self,
        keyring: &Keyring,
        mut found: impl FnMut(&Stored, &BTreeSet<String>),
    ) -> anyhow::Result<()> {
        for sql in [RUN_KEYS, SCHEDULE_KEYS] {
            let mut current: Option<(Stored, BTreeSet<String>)> = None;
            self.each_row(sql, |[namespace, id, run_id, state, server, fingerprints]| {
                let stored = Stored::new([namespace, id, run_id, state, server]);
                if let Some((previous, keys)) = current.take_if(|(it, _)| *it != stored) {
                    found(&previous, &keys);
                }
                let (_, keys) = current.get_or_insert((stored, BTreeSet::new()));
                keys.extend(fingerprints.split(' ').map(str::to_owned));
            })?;
            if let Some((last, keys)) = current {
                found(&last, &keys);
            }
        }
        self.each_row(UNOPENED, |[namespace, id, run_id, state, server, history, description]| {
            let parts =
                [history, description].map(|digits| hex::decode(digits).unwrap_or_default());
            let keys = KeyScan::of(&parts, keyring).keys;
            if !keys.is_empty() {
                found(&Stored::new([namespace, id, run_id, state, server]), &keys);
            }
        })
    }

    pub(super) fn in_clear(&mut self) -> anyhow::Result<Vec<ClearField>> {
        let mut fields = Vec::new();
        self.each_row(IN_CLEAR, |[workflow_type, field, payloads]| {
            let payloads = payloads.parse().unwrap_or_default();
            fields.push(ClearField { workflow_type, field, payloads });
        })?;
        fields.sort();
        Ok(fields)
    }

    /// Calls `row` with each row as text, so that the answer need not fit in memory.
    fn each_row<const N: usize>(
        &mut self,
        sql: &str,
        row: impl FnMut([String; N]),
    ) -> anyhow::Result<()> {
        struct Rows<F, const N: usize>(F);
        impl<F: FnMut([String; N]), const N: usize> Output for Rows<F, N> {
            fn columns(&mut self, _: Vec<String>) -> io::Result<()> {
                Ok(())
            }

            fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
                let mut cells = cells.into_iter().map(crate::render::plain);
                (self.0)(std::array::from_fn(|_| cells.next().unwrap_or_default()));
                Ok(())
            }
        }
        let Some(reader) = &mut self.histories else { return Ok(()) };
        Ok(reader.query(sql, &mut Rows(row))?)
    }
}

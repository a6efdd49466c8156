//! What an index adds to an audit: runs from files, runs that only it still has, and fields in clear.

use rowcast_payload::Keyring;
use rowcast_sql::{Cell, ErrorKind, Reader, Target};
use rowcast_temporal::{Holder, HolderKind, KeyScan};
use serde::Serialize;

use crate::Error;
use crate::stored::{EachRow, has_histories};

/// Each original, once for each set of keys that its payloads had when they were indexed. Those count
/// too, as the setting `values` may have left their ciphertext out.
const RUNS: &str = "select h.namespace, h.workflow_id, h.run_id, h.server_state, h.server, p.key_fingerprints, h.history, h.description
    from temporal_histories h left join (
        select distinct namespace, workflow_id, run_id, key_fingerprints from temporal_payloads where key_fingerprints is not null
    ) p on p.namespace = h.namespace and p.workflow_id = h.workflow_id and p.run_id = h.run_id
    order by 1, 2, 3";

const SCHEDULES: &str = "select s.namespace, s.schedule_id, '' as run_id, 'SCHEDULE' as state, s.server, p.key_fingerprints, '' as history, s.description
    from temporal_schedules s left join (
        select distinct namespace, schedule_id, key_fingerprints from temporal_schedule_payloads where key_fingerprints is not null
    ) p on p.namespace = s.namespace and p.schedule_id = s.schedule_id
    order by 1, 2";

const IN_CLEAR: &str = "select w.workflow_type, p.field, count(*) as payloads
    from temporal_payloads p join temporal_workflows w using (namespace, workflow_id, run_id)
    join temporal_histories h using (namespace, workflow_id, run_id)
    where p.is_clear and coalesce(p.kind, '') not in ('null', 'external') and coalesce(h.server_state, '') <> 'DELETED' group by 1, 2
    union all
    select s.workflow_type, p.field, count(*) from temporal_schedule_payloads p join temporal_schedules s using (namespace, schedule_id)
    where p.is_clear and coalesce(p.kind, '') not in ('null', 'external') group by 1, 2";

/// A field whose payloads are not encrypted.
#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClearField {
    /// The type of its runs.
    pub workflow_type: String,
    /// The field's name.
    pub field: String,
    /// How many there are.
    pub payloads: u64,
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
    pub(super) fn open(target: &Target) -> Result<Index, Error> {
        if target.path().is_some_and(|file| matches!(file.try_exists(), Ok(false))) {
            return Ok(Index::default());
        }
        let mut reader = match Reader::open(target) {
            Err(error) if error.kind() == ErrorKind::NotIndexed => return Ok(Index::default()),
            reader => reader?,
        };
        let streams = reader.streams()?.into_keys().collect();
        Ok(Index { streams, histories: has_histories(&mut reader)?.then_some(reader) })
    }

    /// The schema's name of each table store that it follows. Those encrypt with keyrings too.
    pub(super) fn table_stores(&self) -> impl Iterator<Item = &str> {
        self.streams.iter().filter_map(|name| name.strip_prefix("orm-"))
    }

    /// Searches each run and Schedule for which `place_of` gives a place, and tells `found`.
    pub(super) fn search<P>(
        &mut self,
        keyring: &Keyring,
        mut place_of: impl FnMut(&Stored) -> Option<P>,
        mut found: impl FnMut(&Holder, P, KeyScan),
    ) -> Result<(), Error> {
        for sql in [RUNS, SCHEDULES] {
            // An original comes in a row for each set of keys, and is searched at the first.
            let (mut current, mut searched): (_, Option<(Holder, P, KeyScan)>) = (None, None);
            self.each_row(sql, |row| {
                let [namespace, id, run_id, state, server, keys, history, description] = row;
                let stored = Stored::new([namespace, id, run_id, state, server]);
                if current.as_ref() != Some(&stored) {
                    if let Some((holder, place, scan)) = searched.take() {
                        found(&holder, place, scan);
                    }
                    if let Some(place) = place_of(&stored) {
                        let parts =
                            [history, description].map(|it| hex::decode(it).unwrap_or_default());
                        searched =
                            Some((stored.holder.clone(), place, KeyScan::of(&parts, keyring)));
                    }
                    current = Some(stored);
                }
                if let Some((.., scan)) = &mut searched {
                    scan.keys.extend(keys.split_whitespace().map(str::to_owned));
                }
            })?;
            if let Some((holder, place, scan)) = searched {
                found(&holder, place, scan);
            }
        }
        Ok(())
    }

    pub(super) fn in_clear(&mut self) -> Result<Vec<ClearField>, Error> {
        let mut fields = Vec::new();
        self.each_row(IN_CLEAR, |[workflow_type, field, payloads]| {
            let payloads = payloads.parse().unwrap_or_default();
            fields.push(ClearField { workflow_type, field, payloads });
        })?;
        fields.sort();
        Ok(fields)
    }

    /// Calls `row` with each row as text.
    fn each_row<const N: usize>(
        &mut self,
        sql: &str,
        mut row: impl FnMut([String; N]),
    ) -> Result<(), Error> {
        let Some(reader) = &mut self.histories else { return Ok(()) };
        let mut as_text = EachRow(|cells| {
            let mut cells = cells.into_iter().map(Cell::into_text);
            row(std::array::from_fn(|_| cells.next().unwrap_or_default()));
        });
        Ok(reader.query(sql, &mut as_text)?)
    }
}

//! `rowcast keys audit`: who still needs each key, by what an index shows.

mod gaps;
mod print;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rowcast_payload::{KeyInfo, Renderer};
use rowcast_sql::{Cell, Output, Reader, Target};
use rowcast_temporal::{keys_of_run, keys_of_schedule};
use serde::Serialize;

use super::histories;

/// So many users of a key are named; the rest are only counted.
const EXAMPLES: usize = 20;

const RUN_KEYS: &str =
    "select distinct p.namespace, p.workflow_id, p.run_id, h.server_state, p.key_fingerprints
    from temporal_payloads p join temporal_histories h using (namespace, workflow_id, run_id)
    where p.key_fingerprints is not null and h.unreadable_payloads = 0 order by 1, 2, 3";

const SCHEDULE_KEYS: &str =
    "select distinct namespace, schedule_id, '' as run_id, 'SCHEDULE' as state, key_fingerprints
    from temporal_schedule_payloads join temporal_schedules using (namespace, schedule_id)
    where key_fingerprints is not null and unreadable_payloads = 0 order by 1, 2";

/// What the index could not decrypt may have another key inside, so the audit opens it itself.
const UNOPENED: &str = "select namespace, workflow_id, run_id, server_state, history, description
    from temporal_histories where unreadable_payloads > 0
    union all
    select namespace, schedule_id, '', 'SCHEDULE', null, description from temporal_schedules where unreadable_payloads > 0";

const IN_CLEAR: &str = "select w.workflow_type, p.field, count(*) as payloads
    from temporal_payloads p join temporal_workflows w using (namespace, workflow_id, run_id)
    join temporal_histories h using (namespace, workflow_id, run_id)
    where p.is_clear and coalesce(p.kind, '') not in ('null', 'external') and coalesce(h.server_state, '') <> 'DELETED' group by 1, 2
    union all
    select s.workflow_type, p.field, count(*) from temporal_schedule_payloads p join temporal_schedules s using (namespace, schedule_id)
    where p.is_clear and coalesce(p.kind, '') not in ('null', 'external') group by 1, 2";

#[derive(Serialize)]
pub(super) struct Audit {
    /// Each namespace of a server that the index shows, and as of when.
    pub(super) covers: Vec<String>,
    pub(super) keys: Vec<KeyUse>,
    in_clear: Vec<ClearField>,
    /// What keeps the audit from clearing any key, and how to mend it.
    gaps: Vec<String>,
    /// What no audit sees.
    cannot_see: Vec<&'static str>,
}

#[derive(Default, Serialize)]
pub(super) struct KeyUse {
    key: String,
    pub(super) fingerprint: String,
    in_keyring: bool,
    active: bool,
    open_runs: u64,
    schedules: u64,
    /// That the server still holds.
    closed_runs: u64,
    /// From files, and seen on no server.
    unknown_runs: u64,
    /// Only in this index.
    past_runs: u64,
    pub(super) can_retire: bool,
    needed_by: Vec<User>,
}

#[derive(Clone, PartialEq, Serialize)]
struct User {
    kind: &'static str,
    namespace: String,
    /// Of the workflow or the Schedule.
    id: String,
    run_id: Option<String>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct ClearField {
    workflow_type: String,
    field: String,
    payloads: u64,
}

/// Calls `row` with each row as text, so that the answer need not fit in memory.
fn each_row<const N: usize>(
    reader: &mut Reader,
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
    Ok(reader.query(sql, &mut Rows(row))?)
}

impl Audit {
    pub(super) fn of(
        target: &Target,
        keyring: &[KeyInfo],
        renderer: &Renderer,
    ) -> anyhow::Result<Audit> {
        let mut reader = histories::open(target)?;
        // First, so that the rows are no older than what the cursors vouch for.
        let coverage = gaps::coverage(&mut reader)?;
        let mut keys: BTreeMap<String, KeyUse> = BTreeMap::new();
        for known in keyring {
            let key = KeyUse {
                key: known.label.clone(),
                in_keyring: true,
                active: known.active,
                ..KeyUse::default()
            };
            keys.insert(known.fingerprint.clone(), key);
        }

        let (mut current, mut counted) = (None, BTreeSet::new());
        for sql in [RUN_KEYS, SCHEDULE_KEYS] {
            each_row(&mut reader, sql, |[namespace, id, run_id, state, fingerprints]| {
                let user = User::new(&state, namespace, id, run_id);
                if current.replace(user.clone()).as_ref() != Some(&user) {
                    counted.clear();
                }
                for fingerprint in
                    fingerprints.split(' ').filter(|it| counted.insert((*it).to_owned()))
                {
                    keys.entry(fingerprint.to_owned()).or_default().count(&user);
                }
            })?;
        }
        each_row(&mut reader, UNOPENED, |[namespace, id, run_id, state, history, description]| {
            let [history, description] =
                [history, description].map(|digits| hex::decode(digits).unwrap_or_default());
            let needed = match state.as_str() {
                "SCHEDULE" => keys_of_schedule(&description, renderer),
                _ => keys_of_run(&history, &description, renderer),
            };
            let user = User::new(&state, namespace, id, run_id);
            needed
                .into_iter()
                .for_each(|fingerprint| keys.entry(fingerprint).or_default().count(&user));
        })?;
        let keys = keys.into_iter().map(|(fingerprint, used)| KeyUse {
            can_retire: !used.active && used.needed_by.is_empty() && coverage.gaps.is_empty(),
            key: if used.in_keyring { used.key } else { fingerprint.clone() },
            fingerprint,
            ..used
        });
        let mut keys: Vec<KeyUse> = keys.collect();
        keys.sort_by(|a, b| a.key.cmp(&b.key));

        let mut in_clear = Vec::new();
        each_row(&mut reader, IN_CLEAR, |[workflow_type, field, payloads]| {
            in_clear.push(ClearField {
                workflow_type,
                field,
                payloads: payloads.parse().unwrap_or_default(),
            });
        })?;
        in_clear.sort();
        Ok(Audit {
            covers: coverage.covers,
            keys,
            in_clear,
            gaps: coverage.gaps,
            cannot_see: coverage.cannot_see,
        })
    }

    /// Why the key with this fingerprint cannot be retired.
    pub(super) fn objections(&self, fingerprint: &str) -> Vec<String> {
        let unused = KeyUse::default();
        let key = self.keys.iter().find(|key| key.fingerprint == fingerprint).unwrap_or(&unused);
        let counts = [
            (key.open_runs, "open runs"),
            (key.schedules, "Schedules"),
            (key.closed_runs, "closed runs that the server still holds"),
            (key.unknown_runs, "runs from files, which a server may still hold"),
        ];
        let users = counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("it is needed by {what}: {count}"));
        key.active
            .then(|| "it is active".to_owned())
            .into_iter()
            .chain(users)
            .chain(self.gaps.clone())
            .collect()
    }
}

impl KeyUse {
    fn count(&mut self, user: &User) {
        *match user.kind {
            "open run" => &mut self.open_runs,
            "Schedule" => &mut self.schedules,
            "closed run" => &mut self.closed_runs,
            "" => &mut self.past_runs,
            _ => &mut self.unknown_runs,
        } += 1;
        if !user.kind.is_empty()
            && self.needed_by.iter().filter(|named| named.kind == user.kind).count() < EXAMPLES
        {
            self.needed_by.push(user.clone());
        }
    }
}

impl User {
    fn new(state: &str, namespace: String, id: String, run_id: String) -> User {
        let kind = match state {
            "OPEN" => "open run",
            "SCHEDULE" => "Schedule",
            "CLOSED" => "closed run",
            "DELETED" => "",
            _ => "run from a file",
        };
        User { kind, namespace, id, run_id: Some(run_id).filter(|id| !id.is_empty()) }
    }
}

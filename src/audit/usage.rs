//! What needs each key, and the verdict that follows.

use std::collections::BTreeMap;

use rowcast_payload::KeyInfo;
use rowcast_temporal::{Holder, HolderKind};
use serde::Serialize;

/// So many users of each kind are named; the rest are only counted.
const EXAMPLES: u64 = 20;

/// What needs one key.
#[derive(Default, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub struct KeyUse {
    pub key: String,
    pub fingerprint: String,
    pub in_keyring: bool,
    pub active: bool,
    pub retired: bool,
    /// Why the key could not be fetched. Without it, bare ciphertext cannot be recognised.
    pub problem: Option<String>,
    pub open_runs: u64,
    pub schedules: u64,
    /// Closed runs that a server still holds.
    pub closed_runs: u64,
    /// Activities and Nexus operations outside workflows, and Nexus endpoints.
    pub standalone: u64,
    /// Runs from files that were seen on no server.
    pub unknown_runs: u64,
    /// Runs that only the index still has.
    pub past_runs: u64,
    pub verdict: &'static str,
    pub can_retire: bool,
    pub needed_by: Vec<User>,
}

/// A run, Schedule or other holder of a key's payloads.
#[derive(Serialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct User {
    pub kind: &'static str,
    pub namespace: String,
    pub id: String,
    pub run_id: Option<String>,
}

/// Where a holder of a key's payloads is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Server,
    File,
    IndexOnly,
}

/// Each key's use, by its fingerprint.
pub(super) struct Usage(BTreeMap<String, KeyUse>);

impl Usage {
    pub(super) fn new(keyring: &[KeyInfo]) -> Usage {
        let unused = keyring.iter().map(|known| KeyUse {
            key: known.label.clone(),
            fingerprint: known.fingerprint.clone(),
            in_keyring: true,
            active: known.active,
            retired: known.retired,
            problem: known.problem.as_ref().map(ToString::to_string),
            ..KeyUse::default()
        });
        Usage(unused.map(|key| (key.fingerprint.clone(), key)).collect())
    }

    pub(super) fn count(&mut self, fingerprint: &str, holder: &Holder, place: Place) {
        let key = self.0.entry(fingerprint.to_owned()).or_insert_with(|| KeyUse {
            key: fingerprint.to_owned(),
            fingerprint: fingerprint.to_owned(),
            ..KeyUse::default()
        });
        let (count, kind) = match (place, holder.kind) {
            (Place::IndexOnly, _) => return key.past_runs += 1,
            (Place::File, _) => (&mut key.unknown_runs, "run from a file"),
            (Place::Server, HolderKind::OpenRun) => (&mut key.open_runs, "open run"),
            (Place::Server, HolderKind::ClosedRun) => (&mut key.closed_runs, "closed run"),
            (Place::Server, HolderKind::Schedule) => (&mut key.schedules, "Schedule"),
            (Place::Server, HolderKind::Activity) => (&mut key.standalone, "activity"),
            (Place::Server, HolderKind::NexusOperation) => (&mut key.standalone, "Nexus operation"),
            (Place::Server, HolderKind::NexusEndpoint) => (&mut key.standalone, "Nexus endpoint"),
        };
        *count += 1;
        if *count <= EXAMPLES {
            let Holder { namespace, id, run_id, .. } = holder.clone();
            let run_id = Some(run_id).filter(|id| !id.is_empty());
            key.needed_by.push(User { kind, namespace, id, run_id });
        }
    }

    /// Whether the servers have, or had, anything under any of the keyring's keys.
    pub(super) fn is_keyring_used(&self) -> bool {
        self.0.values().any(|key| key.in_keyring && key.on_servers() + key.past_runs > 0)
    }

    /// Whether nothing speaks against the key with this fingerprint, or without one, against some key.
    pub(super) fn has_candidate(&self, fingerprint: Option<&str>) -> bool {
        let mut asked =
            self.0.values().filter(|key| fingerprint.is_none_or(|it| it == key.fingerprint));
        asked.any(|key| key.objections().is_empty())
    }

    pub(super) fn judge(self, has_gaps: bool) -> Vec<KeyUse> {
        let mut keys: Vec<KeyUse> = self.0.into_values().collect();
        for key in &mut keys {
            key.can_retire = !has_gaps && key.objections().is_empty();
            key.verdict = match key.on_servers() {
                _ if key.can_retire => "yes",
                _ if key.active => "no: active",
                1.. if key.retired => "no: needed, and retired",
                1.. if !key.in_keyring => "no: needed, and not in the keyring",
                1.. => "no: needed",
                0 => "cannot tell",
            };
        }
        keys.sort_by(|a, b| a.key.cmp(&b.key));
        keys
    }
}

impl KeyUse {
    fn on_servers(&self) -> u64 {
        self.open_runs + self.schedules + self.closed_runs + self.standalone
    }

    /// Why this key cannot be retired, apart from the gaps that concern all keys.
    pub(super) fn objections(&self) -> Vec<String> {
        let mut objections = Vec::from_iter(self.active.then(|| "it is active".to_owned()));
        for (count, what) in [
            (self.open_runs, "open runs"),
            (self.schedules, "Schedules"),
            (self.closed_runs, "closed runs that the server still holds"),
            (self.standalone, "activities, Nexus operations or Nexus endpoints outside workflows"),
            (self.unknown_runs, "runs from files, which a server may still hold"),
        ] {
            if count > 0 {
                objections.push(format!("it is needed by {what}: {count}"));
            }
        }
        if let Some(problem) = &self.problem {
            objections.push(format!("it cannot be had here, to search with: {problem}"));
        }
        objections
    }
}

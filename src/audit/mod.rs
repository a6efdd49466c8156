//! The key audit: what still needs each key, by a fresh pass over the servers.
//!
//! An index never clears a key, as it may be old or partial. It only names servers and adds users.

mod index;
mod servers;
mod usage;

use std::collections::BTreeMap;

use rowcast_payload::{Keyring, KeyringFile};
use rowcast_temporal::{HolderKind, Presence, Survey};
use serde::Serialize;

pub use index::ClearField;
pub use usage::{KeyUse, User};

use crate::{Diagnostic, Error, Remedy, Settings};
use index::{Index, Origin};
use servers::{Omissions, Scope};
use usage::{Place, Usage};

const CANNOT_SEE: [&str; 3] = [
    "what workers and clients with an older keyring will write, or have written and a server does not list yet",
    "servers that it was not told of, and copies elsewhere: exports, backups, other databases",
    "ciphertext that an application has itself encrypted again, split up, spelt in another way (base85, base32), packed in another way (Brotli), or put without its metadata into a binary format other than protobuf or a pickle",
];

const UNUSED_KEYRING: &str = "nothing on these servers uses any key of this keyring, so they may be the wrong ones; if they are right, name what the keyring serves in its `namespaces`, each as temporal://HOST:PORT/NAMESPACE";

/// What an audit found.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// Each namespace that was read, and as of when.
    pub covers: Vec<String>,
    /// What these servers may have and was not read, although a key can be cleared without it.
    pub leaves_out: Vec<String>,
    /// Each key of the keyring, and each other key that was met.
    pub keys: Vec<KeyUse>,
    /// The indexed fields that are not encrypted.
    pub in_clear: Vec<ClearField>,
    /// What keeps the audit from clearing any key.
    #[serde(skip)]
    pub gaps: Vec<Diagnostic>,
    /// What no audit sees.
    pub cannot_see: [&'static str; 3],
}

/// A change to a keyring that an audit must clear first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyChange {
    /// The key goes out of use, and stays in the file.
    Retire,
    /// The key is removed for good.
    Destroy,
}

impl Audit {
    /// Reads `servers`, and those that the index, the settings and the keyring name. With `only`,
    /// the audit is of the key with that fingerprint.
    ///
    /// # Errors
    /// If the database fails, or a server cannot be reached.
    pub fn run(
        settings: &Settings,
        servers: &[String],
        file: Option<&KeyringFile>,
        only: Option<&str>,
    ) -> Result<Audit, Error> {
        let mut index = Index::open(&settings.target()?)?;
        let served = file.and_then(KeyringFile::namespaces);
        let scope = Scope::new(servers, settings, &index.streams, served)?;
        let (keys, keyring) = file.map(KeyringFile::inventory).unwrap_or_default();

        let started = jiff::Timestamp::now();
        let mut survey = Survey::new(keyring.clone(), settings.concurrency());
        let mut usage = Usage::new(&keys);
        let Omissions { mut gaps, leaves_out } =
            scope.read(&mut survey, &mut |it, key| usage.count(key, it, Place::Server))?;

        gaps.extend(search_index(&mut index, &keyring, &mut survey, &mut usage)?);
        gaps.extend(index.table_stores().map(|name| {
            Diagnostic::new(format!("the table store `{name}` may use this keyring, and no audit reads it; check it yourself"))
        }));
        if gaps.is_empty() && survey.gaps().next().is_none() && usage.has_candidate(only) {
            survey.confirm(&mut |it, key| usage.count(key, it, Place::Server));
        }

        gaps.extend(survey.gaps().map(|gap| servers::with_advice(gap).into()));
        if gaps.is_empty() && !scope.has_declared_servers() && !usage.is_keyring_used() {
            gaps.push(Diagnostic::new(UNUSED_KEYRING));
        }
        let mut keys = usage.judge(!gaps.is_empty());
        keys.retain(|key| only.is_none_or(|fingerprint| key.fingerprint == fingerprint));
        let covers = survey.covers().map(|url| format!("{url}, as of {started:.0}")).collect();
        let in_clear = index.in_clear()?;
        Ok(Audit { covers, leaves_out, keys, in_clear, gaps, cannot_see: CANNOT_SEE })
    }

    /// Why its keys cannot undergo `change`. If there is no reason, they are cleared.
    pub fn objections(&self, change: KeyChange) -> Vec<Diagnostic> {
        let of_keys = self.keys.iter().flat_map(KeyUse::objections).map(Diagnostic::from);
        let mut objections: Vec<_> = of_keys.chain(self.gaps.clone()).collect();
        let past_runs: u64 = self.keys.iter().map(|key| key.past_runs).sum();
        if change == KeyChange::Destroy && past_runs > 0 {
            let message =
                format!("it is needed by runs that only the index still has: {past_runs}");
            objections.push(Diagnostic::new(message).with(Remedy::ForgetRuns));
        }
        objections
    }
}

/// Counts what the index has and the survey did not see. Returns the gaps in that.
fn search_index(
    index: &mut Index,
    keyring: &Keyring,
    survey: &mut Survey,
    usage: &mut Usage,
) -> Result<Vec<Diagnostic>, Error> {
    let mut blind_spots = BTreeMap::new();
    index.search(
        keyring,
        |stored| place_of(stored, survey),
        |holder, place, scan| {
            scan.keys.iter().for_each(|key| usage.count(key, holder, place));
            for blind_spot in scan.blind_spots {
                blind_spots.entry(blind_spot).or_insert_with(|| (holder.id.clone(), 0_u64)).1 += 1;
            }
        },
    )?;
    let gaps = blind_spots.into_iter().map(|(blind_spot, (id, count))| {
        let more = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        Diagnostic::new(format!("the index has {blind_spot} (`{id}`{more})"))
            .with(Remedy::ForgetRuns)
    });
    Ok(gaps.collect())
}

/// Nothing if the survey has counted it already, or it is a Schedule that was deleted.
fn place_of(stored: &index::Stored, survey: &mut Survey) -> Option<Place> {
    let (server, last_seen) = match &stored.origin {
        Origin::Server(address) => (address.as_str(), Place::Server),
        Origin::Deleted => ("", Place::IndexOnly),
        Origin::File => ("", Place::File),
    };
    match survey.presence(server, &stored.holder) {
        Presence::Surveyed => None,
        Presence::Gone if stored.holder.kind == HolderKind::Schedule => None,
        Presence::Gone => Some(Place::IndexOnly),
        Presence::Unknown => Some(last_seen),
    }
}

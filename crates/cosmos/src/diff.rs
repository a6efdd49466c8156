//! What differs between two states, as rows. Subtrees with equal hashes are not entered.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rowcast_engine::raw_table;
use rowcast_table::{Change, Entry, Key, Outcome, Row, TableInfo, TableUpdate, Updates, Value};

use crate::database::CommitInfo;
use crate::follow::{Follower, Run};
use crate::iavl::WalkError;
use crate::locate::{self, Located};
use crate::modules::Modules;
use crate::{AppHash, Error, ErrorKind, NodeSource, Options, state};

/// An upgrade may move a row to another key, so rows wait for their partners, up to this many.
const MAX_WAITING: usize = 100_000;

/// Two states, each a height of a node's database.
pub struct Diff {
    sides: [Side; 2],
    only: Vec<String>,
    warnings: Vec<String>,
}

struct Side {
    located: Located,
    info: CommitInfo,
    follower: Follower,
}

/// A row that differs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Difference<'a> {
    /// Its table. Entries that have no other are rows of `raw_entries`.
    pub table: &'a TableInfo,
    /// The row in each state that has it.
    pub rows: [Option<Row>; 2],
    /// Whether it is an entry that no table would show to differ: an index, a queue, or other bytes
    /// for the same row.
    pub is_hidden: bool,
}

/// A store whose root hashes differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreDifference {
    /// The keys that only one state has, or that have other values.
    pub entries: u64,
    /// The keys that have one value, written at different heights, which changes the hash too.
    pub rewritten: u64,
}

/// A row after its table's name and its key.
type Keyed = (String, Key, Row);
type Waiting = BTreeMap<(String, Key), ([Option<Row>; 2], bool)>;

impl Diff {
    /// Each state is a path and a height. A height that is left out is the latest; or, if both are,
    /// the latest that both have.
    ///
    /// # Errors
    /// If one is not a node's database, or lacks the height.
    pub fn open(states: [(&Path, Option<u64>); 2], options: &Options) -> Result<Diff, Error> {
        let mut warnings = Vec::new();
        let mut open = |path: &Path| {
            if NodeSource::is_stream(path, options) {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!(
                        "{} is a stream, which has no trees; give a node's home",
                        path.display()
                    ),
                ));
            }
            let mut located = locate::locate(path, None, &mut warnings)?;
            let message = format!(
                "{} is a snapshot, whose trees cannot be searched. Index it, and `rowcast verify` the other against that",
                path.display()
            );
            let latest =
                located.state.database().ok_or(Error::new(ErrorKind::Unsupported, message))?.latest;
            Ok::<_, Error>((located, latest))
        };
        let [(a, a_latest), (b, b_latest)] = [open(states[0].0)?, open(states[1].0)?];
        let heights = match states.map(|(_, height)| height) {
            [None, None] => [a_latest.min(b_latest); 2],
            [a, b] => [a.unwrap_or(a_latest), b.unwrap_or(b_latest)],
        };
        let mut run = Run {
            options,
            warnings: &mut warnings,
            shutdown: Default::default(),
            times_overtaken: 0,
            has_stream: false,
            has_fed: false,
        };
        let mut side = |mut located: Located, height: u64| {
            let (outline, mut chain) = run.outline(
                &mut located,
                &Options { height: Some(height), ..options.clone() },
                None,
            )?;
            let info = located
                .state
                .database()
                .map(|database| database.commit_info(height))
                .transpose()?
                .flatten()
                .unwrap_or_default();
            chain.app_hash = Some(info.app_hash());
            let modules = Modules::new(&chain, options, run.warnings)?;
            Ok::<_, Error>(Side {
                located,
                info,
                follower: Follower::new(
                    chain,
                    modules,
                    outline.survey.contracts,
                    outline.survey.params,
                )?,
            })
        };
        let sides = [side(a, heights[0])?, side(b, heights[1])?];
        Ok(Diff { sides, only: options.only.clone(), warnings })
    }

    /// The database, the height and the app hash of each state.
    pub fn states(&self) -> [(&Path, u64, AppHash); 2] {
        self.sides.each_ref().map(|side| {
            (side.located.path.as_path(), side.follower.state.height, side.info.app_hash())
        })
    }

    /// What the user should know.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Visits the rows that differ, store by store, while `visit` is true. Returns the stores that differ.
    ///
    /// # Errors
    /// If a tree cannot be read, or does not have its hash.
    pub fn run(
        &mut self,
        mut visit: impl FnMut(Difference<'_>) -> bool,
    ) -> Result<BTreeMap<String, StoreDifference>, Error> {
        let raw = raw_table().map_err(Error::settings)?;
        let [a, b] = &mut self.sides;
        let followers = [&a.follower, &b.follower];
        let (Some(old), Some(new)) = (a.located.state.database(), b.located.state.database())
        else {
            return Ok(BTreeMap::new());
        };
        let mut flush = |waiting: &mut Waiting| {
            std::mem::take(waiting).into_iter().filter(|(_, (rows, _))| rows[0] != rows[1]).all(
                |((name, _), (rows, is_hidden))| {
                    let mut schemas = followers.iter().map(|follower| follower.decoder.schema());
                    let table = schemas
                        .find_map(|schema| Some(&schema[schema.find(&name)?]))
                        .unwrap_or(&raw);
                    visit(Difference { table, rows, is_hidden })
                },
            )
        };

        let stores: BTreeSet<&String> = a.info.roots.keys().chain(b.info.roots.keys()).collect();
        let differs = |store: &&String| {
            a.info.roots.get(*store) != b.info.roots.get(*store)
                && state::is_named(store, &self.only)
        };
        let (mut found, mut goes_on) = (BTreeMap::new(), true);
        for store in stores.into_iter().filter(differs) {
            let (mut counts, mut waiting) = (StoreDifference::default(), Waiting::new());
            let walked = new.diff(Some(old), [&a.info, &b.info], store, |key, old, new| {
                *(if old == new { &mut counts.rewritten } else { &mut counts.entries }) += 1;
                if old != new {
                    add(&mut waiting, followers, &raw, store, key, [old, new]);
                }
                goes_on = waiting.len() < MAX_WAITING || flush(&mut waiting);
                goes_on
            });
            walked.map_err(|error| {
                if let WalkError::Other(error) = error { error } else { new.overtaken() }
            })?;
            found.insert(store.clone(), counts);
            if !goes_on || !flush(&mut waiting) {
                break;
            }
        }
        Ok(found)
    }
}

/// The rows of an entry; or why it has none, and whether that hides it.
fn rows(
    follower: &Follower,
    store: &str,
    key: &[u8],
    value: &[u8],
) -> Result<Vec<Keyed>, (String, bool)> {
    let (mut entry, mut updates) = (Entry::set(store, key, value), Updates::new());
    entry.is_initial = true;
    let row = |TableUpdate { table, change }| {
        let (table, Change::Replace(row)) = (&follower.decoder.schema()[table], change) else {
            return None;
        };
        Some((table.name().to_owned(), Key(row.get(..table.key_columns().len())?.to_vec()), row))
    };
    match follower.decoder.decode(entry, &mut updates) {
        Ok(Outcome::Decoded) => Ok(updates.drain().filter_map(row).collect()),
        Ok(Outcome::Skipped) => Err(("an index or a queue".to_owned(), true)),
        Ok(Outcome::Unknown) => Err(("no decoder knows this key".to_owned(), false)),
        Err(error) => Err((error.to_string(), false)),
    }
}

fn add(
    waiting: &mut Waiting,
    followers: [&Follower; 2],
    raw: &TableInfo,
    store: &str,
    key: &[u8],
    values: [Option<&[u8]>; 2],
) {
    let mut decoded = [0, 1].map(|side| {
        values[side].map_or(Ok(Vec::new()), |value| rows(followers[side], store, key, value))
    });
    if decoded[0].is_ok() && decoded[0] == decoded[1] {
        decoded = [(); 2].map(|()| Err(("other bytes for the same rows".to_owned(), true)));
    }
    for (side, (decoded, value)) in
        decoded.into_iter().zip(values).enumerate().filter(|(_, (_, value))| value.is_some())
    {
        let is_hidden = decoded.as_ref().is_err_and(|(_, is_hidden)| *is_hidden);
        let rows = decoded.unwrap_or_else(|(reason, _)| {
            let row: Row =
                vec![store.into(), key.into(), value.into(), reason.as_str().into(), Value::Null];
            vec![(raw.name().to_owned(), Key(row[..2].to_vec()), row)]
        });
        for (table, key, row) in rows {
            let slot = waiting.entry((table, key)).or_insert(([None, None], true));
            (slot.0[side], slot.1) = (Some(row), slot.1 && is_hidden);
        }
    }
}

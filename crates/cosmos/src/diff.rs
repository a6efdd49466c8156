//! What differs between two states, as rows. Subtrees with equal hashes are not entered.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rowcast_engine::{Diagnostic, raw_table};
use rowcast_table::{Change, Entry, Key, Outcome, Row, TableInfo, TableUpdate, Updates, Value};

use crate::database::{CommitInfo, Database};
use crate::follower::Follower;
use crate::input::Input;
use crate::locate::{self, Located};
use crate::modules::Modules;
use crate::snapshot::Snapshot;
use crate::{
    Aliases, AppHash, Error, NodeSource, Options, Remedy, Result, Unpacked, Warnings, follow,
    options,
};

/// An upgrade may move a row to another key, so rows wait for their partners, up to this many.
const MAX_WAITING: usize = 100_000;

/// Two states, each a height of a node's database.
pub struct Diff {
    sides: [Side; 2],
    only: Vec<String>,
    warnings: Warnings,
    aliases: Aliases,
    /// What the sides are read from, if they came in archives.
    _unpacked: Vec<Unpacked>,
}

struct Side {
    source: PathBuf,
    database: Database,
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
/// The rows of an entry; or why it has none, and whether that hides it.
type Rows = Result<Vec<Keyed>, (String, bool)>;
/// By table and key, the row in each state, and whether it is hidden.
type Waiting = BTreeMap<(String, Key), ([Option<Row>; 2], bool)>;

impl Diff {
    /// Each state is a path and a height. A height that is left out is the latest; or, if both are,
    /// the latest that both have.
    ///
    /// # Errors
    /// If one is not a node's database, or lacks the height.
    pub fn open(states: [(&Path, Option<u64>); 2], options: &Options) -> Result<Diff> {
        Diff::open_sides(states, options).map_err(|error| error.renamed(&options.aliases))
    }

    /// Keeps the files of the states until it is dropped.
    #[must_use]
    pub fn keeping(self, unpacked: Vec<Unpacked>) -> Diff {
        Diff { _unpacked: unpacked, ..self }
    }

    fn open_sides(states: [(&Path, Option<u64>); 2], options: &Options) -> Result<Diff> {
        let mut warnings = Vec::new();
        let mut open = |path: &Path| {
            let place = path.display();
            if NodeSource::is_stream(path, options) {
                return Err(failure!(
                    Unsupported,
                    "{place} is a stream, which has no trees; give a node's home"
                ));
            }
            match locate::locate(path, None, &mut warnings)? {
                Located::Database(database) => Ok(database),
                Located::Snapshot(Snapshot { unreadable: Some(error), .. }) => Err(error
                    .note("Its snapshots have no trees that can be searched. Index one first")
                    .with(Remedy::Verify)),
                Located::Genesis(_) => Err(failure!(
                    Unsupported,
                    "{place} is a genesis export, which has no trees to compare. Index each export into a database of its own, and query those"
                )),
                Located::Snapshot(_) => {
                    let error = failure!(
                        Unsupported,
                        "{place} has no trees that can be searched. Index it first"
                    );
                    Err(error.with(Remedy::Verify))
                }
            }
        };
        let (a, b) = (open(states[0].0)?, open(states[1].0)?);
        let heights = match states.map(|(_, height)| height) {
            [None, None] => [a.latest.min(b.latest); 2],
            [first, second] => [first.unwrap_or(a.latest), second.unwrap_or(b.latest)],
        };
        let mut side = |mut database: Database, height: u64| {
            let there = Options { height: Some(height), ..options.clone() };
            let (outline, chain) = follow::outline(&mut database, &there, None, &mut warnings)?;
            let info = database.required_commit_info(height, &options.only)?;
            let modules = Modules::new(&chain, options, &mut warnings)?;
            let follower = Follower::new(chain, modules, outline.survey)?;
            let source = options.aliases.source(database.place()).into();
            Ok::<_, Error>(Side { source, database, info, follower })
        };
        let sides = [side(a, heights[0])?, side(b, heights[1])?];
        let (only, aliases) = (options.only.clone(), options.aliases.clone());
        for warning in &mut warnings {
            warning.message = aliases.rename(&warning.message);
        }
        Ok(Diff { sides, only, warnings, aliases, _unpacked: Vec::new() })
    }

    /// The database, the height and the app hash of each state.
    pub fn states(&self) -> [(&Path, u64, AppHash); 2] {
        self.sides
            .each_ref()
            .map(|side| (side.source.as_path(), side.follower.state.height, side.info.app_hash()))
    }

    /// What the user should know.
    pub fn warnings(&self) -> &[Diagnostic<Remedy>] {
        &self.warnings
    }

    /// Visits the rows that differ, store by store, while `visit` is true. Returns the stores that differ.
    ///
    /// # Errors
    /// If a tree cannot be read, or does not have its hash.
    pub fn run(
        &mut self,
        mut visit: impl FnMut(Difference<'_>) -> bool,
    ) -> Result<BTreeMap<String, StoreDifference>> {
        let raw = raw_table()?;
        let [a, b] = &mut self.sides;
        let followers = [&a.follower, &b.follower];

        let mut flush = |waiting: &mut Waiting| {
            let mut differing =
                std::mem::take(waiting).into_iter().filter(|(_, (rows, _))| rows[0] != rows[1]);
            differing.all(|((name, _), (rows, is_hidden))| {
                let mut schemas = followers.iter().map(|follower| follower.decoder.schema());
                let table = schemas.find_map(|schema| Some(&schema[schema.find(&name)?]));
                visit(Difference { table: table.unwrap_or(&raw), rows, is_hidden })
            })
        };

        let stores: BTreeSet<&String> = a.info.roots.keys().chain(b.info.roots.keys()).collect();
        let differs = |store: &&String| {
            a.info.roots.get(*store) != b.info.roots.get(*store)
                && options::is_selected(store, &self.only)
        };
        let (mut found, mut goes_on) = (BTreeMap::new(), true);
        for store in stores.into_iter().filter(differs) {
            let (mut counts, mut waiting) = (StoreDifference::default(), Waiting::new());
            let (old, commits) = (Some(&mut a.database), [&a.info, &b.info]);
            let walked = b.database.diff(old, commits, store, &mut |key, old, new| {
                if old == new {
                    counts.rewritten += 1;
                } else {
                    counts.entries += 1;
                    add(&mut waiting, followers, &raw, store, key, [old, new]);
                }
                goes_on = waiting.len() < MAX_WAITING || flush(&mut waiting);
                goes_on
            });
            walked.map_err(|error| b.database.walk_failed(error).renamed(&self.aliases))?;
            found.insert(store.clone(), counts);
            if !goes_on || !flush(&mut waiting) {
                break;
            }
        }
        Ok(found)
    }
}

fn rows(follower: &Follower, store: &str, key: &[u8], value: &[u8]) -> Rows {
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
        let hidden = |_| Err(("other bytes for the same rows".to_owned(), true));
        decoded = values.map(|value| value.map_or(Ok(Vec::new()), hidden));
    }
    for (side, (decoded, value)) in decoded.into_iter().zip(values).enumerate() {
        let is_hidden = decoded.as_ref().is_err_and(|(_, is_hidden)| *is_hidden);
        let rows = decoded.unwrap_or_else(|(reason, _)| {
            let row: Row =
                vec![store.into(), key.into(), value.into(), reason.as_str().into(), Value::Null];
            vec![(raw.name().to_owned(), Key(row[..2].to_vec()), row)]
        });
        for (table, key, row) in rows {
            let slot = waiting.entry((table, key)).or_insert(([None, None], true));
            slot.0[side] = Some(row);
            slot.1 &= is_hidden;
        }
    }
}

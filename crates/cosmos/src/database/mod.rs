//! A node's `application.db`.

mod backend;
mod changes;
mod commit_info;
mod retention;

use std::ops::ControlFlow;
use std::path::Path;

use rowcast_kv::Db;

pub(crate) use backend::{check_data_folder, is_database};
pub(crate) use commit_info::CommitInfo;
pub(crate) use retention::first_where;

use crate::context::{CLUES, Clue, Survey};
use crate::iavl::{Tree, WalkError};
use crate::state::{self, Outline, Proof, State, Visit};
use crate::{AppHash, Error, ErrorKind, Options, contracts, legacy_params};

pub(crate) struct Database {
    db: Db,
    /// The only height that is known to be committed; trees may already hold part of the next.
    pub(crate) latest: u64,
}

impl Database {
    pub(crate) fn open(dir: &Path) -> Result<Database, Error> {
        backend::check(dir)?;
        let mut db = Db::open(dir)?;
        let latest = commit_info::latest_height(&mut db)?.ok_or_else(|| {
            let message = format!(
                "{} holds no committed block. It is not a node's application.db, the node has not \
                 run yet, or the folder was copied without its *.log files",
                dir.display()
            );
            Error::new(ErrorKind::Unsupported, message)
        })?;
        Ok(Database { db, latest })
    }

    /// `None` above the latest height too: a rollback leaves records of blocks that it undid.
    pub(crate) fn commit_info(&mut self, height: u64) -> Result<Option<CommitInfo>, Error> {
        if height > self.latest {
            return Ok(None);
        }
        CommitInfo::read(&mut self.db, height)
    }

    pub(crate) fn required_commit_info(
        &mut self,
        height: u64,
        only: &[String],
    ) -> Result<CommitInfo, Error> {
        match self.commit_info(height)? {
            Some(info) => Ok(info),
            None if height == self.latest => {
                Err(Error::damaged(self.place(), "its latest height has no commit record"))
            }
            None => Err(self.unavailable(format!("has no height {height}"), only)),
        }
    }

    fn survey(
        &mut self,
        info: &CommitInfo,
        options: &Options,
        warnings: &mut Vec<String>,
    ) -> Result<Survey, Error> {
        let mut survey = Survey::new(options)?;
        for Clue { store, prefix, enough, is_timeless, is_vital, .. } in CLUES {
            // With --only, the store may be pruned at this height while the chosen ones are not.
            if self.follow((store, prefix), enough, info, &mut survey)? {
                continue;
            } else if is_timeless {
                let latest = self.required_commit_info(self.latest, &[])?;
                self.follow((store, prefix), enough, &latest, &mut survey)?;
            }
            let warning = format!(
                "store `{store}` cannot be read at this height, so no hash of it vouches for the address prefix or the module versions; check them, or give --bech32-prefix and --module-version"
            );
            warnings.extend((is_vital && !warnings.contains(&warning)).then_some(warning));
        }
        for params in &legacy_params::ALL {
            let subspace = (legacy_params::STORE, params.subspace.as_bytes());
            self.follow(subspace, usize::MAX, info, &mut survey)?;
            self.follow(params.own_key, 1, info, &mut survey)?;
        }
        Ok(survey)
    }

    /// Shows `survey` the first entries under a prefix of a store. Returns whether that could be read.
    fn follow(
        &mut self,
        (store, prefix): (&str, &[u8]),
        enough: usize,
        info: &CommitInfo,
        survey: &mut Survey,
    ) -> Result<bool, Error> {
        let Some(tree) = info.trees.get(store) else { return Ok(true) };
        let mut seen = 0;
        let walked =
            Tree::new(&mut self.db, store).walk(tree.version, &tree.root, prefix, |key, value| {
                if !key.starts_with(prefix) {
                    return Ok(ControlFlow::Break(()));
                }
                survey.observe(store, key, value);
                seen += 1;
                Ok(if seen < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            });
        match walked {
            Err(WalkError::Other(error)) => Err(error),
            walked => Ok(walked.is_ok()),
        }
    }

    fn explain(&mut self, error: WalkError, store: &str, height: u64, only: &[String]) -> Error {
        let has_moved =
            commit_info::latest_height(&mut self.db).is_ok_and(|latest| latest > Some(self.latest));
        match error {
            WalkError::Other(error) => error,
            _ if has_moved => self.overtaken(),
            WalkError::Pruned if height == self.latest => Error::damaged(
                self.place(),
                format!("store `{store}` has no tree at the latest height, {height}"),
            ),
            WalkError::Incomplete(node) if height == self.latest => Error::damaged(
                self.place(),
                format!("store `{store}` lacks {node} at height {height}"),
            ),
            WalkError::Pruned => {
                self.unavailable(format!("has pruned height {height} from store `{store}`"), only)
            }
            WalkError::Incomplete(_) => self.unavailable(
                format!("has pruned part of height {height} from store `{store}`"),
                only,
            ),
        }
    }

    fn unavailable(&mut self, problem: String, only: &[String]) -> Error {
        match retention::describe(self, only) {
            Ok(retained) => Error::new(
                ErrorKind::HeightUnavailable,
                format!("{} {problem}. {retained}", self.place()),
            ),
            Err(error) => error,
        }
    }

    /// The oldest height from which the stores are retained up to `last` without a break.
    pub(crate) fn oldest_before(&mut self, last: u64, only: &[String]) -> Result<u64, Error> {
        let retained = retention::survey(self, only)?.common;
        let oldest = retained
            .iter()
            .find(|heights| heights.contains(&last))
            .map_or(last, |heights| *heights.start());
        // A root can outlive its tree, and a chain's first trees may count from 1 when it does not.
        let is_readable = |height: u64| {
            let Some(info) = self.commit_info(height)? else { return Ok(false) };
            let mut trees = info.trees.iter().filter(|(store, _)| state::is_named(store, only));
            Ok(trees.all(|(store, tree)| {
                Tree::new(&mut self.db, store).size(tree.version, &tree.root).is_ok()
            }))
        };
        Ok(first_where(oldest..=last, is_readable)?.unwrap_or(last))
    }

    pub(crate) fn place(&self) -> String {
        self.db.path().display().to_string()
    }
}

impl State for Database {
    fn outline(&mut self, options: &Options, warnings: &mut Vec<String>) -> Result<Outline, Error> {
        let height = options.height.unwrap_or(self.latest);
        let info = self.required_commit_info(height, &options.only)?;
        if let Some(given) = options.app_hash.filter(|given| *given != info.app_hash()) {
            let before = height.saturating_sub(1);
            let hint = match self.recorded_hash(before)? == Some(given) {
                true => {
                    format!(" Yours is that of height {before}; pass --height {before} to read it.")
                }
                false => String::new(),
            };
            return Err(state::mismatch(self.place(), height, info.app_hash(), given, &hint));
        }
        if !self.db.has_journal() {
            warnings.push(format!("{} has no *.log file, which holds the newest blocks, so its latest height, {}, may not be the node's", self.place(), self.latest));
        }
        for store in &info.unhashed {
            warnings.push(format!("store `{store}` is not an IAVL tree and no hash covers its content, so it was left out"));
        }

        let stores: Vec<String> = info.trees.keys().cloned().collect();
        let selected = state::select(&stores, &options.only)?;
        let mut entries: u64 = 0;
        for store in &selected {
            let tree = &info.trees[store];
            let size = Tree::new(&mut self.db, store).size(tree.version, &tree.root);
            entries = entries.saturating_add(
                size.map_err(|error| self.explain(error, store, height, &options.only))?,
            );
        }
        let mut survey = self.survey(&info, options, warnings)?;
        if selected.iter().any(|store| store == contracts::STORE) {
            let surveyed = self.survey_contracts(&info, &mut survey.contracts);
            surveyed
                .map_err(|error| self.explain(error, contracts::STORE, height, &options.only))?;
        }
        Ok(Outline { height, time: info.time, stores, selected, entries, survey })
    }

    fn read(
        &mut self,
        outline: &Outline,
        options: &Options,
        visit: &mut Visit<'_>,
    ) -> Result<Proof, Error> {
        let info = self.required_commit_info(outline.height, &options.only)?;
        // Counted from the first entry of the store at hand.
        let mut ranks = options.part.of(outline.entries);
        for (store, tree) in info.trees.iter().filter(|(store, _)| outline.selected.contains(store))
        {
            let mut nodes = Tree::new(&mut self.db, store);
            let walked = nodes.size(tree.version, &tree.root).and_then(|size| {
                let next = ranks.start.saturating_sub(size)..ranks.end.saturating_sub(size);
                let own = std::mem::replace(&mut ranks, next);
                nodes.walk_ranks(tree.version, &tree.root, own, |key, value| {
                    visit(store, key, value)
                })
            });
            walked.map_err(|error| self.explain(error, store, outline.height, &options.only))?;
        }
        Ok(Proof { app_hash: info.app_hash(), verified: true })
    }

    fn recorded_hash(&mut self, height: u64) -> Result<Option<AppHash>, Error> {
        Ok(self.commit_info(height)?.map(|info| info.app_hash()))
    }

    fn database(&mut self) -> Option<&mut Database> {
        Some(self)
    }
}

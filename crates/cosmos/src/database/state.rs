//! The whole state at one height.

use super::{CommitInfo, Database, Keys};
use crate::contracts::{self, Contracts};
use crate::iavl::{WalkError, Walked};
use crate::input::{Input, Outline, Proof, StateSource, Visit, hash_mismatch};
use crate::launch::Genesis;
use crate::survey::{CLUES, Clue, Survey};
use crate::{AppHash, Error, Options, Remedy, Result, Warning, Warnings, legacy_params, options};

/// The contracts that are looked into at a time.
const CONTRACTS_PER_WALK: usize = 10_000;

impl StateSource for Database {
    fn outline(&mut self, options: &Options, warnings: &mut Warnings) -> Result<Outline> {
        let (height, only) = (options.height.unwrap_or(self.latest), &options.only);
        let info = self.required_commit_info(height, only)?;
        if let Some(trusted) = options.app_hash
            && trusted != info.app_hash()
        {
            let before = height.saturating_sub(1);
            let error = hash_mismatch(self, height, [info.app_hash(), trusted]);
            if self.recorded_hash(before)? == Some(trusted) {
                return Err(error
                    .note("That is the hash of the height before")
                    .with(Remedy::SetHeight(Some(before))));
            }
            return Err(error);
        }
        if !self.db.has_journal() {
            warnings.push(format!("{} has no *.log file with the newest blocks, so its latest height, {}, may not be the node's", self.place(), self.latest).into());
        }
        for store in &info.unhashed {
            warnings.push(format!("store `{store}` is not an IAVL tree and no hash covers its content, so it was left out").into());
        }

        let stores = info.stores();
        let selected = options::select(&stores, only)?;
        let mut entries: u64 = 0;
        for store in &selected {
            let size = self.tree(store).size(&info.trees[store]);
            let size = size.map_err(|error| self.explain(error, store, height, only))?;
            entries = entries.saturating_add(size);
        }
        let mut survey = self.survey(&info, options, warnings)?;
        if selected.iter().any(|store| store == contracts::STORE) {
            let surveyed = self.survey_contracts(&info, &mut survey.contracts);
            surveyed.map_err(|error| self.explain(error, contracts::STORE, height, only))?;
        }
        Ok(Outline { height, time: info.time, stores, selected, entries, survey })
    }

    fn read(&mut self, outline: &Outline, options: &Options, visit: Visit) -> Result<Proof> {
        let info = self.required_commit_info(outline.height, &options.only)?;
        // The ranks count from the first entry of the current store.
        let mut ranks = options.part.of(outline.entries);
        for (store, root) in info.trees.iter().filter(|(it, _)| outline.selected.contains(it)) {
            let mut tree = self.tree(store);
            let walked = tree.size(root).and_then(|size| {
                let next = ranks.start.saturating_sub(size)..ranks.end.saturating_sub(size);
                let own = std::mem::replace(&mut ranks, next);
                tree.walk_ranks(root, own, |key, value| visit(store, key, value))
            });
            walked.map_err(|error| self.explain(error, store, outline.height, &options.only))?;
        }
        Ok(Proof { app_hash: info.app_hash(), verified: true })
    }

    fn recorded_hash(&mut self, height: u64) -> Result<Option<AppHash>> {
        Ok(self.commit_info(height)?.map(|info| info.app_hash()))
    }

    fn genesis(&self) -> Option<Genesis> {
        Genesis::beside(self.path().parent()?)
    }
}

impl Database {
    fn survey(
        &mut self,
        info: &CommitInfo,
        options: &Options,
        warnings: &mut Warnings,
    ) -> Result<Survey> {
        let mut survey = Survey::new(options)?;
        for Clue { store, prefix, enough, is_timeless, is_vital, .. } in CLUES {
            // A store that is not selected may be pruned at this height.
            if self.sample((store, prefix), enough, info, &mut survey)? {
                continue;
            } else if is_timeless {
                let latest = self.required_commit_info(self.latest, &[])?;
                self.sample((store, prefix), enough, &latest, &mut survey)?;
            }
            let warning = Warning::new(format!(
                "store `{store}` cannot be read at this height, so no hash of it vouches for the address prefix or the module versions"
            ));
            let warning = warning.with(Remedy::SetPrefix).with(Remedy::SetModuleVersion(None));
            if is_vital && !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        for params in &legacy_params::ALL {
            let subspace = (legacy_params::STORE, params.subspace.as_bytes());
            self.sample(subspace, usize::MAX, info, &mut survey)?;
            self.sample(params.own_key, 1, info, &mut survey)?;
        }
        Ok(survey)
    }

    /// Shows `survey` the first entries under a prefix of a store. Returns whether they could be read.
    fn sample(
        &mut self,
        keys: Keys,
        enough: usize,
        info: &CommitInfo,
        survey: &mut Survey,
    ) -> Result<bool> {
        let mut seen = 0;
        let walked = self.range(info, keys, &mut |key, value| {
            survey.observe(keys.0, key, value);
            seen += 1;
            seen < enough
        });
        match walked {
            Err(WalkError::Other(error)) => Err(error),
            walked => Ok(walked.is_ok()),
        }
    }

    fn survey_contracts(&mut self, info: &CommitInfo, contracts: &mut Contracts) -> Walked {
        let Some(root) = info.trees.get(contracts::STORE) else { return Ok(()) };
        let mut start = vec![contracts::INFO_PREFIX];
        loop {
            let mut keys: Vec<Vec<u8>> = Vec::new();
            self.tree(contracts::STORE).walk(root, &start, &mut |key, value| {
                let is_info = key.starts_with(&[contracts::INFO_PREFIX]);
                if is_info {
                    contracts.observe(key, Some(value));
                    keys.push(key.to_vec());
                }
                is_info && keys.len() < CONTRACTS_PER_WALK
            })?;
            let Some(last) = keys.last() else { return Ok(()) };
            start = [last, &[0][..]].concat();
            for item in contracts.items.clone() {
                for key in &keys {
                    let key = [&[contracts::STATE_PREFIX], &key[1..], &item].concat();
                    self.range(info, (contracts::STORE, &key), &mut |key, value| {
                        contracts.observe(key, Some(value));
                        false
                    })?;
                }
            }
        }
    }

    fn explain(&mut self, error: WalkError, store: &str, height: u64, only: &[String]) -> Error {
        let (lacks, pruned) = match &error {
            WalkError::Pruned => ("its tree", "height"),
            WalkError::Incomplete(node) => (node.as_str(), "part of height"),
            WalkError::Other(_) => return self.walk_failed(error),
        };
        if self.has_moved_on() {
            self.walk_failed(error)
        } else if height == self.latest {
            let problem = format!("store `{store}` lacks {lacks} at the latest height, {height}");
            Error::damaged(self.place(), problem)
        } else {
            self.unavailable(&format!("has pruned {pruned} {height} from store `{store}`"), only)
        }
    }
}

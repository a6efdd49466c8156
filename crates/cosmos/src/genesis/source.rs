//! A genesis export as the source of a state.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rowcast_engine::Part;
use rowcast_table::Types;

use super::convert::Converter;
use super::coverage::{self, Coverage};
use super::members::{GOV_V1BETA1, MODULES, Module};
use super::module::{Emit, ModuleReader};
use super::overview::Overview;
use super::scanner::Scanner;
use super::traces::Traces;
use super::{first_pass, order, recognise};
use crate::context::Context;
use crate::exported::{Export, module_of, store_of};
use crate::input::{Input, Outline, Proof, StateSource, Visit};
use crate::launch::Genesis;
use crate::survey::Survey;
use crate::{
    AppHash, Error, ErrorKind, Options, Remedy, Result, Warning, Warnings, modules, options,
};

/// Modules that only the SDK before 0.40 has.
const AMINO_MODULES: [&str; 4] = ["accounts", "distr", "stake", "supply"];

pub(super) struct ExportFile {
    path: PathBuf,
    /// The offset of the document in the text.
    start: u64,
    /// The file's length and the time of its last change, when it was first read.
    stamp: Option<(u64, SystemTime)>,
    overview: Overview,
    context: Context,
    coverage: Coverage,
}

/// The definitions. As when entries are decoded, the built-in ones come before the user's.
fn types(options: &Options) -> Result<Types> {
    let mut definitions = options.clone();
    definitions.descriptors.insert(0, modules::built_in_descriptors()?.clone());
    // Only decoding uses the prefix.
    let context = Context { account_prefix: Some("cosmos".to_owned()), ..Context::default() };
    modules::user_types(&context, &definitions)
}

impl ExportFile {
    pub(super) fn open(path: &Path) -> Result<ExportFile> {
        let (head, place) = (recognise::head(path), path.display());
        let Some(start) = recognise::start(&head) else {
            return Err(if recognise::is_utf16(&head) {
                failure!(
                    Unsupported,
                    "{place} is a genesis export in UTF-16, as Windows PowerShell's `>` writes it; save it as UTF-8"
                )
            } else {
                failure!(Unrecognised, "{place} is not a genesis export")
            });
        };
        let (stamp, overview, context, coverage) = Default::default();
        Ok(ExportFile { path: path.to_owned(), start, stamp, overview, context, coverage })
    }

    fn stamp(&self) -> Option<(u64, SystemTime)> {
        let metadata = self.path.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }

    /// The height whose state the file has. It is 0 if that is no block's.
    fn height(&self, options: &Options, warnings: &mut Warnings) -> Result<u64> {
        let (found, place) = (&self.overview, self.place());
        let is_amino =
            found.initial_height.is_none() && AMINO_MODULES.iter().any(|it| found.has(it));
        if is_amino || found.has_amino_accounts {
            return Err(failure!(
                Unsupported,
                "{place} is a genesis file from the Amino era, before SDK 0.40, which rowcast does not read"
            ));
        } else if !found.has_app_state {
            return Err(failure!(
                Unsupported,
                "{place} has no `app_state` with modules in it. Give the whole export, which also has its height"
            ));
        }
        let height = found.height();
        if let Some(wanted) = options.height.filter(|wanted| *wanted != height) {
            let error = failure!(
                HeightUnavailable,
                "{place} is an export of height {height}, and not of {wanted}"
            );
            return Err(error.with(Remedy::SetHeight(Some(height))));
        }
        let caveat = if found.has_pending_gentxs {
            "has gentxs, which have not run: its balances are those from before the first validators staked, \
             and the stake is not read"
        } else if found.initial_height.is_none() {
            let message = format!(
                "{place} has no `initial_height`, so its height is not known, and is given as 0"
            );
            warnings.push(Warning::new(message));
            return Ok(height);
        } else if height == 0 && found.is_exported == Some(true) {
            "is an export for height zero: it does not say which height it was made at, and the node paid out \
             all rewards and reset all heights to make it"
        } else if found.is_launch_file() {
            "is the state from before the chain's first block"
        } else if height > 1 && found.has_starting_infos && !found.has_rewards_or_heights {
            let message = format!(
                "{place} has no rewards, and no delegation has a height. If it was made for height zero and then given its `initial_height`, no block has this state"
            );
            warnings.push(Warning::new(message));
            return Ok(height);
        } else {
            return Ok(height);
        };
        warnings.push(Warning::new(format!("{place} {caveat}. No block has this state")));
        Ok(height)
    }

    /// Decides which tables are filled, and warns of what the user would not expect.
    fn find_coverage(&self, options: &Options, warnings: &mut Warnings) -> Result<Coverage> {
        let (found, place) = (&self.overview, self.place());
        let mut traces = Traces::default();
        if let Some(accounts) = found.accounts.clone().filter(|_| coverage::needs_traces(found)) {
            let prefix = self.context.account_prefix.as_deref().filter(|_| !found.has("wasm"));
            traces = Traces::of(&mut Scanner::open(&self.path)?, accounts, prefix)?;
        }
        for mismatch in found.mismatches.values() {
            let message = format!("{place} does not fit the definitions at {mismatch}");
            if options.strict {
                return Err(failure!(
                    Unsupported,
                    "{message}. A strict run does not keep it as JSON"
                ));
            }
            let message =
                format!("{message}. All of that member is in genesis_json, and its tables fail");
            warnings.push(Warning::new(message));
        }
        let coverage = Coverage::of(found, &traces);
        for reason in &coverage.removed {
            warnings.push(Warning::new(format!(
                "{reason}, so the columns of `holdings` that need it fail"
            )));
        }
        Ok(coverage)
    }

    fn find_context(&self, options: &Options) -> Result<Context> {
        let [account, validator_prefix, consensus_prefix] = self.overview.prefixes.clone();
        let by_convention = || Some(validator_prefix.as_ref()?.strip_suffix("valoper")?.to_owned());
        let version = |module: &Module| match module.name {
            "gov" if self.overview.features.is_gov_v1beta1 => GOV_V1BETA1,
            _ => module.version,
        };
        let mut context = Context {
            account_prefix: account.or_else(by_convention),
            validator_prefix,
            consensus_prefix,
            module_versions: MODULES.iter().map(|it| (it.name.to_owned(), version(it))).collect(),
            ..Context::default()
        };
        context.apply_prefix(options)?;
        Ok(context)
    }

    /// Visits all entries of the `selected` stores, in an order that is the same each time. Returns how
    /// the balances differ from the supply, if they do.
    fn entries(
        &self,
        selected: &[String],
        options: &Options,
        visit: Visit,
    ) -> Result<Option<String>> {
        let ExportFile { overview, context, coverage, .. } = self;
        let (place, types) = (&self.place(), types(options)?);
        let (mut scanner, mut difference) = (Scanner::open(&self.path)?, None);
        for (name, offset) in &overview.modules {
            let store = store_of(name);
            let mut read = |emit: Emit| {
                scanner.jump(*offset)?;
                let converter = Converter::new(&types, context, overview.features);
                let mut reader = ModuleReader { place, name, overview, coverage, converter, emit };
                reader.read(&mut scanner)?;
                if name == "bank" && overview.present.contains(&("bank", "balances")) {
                    difference = reader.converter.totals.difference();
                }
                Ok(())
            };
            if selected.iter().any(|other| other == store) {
                order::visit_in_order(place, &mut read, &mut |key, value| visit(store, key, value))
                    .map_err(|error| without(store, selected, error))?;
            }
        }
        if self.stamp() != self.stamp {
            return Err(failure!(Damaged, "{place} changed while it was read"));
        }
        Ok(difference)
    }

    fn unprovable(&self) -> Error {
        failure!(Settings, "{} is a genesis export, which no app hash proves", self.place())
    }
}

/// Adds the remedy of reading the others, if `error` is about the content of `store`.
fn without(store: &str, selected: &[String], error: Error) -> Error {
    let others = selected.iter().filter(|other| *other != store);
    let others: Vec<String> = others.map(|other| module_of(other).to_owned()).collect();
    if matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported) && !others.is_empty() {
        return error
            .note("The other modules can be read without it")
            .with(Remedy::SelectStores(others));
    }
    error
}

impl Input for ExportFile {
    fn path(&self) -> &Path {
        &self.path
    }
}

impl StateSource for ExportFile {
    fn outline(&mut self, options: &Options, warnings: &mut Warnings) -> Result<Outline> {
        if options.app_hash.is_some() {
            return Err(self.unprovable().with(Remedy::CheckAppHash));
        }
        let (mut survey, mut scanner) = (Survey::new(options)?, Scanner::open(&self.path)?);
        self.stamp = self.stamp();
        scanner.jump(self.start)?;
        self.overview = first_pass::read(&mut scanner, &types(options)?, &mut survey, options)?;
        survey.chain_id = self.overview.chain_id.clone().filter(|id| !id.is_empty());
        let height = self.height(options, warnings)?;
        self.context = self.find_context(options)?;
        self.coverage = self.find_coverage(options, warnings)?;

        let modules = self.overview.modules.iter();
        let mut stores: Vec<String> = modules.map(|(name, _)| store_of(name).to_owned()).collect();
        stores.sort();
        let selected = options::select(&stores, &options.only)?;
        let mut entries = self.overview.entries;
        // Parts are cut by the exact number.
        if options.part != Part::WHOLE {
            entries = 0;
            self.entries(&selected, options, &mut |_, _, _| {
                entries += 1;
                Ok(())
            })?;
        }
        Ok(Outline { height, time: None, stores, selected, entries, survey })
    }

    fn read(&mut self, _: &Outline, _: &Options, _: Visit) -> Result<Proof> {
        Err(self.unprovable())
    }

    fn read_with_any_proof(
        &mut self,
        outline: &Outline,
        options: &Options,
        warnings: &mut Warnings,
        visit: Visit,
    ) -> Result<Option<Proof>> {
        let ranks = if options.part == Part::WHOLE {
            0..u64::MAX
        } else {
            options.part.of(outline.entries)
        };
        let mut rank = 0;
        let difference = self.entries(&outline.selected, options, &mut |store, key, value| {
            rank += 1;
            if ranks.contains(&(rank - 1)) { visit(store, key, value) } else { Ok(()) }
        })?;
        if let Some(difference) = difference {
            let place = self.place();
            warnings.push(Warning::new(format!(
                "in {place}, {difference}. Balances may have been removed or changed"
            )));
        }
        Ok(None)
    }

    fn export(&self) -> Option<(Export, Context)> {
        Some((self.coverage.export.clone(), self.context.clone()))
    }

    fn recorded_hash(&mut self, _: u64) -> Result<Option<AppHash>> {
        Ok(None)
    }

    fn genesis(&self) -> Option<Genesis> {
        None
    }
}

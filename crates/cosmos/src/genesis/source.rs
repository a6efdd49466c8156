//! A genesis export as the source of a state.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rowcast_engine::Part;
use sha2::{Digest, Sha256};

use super::convert::Converter;
use super::members::{GOV_V1BETA1, MODULES, Module, store_of};
use super::module::{Emit, ModuleReader};
use super::overview::Overview;
use super::scanner::Scanner;
use super::{order, recognise};
use crate::context::Context;
use crate::exported::{Export, STAKE_STORES};
use crate::input::{Input, Outline, Proof, StateSource, Visit};
use crate::launch::Genesis;
use crate::survey::Survey;
use crate::{AppHash, Error, Options, Remedy, Result, Warning, Warnings, modules, options};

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
    digest: Option<String>,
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
        let (stamp, overview, context, digest) = Default::default();
        Ok(ExportFile { path: path.to_owned(), start, stamp, overview, context, digest })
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
        let height = found.initial_height.unwrap_or(1).saturating_sub(1);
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
        } else if height == 0 && found.is_exported {
            "is an export for height zero: it does not say which height it was made at, and the node paid out \
             all rewards and reset all heights to make it"
        } else if height == 0 {
            "is the state from before the chain's first block"
        } else {
            return Ok(height);
        };
        warnings.push(Warning::new(format!("{place} {caveat}. No block has this state")));
        Ok(height)
    }

    /// The stores that `holdings` needs, and that the chain may have though the file does not.
    fn left_out(&self) -> impl Iterator<Item = &'static str> {
        // Every whole export has `genutil`, which nobody selects when leaving modules out.
        let (found, is_whole) = (&self.overview, self.overview.has("genutil"));
        let may_have = move |module: &str| !is_whole || module == "ibc" && found.has("transfer");
        ["ibc", "staking", "wasm"].into_iter().filter(move |it| !found.has(it) && may_have(it))
    }

    fn find_context(&self, options: &Options) -> Result<Context> {
        let [account, validator_prefix, consensus_prefix] = self.overview.prefixes.clone();
        let by_convention = || Some(validator_prefix.as_ref()?.strip_suffix("valoper")?.to_owned());
        let version = |module: &Module| match module.name {
            "gov" if self.overview.traits.is_gov_v1beta1 => GOV_V1BETA1,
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

    /// Visits all entries of the `selected` stores, in an order that is the same each time.
    fn entries(&self, selected: &[String], options: &Options, visit: Visit) -> Result<()> {
        let ExportFile { overview, context, .. } = self;
        // As when they are decoded, the built-in definitions come before the user's.
        let mut definitions = options.clone();
        definitions.descriptors.insert(0, modules::built_in_descriptors()?.clone());
        let (place, types) = (self.place(), modules::user_types(context, &definitions)?);
        let mut scanner = Scanner::open(&self.path)?;
        for (name, offset) in &overview.modules {
            let store = store_of(name);
            let mut read = |emit: Emit| {
                scanner.jump(*offset)?;
                let converter = Converter::new(&types, context, overview.traits);
                ModuleReader { place: &place, name, overview, converter, emit }.read(&mut scanner)
            };
            if selected.iter().any(|other| other == store) {
                order::visit_in_order(&place, &mut read, &mut |key, value| {
                    visit(store, key, value)
                })?;
            }
        }
        if self.stamp() != self.stamp {
            return Err(failure!(Damaged, "{place} changed while it was read"));
        }
        Ok(())
    }

    /// The exact number of entries, which parts are cut by, and a hash by which they know each other.
    fn count(&self, selected: &[String], options: &Options) -> Result<(u64, String)> {
        let (mut count, mut hash) = (0, Sha256::new());
        self.entries(selected, options, &mut |store, key, value| {
            count += 1;
            for part in [store.as_bytes(), key, value] {
                hash.update((part.len() as u64).to_le_bytes());
                hash.update(part);
            }
            Ok(())
        })?;
        Ok((count, hex::encode(hash.finalize())))
    }

    fn unprovable(&self) -> Error {
        failure!(Settings, "{} is a genesis export, which no app hash proves", self.place())
    }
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
        self.overview = Overview::of(&mut scanner, &mut survey, options)?;
        survey.chain_id = self.overview.chain_id.clone().filter(|id| !id.is_empty());
        let height = self.height(options, warnings)?;
        self.context = self.find_context(options)?;

        let modules = self.overview.modules.iter();
        let mut stores: Vec<String> = modules.map(|(name, _)| store_of(name).to_owned()).collect();
        stores.sort();
        let selected = options::select(&stores, &options.only)?;
        stores.extend(self.left_out().map(str::to_owned));
        stores.sort();
        let mut entries = self.overview.entries;
        if options.part != Part::WHOLE {
            let (count, digest) = self.count(&selected, options)?;
            (entries, self.digest) = (count, Some(digest));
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
        visit: Visit,
    ) -> Result<Option<Proof>> {
        let ranks = if options.part == Part::WHOLE {
            0..u64::MAX
        } else {
            options.part.of(outline.entries)
        };
        let mut rank = 0;
        self.entries(&outline.selected, options, &mut |store, key, value| {
            rank += 1;
            if ranks.contains(&(rank - 1)) { visit(store, key, value) } else { Ok(()) }
        })?;
        Ok(None)
    }

    fn export(&self) -> Option<(Export, Context)> {
        let found = &self.overview;
        let awaits_gentxs = |table: &str| {
            found.has_pending_gentxs && STAKE_STORES.iter().any(|store| table.starts_with(store))
        };
        let listed = found.listed_tables.iter().filter(|table| !awaits_gentxs(table));
        let export = Export {
            listed_tables: listed.map(|table| (*table).to_owned()).collect(),
            has_pending_gentxs: found.has_pending_gentxs,
            has_hidden_contracts: found.has_evm_state && !found.has_eth_accounts,
            digest: self.digest.clone(),
        };
        Some((export, self.context.clone()))
    }

    fn recorded_hash(&mut self, _: u64) -> Result<Option<AppHash>> {
        Ok(None)
    }

    fn genesis(&self) -> Option<Genesis> {
        None
    }
}

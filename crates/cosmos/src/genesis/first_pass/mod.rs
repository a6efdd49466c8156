//! The first pass over an export. It tries the first elements of each list against their definitions,
//! so that a fork's list is known before a row is written, and skips the rest.

mod contracts;

use std::collections::HashMap;

use rowcast_proto::{JsonNode, names_field};
use rowcast_table::{DecodeError, Types};

use super::convert::{Convert, Converted, Converter, Role};
use super::members::{Form, Member, Module};
use super::overview::{MemberName, Overview};
use super::recognise::WRAPPERS;
use super::scanner::Scanner;
use super::{gov, ibc};
use crate::exported::store_of;
use crate::survey::Survey;
use crate::{Options, Result, legacy_params, options};

/// The elements of a list that are looked at.
const SAMPLE: u64 = 10_000;
const MAX_MODULES: usize = 1000;
/// A node's log may follow the document.
const MAX_TRAILER: usize = 1 << 20;

struct FirstPass<'a> {
    found: Overview,
    survey: &'a mut Survey,
    options: &'a Options,
    converter: Converter<'a>,
    /// Whether the module at hand is to be read. Nothing in another is judged.
    is_selected: bool,
}

/// The overview of the document that `scanner` is at. `survey` learns of contracts and legacy parameters.
pub(super) fn read(
    scanner: &mut Scanner,
    types: &Types,
    survey: &mut Survey,
    options: &Options,
) -> Result<Overview> {
    let converter = Converter::for_any_prefix(types);
    let mut pass =
        FirstPass { found: Overview::default(), survey, options, converter, is_selected: false };
    scanner.begin_checksum();
    pass.document(scanner, &WRAPPERS)?;
    let is_log = |rest: &[u8]| memchr::memmem::find(rest, b"\"app_state\"").is_none();
    if !scanner.rest(MAX_TRAILER)?.is_some_and(is_log) {
        return Err(scanner.unsupported(
            "the end of a document, and another follows. Several exports in one file, or the chunks of a streamed one, are not read",
        ));
    }
    pass.found.checksum = scanner.end_checksum();
    Ok(pass.found)
}

impl FirstPass<'_> {
    fn document(&mut self, scanner: &mut Scanner, wrappers: &[&str]) -> Result<()> {
        let mut each = |scanner: &mut Scanner, name: &str| {
            self.found.note_name(name);
            match (name, wrappers.iter().position(|wrapper| *wrapper == name)) {
                ("chain_id", _) => self.found.chain_id = scanner.value()?.text().map(String::from),
                ("initial_height", _) => {
                    let height =
                        scanner.value()?.integer::<i64>().ok().and_then(|it| it.try_into().ok());
                    let wrong = || scanner.damaged("`initial_height` is not a height");
                    self.found.initial_height = Some(height.ok_or_else(wrong)?);
                }
                ("app_state", _) => {
                    self.found.has_app_state |=
                        scanner.members(&mut |it, name| self.module(it, name))? > 0;
                }
                (_, Some(at)) if scanner.peek()? == b'{' => {
                    self.document(scanner, &wrappers[at + 1..])?
                }
                _ => _ = scanner.skip()?,
            }
            Ok(())
        };
        scanner.members(&mut each).map(drop)
    }

    fn module(&mut self, scanner: &mut Scanner, name: &str) -> Result<()> {
        if self.found.modules.len() == MAX_MODULES {
            return Err(scanner.beyond_limit(format!("over {MAX_MODULES} modules")));
        } else if self.found.modules.iter().any(|(other, _)| store_of(other) == store_of(name)) {
            return Err(scanner.damaged(format!("there is a second module {name:?}")));
        }
        self.found.modules.push((name.to_owned(), scanner.offset()));
        self.is_selected = options::is_selected(store_of(name), &self.options.only);
        // Another module may show the prefixes, or that a column of `holdings` cannot be told.
        let known = Module::named(name);
        let matters = known.is_some() || matches!(name, "compute" | "evm" | "genutil");
        if scanner.peek()? != b'{' || !self.is_selected && !matters {
            return scanner.skip().map(drop);
        }
        let mut entries = 0;
        let count = scanner.members(&mut |scanner, member| {
            entries += match known.and_then(|module| Some((module.name, module.member(member)?))) {
                Some((module, member)) => self.member(scanner, module, member)?,
                None => self.other(scanner, name, member)?,
            };
            Ok(())
        })?;
        if self.is_selected {
            self.found.entries += entries;
            if known.is_none() && count > 0 && name != "genutil" {
                self.found.without_tables.insert(name.to_owned());
            }
        }
        Ok(())
    }

    /// Returns about how many entries the member has, as the next two do.
    fn member(
        &mut self,
        scanner: &mut Scanner,
        module: &'static str,
        member: &Member,
    ) -> Result<u64> {
        let name = (module, member.name);
        self.found.present.insert(name);
        match member.form {
            Form::Single(convert) => self.single(name, scanner.value()?, convert),
            Form::List(convert) => return self.list(scanner, name, Some(convert)),
            Form::Coins(_) => return self.list(scanner, name, None),
            Form::Contracts if self.is_selected => return self.contracts(scanner),
            Form::Contracts => _ = scanner.skip()?,
        }
        Ok(1)
    }

    fn list(
        &mut self,
        scanner: &mut Scanner,
        name: MemberName,
        convert: Option<Convert>,
    ) -> Result<u64> {
        if convert.is_some() && !self.is_list(scanner, name)? {
            return Ok(1);
        }
        let (mut coins, mut positions) = (0, HashMap::new());
        // Whether the missed blocks have their indexes depends on every validator.
        let sample = if name.0 == "slashing" { u64::MAX } else { SAMPLE };
        let start = scanner.offset();
        let count = scanner.elements(&mut |scanner, position| {
            if position >= sample {
                coins += scanner.skip()?.nested;
                return Ok(());
            }
            let json = scanner.value()?;
            self.found.note_element(name, json);
            coins +=
                json.get("coins").and_then(JsonNode::elements).map_or(0, Iterator::count) as u64;
            let Some(convert) = convert else { return Ok(()) };
            self.try_converting(name, Some(position), |to| {
                convert(to, json)?;
                let key = to.out.iter().next().map(|(key, _)| key.to_vec());
                match key.and_then(|key| positions.insert(key, position)) {
                    Some(first) => {
                        Err(DecodeError::new(format!("it has the key of element {first}")))
                    }
                    None => Ok(()),
                }
            });
            Ok(())
        })?;
        if name == ("auth", "accounts") {
            self.found.accounts = Some(start..scanner.offset());
        }
        Ok(if name.1 == "balances" { coins } else { count })
    }

    fn other(&mut self, scanner: &mut Scanner, module: &str, member: &str) -> Result<u64> {
        if module == "gov" && gov::LEGACY_PARAMS.contains(&member) {
            if let Some((key, amino)) = gov::legacy_params(member, scanner.value()?) {
                self.survey.observe(legacy_params::STORE, key.as_bytes(), amino.as_bytes());
            }
            return Ok(1);
        } else if module == "ibc"
            && let Some(list) = ibc::ESCROW_LISTS.iter().find(|it| names_field(member, it.parent))
            && scanner.peek()? == b'{'
        {
            self.found.present.insert(("ibc", list.parent));
            let mut entries = 0;
            scanner.members(&mut |scanner, name| {
                entries += if names_field(name, list.member.name) {
                    self.member(scanner, "ibc", &list.member)?
                } else {
                    scanner.skip()?.objects.max(1)
                };
                Ok(())
            })?;
            return Ok(entries);
        }
        let (found, is_list) = (&mut self.found, scanner.peek()? == b'[');
        let count = scanner.skip()?.objects;
        match (module, member) {
            _ if count == 0 => {}
            ("genutil", "gen_txs" | "gentxs" | "genTxs") => found.has_pending_gentxs = true,
            ("evm", "accounts" | "codes") => found.has_evm_state = true,
            ("compute", "contracts") => found.has_secret_contracts = true,
            _ if is_list && self.is_selected && Module::named(module).is_some() => {
                found.without_tables.insert(format!("{module}.{member}"));
            }
            _ => {}
        }
        Ok(count.max(1))
    }

    fn single(&mut self, name: MemberName, json: JsonNode, convert: Convert) {
        let found = &mut self.found;
        found.note_name(name.1);
        match name {
            _ if json.is_null() => _ = found.present.remove(&name),
            ("distribution", "previous_proposer") => found.note_prefix(Role::Consensus, Some(json)),
            ("gov", "params") => _ = self.survey.params.own.insert("gov_params"),
            ("slashing", "params") => found.missed_chunks.note_params(json),
            ("staking", "exported") => found.is_exported = json.source().parse().ok(),
            // Other tables depend on these two.
            ("bank", "params") => {
                found.features.has_send_enabled_param = json.get("send_enabled").is_some();
                self.try_converting(name, None, |to| convert(to, json));
            }
            ("staking", "params") => self.try_converting(name, None, |to| convert(to, json)),
            _ => {}
        }
    }

    /// Whether the next value is a list. Go writes an empty one as null too. Any other is skipped.
    fn is_list(&mut self, scanner: &mut Scanner, name: MemberName) -> Result<bool> {
        if matches!(scanner.peek()?, b'[' | b'n') {
            return Ok(true);
        }
        self.note_mismatch(name, None, "expected an array");
        scanner.skip().map(|_| false)
    }

    fn try_converting(
        &mut self,
        name: MemberName,
        position: Option<u64>,
        convert: impl FnOnce(&mut Converter) -> Converted,
    ) {
        if !self.is_selected || self.found.mismatches.contains_key(&name) {
            return;
        }
        let converter = &mut self.converter;
        converter.out.clear();
        (converter.features, converter.position) = (self.found.features, position.unwrap_or(0));
        if let Err(error) = convert(converter) {
            self.note_mismatch(name, position, &error.to_string());
        }
    }

    fn note_mismatch(&mut self, name: MemberName, position: Option<u64>, problem: &str) {
        if self.is_selected {
            let position = position.map_or(String::new(), |position| format!("[{position}]"));
            let place = format!("{}.{}{position}", name.0, name.1);
            self.found.mismatches.entry(name).or_insert(format!("{place}: {problem}"));
        }
    }
}

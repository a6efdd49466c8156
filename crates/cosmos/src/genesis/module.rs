//! Reads one module's JSON as entries. What has no table is kept as rows of JSON.

use std::fmt;

use rowcast_proto::{JsonNode, names_field};
use rowcast_table::DecodeError;

use super::convert::{Convert, Converted, Converter, Role};
use super::coverage::Coverage;
use super::members::{Form, Member, Module};
use super::overview::{MemberName, Overview};
use super::scanner::Scanner;
use super::{bank, ibc, wasm};
use crate::exported::put_json_key;
use crate::{Error, Result};

/// A larger element of an array is split into several rows.
const MAX_JSON_ROW: usize = 1 << 20;
/// It keeps a row's key within what an index holds.
const MAX_PATH: usize = 1500;
/// A value at this depth is not split.
const MAX_DEPTH: usize = 64;

/// A value's place in the file.
#[derive(Clone, Copy)]
pub(super) struct At<'a> {
    pub(super) module: &'a str,
    /// Members' names with dots between them, and positions in brackets.
    pub(super) path: &'a str,
    /// The value's own position, if `path` is that of an array.
    pub(super) position: Option<u64>,
}

impl At<'_> {
    /// The path of the value itself.
    fn own_path(self) -> String {
        self.position.map_or_else(|| self.path.to_owned(), |it| format!("{}[{it}]", self.path))
    }

    /// The path of one of its members. An unusual name is quoted, so that no two have one path.
    fn member_path(self, name: &str) -> String {
        let is_plain = !name.is_empty() && !name.contains(['.', '[', '"']);
        let name =
            if is_plain { name.to_owned() } else { serde_json::Value::from(name).to_string() };
        let own = self.own_path();
        if own.is_empty() { name } else { format!("{own}.{name}") }
    }
}

impl fmt::Display for At<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "app_state.{}.{}", self.module, self.own_path())
    }
}

/// Receives a key and its value, with the element that they are from.
pub(super) type Emit<'a> = &'a mut dyn FnMut(At, &[u8], &[u8]) -> Result<()>;

pub(super) struct ModuleReader<'a> {
    /// How messages name the file.
    pub(super) place: &'a str,
    pub(super) name: &'a str,
    pub(super) overview: &'a Overview,
    pub(super) coverage: &'a Coverage,
    pub(super) converter: Converter<'a>,
    pub(super) emit: Emit<'a>,
}

impl<'a> ModuleReader<'a> {
    pub(super) fn read(&mut self, scanner: &mut Scanner) -> Result<()> {
        let whole = self.at("", None);
        let is_object = scanner.peek()? == b'{';
        let Some(module) = Module::named(self.name).filter(|_| is_object) else {
            return self.keep(scanner, whole, 0);
        };
        scanner.members(&mut |scanner, name| {
            let path = whole.member_path(name);
            let at = At { path: &path, ..whole };
            let member = module.member(name).filter(|it| self.converts((module.name, it.name)));
            match member.map(|member| member.form) {
                Some(Form::Single(convert)) => self.single(scanner, at, convert),
                Some(Form::List(convert) | Form::Coins(convert)) => {
                    self.list(scanner, &path, &convert)
                }
                Some(Form::Contracts) => {
                    let mut each = |scanner: &mut Scanner, position| {
                        self.contract(scanner, At { position: Some(position), ..at })
                    };
                    scanner.elements(&mut each).map(drop)
                }
                None => self.keep(scanner, at, 0),
            }
        })?;
        if !self.converter.features.has_supply {
            bank::summed_supply(&mut self.converter);
        }
        self.flush(self.at("supply", None))
    }

    fn converts(&self, member: MemberName) -> bool {
        !self.coverage.kept.contains(&member)
    }

    fn at<'p>(&self, path: &'p str, position: Option<u64>) -> At<'p>
    where
        'a: 'p,
    {
        At { module: self.name, path, position }
    }

    fn mismatch(&self, at: At, error: &DecodeError) -> Error {
        failure!(Damaged, "{} cannot be read at {at}: {error}", self.place)
    }

    /// Emits the converter's entries.
    fn flush(&mut self, at: At) -> Result<()> {
        self.converter.out.iter().try_for_each(|(key, value)| (self.emit)(at, key, value))?;
        self.converter.out.clear();
        Ok(())
    }

    /// Emits the converter's entries, and the value that was just parsed too if they do not say all of it.
    fn finish(&mut self, scanner: &Scanner, at: At) -> Result<()> {
        let (is_complete, original) =
            (std::mem::replace(&mut self.converter.is_complete, true), scanner.original());
        // No user's JSON is in these, and a denom or a name must not change.
        if original.is_some() && matches!(self.name, "auth" | "bank") {
            return Err(self.mismatch(at, &DecodeError::new("it is not UTF-8, or nests too deep")));
        }
        if !is_complete || original.is_some() {
            // An original is no JSON, so it becomes a raw entry.
            let out = &mut self.converter.out;
            put_json_key(&mut out.bytes, at.path, at.position);
            out.push(&[], original.unwrap_or(scanner.parsed().source().as_bytes()));
        }
        self.flush(at)
    }

    fn single(&mut self, scanner: &mut Scanner, at: At, convert: Convert) -> Result<()> {
        let json = scanner.value()?;
        if !json.is_null() && convert(&mut self.converter, json).is_err() {
            self.converter.out.clear();
            self.converter.is_complete = false;
        }
        self.finish(scanner, at)
    }

    fn list(
        &mut self,
        scanner: &mut Scanner,
        path: &str,
        convert: &dyn Fn(&mut Converter, JsonNode) -> Converted,
    ) -> Result<()> {
        let mut each = |scanner: &mut Scanner, position| {
            let (json, at) = (scanner.value()?, self.at(path, Some(position)));
            self.converter.position = position;
            convert(&mut self.converter, json).map_err(|error| self.mismatch(at, &error))?;
            self.finish(scanner, at)
        };
        scanner.elements(&mut each).map(drop)
    }

    fn contract(&mut self, scanner: &mut Scanner, contract: At) -> Result<()> {
        let known =
            contract.position.and_then(|position| self.overview.contract_addresses.get(&position));
        let mut address = known.cloned().unwrap_or_default();
        let mut each = |scanner: &mut Scanner, name: &str| {
            let path = contract.member_path(name);
            let (at, is) = (self.at(&path, None), |field| names_field(name, field));
            if is("contract_address") {
                let read = self.converter.address(Role::Account, scanner.value()?);
                read.map_err(|error| self.mismatch(at, &error))?;
                address = self.converter.out.bytes.split_off(0);
                Ok(())
            } else if is("contract_info") {
                let json = scanner.value()?;
                wasm::info(&mut self.converter, &address, json)
                    .map_err(|error| self.mismatch(at, &error))?;
                self.finish(scanner, at)
            } else if is(wasm::STATE.1) && self.converts(wasm::STATE) {
                self.list(scanner, &path, &|to, json| wasm::state(to, &address, json))
            } else if is(wasm::HISTORY.1) && self.converts(wasm::HISTORY) {
                self.list(scanner, &path, &|to, json| wasm::history(to, &address, json))
            } else {
                self.keep(scanner, at, 0)
            }
        };
        scanner.members(&mut each).map(drop)
    }

    /// Keeps the next value as rows: one for each member of an object, and for each element of an array.
    fn keep(&mut self, scanner: &mut Scanner, at: At, depth: usize) -> Result<()> {
        if at.path.len() > MAX_PATH {
            return Err(scanner.beyond_limit(format!("a path of over {MAX_PATH} bytes")));
        }
        let first = scanner.peek()?;
        if !matches!(first, b'{' | b'[') || depth == MAX_DEPTH {
            scanner.value()?;
            return self.keep_whole(scanner, at);
        } else if at.position.is_some() && scanner.parse_within(MAX_JSON_ROW)? {
            return self.keep_whole(scanner, at);
        }
        let (count, empty) = if first == b'{' {
            let mut each = |scanner: &mut Scanner, name: &str| {
                self.keep(
                    scanner,
                    At { path: &at.member_path(name), position: None, ..at },
                    depth + 1,
                )
            };
            (scanner.members(&mut each)?, b"{}")
        } else {
            let path = at.own_path();
            let mut each = |scanner: &mut Scanner, position| {
                self.keep(scanner, At { path: &path, position: Some(position), ..at }, depth + 1)
            };
            (scanner.elements(&mut each)?, b"[]")
        };
        if count == 0 {
            put_json_key(&mut self.converter.out.bytes, at.path, at.position);
            self.converter.out.push(&[], empty);
        }
        self.flush(at)
    }

    /// Keeps the value that was just parsed as one row.
    fn keep_whole(&mut self, scanner: &Scanner, at: At) -> Result<()> {
        if self.name == "ibc"
            && at.position.is_some()
            && let Some(Member { name, form: Form::List(convert), .. }) = ibc::list_at(at.path)
            && self.converts(("ibc", name))
        {
            convert(&mut self.converter, scanner.parsed())
                .map_err(|error| self.mismatch(at, &error))?;
        }
        self.converter.is_complete = false;
        self.finish(scanner, at)
    }
}

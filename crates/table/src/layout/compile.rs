//! From the text of a layout file to its tables and rules.

use std::fmt::Display;

use toml::Spanned;

use super::decoder::{Fidelity, LayoutDecoder, PAYLOAD_COLUMNS, Rule, Skip, Target, ValueCodec};
use super::key::{KeyPattern, is_column_of};
use super::members::Members;
use super::round_trip::Holding;
use super::signature::fingerprints;
use super::{EntrySpec, Layout, LayoutFile, Scope, admits};
use crate::codec::{self, Codec};
use crate::document::{DocumentError, Remedy};
use crate::{
    Column, ColumnType, Guess, ORIGINAL_COLUMN, TableId, TableInfo, TableSchema, Types, Value,
};

impl Layout {
    /// The decoder for one version of the module, or for all of them. Its tables are the same
    /// whatever the version.
    ///
    /// # Errors
    /// If a key, value, table or index has a mistake; the error gives its line.
    pub fn decoder(
        &self,
        types: &Types,
        version: Option<u64>,
    ) -> Result<LayoutDecoder, DocumentError> {
        compile(&self.file, types, version).map_err(|Mistake { at, message, remedy }| {
            DocumentError { remedy, ..DocumentError::at(&self.name, &self.text, Some(at), message) }
        })
    }
}

/// What is wrong at an offset in the file.
struct Mistake {
    at: usize,
    message: String,
    remedy: Option<Remedy>,
}

fn at<E: Display>(place: &Spanned<String>) -> impl Fn(E) -> Mistake {
    move |message| Mistake { at: place.span().start, message: message.to_string(), remedy: None }
}

/// An `[[entry]]` whose table is not settled yet, as later entries may add columns.
struct Draft<'a> {
    spec: &'a EntrySpec,
    constants: Vec<Value>,
    key: KeyPattern,
    key_columns: Vec<Column>,
    /// For each value that the key gives, the column that it goes to.
    parts: Vec<Column>,
    value: ValueCodec,
    value_columns: Vec<Column>,
}

fn compile(
    file: &LayoutFile,
    types: &Types,
    version: Option<u64>,
) -> Result<LayoutDecoder, Mistake> {
    let key_of = |pattern: &Spanned<String>| {
        let prefix = file.scope.as_ref().map(|scope| format!("{}:{} ", scope.name, scope.key_type));
        let prefix = prefix.unwrap_or_default();
        KeyPattern::parse(&format!("{prefix}{pattern}"), types.dialect()).map_err(at(pattern))
    };
    let drafts = file.entry.iter().map(|spec| draft(spec, key_of(&spec.key)?, types));
    let drafts: Vec<Draft<'_>> = drafts.collect::<Result<_, _>>()?;
    if let Some(Scope { name, .. }) = &file.scope {
        for Draft { spec, value_columns, .. } in &drafts {
            if !spec.constants.is_empty() || spec.primary_key.is_some() {
                return Err(at(&spec.table)(format!(
                    "a {name}'s tables start with the {name}, so they take no `constants` or `primary_key`"
                )));
            } else if value_columns.iter().any(|column| column.name == *name) {
                return Err(at(&spec.value)(format!(
                    "`{name}` is the first column already; add rename = {{ {name} = \"another_name\" }}"
                )));
            }
        }
    }

    let mut schema = TableSchema::new();
    let mut tables = Vec::new();
    for draft @ Draft { spec, .. } in &drafts {
        let table = match schema.find(spec.table.get_ref()) {
            Some(table) => table,
            None => schema.add(table_of(draft, &drafts)?).map_err(at(&spec.table))?,
        };
        if spec.history {
            schema.keep_history(table);
        }
        tables.push(table);
    }
    for index in &file.index {
        schema.add_index(index.table.get_ref(), &index.on).map_err(at(&index.table))?;
    }

    let mut fingerprints = fingerprints(file);
    for (table, origin) in schema.origins_mut() {
        let is_plain = |draft: &Draft<'_>| {
            draft.spec.table.get_ref() == table.name()
                && matches!(draft.value, ValueCodec::Bare(Codec::Bytes | Codec::Hex))
        };
        origin.store = Some(file.store.clone());
        origin.fingerprint = fingerprints.remove(table.name()).filter(|_| file.scope.is_none());
        origin.guess =
            file.guesses(table.name()).then(|| Guess { is_typed: !drafts.iter().any(is_plain) });
    }

    // Entries and skips of other versions are compiled too, so that their mistakes show.
    let mut rules = Vec::new();
    for (draft, table) in drafts.into_iter().zip(tables) {
        let applies = admits(draft.spec.versions.as_deref(), version);
        let rule = rule(draft, table, &schema[table])?;
        rules.extend(applies.then_some(rule));
    }
    let mut skips = Vec::new();
    for spec in &file.skip {
        let key = key_of(&spec.key)?;
        let value = spec.value.as_ref().map(|value| parse_value(value, types)).transpose()?;
        let holding = |form: &Spanned<String>| match types.find(form.get_ref()) {
            Some(message) => Ok(Holding::Message(message)),
            None => KeyPattern::parse(form.get_ref(), types.dialect())
                .map(Holding::Pattern)
                .map_err(at(form)),
        };
        let holds = spec.holds.iter().map(holding).collect::<Result<_, _>>()?;
        if admits(spec.versions.as_deref(), version) {
            skips.push(Skip { key, value: value.map(|(codec, _)| codec), holds });
        }
    }
    let (store, renderer) = (file.store.clone(), Default::default());
    let (types, fidelity) = (types.clone(), Fidelity::Values);
    Ok(LayoutDecoder { store, schema, types, renderer, rules, skips, fidelity })
}

fn draft<'a>(spec: &'a EntrySpec, key: KeyPattern, types: &Types) -> Result<Draft<'a>, Mistake> {
    let mut constants: Vec<Value> =
        spec.constants.values().map(|text| text.as_str().into()).collect();
    let mut key_columns: Vec<Column> =
        spec.constants.keys().map(|name| Column::new(name, ColumnType::Text)).collect();
    let is_primary = |column: &Column| match &spec.primary_key {
        Some(names) => names.iter().any(|name| is_column_of(name, &column.name)),
        None => true,
    };
    let named = key.columns().map_err(at(&spec.key))?;
    let is_unknown = |name: &&String| !named.iter().any(|part| part.name == **name);
    if let Some(name) = spec.primary_key.iter().flatten().find(is_unknown) {
        let problem = format!("`primary_key` names `{name}`, which is not a part of the key");
        return Err(at(&spec.key)(problem));
    }
    key_columns.extend(named.iter().filter(|part| is_primary(part)).cloned());
    if key_columns.is_empty() {
        key_columns.push(Column::new("_id", ColumnType::Int32));
        constants.push(Value::Int(1));
    }

    let parts: Vec<Column> = key_columns[..constants.len()].iter().cloned().chain(named).collect();

    let (value, mut value_columns) = parse_value(&spec.value, types)?;
    let missing = |name: &&String| !value_columns.iter().any(|column| column.name == **name);
    if let Some(name) = spec.rename.keys().find(missing) {
        return Err(at(&spec.value)(format!("the value has no field `{name}` to rename")));
    }
    for column in &mut value_columns {
        if let Some(name) = spec.rename.get(&column.name) {
            column.name.clone_from(name);
        }
    }
    // Later entries may share columns with this one, but it must not have two of one name itself.
    let is_new = |column: &&Column| !key_columns.iter().any(|key| key.name == column.name);
    let values = value_columns.iter().filter(is_new).cloned();
    TableInfo::new(spec.table.get_ref(), key_columns.clone(), values).map_err(at(&spec.table))?;
    Ok(Draft { spec, constants, key, key_columns, parts, value, value_columns })
}

fn parse_value(
    value: &Spanned<String>,
    types: &Types,
) -> Result<(ValueCodec, Vec<Column>), Mistake> {
    let text = value.get_ref().trim();
    if let Some((head, list)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        let (name, codec) = head.split_once(':').unwrap_or(("value", head));
        if codec.trim().eq_ignore_ascii_case("json") {
            let (members, columns) =
                Members::parse(name.trim(), list, types.dialect()).map_err(at(value))?;
            return Ok((ValueCodec::Members(members), columns));
        }
    }
    let (name, ty) = text.split_once(':').unwrap_or(("value", text));
    let (name, ty) = (name.trim(), ty.trim());
    Ok(match (types.find(ty), Codec::named(ty, types.dialect())) {
        (Some(message), _) if text.contains(':') => {
            (ValueCodec::Whole(message), vec![Column::new(name, types.message_type(message))])
        }
        (Some(message), _) => {
            (ValueCodec::Fields(message), types.fields(message).map(Column::from).collect())
        }
        (_, Some(codec)) => (ValueCodec::Bare(codec.clone()), vec![codec.column(name)]),
        _ if ty.eq_ignore_ascii_case("empty") => (ValueCodec::Empty, Vec::new()),
        _ if ty.eq_ignore_ascii_case("payload") => {
            let columns = [(name, ColumnType::Json)].into_iter().chain(PAYLOAD_COLUMNS);
            (ValueCodec::Payload, columns.map(|(name, ty)| Column::new(name, ty)).collect())
        }
        _ if let Some(meant) = nearest_message(types, ty) => {
            return Err(at(value)(format!("there is no message `{ty}`; did you mean `{meant}`?")));
        }
        _ => {
            let problem = format!(
                "`{ty}` is not a value type: give the full name of a protobuf message whose \
                 definition is loaded, an address format, or one of empty, payload, {}",
                codec::NAMES
            );
            return Err(Mistake { remedy: Some(Remedy::LoadDefinitions), ..at(value)(problem) });
        }
    })
}

/// A message that `name` may be a misspelling of.
fn nearest_message<'t>(types: &'t Types, name: &str) -> Option<&'t str> {
    let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let likeness = |known: &str| strsim::normalized_damerau_levenshtein(known, name);
    let close = types.names().filter(|known| {
        likeness(known) > 0.85 || last(known) == last(name) && name.contains(char::is_uppercase)
    });
    close.max_by(|a, b| likeness(a).total_cmp(&likeness(b)).then(b.cmp(a)))
}

/// The table of `first`, with the columns of all entries that fill it.
fn table_of(first: &Draft<'_>, drafts: &[Draft<'_>]) -> Result<TableInfo, Mistake> {
    let name = first.spec.table.get_ref();
    let mut columns = first.key_columns.clone();
    let mut keeps_original = false;
    for draft in drafts.iter().filter(|draft| draft.spec.table.get_ref() == name) {
        if draft.key_columns != first.key_columns {
            let message =
                format!("the entries of `{name}` must have the same key columns, in one order");
            return Err(at(&draft.spec.key)(message));
        }
        keeps_original |= draft.keeps_original();
        for column in draft.parts.iter().chain(&draft.value_columns) {
            let is_integer =
                |ty| matches!(ty, ColumnType::Int32 | ColumnType::Int64 | ColumnType::Uint64);
            let comparable = |known: &Column| {
                first.key_columns.contains(known) && is_integer(known.ty) && is_integer(column.ty)
            };
            match columns.iter_mut().find(|known| known.name == column.name) {
                None => columns.push(column.clone()),
                Some(known) if known.ty == column.ty || comparable(known) => {
                    known.is_whole &= column.is_whole
                }
                Some(known) => {
                    return Err(at(&draft.spec.value)(format!(
                        "`{}` is {:?} here and {:?} elsewhere in `{name}`; give one of them another name",
                        column.name, column.ty, known.ty
                    )));
                }
            }
        }
    }
    if keeps_original {
        columns.push(Column::new(ORIGINAL_COLUMN, ColumnType::Bytes));
    }
    let values = columns.split_off(first.key_columns.len());
    TableInfo::new(name, columns, values).map_err(at(&first.spec.table))
}

fn rule(draft: Draft<'_>, table: TableId, info: &TableInfo) -> Result<Rule, Mistake> {
    let spec = draft.spec;
    let column = |name: &str| info.column(name).map_err(at(&spec.value));
    let targets = draft.value_columns.iter().map(|Column { name, .. }| {
        let column = column(name)?;
        Ok(if draft.parts.iter().any(|part| part.name == *name) {
            Target::Key { column, is_address: draft.key.formatted_parts().any(|part| part == name) }
        } else {
            Target::Column(column)
        })
    });
    let positions =
        draft.parts.iter().map(|part| column(&part.name)).collect::<Result<Vec<_>, _>>()?;
    Ok(Rule {
        table,
        positions: (positions.len() != draft.key_columns.len()).then_some(positions),
        targets: targets.collect::<Result<_, Mistake>>()?,
        required: spec.require.iter().map(|name| column(name)).collect::<Result<_, _>>()?,
        original: draft.keeps_original().then(|| column(ORIGINAL_COLUMN)).transpose()?,
        constants: draft.constants,
        key: draft.key,
        value: draft.value,
    })
}

impl Draft<'_> {
    fn keeps_original(&self) -> bool {
        match self.value {
            ValueCodec::Whole(_) | ValueCodec::Fields(_) | ValueCodec::Members(_) => {
                !self.spec.exact
            }
            ValueCodec::Payload => true,
            ValueCodec::Empty | ValueCodec::Bare(_) => false,
        }
    }
}

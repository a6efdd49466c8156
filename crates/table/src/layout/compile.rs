//! From the text of a layout file to its tables and rules.

use std::fmt::Display;

use toml::Spanned;

use super::codec::{self, Codec};
use super::decoder::{LayoutDecoder, PAYLOAD_COLUMNS, Rule, Skip, Target, ValueCodec};
use super::key::{KeyPattern, is_column_of};
use super::members::Members;
use super::{EntrySpec, LayoutFile, admits};
use crate::{Column, ColumnType, ORIGINAL_COLUMN, TableInfo, TableSchema, Types, Value};

/// A message, and the place in the file that it is about.
type Mistake = Spanned<String>;

fn at<E: Display>(place: &Spanned<String>) -> impl Fn(E) -> Mistake {
    move |message| Spanned::new(place.span(), message.to_string())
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

pub(super) fn compile(
    file: &LayoutFile,
    types: &Types,
    version: Option<u64>,
) -> Result<LayoutDecoder, Mistake> {
    let key_of = |pattern: &Spanned<String>| {
        let prefix = if file.contract.is_some() { "contract:account(lp) " } else { "" };
        KeyPattern::parse(&format!("{prefix}{pattern}"), types.dialect()).map_err(at(pattern))
    };
    let reorders = |spec: &&EntrySpec| !spec.constants.is_empty() || spec.primary_key.is_some();
    if let Some(spec) = file.entry.iter().find(reorders).filter(|_| file.contract.is_some()) {
        return Err(at(&spec.table)(
            "a contract's tables start with the contract, so they take no `constants` or `primary_key`",
        ));
    }
    let drafts: Vec<Draft<'_>> = file
        .entry
        .iter()
        .map(|spec| draft(spec, key_of(&spec.key)?, types))
        .collect::<Result<_, _>>()?;

    let names_contract =
        |draft: &&Draft<'_>| draft.value_columns.iter().any(|column| column.name == "contract");
    if let Some(draft) = drafts.iter().find(names_contract).filter(|_| file.contract.is_some()) {
        return Err(at(&draft.spec.value)(
            "`contract` is the column of the contract's address; add rename = { contract = \"another_name\" }",
        ));
    }

    let mut schema = TableSchema::new();
    for draft in &drafts {
        if schema.find(draft.spec.table.get_ref()).is_none() {
            schema.add(table_of(draft, &drafts)?).map_err(at(&draft.spec.table))?;
        }
    }
    for spec in file.entry.iter().filter(|spec| spec.history) {
        schema.find(spec.table.get_ref()).into_iter().for_each(|table| schema.keep_history(table));
    }
    for index in &file.index {
        schema.add_index(index.table.get_ref(), &index.on).map_err(at(&index.table))?;
    }

    let mut rules = Vec::new();
    for draft in drafts {
        let applies = admits(draft.spec.versions.as_deref(), version);
        rules.extend(Some(rule(draft, &schema)?).filter(|_| applies));
    }
    let mut skips = Vec::new();
    for spec in &file.skip {
        let key = key_of(&spec.key)?;
        let value =
            spec.value.as_ref().map(|value| parse_value(value.get_ref(), types).map_err(at(value)));
        let skip = Skip { key, value: value.transpose()?.map(|(codec, _)| codec) };
        skips.extend(admits(spec.versions.as_deref(), version).then_some(skip));
    }
    schema.origins_mut().for_each(|(_, origin)| origin.store = Some(file.store.clone()));
    Ok(LayoutDecoder { store: file.store.clone(), schema, types: types.clone(), rules, skips })
}

fn draft<'a>(spec: &'a EntrySpec, key: KeyPattern, types: &Types) -> Result<Draft<'a>, Mistake> {
    let mut constants: Vec<Value> =
        spec.constants.values().map(|text| text.as_str().into()).collect();
    let mut key_columns: Vec<Column> =
        spec.constants.keys().map(|name| Column::new(name, ColumnType::Text)).collect();
    let is_primary = |column: &Column| {
        spec.primary_key
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| is_column_of(name, &column.name)))
    };
    let named = key.columns().map_err(at(&spec.key))?;
    if let Some(name) =
        spec.primary_key.iter().flatten().find(|name| !named.iter().any(|part| part.name == **name))
    {
        return Err(at(&spec.key)(format!(
            "`primary_key` names `{name}`, which is not a part of the key"
        )));
    }
    key_columns.extend(named.iter().filter(|part| is_primary(part)).cloned());
    if key_columns.is_empty() {
        key_columns.push(Column::new("_id", ColumnType::Int32));
        constants.push(Value::Int(1));
    }

    let parts: Vec<Column> = key_columns[..constants.len()].iter().cloned().chain(named).collect();

    let (value, mut value_columns) =
        parse_value(spec.value.get_ref(), types).map_err(at(&spec.value))?;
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
    TableInfo::new(
        spec.table.get_ref(),
        key_columns.clone(),
        value_columns.iter().filter(is_new).cloned(),
    )
    .map_err(at(&spec.table))?;
    Ok(Draft { spec, constants, key, key_columns, parts, value, value_columns })
}

fn parse_value(text: &str, types: &Types) -> Result<(ValueCodec, Vec<Column>), String> {
    if let Some((head, list)) = text.trim().strip_suffix(')').and_then(|text| text.split_once('('))
    {
        let (name, codec) = head.split_once(':').unwrap_or(("value", head));
        if codec.trim().eq_ignore_ascii_case("json") {
            let (members, columns) = Members::parse(name.trim(), list, types.dialect())?;
            return Ok((ValueCodec::Members(members), columns));
        }
    }
    let (name, ty) = text
        .split_once(':')
        .map_or((None, text.trim()), |(name, ty)| (Some(name.trim()), ty.trim()));
    let one_column = |ty: ColumnType| vec![Column::new(name.unwrap_or("value"), ty)];
    match (Codec::named(ty, types.dialect()), types.find(ty)) {
        (_, Some(message)) if name.is_some() => {
            Ok((ValueCodec::Whole(message), one_column(types.message_type(message))))
        }
        (_, Some(message)) => Ok((ValueCodec::Fields(message), types.columns(message))),
        (Some(codec), None) => {
            let columns = vec![codec.column(name.unwrap_or("value"))];
            Ok((ValueCodec::Bare(codec), columns))
        }
        (None, None) if ty.eq_ignore_ascii_case("empty") => Ok((ValueCodec::Empty, Vec::new())),
        (None, None) if ty.eq_ignore_ascii_case("payload") => {
            let mut columns = one_column(ColumnType::Json);
            columns.extend(PAYLOAD_COLUMNS.map(|(name, ty)| Column::new(name, ty)));
            Ok((ValueCodec::Payload, columns))
        }
        (None, None) if let Some(meant) = types.nearest(ty) => {
            Err(format!("there is no message `{ty}`; did you mean `{meant}`?"))
        }
        (None, None) => Err(format!(
            "`{ty}` is not a value type: give the full name of a protobuf message whose definition \
             is loaded (as by --proto), an address format, or one of empty, payload, {}",
            codec::NAMES
        )),
    }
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
    columns.extend(keeps_original.then(|| Column::new(ORIGINAL_COLUMN, ColumnType::Bytes)));
    let values = columns.split_off(first.key_columns.len());
    TableInfo::new(name, columns, values).map_err(at(&first.spec.table))
}

fn rule(draft: Draft<'_>, schema: &TableSchema) -> Result<Rule, Mistake> {
    let spec = draft.spec;
    let table = schema
        .find(spec.table.get_ref())
        .ok_or("the table is not defined")
        .map_err(at(&spec.table))?;
    let column = |name: &str| schema[table].column(name).map_err(at(&spec.value));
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

//! JSON values as typed columns, as in `json(symbol:text total_supply:int mint.minter:text)`.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::codec::Codec;
use crate::{Column, ColumnType, Decimal, DecodeError, Dialect, Json, Text, Value};

/// The path and the type of each column.
pub(super) struct Members(Vec<(Vec<String>, Codec)>);

type Object<'a> = BTreeMap<String, &'a RawValue>;

impl Members {
    /// `list` names members and their types, or is just the type of the whole value, called `name`.
    pub(super) fn parse(
        name: &str,
        list: &str,
        dialect: &dyn Dialect,
    ) -> Result<(Members, Vec<Column>), String> {
        let (mut members, mut columns) = (Vec::new(), Vec::new());
        for word in list.split([' ', ',', '\n', '\t']).filter(|word| !word.is_empty()) {
            let (path, ty) = word.split_once(':').unwrap_or(("", word));
            let codec = Codec::named(ty, dialect).filter(is_json_type).ok_or_else(|| {
                format!("`{word}` is not a member of JSON: write name:type, with text, bool, int, decimal, json or a type such as u64")
            })?;
            let name = if path.is_empty() { name.to_owned() } else { path.replace('.', "_") };
            let steps = path.split('.').filter(|step| !step.is_empty()).map(str::to_owned);
            columns.push(codec.column(name));
            members.push((steps.collect(), codec));
        }
        if members.is_empty() {
            return Err("`json()` names no member".into());
        }
        Ok((Members(members), columns))
    }

    /// Emits each column, and returns whether they hold all of the value.
    pub(super) fn read(
        &self,
        bytes: &[u8],
        mut emit: impl FnMut(usize, Value, bool),
    ) -> Result<bool, DecodeError> {
        // This refuses a repeated key, of which the maps below would silently take the last.
        Json::parse(bytes)?;
        let whole: &RawValue =
            serde_json::from_slice(bytes).map_err(|error| DecodeError::new(error.to_string()))?;
        for (position, (path, codec)) in self.0.iter().enumerate() {
            let read = || member(whole, path)?.map(|json| cell(codec, json.get())).transpose();
            let cell = match read() {
                Err(error) if !path.is_empty() => return Err(error.within(path.join("."))),
                cell => cell?,
            };
            let is_present = cell.is_some();
            emit(position, cell.unwrap_or_default(), is_present);
        }
        Ok(is_covered(whole, &self.0.iter().map(|(path, _)| &path[..]).collect::<Vec<_>>()))
    }
}

fn is_json_type(codec: &Codec) -> bool {
    use Codec::*;
    matches!(codec, Unsigned(_) | Signed(_) | Bool | Scaled(0) | Decimal | Text | Json)
}

/// The member at `path`, unless it or one on the way is missing or null.
fn member<'a>(json: &'a RawValue, path: &[String]) -> Result<Option<&'a RawValue>, DecodeError> {
    if json.get() == "null" {
        return Ok(None);
    }
    let Some((first, rest)) = path.split_first() else { return Ok(Some(json)) };
    let members = object(json).ok_or(DecodeError::new("not an object"))?;
    members.get(first).map_or(Ok(None), |inner| member(inner, rest))
}

fn object(json: &RawValue) -> Option<Object<'_>> {
    serde_json::from_str(json.get()).ok()
}

/// Whether `paths` take all of `json` that is not null.
fn is_covered(json: &RawValue, paths: &[&[String]]) -> bool {
    if json.get() == "null" || paths.iter().any(|path| path.is_empty()) {
        return true;
    }
    let is_member_covered = |(name, json): (String, &RawValue)| {
        let below = paths.iter().filter(|path| path[0] == name).map(|path| &path[1..]);
        is_covered(json, &below.collect::<Vec<_>>())
    };
    !paths.is_empty() && object(json).is_some_and(|it| it.into_iter().all(is_member_covered))
}

/// Numbers may be bare or in quotes, as contracts write wide ones.
fn cell(codec: &Codec, json: &str) -> Result<Value, DecodeError> {
    let digits = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json);
    let is_in_range = match *codec {
        Codec::Unsigned(width) => {
            digits.parse::<u128>().is_ok_and(|n| n.leading_zeros() as usize >= 128 - 8 * width)
        }
        Codec::Signed(width) => {
            digits.parse::<i128>().is_ok_and(|n| matches!(n >> (8 * width - 1), 0 | -1))
        }
        _ => true,
    };
    let value = match (codec, codec.column_type()) {
        _ if !is_in_range => None,
        (Codec::Decimal, _) => Some(Decimal::from_ascii(digits.as_bytes())?.into()),
        (_, ColumnType::Decimal) => Some(Decimal::from_scaled(digits.as_bytes(), 0)?.into()),
        (_, ColumnType::Json) => Some(Json::parse(json.as_bytes())?.into()),
        (_, ColumnType::Text) => {
            let stored = serde_json::from_str::<String>(Json::parse(json.as_bytes())?.as_str());
            stored.ok().map(|text| Text::from_stored(&text).into())
        }
        (_, ColumnType::Bool) => json.parse::<bool>().ok().map(Value::from),
        (_, ColumnType::Int32) => digits.parse::<i32>().ok().map(Value::from),
        (_, ColumnType::Uint64) => digits.parse::<u64>().ok().map(Value::from),
        _ => digits.parse::<i64>().ok().map(Value::from),
    };
    value.ok_or(DecodeError::new("the value does not have the declared type"))
}

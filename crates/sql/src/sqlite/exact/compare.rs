//! Comparisons: the operands are brought to one type, as PostgreSQL brings them.

use itertools::{Itertools, izip};

use super::kind::{Kind, Spelling};
use super::scope::unsupported;
use super::typed::Typed;
use crate::sqlite::functions::not_a_number;
use crate::sqlite::numeric::Numeric;
use crate::{Error, Result};

/// The type in which values of these kinds are compared, or none if they compare as they are.
pub(super) fn compared_as(kinds: &[Kind]) -> Option<Kind> {
    let has = |kind: Kind| kinds.contains(&kind);
    let any = |test: fn(Kind) -> bool| kinds.iter().any(|kind| test(*kind));
    let all = |test: fn(Kind) -> bool| kinds.iter().all(|kind| *kind == Kind::Null || test(*kind));
    // Text sorts above all integers, so a uint64 compares rightly with those, and can use its index.
    let is_native = |kind: Kind| {
        use Kind::{BigInt, Bool, Int, NativeNumber, Quoted, Uint};
        matches!(kind, Int | BigInt | Uint | NativeNumber | Bool | Quoted(Spelling::Integer))
    };
    if has(Kind::Float) {
        Some(Kind::Float)
    } else if has(Kind::Time) {
        Some(Kind::Time)
    } else if any(Kind::is_number) {
        Some(if all(is_native) { Kind::BigInt } else { Kind::Numeric })
    } else if has(Kind::Bool) {
        Some(Kind::Bool)
    } else if has(Kind::Json) && all(|kind| matches!(kind, Kind::Json | Kind::Quoted(_))) {
        Some(Kind::Json)
    } else if has(Kind::Dynamic) && any(Kind::is_text) {
        Some(Kind::Text)
    } else {
        None
    }
}

/// `left symbol right`.
pub(super) fn comparison(left: &Typed, symbol: &str, right: &Typed) -> Result<String> {
    let sides = comparable(&[left, right], !matches!(symbol, "<" | "<=" | ">" | ">="))?;
    let mirrored = match symbol {
        "<" | "<=" => ">",
        ">" | ">=" => "<",
        other => other,
    };
    let hints = index_hints(left, symbol, &[right]) + &index_hints(right, mirrored, &[left]);
    Ok(format!("{hints}{} {symbol} {}", sides[0], sides[1]))
}

/// Conditions, each followed by `AND`, that hold wherever `subject symbol` holds for one of `others`,
/// and that an index on a JSON path can serve. Such an index has numbers and booleans as SQLite's
/// own numbers, which sort below all text.
pub(super) fn index_hints(subject: &Typed, symbol: &str, others: &[&Typed]) -> String {
    let is_literal = |other: &Typed| matches!(other.kind, Kind::Quoted(_));
    let can_repeat =
        |other: &&Typed| is_literal(other) || (other.kind == Kind::Text && other.is_column());
    if !others.iter().all(can_repeat) {
        return String::new();
    }
    let candidates = |other: &&Typed| match other.kind {
        Kind::Quoted(Spelling::Text) => other.sql.clone(),
        _ => format!("{0}, iif({0} = 'true', 1, CAST({0} AS NUMERIC))", other.sql),
    };
    let hint = |indexed: &String| match (symbol, others) {
        ("=", _) => {
            format!("{indexed} IN ({}) AND ", others.iter().map(candidates).join(", "))
        }
        ("<" | "<=", [limit]) if is_literal(limit) => format!("{indexed} <= {} AND ", limit.sql),
        (">" | ">=", [limit]) if is_literal(limit) => {
            format!("({indexed} >= {} OR {indexed} < '') AND ", limit.sql)
        }
        _ => String::new(),
    };
    subject.indexed_as.iter().map(hint).collect()
}

/// The operands of one comparison, each in a form in which SQLite compares it rightly.
pub(super) fn comparable(operands: &[&Typed], is_equality: bool) -> Result<Vec<String>> {
    let width = operands.iter().map(|operand| operand.members.len()).max().unwrap_or(0);
    if width > 0 {
        return comparable_rows(operands, width, is_equality);
    }
    let kinds: Vec<Kind> = operands.iter().map(|operand| operand.kind).collect();
    // So that `height > 1e6` can use an index.
    let whole = |operand: &Typed| operand.constant.as_ref().and_then(Numeric::to_integer);
    let narrowed = operands.iter().map(|operand| match operand.kind {
        Kind::Numeric if whole(operand).is_some() => Kind::BigInt,
        kind => kind,
    });
    let common = compared_as(&narrowed.collect::<Vec<_>>());
    let uints = kinds.iter().filter(|kind| **kind == Kind::Uint).count();
    let keeps_text = u8::from(is_equality);
    let by_value = |sql: String| Typed::new(Kind::Numeric, sql).ordered();
    let render = |operand: &&Typed| {
        Ok(match (common, operand.kind) {
            (Some(Kind::Numeric), Kind::Quoted(Spelling::Text | Spelling::Bool)) => {
                return Err(Error::query(not_a_number(operand.sql.trim_matches('\''))));
            }
            // What is no number is unequal to every number, and not unknown.
            (
                Some(Kind::Numeric),
                Kind::Text | Kind::Dynamic | Kind::Json | Kind::Other | Kind::NativeNumber,
            ) => by_value(format!("comparable_number({}, {keeps_text})", operand.number())),
            (Some(Kind::BigInt), Kind::Uint) if uints > 1 && !is_equality => operand.ordered(),
            (Some(Kind::BigInt), _) => {
                whole(operand).map_or_else(|| operand.shielded(), |whole| whole.to_string())
            }
            (Some(Kind::Json), Kind::Quoted(_)) => {
                Typed::new(Kind::Json, format!("json({})", operand.sql)).ordered()
            }
            (Some(Kind::Text), Kind::Dynamic) => {
                Typed { sql: operand.text(), ..(*operand).clone() }.shielded()
            }
            (Some(kind), _) => operand.to_kind(kind).ordered(),
            (None, _) => operand.shielded(),
        })
    };
    operands.iter().map(render).collect()
}

/// Whether a column of `kind` compares rightly with one of `other` as it is, with its own collation.
pub(super) fn compares_as_it_is(kind: Kind, other: Kind) -> Result<bool> {
    let column = Typed::new(kind, "v".into());
    let sides = comparable(&[&column, &Typed::new(other, "w".into())], true)?;
    Ok(sides[0] == column.sql || sides[0] == column.ordered())
}

fn comparable_rows(rows: &[&Typed], width: usize, is_equality: bool) -> Result<Vec<String>> {
    let mut rendered = vec![Vec::new(); rows.len()];
    for position in 0..width {
        let members: Option<Vec<&Typed>> =
            rows.iter().map(|row| row.members.get(position)).collect();
        let members =
            members.ok_or_else(|| unsupported("a row value is compared with something else"))?;
        let lacks_collation = !is_equality
            && members.iter().all(|member| member.sql.is_empty() && member.kind.is_numeric());
        for (row, member, sql) in izip!(&mut rendered, &members, comparable(&members, is_equality)?)
        {
            // The members of a subquery have no SQL of their own that could be converted.
            let needs_conversion = !sql.is_empty() && sql != member.ordered();
            if lacks_collation || (member.sql.is_empty() && needs_conversion) {
                return Err(unsupported(
                    "a subquery of several columns is compared with values of another type: cast its columns",
                ));
            }
            row.push(sql);
        }
    }
    let whole = |(row, members): (&&Typed, Vec<String>)| {
        let is_subquery = row.members[0].sql.is_empty();
        if is_subquery { row.sql.clone() } else { format!("({})", members.join(", ")) }
    };
    Ok(rows.iter().zip(rendered).map(whole).collect())
}

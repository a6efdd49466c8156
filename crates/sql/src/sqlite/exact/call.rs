//! Function calls, aggregates and windows.

use sqlite3_parser::ast::{
    Distinctness, Expr, FrameBound, FrameExclude, FrameMode, FunctionCallOrder, FunctionTail, Over,
    Window,
};

use super::expr::{all, expr, one_of};
use super::scope::{Scope, fold};
use super::select::sort_list;
use super::typed::{Kind, Typed, by_value, compare_as_decimals};
use super::unsupported;
use crate::Error;

/// They take an amount as the text that it is.
const ON_TEXT: &str = "concat concat_ws glob group_concat hex like lower ltrim quote replace rtrim string_agg substr \
                       substring trim typeof upper json_extract jsonb_extract";
const ON_NUMBERS: &str = "sum avg total abs sign round trunc floor ceil ceiling";
const COUNTING: &str =
    "count length octet_length instr unicode row_number rank dense_rank ntile json_array_length";
const MAKING_JSON: &str = "json json_array json_object json_group_array json_group_object json_insert json_replace \
                           json_set json_patch json_remove json_quote";
/// They take seconds, which are often stored as uint64 and are far below any limit.
const ON_TIME: &str = "julianday strftime unixepoch";

pub(super) fn call(call: &Expr<'_>, scope: &Scope<'_>) -> Result<Typed, Error> {
    let (name, distinctness, arguments, order, tail) = match call {
        Expr::FunctionCall { name, distinctness, args, order_by, filter_over } => {
            (name, *distinctness, args.unwrap_or_default(), order_by.as_ref(), filter_over)
        }
        Expr::FunctionCallStar { name, filter_over } => {
            let kind = if fold(name.0) == "count" { Kind::Integer } else { Kind::Other };
            return Ok(Typed::new(
                kind,
                format!("{}(*){}", name.0, self::tail(filter_over.as_ref(), scope)?),
            ));
        }
        _ => return Err(unsupported("a call was expected")),
    };
    let distinct = if distinctness == Some(Distinctness::Distinct) { "DISTINCT " } else { "" };
    let order = match order {
        Some(FunctionCallOrder::SortList(terms)) => {
            format!(" ORDER BY {}", sort_list(terms, |term| Ok(expr(term, scope)?.ordered()))?)
        }
        None => String::new(),
    };
    let tail = self::tail(tail.as_ref(), scope)?;
    let render = |name: &str, arguments: &[String]| {
        format!("{name}({distinct}{}{order}){tail}", arguments.join(", "))
    };
    apply(&fold(name.0), &all(arguments, scope)?, &render)
}

fn apply(
    name: &str,
    arguments: &[Typed],
    render: &dyn Fn(&str, &[String]) -> String,
) -> Result<Typed, Error> {
    let each = |form: fn(&Typed) -> String| arguments.iter().map(form).collect::<Vec<_>>();
    let native = |kind: Kind| Typed::new(kind, render(name, &each(Typed::shielded)));
    let exactly = |name: &str| Typed::new(Kind::Amount, render(name, &each(Typed::exact)));
    let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
    let kinds: Vec<Kind> = arguments.iter().map(|argument| argument.kind).collect();
    let first = kinds.first().copied().unwrap_or(Kind::Null);
    let is_exact = first.needs_exact_arithmetic();
    if is_among(ON_NUMBERS) {
        first.as_number()?;
    }

    Ok(match (name, arguments) {
        ("avg", _) if is_exact => return Err(Error::inexact_average()),
        ("total", _) if is_exact => return Err(unsupported("total() returns a float: use sum()")),
        ("sum" | "abs" | "sign" | "floor" | "ceil", [_]) if is_exact => {
            exactly(&format!("decimal_{name}"))
        }
        ("ceiling", [_]) if is_exact => exactly("decimal_ceil"),
        ("round" | "trunc", [value]) if is_exact => Typed::new(
            Kind::Amount,
            render(&format!("decimal_{name}"), &[value.exact(), "0".into()]),
        ),
        ("round", [_, _]) if is_exact => exactly("decimal_round"),
        ("mod" | "trunc", [_, _]) => exactly(&format!("decimal_{name}")),
        ("decimal_cmp" | "decimal_integer", _) => {
            Typed::new(Kind::Integer, format!("CAST({} AS INTEGER)", exactly(name).sql))
        }
        ("decimal_or_null" | "decimal_value", _) => native(Kind::Amount),
        _ if name == "div" || name.starts_with("decimal") => exactly(name),
        ("sum" | "abs", [_]) if first == Kind::Integer => native(Kind::Integer),

        ("min" | "max" | "nullif", [_, _, ..])
            if compare_as_decimals(&kinds) && !kinds.contains(&Kind::Float) =>
        {
            Typed::new(Kind::Amount, render(name, &each(|argument| by_value(&argument.exact()))))
        }
        ("min" | "max" | "nullif", _) => {
            let kind = Kind::common(kinds);
            let form = |argument: &Typed| {
                if kind.is_exact() {
                    by_value(&argument.converted(kind))
                } else {
                    Typed { sql: argument.converted(kind), ..argument.clone() }.shielded()
                }
            };
            Typed::new(kind, render(name, &arguments.iter().map(form).collect::<Vec<_>>()))
        }
        ("coalesce" | "ifnull", _) => one_of(arguments, |choices| render(name, choices)),
        ("iif" | "if", _) => choose(
            arguments,
            |position| position % 2 == 1 || position + 1 == arguments.len(),
            |all| render(name, all),
        ),
        (
            "lag" | "lead" | "first_value" | "last_value" | "nth_value" | "likely" | "unlikely"
            | "likelihood",
            _,
        ) => choose(arguments, |position| position != 1, |all| render(name, all)),

        ("json_extract", [document, path]) if path.sql.starts_with("'$") => {
            Typed { nests: true, ..Typed::extracted(document, &path.sql) }
        }
        _ if is_among(COUNTING) => native(Kind::Integer),
        _ if is_among(MAKING_JSON) => {
            let form = |(position, argument): (usize, &Typed)| match &argument.extraction {
                Some([_, json]) if argument.nests && is_json_value(name, position) => json.clone(),
                _ => argument.shielded(),
            };
            Typed::new(
                Kind::Json,
                render(name, &arguments.iter().enumerate().map(form).collect::<Vec<_>>()),
            )
        }
        _ if is_among(ON_TEXT) => native(Kind::Loose),
        ("date" | "time" | "datetime", _) => native(Kind::Calendar),
        _ if is_among(ON_TIME) => native(Kind::Other),
        _ if arguments.iter().any(|argument| argument.kind.is_exact()) => {
            return Err(unsupported(&format!(
                "{name}() would round an amount: cast it to text to format it, or to double precision for an estimate"
            )));
        }
        _ if first == Kind::Float && name != "printf" && name != "format" => native(Kind::Float),
        _ => native(Kind::Other),
    })
}

/// Whether this argument of one of [`MAKING_JSON`] is a value, and no document, key or path.
fn is_json_value(function: &str, position: usize) -> bool {
    match function {
        "json_array" | "json_group_array" | "json_quote" => true,
        "json_object" | "json_group_object" => position % 2 == 1,
        "json_insert" | "json_replace" | "json_set" => position > 0 && position.is_multiple_of(2),
        _ => false,
    }
}

/// A call whose value is that of one of the arguments at the positions that `is_choice` picks.
fn choose(
    arguments: &[Typed],
    is_choice: impl Fn(usize) -> bool,
    render: impl Fn(&[String]) -> String,
) -> Typed {
    let positions: Vec<usize> =
        (0..arguments.len()).filter(|&position| is_choice(position)).collect();
    let choices: Vec<Typed> =
        positions.iter().map(|&position| arguments[position].clone()).collect();
    one_of(&choices, |choices| {
        let mut all: Vec<String> = arguments.iter().map(|argument| argument.sql.clone()).collect();
        positions
            .iter()
            .zip(choices)
            .for_each(|(&position, choice)| all[position].clone_from(choice));
        render(&all)
    })
}

fn tail(tail: Option<&FunctionTail<'_>>, scope: &Scope<'_>) -> Result<String, Error> {
    let mut sql = String::new();
    if let Some(filter) = tail.and_then(|tail| tail.filter_clause) {
        sql += &format!(" FILTER (WHERE {})", expr(filter, scope)?.sql);
    }
    match tail.and_then(|tail| tail.over_clause) {
        Some(Over::Name(name)) => sql += &format!(" OVER {}", name.0),
        Some(Over::Window(definition)) => sql += &format!(" OVER {}", window(definition, scope)?),
        None => {}
    }
    Ok(sql)
}

pub(super) fn window(window: &Window<'_>, scope: &Scope<'_>) -> Result<String, Error> {
    let mut clauses: Vec<String> = window.base.iter().map(|base| base.0.to_owned()).collect();
    if let Some(keys) = window.partition_by {
        clauses.push(format!(
            "PARTITION BY {}",
            all(keys, scope)?.iter().map(Typed::shielded).collect::<Vec<_>>().join(", ")
        ));
    }
    // The order of a window that builds on another is not known here.
    let mut may_order_by_amount = window.base.is_some();
    if let Some(terms) = window.order_by {
        let terms = sort_list(terms, |term| {
            let term = expr(term, scope)?;
            may_order_by_amount |= term.kind.needs_exact_arithmetic();
            Ok(term.ordered())
        });
        clauses.push(format!("ORDER BY {}", terms?));
    }
    if let Some(frame) = &window.frame_clause {
        let bound = |bound: &FrameBound<'_>| match bound {
            FrameBound::CurrentRow => Ok("CURRENT ROW".to_owned()),
            FrameBound::UnboundedPreceding => Ok("UNBOUNDED PRECEDING".to_owned()),
            FrameBound::UnboundedFollowing => Ok("UNBOUNDED FOLLOWING".to_owned()),
            _ if frame.mode == FrameMode::Range && may_order_by_amount => Err(unsupported(
                "a RANGE frame cannot have an offset in amounts: use ROWS or GROUPS",
            )),
            FrameBound::Preceding(offset) => Ok(format!("{} PRECEDING", expr(offset, scope)?.sql)),
            FrameBound::Following(offset) => Ok(format!("{} FOLLOWING", expr(offset, scope)?.sql)),
        };
        let mode = match frame.mode {
            FrameMode::Groups => "GROUPS",
            FrameMode::Range => "RANGE",
            FrameMode::Rows => "ROWS",
        };
        let excluded = match frame.exclude {
            None | Some(FrameExclude::NoOthers) => "NO OTHERS",
            Some(FrameExclude::CurrentRow) => "CURRENT ROW",
            Some(FrameExclude::Group) => "GROUP",
            Some(FrameExclude::Ties) => "TIES",
        };
        let (start, end) =
            (bound(&frame.start)?, bound(frame.end.as_ref().unwrap_or(&FrameBound::CurrentRow))?);
        clauses.push(format!("{mode} BETWEEN {start} AND {end} EXCLUDE {excluded}"));
    }
    Ok(format!("({})", clauses.join(" ")))
}

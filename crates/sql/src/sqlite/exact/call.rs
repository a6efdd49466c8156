//! Function calls, aggregates and windows.

use itertools::Itertools;
use sqlite3_parser::ast::{
    Distinctness, Expr, FrameBound, FrameExclude, FrameMode, FunctionCallOrder, FunctionTail, Over,
    SortOrder, SortedColumn, Window,
};

use super::compare::compared_as;
use super::kind::Kind;
use super::math::{self, Render};
use super::printf;
use super::scope::{Scope, unsupported};
use super::syntax::{fold, sort_list};
use super::typed::{Typed, one_of};
use crate::{Error, Result};

/// They take a `numeric` as the text that it is.
const ON_TEXT: &str = "concat concat_ws group_concat hex lower ltrim quote replace rtrim string_agg substr \
                       substring trim typeof upper";
/// They give the value of an argument other than the second.
const PASSING_ON: &str = "lag lead first_value last_value nth_value likely unlikely likelihood";
const GIVING_INT: &str = "length octet_length instr unicode ntile json_array_length";
const GIVING_BIGINT: &str = "count row_number rank dense_rank random";
const GIVING_FLOAT: &str = "cume_dist percent_rank julianday";
const MAKING_JSON: &str = "json json_array json_object json_group_array json_group_object json_insert json_replace \
                           json_set json_patch json_remove json_quote";

impl Scope<'_> {
    pub(super) fn call(&self, call: &Expr<'_>) -> Result<Typed> {
        let (name, distinctness, arguments, order, tail) = match call {
            Expr::FunctionCall { name, distinctness, args, order_by, filter_over } => {
                (name, *distinctness, args.unwrap_or_default(), order_by.as_ref(), filter_over)
            }
            Expr::FunctionCallStar { name, filter_over } => {
                let kind = if fold(name.0) == "count" { Kind::BigInt } else { Kind::Other };
                let tail = tail(filter_over.as_ref(), self)?;
                return Ok(Typed::new(kind, format!("{}(*){tail}", name.0)));
            }
            _ => return Err(unsupported("a call was expected")),
        };
        let distinct = if distinctness == Some(Distinctness::Distinct) { "DISTINCT " } else { "" };
        let (name, arguments) = (fold(name.0), self.exprs(arguments)?);
        let is_window = tail.as_ref().is_some_and(|tail| tail.over_clause.is_some());
        let tail = self::tail(tail.as_ref(), self)?;
        let terms = order.map_or(&[][..], |FunctionCallOrder::SortList(terms)| terms);
        if matches!(name.as_str(), "percentile_cont" | "percentile_disc") {
            let call = percentile(&name, &arguments, terms, self)?;
            return Ok(Typed::new(call.kind, call.sql + &tail));
        }
        let order = match terms {
            [] => String::new(),
            _ => format!(" ORDER BY {}", sort_list(terms, |term| Ok(self.expr(term)?.ordered()))?),
        };
        let render = |name: &str, arguments: &[String]| {
            format!("{name}({distinct}{}{order}){tail}", arguments.join(", "))
        };
        if math::is_function(&name) {
            return math::function(&name, &arguments, is_window, &render);
        }
        Ok(apply(&name, &arguments, &render))
    }

    pub(super) fn window(&self, window: &Window<'_>) -> Result<String> {
        let mut clauses: Vec<String> = window.base.iter().map(|base| base.0.to_owned()).collect();
        if let Some(keys) = window.partition_by {
            let keys = self.exprs(keys)?.iter().map(Typed::keyed).join(", ");
            clauses.push(format!("PARTITION BY {keys}"));
        }
        // The order of a window that builds on another is not known here.
        let mut may_order_by_amount = window.base.is_some();
        if let Some(terms) = window.order_by {
            let terms = sort_list(terms, |term| {
                let term = self.expr(term)?;
                may_order_by_amount |= term.kind.is_numeric()
                    || matches!(term.kind, Kind::Text | Kind::Dynamic | Kind::Json);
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
                FrameBound::Preceding(offset) => Ok(self.expr(offset)?.native() + " PRECEDING"),
                FrameBound::Following(offset) => Ok(self.expr(offset)?.native() + " FOLLOWING"),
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
            let start = bound(&frame.start)?;
            let end = bound(frame.end.as_ref().unwrap_or(&FrameBound::CurrentRow))?;
            clauses.push(format!("{mode} BETWEEN {start} AND {end} EXCLUDE {excluded}"));
        }
        Ok(format!("({})", clauses.join(" ")))
    }
}

/// `name(fraction ORDER BY value)`, or the `sqlite3` shell's `name(value, fraction)`.
fn percentile(
    name: &str,
    arguments: &[Typed],
    order: &[SortedColumn<'_>],
    scope: &Scope<'_>,
) -> Result<Typed> {
    let (value, fraction, is_descending) = match (arguments, order) {
        ([fraction], [term]) => {
            (scope.expr(&term.expr)?, fraction, term.order == Some(SortOrder::Desc))
        }
        ([value, fraction], []) => (value.clone(), fraction, false),
        _ => return Err(Error::query(format!("write {name}(0.5) within group (order by a)"))),
    };
    let (prefix, kind) = match name {
        "percentile_cont" => Kind::for_arithmetic([value.kind]).map(|_| ("", Kind::Float))?,
        _ if value.kind.is_numeric() => ("decimal_", Kind::Numeric),
        _ => ("", value.kind.resolved()),
    };
    let (value, fraction) = (value.converted(kind), fraction.number());
    let sql = format!("{prefix}{name}({value}, {fraction}, {})", u8::from(is_descending));
    Ok(Typed::new(kind, sql))
}

fn apply(name: &str, arguments: &[Typed], render: &Render<'_>) -> Typed {
    let call = |kind: Kind, form: fn(&Typed) -> String| {
        Typed::new(kind, render(name, &arguments.iter().map(form).collect::<Vec<_>>()))
    };
    let is_among = |names: &str| names.split_whitespace().any(|known| known == name);
    match (name, arguments) {
        ("decimal_cmp" | "decimal_integer", _) => {
            let number = call(Kind::Numeric, Typed::exact).sql;
            Typed::new(Kind::BigInt, format!("CAST({number} AS INTEGER)"))
        }
        _ if name.starts_with("decimal") => call(Kind::Numeric, Typed::exact),
        ("min" | "max" | "nullif" | "greatest" | "least", _) => pick(name, arguments, render),
        ("coalesce" | "ifnull", _) => one_of(arguments, |choices| render(name, choices)),
        ("iif" | "if", _) => {
            let is_result = |position| position % 2 == 1 || position + 1 == arguments.len();
            choose(arguments, is_result, Typed::condition, |all| render(name, all))
        }
        _ if is_among(PASSING_ON) => {
            choose(arguments, |position| position != 1, Typed::native, |all| render(name, all))
        }

        ("json_extract", [document, path]) if path.sql.starts_with("'$") => Typed {
            sql: format!("json_native({})", document.member(path).sql),
            kind: Kind::Dynamic,
            ..document.member_text(path)
        },
        ("json_extract" | "jsonb_extract", _) => call(Kind::Dynamic, Typed::shielded),
        _ if is_among(MAKING_JSON) => {
            let form = |(position, argument): (usize, &Typed)| match argument.kind {
                _ if !is_json_value(name, position) => argument.shielded(),
                // What `json_extract` gives is still JSON to these functions.
                Kind::Dynamic if let Some(json) = &argument.json => json.clone(),
                Kind::Numeric if let Some(number) = &argument.constant => {
                    format!("json('{number}')")
                }
                _ => argument.keyed(),
            };
            let arguments = arguments.iter().enumerate().map(form).collect_vec();
            Typed::new(Kind::Json, render(name, &arguments))
        }
        _ if is_among(GIVING_INT) => call(Kind::Int, Typed::shielded),
        _ if is_among(GIVING_BIGINT) => call(Kind::BigInt, Typed::keyed),
        _ if is_among(GIVING_FLOAT) => call(Kind::Float, Typed::shielded),
        _ if is_among(ON_TEXT) => call(Kind::Text, Typed::keyed),
        ("glob" | "like", _) => call(Kind::Int, Typed::shielded),
        ("printf" | "format", _) => {
            Typed::new(Kind::Text, render(name, &printf::arguments(arguments)))
        }
        ("date" | "time" | "datetime", _) => call(Kind::Calendar, Typed::shielded),
        ("strftime", _) => call(Kind::Other, Typed::shielded),
        ("unixepoch", _) => {
            let is_subsecond = |it: &Typed| it.sql.to_ascii_lowercase().starts_with("'subsec");
            let kind = if arguments.iter().any(is_subsecond) { Kind::Float } else { Kind::BigInt };
            call(kind, Typed::shielded)
        }
        _ => call(Kind::Other, Typed::native),
    }
}

/// A call that compares its arguments, and gives one of them.
fn pick(name: &str, arguments: &[Typed], render: &Render<'_>) -> Typed {
    let kinds: Vec<Kind> = arguments.iter().map(|argument| argument.kind).collect();
    let kind = match (name, Kind::common(kinds.iter().copied()).resolved()) {
        ("nullif", Kind::BigInt) if kinds.first() == Some(&Kind::Int) => Kind::Int,
        ("greatest" | "least", Kind::Uint) => Kind::Numeric,
        _ if compared_as(&kinds) == Some(Kind::Numeric) => Kind::Numeric,
        (_, common) => common,
    };
    let prefix =
        if kind == Kind::Numeric && matches!(name, "greatest" | "least") { "decimal_" } else { "" };
    let arguments: Vec<String> =
        arguments.iter().map(|argument| argument.to_kind(kind).ordered()).collect();
    Typed::new(kind, render(&format!("{prefix}{name}"), &arguments))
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
/// The rest are written in the form `other`.
fn choose(
    arguments: &[Typed],
    is_choice: impl Fn(usize) -> bool,
    other: fn(&Typed) -> String,
    render: impl Fn(&[String]) -> String,
) -> Typed {
    let positions = (0..arguments.len()).filter(|&position| is_choice(position)).collect_vec();
    let choices = positions.iter().map(|&position| arguments[position].clone()).collect_vec();
    one_of(&choices, |choices| {
        let mut all: Vec<String> = arguments.iter().map(other).collect();
        for (&position, choice) in positions.iter().zip(choices) {
            all[position].clone_from(choice);
        }
        render(&all)
    })
}

fn tail(tail: Option<&FunctionTail<'_>>, scope: &Scope<'_>) -> Result<String> {
    let mut sql = String::new();
    if let Some(filter) = tail.and_then(|tail| tail.filter_clause) {
        sql += &format!(" FILTER (WHERE {})", scope.expr(filter)?.condition());
    }
    match tail.and_then(|tail| tail.over_clause) {
        Some(Over::Name(name)) => sql += &format!(" OVER {}", name.0),
        Some(Over::Window(definition)) => sql += &format!(" OVER {}", scope.window(definition)?),
        None => {}
    }
    Ok(sql)
}

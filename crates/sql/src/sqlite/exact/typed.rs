//! Expressions with their kinds, and how two kinds meet.

use bigdecimal::BigDecimal;

use super::unsupported;
use crate::Error;

/// What an expression yields, as far as exactness and display are concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sqlite) enum Kind {
    /// Canonical decimal text.
    Amount,
    /// An integer if it fits, else decimal text.
    Uint,
    /// Text or a JSON value that may hold an amount. It orders as it is, and is taken for an exact
    /// number where it meets a number.
    Loose,
    Integer,
    /// A literal with a point or an exponent: a float, unless it meets an amount.
    Fraction,
    /// A float that the user asked for. An amount that meets one becomes one.
    Float,
    /// Text in the one spelling that sorts.
    Time,
    /// A date or a time of day, as text in SQLite's own spelling.
    Calendar,
    Bool,
    Json,
    Null,
    Other,
}

impl Kind {
    pub(super) fn is_exact(self) -> bool {
        matches!(self, Kind::Amount | Kind::Uint)
    }

    /// Whether SQLite's own arithmetic on it could round.
    pub(super) fn needs_exact_arithmetic(self) -> bool {
        self.is_exact() || matches!(self, Kind::Loose | Kind::Json)
    }

    /// SQLite would take the digits that a time begins with for its number.
    pub(super) fn as_number(self) -> Result<(), Error> {
        match self {
            Kind::Time | Kind::Calendar => Err(unsupported(
                "as a number, a time would be only its year: use unixepoch(a, 'subsec')",
            )),
            _ => Ok(()),
        }
    }

    /// The kind of a value that may be any of `kinds`. Each must then be [converted](Typed::converted).
    pub(super) fn common(kinds: impl IntoIterator<Item = Kind>) -> Kind {
        kinds.into_iter().fold(Kind::Null, |a, b| match (a, b) {
            (Kind::Null, kind) | (kind, Kind::Null) => kind,
            _ if a == b => a,
            (Kind::Float, _) | (_, Kind::Float) => Kind::Float,
            _ if a.is_exact() || b.is_exact() => Kind::Amount,
            (Kind::Time, _) | (_, Kind::Time) => Kind::Time,
            (Kind::Loose | Kind::Json, _) | (_, Kind::Loose | Kind::Json) => Kind::Loose,
            _ => Kind::Other,
        })
    }
}

const DECIMAL: &str = " COLLATE \"decimal\"";

/// A rewritten expression. Its SQL can stand as an operand without more parentheses.
#[derive(Clone)]
pub(super) struct Typed {
    pub(super) sql: String,
    pub(super) kind: Kind,
    /// The same value computed exactly, for literals and arithmetic that would otherwise have
    /// passed through a float before they meet an amount.
    pub(super) exactly: Option<String>,
    /// The value of a short literal, or of arithmetic on such.
    pub(super) constant: Option<BigDecimal>,
    /// The user chose its collation.
    pub(super) is_collated: bool,
    /// The members of a row value.
    pub(super) members: Vec<Typed>,
    /// For a value out of JSON: SQLite's own extraction, which an index can serve but which makes
    /// a float of any long number, and the same value as JSON text.
    pub(super) extraction: Option<[String; 2]>,
    /// It is still JSON to a function that makes JSON, as what `json_extract` gives is.
    pub(super) nests: bool,
}

impl Typed {
    pub(super) fn new(kind: Kind, sql: String) -> Typed {
        Typed {
            sql,
            kind,
            exactly: None,
            constant: None,
            is_collated: false,
            members: Vec::new(),
            extraction: None,
            nests: false,
        }
    }

    /// `document ->> path`.
    pub(super) fn extracted(document: &Typed, path: &str) -> Typed {
        let document = document.extraction.as_ref().map_or(&document.sql, |forms| &forms[0]);
        let [native, json] = ["->>", "->"].map(|arrow| format!("({document} {arrow} {path})"));
        let sql = format!("json_unrounded({native}, {json})");
        Typed { extraction: Some([native, json]), ..Typed::new(Kind::Loose, sql) }
    }

    /// With a number out of JSON as the digits that were written.
    fn as_written(&self) -> String {
        match &self.extraction {
            Some([native, json]) => format!("iif(typeof({native}) = 'real', {json}, {native})"),
            None => self.sql.clone(),
        }
    }

    /// As canonical decimal text.
    pub(super) fn exact(&self) -> String {
        match (&self.exactly, self.kind) {
            (_, Kind::Amount | Kind::Null) => self.sql.clone(),
            (Some(exactly), _) => exactly.clone(),
            (None, Kind::Json) => Typed::extracted(self, "'$'").exact(),
            (None, Kind::Loose) => format!("decimal_value({})", self.as_written()),
            (None, _) => format!("decimal({})", self.sql),
        }
    }

    /// As a value of `kind`, which is common to it and others.
    pub(super) fn converted(&self, kind: Kind) -> String {
        match kind {
            Kind::Amount => self.exact(),
            Kind::Float if self.kind.needs_exact_arithmetic() => {
                format!("CAST({} AS REAL)", self.sql)
            }
            Kind::Time if self.kind != Kind::Time => format!("sortable_time({})", self.sql),
            _ => self.sql.clone(),
        }
    }

    /// With the collation that orders it rightly.
    pub(super) fn ordered(&self) -> String {
        if self.kind.is_exact() { by_value(&self.sql) } else { self.shielded() }
    }

    /// SQLite lets a collation deep inside an expression govern all of it. One that was added for
    /// an amount must not come to order, say, the labels of a `CASE`.
    pub(super) fn shielded(&self) -> String {
        match !self.kind.is_exact()
            && !self.is_collated
            && self.members.is_empty()
            && self.sql.contains(DECIMAL)
        {
            true => format!("{} COLLATE BINARY", self.sql),
            false => self.sql.clone(),
        }
    }
}

pub(super) fn by_value(sql: &str) -> String {
    format!("{sql}{DECIMAL}")
}

/// Whether values of these kinds compare rightly only as decimal text.
pub(super) fn compare_as_decimals(kinds: &[Kind]) -> bool {
    let has = |kind: Kind| kinds.contains(&kind);
    // Text sorts above all integers, so a uint64 compares rightly with those, and can use its index.
    let is_plain = |kind: &Kind| matches!(kind, Kind::Uint | Kind::Integer | Kind::Null);
    has(Kind::Amount)
        || (has(Kind::Uint) && !kinds.iter().all(is_plain))
        || ((has(Kind::Loose) || has(Kind::Json)) && (has(Kind::Integer) || has(Kind::Fraction)))
}

/// The operands of one comparison, each in a form in which SQLite compares it rightly.
pub(super) fn comparable(operands: &[&Typed], is_equality: bool) -> Result<Vec<String>, Error> {
    let width = operands.iter().map(|operand| operand.members.len()).max().unwrap_or(0);
    if width > 0 {
        return comparable_rows(operands, width, is_equality);
    }
    let kinds: Vec<Kind> = operands.iter().map(|operand| operand.kind).collect();
    if let common @ (Kind::Float | Kind::Time) = Kind::common(kinds.iter().copied()) {
        return Ok(operands
            .iter()
            .map(|operand| Typed::new(common, operand.converted(common)).shielded())
            .collect());
    } else if kinds.contains(&Kind::Bool)
        && operands.iter().any(|operand| operand.sql.starts_with('\''))
    {
        return Err(Error::query(
            "a boolean is compared with text; write true or false without quotes",
        ));
    }
    let uints = kinds.iter().filter(|kind| **kind == Kind::Uint).count();
    let as_decimals = compare_as_decimals(&kinds);
    let render = |operand: &&Typed| match operand.kind {
        // What is no number is unequal to every number, and not unknown.
        Kind::Loose if as_decimals && is_equality => {
            by_value(&format!("coalesce(decimal_or_null({0}), {0})", operand.as_written()))
        }
        Kind::Loose if as_decimals => {
            by_value(&format!("decimal_or_null({})", operand.as_written()))
        }
        _ if as_decimals => by_value(&operand.exact()),
        Kind::Uint if uints > 1 && !is_equality => by_value(&operand.sql),
        _ => match &operand.extraction {
            Some([native, _])
                if kinds.contains(&Kind::Other) || kinds.contains(&Kind::Calendar) =>
            {
                Typed::new(Kind::Loose, native.clone()).shielded()
            }
            _ => operand.shielded(),
        },
    };
    Ok(operands.iter().map(render).collect())
}

fn comparable_rows(rows: &[&Typed], width: usize, is_equality: bool) -> Result<Vec<String>, Error> {
    let mut rendered = vec![Vec::new(); rows.len()];
    for position in 0..width {
        let members: Option<Vec<&Typed>> =
            rows.iter().map(|row| row.members.get(position)).collect();
        let members =
            members.ok_or_else(|| unsupported("a row value is compared with something else"))?;
        let kinds: Vec<Kind> = members.iter().map(|member| member.kind).collect();
        let converts = compare_as_decimals(&kinds);
        let lacks_collation = !is_equality
            && members.iter().all(|member| member.sql.is_empty() && member.kind.is_exact());
        for ((row, member), sql) in
            rendered.iter_mut().zip(&members).zip(comparable(&members, is_equality)?)
        {
            // The members of a subquery have no SQL of their own that could be converted.
            if lacks_collation
                || (member.sql.is_empty()
                    && converts
                    && (member.kind != Kind::Amount || kinds.contains(&Kind::Float)))
            {
                return Err(unsupported(
                    "a subquery of several columns is compared with an amount",
                ));
            }
            let is_time = Kind::common(kinds.iter().copied()) == Kind::Time;
            if member.sql.is_empty() && is_time && !matches!(member.kind, Kind::Time | Kind::Null) {
                return Err(unsupported(
                    "a subquery of several columns is compared with a time: cast its column to timestamp",
                ));
            }
            row.push(sql);
        }
    }
    let whole = |(row, members): (&&Typed, Vec<String>)| match row.members[0].sql.is_empty() {
        true => row.sql.clone(),
        false => format!("({})", members.join(", ")),
    };
    Ok(rows.iter().zip(rendered).map(whole).collect())
}

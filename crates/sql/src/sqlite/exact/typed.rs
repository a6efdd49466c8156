//! Rewritten expressions, and their conversions. Each form repeats its operand's SQL at most once, so
//! that a query grows in proportion to its length.

use super::kind::Kind;
use crate::sqlite::numeric::Numeric;

const DECIMAL: &str = " COLLATE \"decimal\"";
const JSONB: &str = " COLLATE \"jsonb\"";

/// A rewritten expression. Its SQL can stand as an operand without more parentheses.
#[derive(Clone)]
pub(super) struct Typed {
    pub(super) sql: String,
    pub(super) kind: Kind,
    /// The number that a literal spells, with or without quotes.
    pub(super) constant: Option<Numeric>,
    /// The user chose its collation.
    pub(super) is_collated: bool,
    /// The members of a row value.
    pub(super) members: Vec<Typed>,
    /// For a column, or what `->` takes out of one by keys: the column, and the JSON path.
    pub(super) path: Option<(String, String)>,
    /// For a value out of JSON: the same as JSON text.
    pub(super) json: Option<String>,
    /// For a value out of a JSON column: SQLite's own ways to take it, on which there may be an index.
    pub(super) indexed_as: Vec<String>,
}

impl Typed {
    pub(super) fn new(kind: Kind, sql: String) -> Typed {
        Typed {
            sql,
            kind,
            constant: None,
            is_collated: false,
            members: Vec::new(),
            path: None,
            json: None,
            indexed_as: Vec::new(),
        }
    }

    pub(super) fn column(kind: Kind, sql: String) -> Typed {
        Typed { path: Some((sql.clone(), "$".into())), ..Typed::new(kind, sql) }
    }

    pub(super) fn is_column(&self) -> bool {
        self.path.as_ref().is_some_and(|(column, _)| *column == self.sql)
    }

    /// `self -> step`.
    pub(super) fn member(&self, step: &Typed) -> Typed {
        let path = self.path.as_ref().zip(path_of_keys(step));
        Typed {
            path: path.map(|((column, path), more)| (column.clone(), format!("{path}{more}"))),
            ..Typed::new(Kind::Json, format!("({} -> {})", self.sql, step.sql))
        }
    }

    /// `self ->> step`, which is text whatever the JSON holds.
    pub(super) fn member_text(&self, step: &Typed) -> Typed {
        let member = self.member(step);
        let operator = format!("({} ->> {})", self.sql, step.sql);
        let forms = |(column, path)| vec![format!("json_extract({column}, '{path}')"), operator];
        Typed {
            indexed_as: member.path.map(forms).unwrap_or_default(),
            json: Some(member.sql.clone()),
            ..Typed::new(Kind::Text, format!("json_text({})", member.sql))
        }
    }

    /// As an argument of a function on numbers, which reads integers and text.
    pub(super) fn number(&self) -> String {
        match (&self.json, self.kind) {
            (Some(json), _) => format!("json_text({json})"),
            (None, Kind::Json) => format!("json_text({} -> '$')", self.sql),
            (None, _) => self.sql.clone(),
        }
    }

    /// As a `numeric`.
    pub(super) fn exact(&self) -> String {
        match (&self.constant, self.kind) {
            (Some(constant), _) => format!("'{constant}'"),
            (None, Kind::Numeric | Kind::Null) => self.sql.clone(),
            (None, _) => format!("decimal({})", self.number()),
        }
    }

    /// As PostgreSQL's cast to text spells it.
    pub(super) fn text(&self) -> String {
        match (&self.json, self.kind) {
            (Some(json), _) => format!("json_text({json})"),
            (None, Kind::Bool) => {
                format!("(CASE NOT {} WHEN 0 THEN 'true' WHEN 1 THEN 'false' END)", self.sql)
            }
            // Even for a `numeric`, as a column would bring its collation along.
            (None, kind) if kind.is_number() || kind == Kind::Dynamic => {
                format!("to_text({})", self.sql)
            }
            (None, _) => self.sql.clone(),
        }
    }

    /// As a condition. SQLite would take the text `true` for false.
    pub(super) fn condition(&self) -> String {
        let is_text = self.kind.is_text() || self.kind == Kind::Json;
        if is_text { format!("to_boolean({})", self.sql) } else { self.sql.clone() }
    }

    /// As an argument of a function of SQLite's own, which knows no `numeric`.
    pub(super) fn native(&self) -> String {
        match &self.constant {
            _ if !self.kind.is_numeric() => self.shielded(),
            Some(constant) if constant.is_short() => format!("({constant})"),
            _ => format!("decimal_native({})", self.sql),
        }
    }

    /// As a value of `kind`, which is common to it and others.
    pub(super) fn converted(&self, kind: Kind) -> String {
        match (kind, &self.constant) {
            _ if kind == self.kind || self.kind == Kind::Null => self.sql.clone(),
            (Kind::Numeric, _) => self.exact(),
            (Kind::Float, _) => format!("to_float({})", self.number()),
            (Kind::Int | Kind::BigInt | Kind::NativeNumber, Some(constant)) => {
                format!("({constant})")
            }
            (Kind::Bool, _) => self.condition(),
            (Kind::Time, _) => format!("sortable_time({})", self.sql),
            _ => self.sql.clone(),
        }
    }

    /// The same, as an expression of that kind.
    pub(super) fn to_kind(&self, kind: Kind) -> Typed {
        if kind == self.kind {
            return self.clone();
        }
        Typed { is_collated: self.is_collated, ..Typed::new(kind, self.converted(kind)) }
    }

    /// With the collation that orders it rightly.
    pub(super) fn ordered(&self) -> String {
        match collation(self.kind) {
            Some(collation) if !self.is_collated => format!("{}{collation}", self.sql),
            _ => self.shielded(),
        }
    }

    /// With the collation that tells which values are the same, as `1.5` and `1.50` are.
    pub(super) fn keyed(&self) -> String {
        if self.kind == Kind::Numeric { self.ordered() } else { self.shielded() }
    }

    /// SQLite lets a collation deep inside an expression govern all of it. One that was added for
    /// an amount must not come to order, say, the labels of a `CASE`.
    pub(super) fn shielded(&self) -> String {
        let is_plain = !self.kind.is_numeric() && !self.is_collated && self.members.is_empty();
        let leaks = is_plain && (self.sql.contains(DECIMAL) || self.sql.contains(JSONB));
        if leaks { format!("{} COLLATE BINARY", self.sql) } else { self.sql.clone() }
    }
}

/// What to write after a value of `kind` to order it.
pub(super) fn collation(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Numeric | Kind::Uint => Some(DECIMAL),
        Kind::Json => Some(JSONB),
        _ => None,
    }
}

/// `."a"."b"` for `'$.a.b'`, and `."a"` for `'a'`. Other steps, and keys that need escaping, give none.
fn path_of_keys(step: &Typed) -> Option<String> {
    let Kind::Quoted(_) = step.kind else { return None };
    let text = step.sql.strip_prefix('\'')?.strip_suffix('\'')?;
    let keys = match text.strip_prefix("$.") {
        Some(path) => path.split('.').collect(),
        None => vec![text],
    };
    let is_plain = |key: &str| !key.is_empty() && !key.contains(['"', '\\', '[', '$']);
    keys.into_iter().map(|key| is_plain(key).then(|| format!(".\"{key}\""))).collect()
}

/// An expression, written by `render`, whose value is that of one of `choices`.
pub(super) fn one_of(choices: &[Typed], render: impl Fn(&[String]) -> String) -> Typed {
    let kind = Kind::common(choices.iter().map(|choice| choice.kind));
    let choices: Vec<String> = choices.iter().map(|choice| choice.converted(kind)).collect();
    Typed::new(kind.resolved(), render(&choices))
}

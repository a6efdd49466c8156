//! The types of expressions, and PostgreSQL's rules for where two of them meet.

use crate::{Error, Result};

pub(super) type Columns = Vec<(String, Kind)>;

/// What an expression yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sqlite) enum Kind {
    /// PostgreSQL's `numeric`: decimal text with all the decimals of its scale.
    Numeric,
    /// A `numeric` too, but stored as an integer if it fits.
    Uint,
    /// PostgreSQL's `integer`, whose sum is a `bigint`.
    Int,
    /// PostgreSQL's `bigint`, whose sum is a `numeric`.
    BigInt,
    Float,
    /// An integer or a float, from SQLite's own arithmetic on [`Kind::Other`].
    NativeNumber,
    /// A quoted literal, which takes the type of what it meets.
    Quoted(Spelling),
    /// Where it meets a number, it is taken for an exact one.
    Text,
    /// Text or a number, as the row has it: a value of `json_each`, or a column without a type.
    Dynamic,
    /// Text in the one spelling that sorts.
    Time,
    /// A date or a time of day, as text in SQLite's own spelling.
    Calendar,
    Bool,
    Json,
    Null,
    /// Bytes, or the result of a function that only SQLite has.
    Other,
}

/// What a quoted literal can be read as, besides text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sqlite) enum Spelling {
    Integer,
    Numeric,
    Bool,
    Text,
}

impl Kind {
    pub(super) fn is_numeric(self) -> bool {
        matches!(self, Kind::Numeric | Kind::Uint)
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self, Kind::Int | Kind::BigInt)
    }

    pub(super) fn is_number(self) -> bool {
        self.is_numeric() || self.is_integer() || matches!(self, Kind::Float | Kind::NativeNumber)
    }

    pub(super) fn is_text(self) -> bool {
        matches!(self, Kind::Text | Kind::Quoted(_))
    }

    /// A quoted literal that has met no other type is text.
    pub(super) fn resolved(self) -> Kind {
        if self.is_text() { Kind::Text } else { self }
    }

    /// The type in which arithmetic on `kinds` is done.
    pub(super) fn for_arithmetic(kinds: impl IntoIterator<Item = Kind>) -> Result<Kind> {
        const WIDENING: [Kind; 5] =
            [Kind::Int, Kind::BigInt, Kind::NativeNumber, Kind::Numeric, Kind::Float];
        let as_number = |kind: Kind| match kind {
            Kind::Int | Kind::Bool | Kind::Null | Kind::Quoted(Spelling::Integer) => Ok(Kind::Int),
            Kind::BigInt | Kind::Float => Ok(kind),
            Kind::NativeNumber | Kind::Other => Ok(Kind::NativeNumber),
            // SQLite would take the digits that a time begins with for its number.
            Kind::Time | Kind::Calendar => Err(Error::query(
                "as a number, a time would be only its year; use unixepoch(a, 'subsec')",
            )),
            _ => Ok(Kind::Numeric),
        };
        let numbers = kinds.into_iter().map(as_number).collect::<Result<Vec<_>, _>>()?;
        Ok(WIDENING.into_iter().rfind(|kind| numbers.contains(kind)).unwrap_or(Kind::Int))
    }

    /// The kind of a value that may be any of `kinds`. Each must then be converted to it.
    pub(super) fn common(kinds: impl IntoIterator<Item = Kind>) -> Kind {
        kinds.into_iter().fold(Kind::Null, |a, b| {
            if a == b { a } else { a.absorbs(b).or(b.absorbs(a)).unwrap_or(Kind::Dynamic) }
        })
    }

    /// The kind that is common to this and another, if this one decides it.
    fn absorbs(self, other: Kind) -> Option<Kind> {
        use Spelling::{Bool, Integer, Numeric, Text};
        Some(match (self, other) {
            (_, Kind::Null) => self,
            (Kind::Float, Kind::Quoted(Bool | Text)) => Kind::Dynamic,
            (Kind::Float, _) => Kind::Float,
            (Kind::Numeric | Kind::Uint, _) if other != Kind::Float => Kind::Numeric,
            (Kind::Time, _) if !other.is_number() => Kind::Time,
            (Kind::Quoted(Integer), Kind::Quoted(Numeric)) => other,
            (Kind::Quoted(Numeric), Kind::Quoted(Integer)) => self,
            (Kind::Quoted(_), Kind::Quoted(_)) => Kind::Quoted(Text),
            (Kind::Int | Kind::BigInt | Kind::NativeNumber, Kind::Quoted(Numeric)) => Kind::Numeric,
            (
                Kind::Int | Kind::BigInt | Kind::NativeNumber,
                Kind::Quoted(Integer) | Kind::Bool | Kind::Int,
            )
            | (Kind::NativeNumber | Kind::Other, Kind::BigInt)
            | (Kind::Other, Kind::Int | Kind::NativeNumber)
            | (Kind::Bool, Kind::Quoted(Bool))
            | (Kind::Text | Kind::Calendar | Kind::Json | Kind::Other, Kind::Quoted(_))
            | (Kind::Text, Kind::Calendar) => self,
            _ => return None,
        })
    }
}

//! Key patterns, such as `0x02 address:account(lp) denom:text`.

use rowcast_proto::wire;

use crate::codec::{self, Codec};
use crate::{Column, ColumnType, Dialect, Text, Value};

pub(super) struct KeyPattern {
    parts: Vec<Part>,
}

enum Part {
    Literal(Vec<u8>),
    Variable { name: Option<String>, codec: Codec, extent: Extent },
}

/// Where a variable part ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Fixed(usize),
    /// All but this many final bytes.
    AllBut(usize),
    /// After a big-endian length of this many bytes.
    Prefixed(usize),
    VarintPrefixed,
    /// At a `00`, which belongs to the part.
    Terminated,
    /// Before this byte, or at the end of the key.
    Before(u8),
    /// The rest of the key is the part, written twice.
    Twice,
}

/// The fixed bytes that a pattern begins with.
pub(super) fn leading_bytes(pattern: &str) -> Vec<u8> {
    let literal = |word: &str| match word.strip_prefix('\'') {
        Some(text) => Some(text.trim_end_matches('\'').into()),
        None => hex::decode(word.to_ascii_lowercase().strip_prefix("0x")?).ok(),
    };
    pattern.split_whitespace().map_while(literal).flatten().collect()
}

/// Time columns hold microseconds, and keys that differ by less must stay apart.
fn nanos_of(part: &str) -> String {
    format!("_{part}_nanos")
}

/// `1.5` and `1.50` are one number, and as keys they must stay apart too.
fn spelling_of(part: &str) -> String {
    format!("_{part}_spelling")
}

/// Whether `column` is one of those that the key part called `part` fills.
pub(super) fn is_column_of(part: &str, column: &str) -> bool {
    column == part || column == nanos_of(part) || column == spelling_of(part)
}

impl KeyPattern {
    pub(super) fn parse(pattern: &str, dialect: &dyn Dialect) -> Result<KeyPattern, String> {
        let mut parts = Vec::new();
        let mut rest = pattern.trim();
        while !rest.is_empty() {
            if let Some(Part::Variable { extent: Extent::AllBut(0) | Extent::Twice, .. }) =
                parts.last()
            {
                return Err(format!(
                    "the part before `{rest}` runs to the end of the key; say where it ends, as in \
                     text(nul), text(/), bytes(lp) or bytes(32)"
                ));
            }
            let (part, after) = match rest.strip_prefix('\'') {
                Some(quoted) => {
                    let (text, after) = quoted.split_once('\'').ok_or("a quote is not closed")?;
                    (Part::Literal(text.into()), after)
                }
                None => {
                    let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
                    (parse_word(word, dialect)?, after)
                }
            };
            parts.push(part);
            rest = after.trim_start();
        }
        if parts.is_empty() {
            return Err("the key is empty".into());
        }
        Ok(KeyPattern { parts })
    }

    /// The columns that [`KeyPattern::read`] fills.
    pub(super) fn columns(&self) -> Result<Vec<Column>, String> {
        let mut columns = Vec::new();
        for part in &self.parts {
            let Part::Variable { name, codec, .. } = part else { continue };
            let name =
                name.as_ref().ok_or("each part of an entry's key needs a name, as in `id:u64`")?;
            columns.push(codec.column(name));
            if let Codec::Time = codec {
                columns.push(Column::new(nanos_of(name), ColumnType::Int32));
            } else if let Codec::Scaled(_) | Codec::Decimal = codec {
                columns.push(Column::new(spelling_of(name), ColumnType::Text));
            }
        }
        Ok(columns)
    }

    /// The names of the parts that hold addresses.
    pub(super) fn formatted_parts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, codec: Codec::Formatted(_), .. } => name.as_deref(),
            _ => None,
        })
    }

    /// The fixed bytes that its keys begin with.
    pub(super) fn prefix(&self) -> Vec<u8> {
        let literals = self.parts.iter().map_while(|part| match part {
            Part::Literal(bytes) => Some(bytes),
            Part::Variable { .. } => None,
        });
        literals.flatten().copied().collect()
    }

    /// Whether it matches only one key.
    pub(super) fn is_fixed(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Literal(_)))
    }

    /// The first byte rules out most patterns.
    #[inline]
    pub(super) fn may_match(&self, key: &[u8]) -> bool {
        match self.parts.first() {
            Some(Part::Literal(bytes)) => bytes.is_empty() || bytes.first() == key.first(),
            _ => true,
        }
    }

    /// Appends the values of the named parts to `out`, if the whole of `key` has this pattern.
    pub(super) fn read(&self, mut key: &[u8], out: &mut Vec<Value>) -> Option<()> {
        for part in &self.parts {
            match part {
                Part::Literal(bytes) => match (&bytes[..], key) {
                    ([only], [first, rest @ ..]) if only == first => key = rest,
                    (bytes, _) => key = key.strip_prefix(bytes)?,
                },
                Part::Variable { name: None, codec: Codec::Text | Codec::Bytes, extent } => {
                    extent.take(&mut key)?;
                }
                Part::Variable { name, codec, extent } => {
                    let bytes = extent.take(&mut key)?;
                    match codec.decode(bytes).ok()? {
                        _ if name.is_none() => {}
                        Value::Time(time) => {
                            let (time, nanos) = time.split_micros();
                            out.extend([time.into(), Value::Int(nanos.into())]);
                        }
                        number @ Value::Decimal(_) if codec.width().is_none() => {
                            out.extend([number, Text::from_bytes(bytes).into()]);
                        }
                        value => out.push(value),
                    }
                }
            }
        }
        key.is_empty().then_some(())
    }
}

fn parse_word(word: &str, dialect: &dyn Dialect) -> Result<Part, String> {
    if let Some(digits) = word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")) {
        return match hex::decode(digits) {
            Ok(bytes) if !bytes.is_empty() => Ok(Part::Literal(bytes)),
            _ => Err(format!("`{word}` is not whole bytes in hex")),
        };
    }
    let (head, extent) = match word.strip_suffix(')').and_then(|word| word.split_once('(')) {
        Some((head, extent)) => (head, Some(Extent::parse(extent)?)),
        None => (word, None),
    };
    let (name, ty) =
        head.split_once(':').map_or((None, head), |(name, ty)| (Some(name.into()), ty));
    let codec = Codec::named(ty, dialect).ok_or_else(|| {
        format!(
            "`{word}` is not a key part: write bytes as 0x01, fixed text as 'text', and others as \
             name:type, where the type is an address format or one of {}",
            codec::NAMES
        )
    })?;
    let extent = extent.or(codec.width().map(Extent::Fixed)).unwrap_or(Extent::AllBut(0));
    Ok(Part::Variable { name, codec, extent })
}

impl Extent {
    fn parse(text: &str) -> Result<Extent, String> {
        Ok(match (text.to_ascii_lowercase().as_str(), text.parse::<isize>(), text.as_bytes()) {
            ("lp", ..) => Extent::Prefixed(1),
            ("lp16", ..) => Extent::Prefixed(2),
            ("lp32", ..) => Extent::Prefixed(4),
            ("varint", ..) => Extent::VarintPrefixed,
            ("nul", ..) => Extent::Terminated,
            ("twice", ..) => Extent::Twice,
            (_, Ok(count @ 1..), _) => Extent::Fixed(count.unsigned_abs()),
            (_, Ok(count @ ..=-1), _) => Extent::AllBut(count.unsigned_abs()),
            (_, _, &[delimiter]) if delimiter.is_ascii_punctuation() => Extent::Before(delimiter),
            _ => {
                return Err(format!(
                    "`({text})` does not say where a part ends: use lp, lp16, lp32, varint, nul, \
                     twice, a length, a negative length or a delimiter such as /"
                ));
            }
        })
    }

    #[inline]
    fn take<'a>(self, key: &mut &'a [u8]) -> Option<&'a [u8]> {
        match self {
            Extent::Fixed(length) => key.split_off(..length),
            Extent::AllBut(length) => key.split_off(..key.len().checked_sub(length)?),
            Extent::Prefixed(width) => {
                let length =
                    key.split_off(..width)?.iter().fold(0, |n, &byte| n << 8 | usize::from(byte));
                key.split_off(..length)
            }
            Extent::VarintPrefixed => wire::take_delimited(key),
            Extent::Terminated => {
                let end = key.iter().position(|&byte| byte == 0)?;
                key.split_off(..=end).map(|part| &part[..end])
            }
            Extent::Before(delimiter) => {
                key.split_off(..key.iter().position(|&byte| byte == delimiter).unwrap_or(key.len()))
            }
            Extent::Twice => {
                let both = std::mem::take(key);
                let (first, second) = both.split_at(both.len() / 2);
                (first == second).then_some(first)
            }
        }
    }
}

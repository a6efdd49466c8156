//! The codec that a group of values seems to have. Where the evidence leaves a doubt that would
//! change what a row says, the values stay as they are.

use rowcast_proto::wire::{self, Wire};
use rowcast_table::{Fit, Json, Types, Value};

use super::Sample;
use super::keys::is_text;
use super::messages::{self, Choice};

/// A `Dec` is stored as an integer, times 10^18. One with fewer digits would be below 10^-6.
const DEC_DIGITS: usize = 13;
const MAX_LISTED: usize = 6;

#[derive(Default)]
pub(super) struct Guess {
    pub(super) codec: String,
    /// A word for the table's name.
    pub(super) noun: Option<String>,
    /// Why, and what else the values may be.
    pub(super) notes: Vec<String>,
    /// Whether another message fits nearly as well.
    pub(super) is_close: bool,
    /// How each sample fits, if the codec is a message.
    fits: Vec<Fit>,
}

impl Guess {
    fn plain(codec: &str, note: &str) -> Guess {
        Guess { codec: codec.to_owned(), notes: vec![note.to_owned()], ..Guess::default() }
    }

    pub(super) fn untyped() -> Guess {
        Guess::plain("bytes", "No type: nothing shows what the values are.")
    }

    /// A close guess that is also that of another prefix: most likely one of them has the other message.
    pub(super) fn withdrawn(&self) -> Guess {
        let note = format!("No type: {} fits, but as well under another prefix.", self.codec);
        let mut guess = Guess::plain("bytes", &note);
        guess.notes.extend(self.notes.iter().skip(1).cloned());
        guess
    }

    pub(super) fn is_typed(&self) -> bool {
        !matches!(self.codec.as_str(), "bytes" | "hex")
    }
}

pub(super) fn guess(types: &Types, store: &str, prefix: &[u8], samples: &[Sample]) -> Guess {
    let all = |test: &dyn Fn(&[u8]) -> bool| samples.iter().all(|(_, value)| test(value));
    let is_digits = all(&|value| !value.is_empty() && value.iter().all(u8::is_ascii_digit));
    // No message begins with a zero.
    if all(&|value| value.len() == 8 && value[0] == 0) {
        return Guess::plain("u64", "Guess: eight bytes that begin with a zero.");
    } else if is_digits && all(&|value| value.len() < DEC_DIGITS) {
        return Guess::plain("int", "Guess: digits, too few for a Dec.");
    } else if is_digits {
        return Guess::plain(
            "text",
            "Guess: digits. Write `int`, or `dec` if they are the number times 10^18.",
        );
    } else if all(&|value| value.starts_with(b"{") && Json::parse(value).is_ok()) {
        return Guess::plain("json", "Guess: each is a JSON object.");
    } else if all(&is_any) {
        return Guess::plain("value:google.protobuf.Any", "Guess: each names its own type.");
    }

    let Choice { chosen, is_close, others } = messages::choose(types, store, prefix, samples);
    let listed = match others.split_at_checked(MAX_LISTED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => others.join(", "),
    };
    if let Some((message, grounds)) = chosen {
        let mut notes = vec![format!("Guess: this message fits exactly, and {grounds}.")];
        notes.extend((!others.is_empty()).then(|| format!("These fit too: {listed}")));
        let noun = plural(message.name.rsplit('.').next().unwrap_or_default());
        return Guess {
            codec: message.name.to_owned(),
            noun: Some(noun),
            notes,
            is_close,
            fits: message.fits,
        };
    }
    if !others.is_empty() {
        Guess::plain(
            "bytes",
            &format!("No type: nothing singles out a message. These fit: {listed}"),
        )
    } else if all(&<[u8]>::is_empty) && samples.iter().any(|(key, _)| key.len() > prefix.len()) {
        Guess::plain("empty", "Guess: all are empty, as in a set or an index.")
    } else if all(&is_text) {
        Guess::plain("text", "Guess: each is readable text.")
    } else if all(&|value| wire::fields(value).all(|field| field.is_ok())) {
        Guess::plain(
            "bytes",
            "No type: it may be protobuf. Give the chain's definitions, or name its message here.",
        )
    } else if all(&|value| value.len() == 20) {
        Guess::plain(
            "hex",
            "No type: 20 bytes. If it is an address, write `account`, `validator` or `consensus`.",
        )
    } else if all(&|value| matches!(value, [0 | 1])) {
        Guess::plain("bool", "Guess: each is 00 or 01.")
    } else {
        Guess::untyped()
    }
}

fn is_any(value: &[u8]) -> bool {
    let is_url = |url: &[u8]| {
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._".contains(byte);
        matches!(url, [b'/', name @ ..] if name.contains(&b'.') && name.iter().all(is_in_name))
    };
    match wire::fields(value).collect::<Result<Vec<_>, _>>().as_deref() {
        Ok([(1, Wire::Bytes(url))] | [(1, Wire::Bytes(url)), (2, Wire::Bytes(_))]) => is_url(url),
        _ => false,
    }
}

fn plural(noun: &str) -> String {
    match noun.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if noun.ends_with('s') => noun.to_owned(),
        _ => format!("{noun}s"),
    }
}

/// For each of a key's `parts`, the field that has its value in every sample. `rows` start with the parts.
pub(super) fn key_names(guess: &Guess, parts: usize, rows: &[Vec<Value>]) -> Vec<Option<String>> {
    let has = |fit: &Fit, name: &str, part: Option<&Value>| match fit
        .present
        .iter()
        .find(|field| field.0 == name)
    {
        Some((_, value)) => Some(value) == part,
        None => matches!(part, Some(Value::Uint(0) | Value::Int(0))),
    };
    let mut names: Vec<Option<String>> = Vec::new();
    for position in 0..parts {
        let fields = guess.fits.iter().flat_map(|fit| &fit.present).map(|(name, _)| name);
        let mut fields = fields.filter(|name| !names.iter().flatten().any(|taken| taken == *name));
        let is_part = |name: &&String| {
            let mut samples = guess.fits.iter().zip(rows);
            !rows.is_empty() && samples.all(|(fit, row)| has(fit, name, row.get(position)))
        };
        let name = fields.find(is_part).cloned();
        names.push(name);
    }
    names
}

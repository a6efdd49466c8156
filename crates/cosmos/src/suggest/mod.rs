//! Drafts of layouts, guessed from entries that no layout knows.

mod keys;
mod messages;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{Change, Entry, Layout, Outcome, TableDecoder, Types, Updates, Value};

use crate::{ChainState, Options, Result, layouts, modules};
use values::Guess;

/// Of each group, so many entries are looked at, spread over all of it.
const SAMPLES: usize = 128;
const MAX_SAMPLE_BYTES: usize = 256 << 10;
/// Beyond so many in one store, the keys have no prefixes and are grouped by their first byte.
const MAX_GROUPS: usize = 300;

const HEADING: &str = "\
# A GUESS. Bytes that fit a type need not be of that type, and an `account` in a key may be a
# validator's or a consensus address. While an entry has `guess = true`, its keys and values stay in
# raw_entries too, and can be decoded again. Remove that once you have compared it with the source.
";

type Sample = (Vec<u8>, Vec<u8>);

/// Groups entries by store and prefix, and drafts a layout for them.
#[derive(Default)]
pub struct Suggester {
    stores: BTreeMap<String, BTreeMap<Vec<u8>, Group>>,
}

#[derive(Default)]
struct Group {
    count: u64,
    /// Every 2^`halvings`th entry is a sample.
    halvings: u32,
    samples: Vec<Sample>,
}

impl Suggester {
    /// A suggester that has seen nothing.
    pub fn new() -> Suggester {
        Suggester::default()
    }

    /// Whether it has seen no entry.
    pub fn is_empty(&self) -> bool {
        self.stores.is_empty()
    }

    /// Takes in an entry. Those of one store must come in the order of their keys.
    pub fn add(&mut self, store: &str, key: &[u8], value: &[u8]) {
        let groups = self.stores.entry(store.to_owned()).or_default();
        let own =
            if groups.len() < MAX_GROUPS { keys::prefix(key) } else { &key[..key.len().min(1)] };
        // Binary that follows a prefix may happen to start with letters.
        let takes_it = |prefix: &&[u8]| {
            let mut samples = groups.get(*prefix).into_iter().flat_map(|group| &group.samples);
            !prefix.ends_with(b"/") && samples.any(|(key, _)| key.len() > prefix.len())
        };
        let prefix = (1..own.len()).map(|length| &own[..length]).find(takes_it).unwrap_or(own);
        let group = groups.entry(prefix.to_vec()).or_default();
        if group.count.trailing_zeros() >= group.halvings
            && (group.samples.is_empty() || value.len() <= MAX_SAMPLE_BYTES)
        {
            group.samples.push((key.to_vec(), value.to_vec()));
        }
        group.count += 1;
        if group.samples.len() == SAMPLES {
            group.samples = std::mem::take(&mut group.samples).into_iter().step_by(2).collect();
            group.halvings += 1;
        }
    }

    /// The text of a layout file for `chain`, or for a store that is none's, with the message types of `options`.
    ///
    /// # Errors
    /// If the chain's address prefix is not known.
    pub fn draft(&self, chain: Option<&ChainState>, options: &Options) -> Result<String> {
        let types = match chain {
            Some(chain) => modules::user_types(&chain.details.context, options)?,
            None => Types::new(&options.descriptors),
        };
        let built_in = layouts::all(&Options::default())?;
        let (mut text, mut tables) = ("format = 1\n".to_owned(), BTreeSet::new());
        let (mut typed, mut total) = (0, 0);
        for (store, groups) in &self.stores {
            let store_line = store_line(store);
            let is_only = self.stores.len() == 1;
            text += if is_only { &store_line } else { "" };
            // A fork's addition must not take the name of a built-in table.
            let is_built_in = built_in.iter().any(|layout| layout.store() == store);
            let fork = if is_built_in { "fork_" } else { "" };
            for ((prefix, group), value) in groups.iter().zip(guesses(&types, store, groups)) {
                total += group.count;
                let Some((value, lines)) = group.entry(&types, store, prefix, value) else {
                    continue;
                };
                let noun = value.noun.clone().unwrap_or_else(|| keys::noun(prefix));
                let wanted = table_name(&format!("{store}_{fork}{noun}"));
                let numbered = (2..).map(|number| format!("{wanted}_{number}"));
                let mut names = std::iter::once(wanted.clone()).chain(numbered);
                let table = names.find(|name| tables.insert(name.clone())).unwrap_or_default();

                typed += if value.is_typed() { group.count } else { 0 };
                let example =
                    group.samples.first().map(|(key, _)| example(key)).unwrap_or_default();
                let (count, sampled) = (group.count, group.samples.len());
                text += &format!("\n# Entries: {count}. Tried: {sampled}. A key: {example}\n");
                value.notes.iter().for_each(|note| text += &format!("# {note}\n"));
                let store_line = if is_only { "" } else { &store_line };
                text +=
                    &format!("[[entry]]\n{store_line}table = \"{table}\"\n{lines}guess = true\n");
            }
        }
        Ok(format!(
            "{HEADING}# It gives a type to the values of {typed} of {total} entries.\n{text}"
        ))
    }
}

/// What the values of each of a store's `groups` seem to be.
fn guesses(types: &Types, store: &str, groups: &BTreeMap<Vec<u8>, Group>) -> Vec<Guess> {
    let guess =
        |(prefix, group): (&Vec<u8>, &Group)| values::guess(types, store, prefix, &group.samples);
    let all: Vec<Guess> = groups.iter().map(guess).collect();
    let codecs: Vec<String> = all.iter().map(|guess| guess.codec.clone()).collect();
    let is_shared = |guess: &Guess| codecs.iter().filter(|it| **it == guess.codec).count() > 1;
    let settle =
        |guess: Guess| if guess.is_close && is_shared(&guess) { guess.withdrawn() } else { guess };
    all.into_iter().map(settle).collect()
}

fn store_line(store: &str) -> String {
    format!("store = {}\n", serde_json::Value::from(store))
}

impl Group {
    /// The `key` and `value` of an entry that decodes every sample, by the guess `value` if that does.
    fn entry(
        &self,
        types: &Types,
        store: &str,
        prefix: &[u8],
        value: Guess,
    ) -> Option<(Guess, String)> {
        let store_line = store_line(store);
        let parts = keys::parts(prefix, &self.samples);
        let lines = |names: &[Option<String>], codec: &str| {
            format!("key = \"{}\"\nvalue = \"{codec}\"\n", keys::pattern(prefix, &parts, names))
        };
        let rows = |lines: &str| {
            let layout = format!("{store_line}[[entry]]\ntable = \"draft\"\n{lines}");
            rows(types, &layout, store, &self.samples)
        };
        let plain = lines(&[], "bytes");
        let names = values::key_names(&value, parts.len(), &rows(&plain)?);
        let drafts = [lines(&names, &value.codec), lines(&[], &value.codec)];
        Some(match drafts.into_iter().find(|lines| rows(lines).is_some()) {
            Some(lines) => (value, lines),
            None => (Guess::untyped(), plain),
        })
    }
}

fn example(key: &[u8]) -> String {
    if key.iter().all(u8::is_ascii_graphic) {
        return String::from_utf8_lossy(&key[..key.len().min(160)]).into_owned();
    }
    hex::encode(&key[..key.len().min(48)])
}

/// The row of each sample, if `layout` decodes them all.
fn rows(types: &Types, layout: &str, store: &str, samples: &[Sample]) -> Option<Vec<Vec<Value>>> {
    let decoder = Layout::parse("draft", layout).ok()?.decoder(types, None).ok()?;
    let row = |(key, value): &Sample| {
        let mut updates = Updates::new();
        if decoder.decode(Entry::set(store, key, value), &mut updates) != Ok(Outcome::Decoded) {
            return None;
        }
        updates.drain().find_map(|update| match update.change {
            Change::Replace(row) => Some(row),
            _ => None,
        })
    };
    samples.iter().map(row).collect()
}

/// `OrderBook/value` as `order_book_value`.
fn table_name(words: &str) -> String {
    let mut name = String::new();
    let mut follows_lower_case = false;
    for c in words.chars() {
        let begins_word =
            !c.is_ascii_alphanumeric() || c.is_ascii_uppercase() && follows_lower_case;
        if begins_word && !name.ends_with('_') {
            name.push('_');
        }
        name.extend(c.is_ascii_alphanumeric().then(|| c.to_ascii_lowercase()));
        follows_lower_case = c.is_ascii_lowercase();
    }
    let name = name.trim_matches('_');
    let is_valid = name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.starts_with("pg_");
    format!("{}{name:.55}", if is_valid { "" } else { "x_" })
}

//! Drafts of layouts, guessed from entries that no layout knows.

mod keys;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use rowcast_table::{Change, Entry, Layout, Outcome, TableDecoder, Types, Updates, Value};

use crate::{ChainState, Error, Options, modules};

/// Of each group, so many entries are looked at, spread over all of it.
const SAMPLES: usize = 128;
const MAX_SAMPLE_BYTES: usize = 256 << 10;
/// Beyond so many in one store, the keys have no prefixes and are grouped by their first byte.
const MAX_GROUPS: usize = 300;

const HEADING: &str = "\
# A GUESS, from the shapes of keys and values. Bytes that fit a type need not be of that type, so
# compare each entry with the module's source before you trust its table.
format = 1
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
            groups
                .get(*prefix)
                .is_some_and(|group| group.samples.iter().any(|(key, _)| key.len() > prefix.len()))
                && !prefix.ends_with(b"/")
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
    pub fn draft(&self, chain: Option<&ChainState>, options: &Options) -> Result<String, Error> {
        let plain = || Ok(Types::new(&options.descriptors));
        let types = chain
            .map_or_else(plain, |chain| modules::user_types(&chain.private.context, options))?;
        let built_in: BTreeSet<String> = modules::layouts(&Options::default())?
            .iter()
            .map(|layout| layout.store().to_owned())
            .collect();
        let (mut text, mut tables) = (HEADING.to_owned(), BTreeSet::new());
        for (store, groups) in &self.stores {
            let store_line = format!("store = {}\n", serde_json::Value::from(store.as_str()));
            let is_only = self.stores.len() == 1;
            text += if is_only { &store_line } else { "" };
            for (prefix, group) in groups {
                let value = values::guess(&types, store, prefix, &group.samples);
                let noun = value.noun.clone().unwrap_or_else(|| keys::noun(prefix));
                // A fork's addition must not take the name of a built-in table.
                let fork = if built_in.contains(store) { "fork_" } else { "" };
                let wanted = table_name(&format!("{store}_{fork}{noun}"));
                let names = std::iter::once(wanted.clone())
                    .chain((2..).map(|number| format!("{wanted}_{number}")));
                let table =
                    names.into_iter().find(|name| tables.insert(name.clone())).unwrap_or(wanted);

                let entry = |key: &str, value: &str| {
                    format!("table = \"{table}\"\nkey = \"{key}\"\nvalue = \"{value}\"\n")
                };
                let fits = |entry: &str| {
                    rows(&types, &format!("{store_line}[[entry]]\n{entry}"), store, &group.samples)
                };
                let parts = keys::parts(prefix, &group.samples);
                let unnamed = rows(
                    &types,
                    &format!(
                        "{store_line}[[entry]]\n{}",
                        entry(&keys::pattern(prefix, &parts, &[]), "bytes")
                    ),
                    store,
                    &group.samples,
                );
                let names = values::key_names(&value, parts.len(), &unnamed.unwrap_or_default());
                let drafts = [
                    entry(&keys::pattern(prefix, &parts, &names), &value.codec),
                    entry(&keys::pattern(prefix, &parts, &[]), &value.codec),
                    entry(&keys::pattern(prefix, &parts, &[]), "bytes"),
                ];
                let Some(entry) = drafts.into_iter().find(|entry| fits(entry).is_some()) else {
                    continue;
                };
                let example = group
                    .samples
                    .first()
                    .map(|(key, _)| match key.iter().all(u8::is_ascii_graphic) {
                        true => String::from_utf8_lossy(&key[..key.len().min(160)]).into_owned(),
                        false => hex::encode(&key[..key.len().min(48)]),
                    })
                    .unwrap_or_default();
                let _ = writeln!(text, "\n# Entries: {}. A key: {example}", group.count);
                value.notes.iter().for_each(|note| _ = writeln!(text, "# {note}"));
                let _ =
                    write!(text, "[[entry]]\n{}{entry}", if is_only { "" } else { &store_line });
            }
        }
        Ok(text)
    }
}

/// The row of each sample, if `layout` decodes them all.
fn rows(types: &Types, layout: &str, store: &str, samples: &[Sample]) -> Option<Vec<Vec<Value>>> {
    let decoder = Layout::parse("draft", layout).ok()?.decoder(types, None).ok()?;
    let row = |(key, value): &Sample| {
        let mut updates = Updates::new();
        decoder
            .decode(Entry::set(store, key, value), &mut updates)
            .ok()
            .filter(|outcome| *outcome == Outcome::Decoded)?;
        updates.drain().find_map(|update| {
            if let Change::Replace(row) = update.change { Some(row) } else { None }
        })
    };
    samples.iter().map(row).collect()
}

/// `OrderBook/value` as `order_book_value`.
fn table_name(words: &str) -> String {
    let mut name = String::new();
    let mut follows_lower_case = false;
    for c in words.chars() {
        if (!c.is_ascii_alphanumeric() || c.is_ascii_uppercase() && follows_lower_case)
            && !name.ends_with('_')
        {
            name.push('_');
        }
        name.extend(c.is_ascii_alphanumeric().then(|| c.to_ascii_lowercase()));
        follows_lower_case = c.is_ascii_lowercase();
    }
    let name = name.trim_matches('_');
    let start = if name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.starts_with("pg_") {
        ""
    } else {
        "x_"
    };
    format!("{start}{name:.55}")
}

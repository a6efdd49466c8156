//! That the made chains leave no line of a layout untried.

use std::sync::Arc;

use rowcast_table::{
    BytesFormat, Dialect, Entry, FieldOptions, Layout, LogicalType, TableDecoder, Types, Updates,
};
use rowcast_testkit::chain::{PREFIX, bech32};
use toml::{Table, Value};

use crate::chain::files;
use crate::made::Made;
use crate::{definitions, forks, made};

/// Enough of the SDK's conventions for keys and values to match.
struct Sdk;

impl Dialect for Sdk {
    fn logical_type(&self, options: FieldOptions<'_>) -> Option<LogicalType> {
        options.text(65003).map(|_| LogicalType::Scaled(0))
    }

    fn format(&self, name: &str) -> Option<BytesFormat> {
        let suffixes = [("account", ""), ("validator", "valoper"), ("consensus", "valcons")];
        let prefix = format!("{PREFIX}{}", suffixes.iter().find(|it| it.0 == name)?.1);
        Some(Arc::new(move |address| Ok(bech32(&prefix, address).as_str().into())))
    }
}

/// What `file` makes of each entry.
fn outcomes(file: &Table, types: &Types, chains: &[Made]) -> Vec<impl PartialEq + use<>> {
    let layout = Layout::parse("layout", &file.to_string()).unwrap();
    let mut outcomes = Vec::new();
    for chain in chains {
        let entries = chain.entries.iter().filter(|((store, _), _)| store == layout.store());
        let version = chain.versions.iter().find(|it| it.0 == layout.module()).map(|it| it.1);
        let decoder = layout.decoder(types, version).unwrap();
        for ((store, key), value) in entries {
            outcomes.push(decoder.decode(Entry::set(store, key, value), &mut Updates::new()).ok());
        }
    }
    outcomes
}

#[test]
fn every_entry_and_skip_of_every_layout_matters_to_some_entry() {
    let types = Types::with_dialect([&definitions::ours()], Arc::new(Sdk));
    let chains: Vec<Made> = made::all().into_iter().chain(forks::all()).collect();
    let mut idle = Vec::new();
    for (name, text) in files("layouts") {
        let mut file: Table = text.parse().unwrap();
        // These describe a contract's keys, not a store's.
        if file.contains_key("contract") {
            continue;
        }
        file.remove("index");
        for list in ["skip", "entry"] {
            let mut with = outcomes(&file, &types, &chains);
            while let Some(last) =
                file.get_mut(list).and_then(Value::as_array_mut).and_then(Vec::pop)
            {
                let without = outcomes(&file, &types, &chains);
                idle.extend((with == without).then(|| format!("{name}: {}", last["key"])));
                with = without;
            }
        }
    }
    assert!(idle.is_empty(), "{idle:#?}");
}

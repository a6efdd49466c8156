//! Genesis exports. One that is accepted gives the same rows however it is packed.

use rowcast_cosmos::{NodeSource, Options};
use rowcast_table::Row;
use rowcast_testkit::genesis::Export;

use super::rows::Rows;
use super::{Scratch, Target, gzip, join, part, split};

/// The JSON. An odd mode also reads it gzipped, in two members.
pub(crate) const EXPORT: Target = Target { name: "genesis", run, seeds };

const TABLES: [&str; 4] = ["auth_accounts", "bank_balances", "genesis_json", "wasm_contract_state"];

fn rows_of(file: &[u8]) -> Option<Vec<Row>> {
    let scratch = Scratch::new();
    let path =
        Some(scratch.write("export.json", file)).filter(|path| NodeSource::is_genesis(path))?;
    let (rows, _) = Rows::of(&mut NodeSource::open(path, Options::default()).ok()?)?;
    Some(TABLES.iter().flat_map(|table| rows.table(table).cloned()).collect())
}

fn run(input: &[u8]) -> bool {
    let (mode, parts) = split(input);
    let json = part(&parts, 0);
    let Some(rows) = rows_of(json) else { return false };
    if mode % 2 == 1 && !json.starts_with(&[0x1f]) {
        let (first, second) = json.split_at(json.len() / 2);
        assert_eq!(rows_of(&[gzip(first), gzip(second)].concat()), Some(rows));
    }
    true
}

fn seeds() -> Vec<Vec<u8>> {
    let mut generated = Vec::new();
    Export { holders: 5, is_shuffled: true }.write(&mut generated).unwrap();
    // Its hundred validators would take most mutations.
    let text = String::from_utf8(generated).unwrap();
    let second = text.match_indices(r#",{"commission""#).next().unwrap().0;
    let short = [&text[..second], &text[text.find(r#"]},"wasm""#).unwrap()..]].concat();
    let other = r#""app_state":{"own":{"a":[1,{"b":"\u00e9"}],"c":{"d":null}},"#;
    vec![join(0, &[&short]), join(1, &[short.replace(r#""app_state":{"#, other)])]
}

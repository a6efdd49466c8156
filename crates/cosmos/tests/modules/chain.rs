//! A chain's entries, and the tables that rowcast makes of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rowcast_cosmos::{NodeSource, Options};
use rowcast_engine::{Engine, RAW_TABLE};
use rowcast_sql::{Answer, Cell, Reader, Target, Writer};
use rowcast_table::{Layout, Retention};
use rowcast_testkit::{Store, write_snapshot};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Values by store and key.
pub(crate) type Entries = BTreeMap<(String, Vec<u8>), Vec<u8>>;

pub(crate) const STANDARD_STORES: [&str; 25] = [
    "acc",
    "authz",
    "bank",
    "capability",
    "circuit",
    "consensus",
    "crisis",
    "distribution",
    "epochs",
    "evidence",
    "feegrant",
    "gov",
    "group",
    "ibc",
    "icacontroller",
    "icahost",
    "mint",
    "nft",
    "params",
    "protocolpool",
    "slashing",
    "staking",
    "transfer",
    "upgrade",
    "wasm",
];

/// The names and texts of the files in one of this crate's folders.
pub(crate) fn files(folder: &str) -> Vec<(String, String)> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let read = |file: fs::DirEntry| {
        (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())
    };
    files.map(Result::unwrap).map(read).collect()
}

pub(crate) fn snapshot(entries: &Entries) -> TempDir {
    let mut stores: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for ((store, key), value) in entries {
        stores.entry(store).or_default().push((key.clone(), value.clone()));
    }
    let folder = TempDir::new().unwrap();
    let stores = stores.into_iter().map(|(name, entries)| Store::new(name, entries));
    write_snapshot(folder.path(), 9, stores.collect());
    folder
}

pub(crate) struct Table {
    pub(crate) key: Vec<String>,
    /// Objects, with bytes in base64.
    pub(crate) rows: Vec<Value>,
}

/// The tables that have rows.
pub(crate) struct Tables(pub(crate) BTreeMap<String, Table>);

impl Tables {
    pub(crate) fn index(path: &Path, options: Options) -> Tables {
        let folder = TempDir::new().unwrap();
        let target = Target::file(folder.path().join("chain.db"));
        let mut source = NodeSource::open(path, options).unwrap();
        Engine::new().run(&mut source, &mut Writer::open(&target).unwrap()).unwrap();

        let mut reader = Reader::open(&target).unwrap();
        let mut tables = BTreeMap::new();
        for table in reader
            .tables()
            .unwrap()
            .into_iter()
            .filter(|table| table.retention() != Retention::Everything)
        {
            let mut answer = Answer::default();
            reader.query(&format!("select * from {}", table.name()), &mut answer).unwrap();
            let object =
                |row: &Vec<Cell>| answer.columns.iter().zip(row.iter().map(cell)).collect();
            let rows: Vec<Value> = answer.rows.iter().map(object).collect();
            let key = table.key_columns().iter().map(|column| column.name.clone()).collect();
            tables.extend((!rows.is_empty()).then(|| (table.name().into(), Table { key, rows })));
        }
        Tables(tables)
    }

    pub(crate) fn rows(&self, table: &str) -> &[Value] {
        self.0.get(table).map_or(&[], |table| &table.rows)
    }

    /// The store, key and reason of each raw entry of a standard store.
    pub(crate) fn raw(&self) -> Vec<(&str, Vec<u8>, &Value)> {
        let all = self.rows(RAW_TABLE).iter();
        all.map(|row| (row["store"].as_str().unwrap(), bytes(&row["key"]), &row["reason"]))
            .filter(|(store, ..)| STANDARD_STORES.contains(store))
            .collect()
    }
}

/// The standard stores' entries, undecoded: a user's layouts come before the built-in ones.
pub(crate) fn entries(path: &Path) -> Entries {
    let layout = |store| {
        let entry = format!("table = 'bytes_{store}'\nkey = 'key:bytes'\nvalue = 'bytes'");
        Layout::parse(store, &format!("store = '{store}'\n[[entry]]\n{entry}")).unwrap()
    };
    let mut options = Options::default();
    options.layouts = STANDARD_STORES.map(layout).into();
    let tables = Tables::index(path, options);
    let mut entries = Entries::new();
    for store in STANDARD_STORES {
        for row in tables.rows(&format!("bytes_{store}")) {
            entries.insert((store.into(), bytes(&row["key"])), bytes(&row["value"]));
        }
    }
    entries
}

fn bytes(cell: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(cell.as_str().unwrap()).unwrap()
}

fn cell(cell: &Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Bool(flag) => json!(flag),
        Cell::Integer(number) => json!(number),
        Cell::Number(text) | Cell::Text(text) => json!(text),
        Cell::Bytes(bytes) => json!(BASE64_STANDARD.encode(bytes)),
        Cell::Json(text) => serde_json::from_str(text).unwrap(),
        other => panic!("no column should hold {other:?}"),
    }
}

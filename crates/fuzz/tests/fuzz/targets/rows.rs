//! What must hold of every row, and a sink that checks it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::num::NonZero;

use rowcast_engine::{
    Batch, Engine, Error, LoadEnd, Loader, ReadBack, Report, Select, Sink, Source, StreamState,
};
use rowcast_table::{
    Change, Entry, Json, Key, Outcome, Row, SchemaMismatch, TableDecoder, TableId, TableInfo,
    TableSchema, Text, Updates, Value,
};

/// A sink must be able to store the value and to read it back.
pub(crate) fn check_value(value: &Value) {
    match value {
        Value::Text(text) => {
            assert!(!text.as_str().contains('\0'));
            assert_eq!(Text::from_bytes(&text.to_bytes()), *text);
        }
        Value::Decimal(number) => assert_eq!(number.as_str().parse().as_ref(), Ok(number)),
        Value::Json(json) => {
            assert_eq!(Json::from_stored(json.as_str()).as_ref(), Ok(json));
            // PostgreSQL refuses it.
            assert!(!json.as_str().replace(r"\\", "").contains(r"\u0000"), "{json}");
        }
        _ => {}
    }
}

/// Decodes an entry, and returns the table and key of its row. Deleting it must name that very row.
pub(crate) fn decode(
    decoder: &dyn TableDecoder,
    store: &str,
    key: &[u8],
    value: &[u8],
) -> Option<(TableId, Key)> {
    let only_update = |entry: Entry<'_>| {
        let mut updates = Updates::new();
        decoder.decode(entry, &mut updates).ok().filter(|outcome| *outcome == Outcome::Decoded)?;
        assert_eq!(updates.len(), 1);
        updates.drain().next()
    };
    let (update, deletion) =
        (only_update(Entry::set(store, key, value)), only_update(Entry::delete(store, key)));
    let (update, deletion) = (update?, deletion.expect("the row cannot be deleted"));
    let table = &decoder.schema()[update.table];
    match update.change.check(table) {
        Err(SchemaMismatch::Unstorable(_)) => return None,
        checked => checked.unwrap(),
    }
    let Change::Replace(row) = update.change else { panic!("{update:?}") };
    row.iter().for_each(check_value);
    let key = Key(row[..table.key_columns().len()].to_vec());
    assert_eq!((deletion.table, deletion.change), (update.table, Change::Delete(key.clone())));
    Some((update.table, key))
}

/// Rows by the name of their table and their key.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Rows(BTreeMap<String, BTreeMap<Key, Row>>);

impl Rows {
    /// Runs `source`, which may fail. No input may make it or its decoder break the engine's contract.
    pub(crate) fn of<S: Source>(source: &mut S) -> Option<(Rows, Report)> {
        let mut rows = Rows::default();
        match Engine::new().threads(NonZero::<usize>::MIN).run(source, &mut rows) {
            Ok(report) => Some((rows, report)),
            Err(Error::Source(_)) => None,
            Err(error) => panic!("{error}"),
        }
    }

    pub(crate) fn table(&self, name: &str) -> impl Iterator<Item = &Row> {
        self.0.get(name).into_iter().flat_map(BTreeMap::values)
    }

    fn apply(&mut self, table: &TableInfo, change: Change) {
        change.check(table).unwrap();
        let rows = self.0.entry(table.name().to_owned()).or_default();
        match change {
            Change::Replace(row) => {
                row.iter().for_each(check_value);
                rows.insert(Key(row[..table.key_columns().len()].to_vec()), row);
            }
            Change::Delete(key) => drop(rows.remove(&key)),
            Change::DeletePrefix(prefix) => rows.retain(|key, _| !key.0.starts_with(&prefix.0)),
            Change::Patch { set, .. } => set.iter().for_each(|(_, value)| check_value(value)),
        }
    }
}

impl Sink for Rows {
    type Error = Infallible;

    fn claim(&mut self, _: &str) -> Result<Option<StreamState>, Infallible> {
        Ok(None)
    }

    fn load<'a>(
        &'a mut self,
        _: &'a str,
        schema: &'a TableSchema,
    ) -> Result<Box<dyn Loader<Error = Infallible> + 'a>, Infallible> {
        self.0.clear();
        Ok(Box::new(Load(self, schema)))
    }

    fn commit(&mut self, _: &str, batch: Batch<'_>) -> Result<(), Infallible> {
        for update in batch.blocks.into_iter().flat_map(|block| block.updates) {
            self.apply(&batch.schema[update.table], update.change);
        }
        Ok(())
    }

    fn read_back(&mut self) -> Option<&mut dyn ReadBack<Error = Infallible>> {
        Some(self)
    }
}

/// Each input is decoded as if nothing were stored.
impl ReadBack for Rows {
    type Error = Infallible;

    fn select(&mut self, _: &Select) -> Result<Vec<Row>, Infallible> {
        Ok(Vec::new())
    }
}

struct Load<'a>(&'a mut Rows, &'a TableSchema);

impl Loader for Load<'_> {
    type Error = Infallible;

    fn write(&mut self, rows: Vec<(TableId, Row)>) -> Result<(), Infallible> {
        rows.into_iter()
            .for_each(|(table, row)| self.0.apply(&self.1[table], Change::Replace(row)));
        Ok(())
    }

    fn commit(self: Box<Self>, _: &LoadEnd) -> Result<(), Infallible> {
        Ok(())
    }
}

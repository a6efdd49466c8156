//! Brings what a store has recorded in line with the schema and codecs that it is opened with.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::Result;
use crate::journal::{self, Header, MIGRATION_KEY, Position};
use crate::schema::{IndexFormat, TableFormat, compatibility};
use crate::store::Changes;
use crate::{Error, Schema, Transaction, View};

/// Whether a store that is encrypted may be written in clear from now on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encryption {
    Keep,
    MayEnd,
}

/// Adds the needed writes to `transaction`. Usually there are none.
pub(crate) fn prepare(transaction: &mut Transaction<'_>, encryption: Encryption) -> Result<()> {
    let (schema, mut writes) = (transaction.schema, Changes::new());
    let recorded = Header::read(&*transaction.snapshot)?;
    let is_adopted = recorded.is_none() && transaction.entries()?.next().transpose()?.is_some();
    let mut header = match &recorded {
        Some(header) => header.clone(),
        None => Header::new(schema.definition.clone())?,
    };
    if is_adopted {
        // Entries that were there before count as a commit that the log no longer has.
        Position::default().next()?.write_as_head(&mut writes);
    }

    let values = &transaction.values;
    let layers = values.layers().map_err(Error::Codecs)?;
    if layers.is_none() && header.payload_layers.is_some() {
        return Err(Error::NeedsCodecs);
    }
    let samples = if is_adopted { value_of_each_key(transaction)? } else { BTreeMap::new() };
    let mut sealed = header.probes.values().chain(samples.values());
    if let Some(key) = sealed.find_map(|value| values.wrong_key(value)) {
        return Err(Error::WrongKey { key });
    }
    let probe = values.probe().map_err(Error::Codecs)?;
    let was_encrypted = header.is_encrypted || !samples.is_empty();
    if was_encrypted && probe.is_none() && encryption == Encryption::Keep {
        return Err(Error::NeedsEncryption);
    }
    header.is_encrypted = probe.is_some();
    if let Some((fingerprint, probe)) = probe {
        header.probes.entry(fingerprint).or_insert(probe);
    }
    if layers != header.payload_layers {
        header.payload_layers = layers;
        writes.insert(MIGRATION_KEY.into(), None);
    }

    if is_adopted {
        rebuild_indexes(transaction, &[])?;
    }
    if header.definition != schema.definition {
        let old = std::mem::replace(&mut header.definition, schema.definition.clone());
        let earlier = [old.clone()].into_iter().chain(journal::retired(&*transaction.snapshot)?);
        let earlier = (earlier.map(Schema::recorded).collect::<Result<Vec<_>, _>>())
            .map_err(|error| Error::Damaged(error.to_string()))?;
        compatibility::check(&earlier, schema).map_err(Error::IncompatibleSchema)?;
        rebuild_indexes(transaction, &earlier[0].tables)?;
        let head = Position::head(&*transaction.snapshot)?;
        header.defined_at = journal::record(head, Vec::new(), &mut writes)?.commit;
        journal::retire(&old, header.defined_at, &mut writes);
    }
    if recorded.as_ref() != Some(&header) {
        header.write(&mut writes);
    }
    transaction.journal = writes;
    Ok(())
}

/// One value under each encryption key. They stand in for the probes that an adopted store lacks.
fn value_of_each_key(view: &View<'_>) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut samples = BTreeMap::new();
    for table in &view.schema.tables {
        for entry in view.under(&table.primary.prefix)? {
            let (_, value) = entry?;
            if let Some(fingerprint) = view.values.fingerprint(&value) {
                samples.entry(fingerprint).or_insert(value);
            }
        }
    }
    Ok(samples)
}

/// Builds the indexes that `old` lacks, and deletes those that only it has.
fn rebuild_indexes(transaction: &mut Transaction<'_>, old: &[Arc<TableFormat>]) -> Result<()> {
    let lacks =
        |all: &[IndexFormat], one: &IndexFormat| !all.iter().any(|it| it.has_entries_of(one));
    let mut changes = Changes::new();
    for table in &transaction.schema.tables {
        let before = old.iter().find(|before| before.prefix == table.prefix);
        let before = before.map_or(&[][..], |before| &before.indexes);
        for dropped in before.iter().filter(|index| lacks(&table.indexes, index)) {
            for entry in transaction.under(&dropped.prefix)? {
                changes.insert(entry?.0, None);
            }
        }
        for added in table.indexes.iter().filter(|index| lacks(before, index)) {
            // An adopted store can have entries here. Under a mistaken id they are another
            // table's rows, so only what has the shape of this index is deleted.
            for entry in transaction.under(&added.prefix)? {
                let entry = entry?;
                if !changes.contains_key(&entry.0) && table.row_key(added, &entry).is_err() {
                    return Err(Error::IncompatibleSchema(format!(
                        "other entries lie where `{}` has its index on `{}`; check the prefix and \
                         the ids, or give the index another id",
                        table.name(),
                        added.field_names()
                    )));
                }
                changes.insert(entry.0, None);
            }
            for entry in transaction.under(&table.primary.prefix)? {
                let (key, value) = entry?;
                let row = transaction.open_row(table, &key, &value)?;
                transaction.index(table, added, &row, &mut changes)?;
            }
        }
    }
    transaction.view.pending = changes;
    Ok(())
}

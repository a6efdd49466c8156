//! Rewrites old rows under the current codecs, a batch at a time.

use crate::journal::MIGRATION_KEY;
use crate::key::after_prefix;
use crate::store::Changes;
use crate::{Database, Error, Space};

/// A batch also ends once it has this much to write.
pub(crate) const BATCH_BYTES: usize = 16 << 20;

/// What one call of [`Database::migrate`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MigrationStep {
    /// The rows that it looked at.
    pub examined: usize,
    /// Those of them that were old, and that it rewrote.
    pub rewritten: usize,
    /// Whether every row is now under the current codecs. Another call would start a new pass.
    pub is_done: bool,
}

impl Database {
    /// Looks at the next `rows` rows, at least one, and rewrites those that the current codecs
    /// would write otherwise. Call it until it is done; reads and writes go on between the calls.
    ///
    /// Each call is one transaction, which also records where the next goes on, even after a
    /// restart. Other codecs start the pass again. The change log has the old values until it is
    /// [trimmed](Database::trim_log), and a file's free pages even then: see
    /// [`copy_to`](Database::copy_to).
    ///
    /// # Errors
    /// If a row cannot be opened, which is never passed over, or the store fails.
    pub fn migrate(&self, rows: usize) -> Result<MigrationStep, Error> {
        let mut transaction = self.begin()?;
        let resume = transaction.snapshot.get(Space::Journal, MIGRATION_KEY)?.unwrap_or_default();
        let (mut step, mut changes, mut bytes) = (MigrationStep::default(), Changes::new(), 0);
        let mut next = None;
        'tables: for table in &transaction.schema.tables {
            let prefix = &table.primary.prefix;
            let end = after_prefix(prefix);
            for entry in transaction.range(prefix.max(&resume), end.as_deref(), false)? {
                let (key, value) = entry?;
                if step.examined == rows.max(1) || bytes >= BATCH_BYTES {
                    next = Some(key);
                    break 'tables;
                }
                step.examined += 1;
                let rewritten = transaction.values.migrate(table, &key, &value);
                if let Some(value) = rewritten.map_err(|error| table.payload_error(error))? {
                    bytes += value.len();
                    changes.insert(key, Some(value));
                }
            }
        }
        step.rewritten = changes.len();
        step.is_done = next.is_none();
        transaction.view.pending = changes;
        transaction.journal.insert(MIGRATION_KEY.into(), next);
        transaction.commit()?;
        Ok(step)
    }
}

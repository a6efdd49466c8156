//! Copies a store without its change log and free pages.

use crate::journal;
use crate::migrate::BATCH_BYTES;
use crate::schema::Role;
use crate::{Database, Error, Space, Store, Writes};

impl Database {
    /// Copies the last commit into the empty store `target`, and returns that commit's number.
    ///
    /// Every row is written under the current codecs, and the change log is left out. So unlike
    /// this store's log and free pages, the copy has no value in clear or under an old key.
    ///
    /// It can take this store's place, and a reader that has had that commit goes on from there.
    /// Later commits are not in it, so stop writing first. A copy that was cut short cannot be
    /// opened.
    ///
    /// # Errors
    /// If `target` is not empty, a row cannot be opened, or either store fails.
    pub fn copy_to(&self, target: &dyn Store) -> Result<u64, Error> {
        for space in [Space::Data, Space::Journal] {
            if target.snapshot()?.range(space, &[], None)?.next().transpose()?.is_some() {
                return Err(Error::TargetNotEmpty);
            }
        }
        let (view, mut writes, mut bytes) = (self.view()?, Writes::new(), 0);
        journal::begin_copy(&mut writes.journal);
        target.commit(std::mem::take(&mut writes))?;
        for entry in view.entries()? {
            let (key, mut value) = entry?;
            if let Some((table, Role::Row(_))) = view.schema.locate(&key) {
                let table = &view.schema.tables[table];
                let rewritten = view.values.migrate(table, &key, &value);
                value = rewritten.map_err(|error| table.payload_error(error))?.unwrap_or(value);
            }
            bytes += key.len() + value.len();
            writes.put(Space::Data, key, Some(value));
            if bytes >= BATCH_BYTES {
                target.commit(std::mem::take(&mut writes))?;
                bytes = 0;
            }
        }
        journal::finish_copy(&*view.snapshot, &mut writes.journal)?;
        target.commit(writes)?;
        view.latest_commit()
    }
}

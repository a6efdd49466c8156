use crate::Result;
use crate::backend::Backend;

/// A connection in a transaction, which is rolled back unless it is committed.
pub(crate) struct Transaction<'a> {
    pub(crate) db: &'a mut dyn Backend,
    is_committed: bool,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(db: &'a mut dyn Backend, creates_tables: bool) -> Result<Self> {
        let transaction = Transaction { db, is_committed: false };
        transaction.db.begin(creates_tables)?;
        Ok(transaction)
    }

    /// The connection can still be used afterwards.
    pub(crate) fn commit(&mut self) -> Result<()> {
        self.db.commit()?;
        self.is_committed = true;
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.is_committed {
            self.db.rollback();
        }
    }
}

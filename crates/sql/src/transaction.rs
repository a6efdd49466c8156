use std::ops::{Deref, DerefMut};

use crate::Result;
use crate::backend::Backend;

/// A connection in a transaction, which is rolled back unless it is committed.
pub(crate) struct Transaction<'a> {
    db: &'a mut (dyn Backend + 'static),
    is_committed: bool,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(
        db: &'a mut (dyn Backend + 'static),
        creates_tables: bool,
    ) -> Result<Transaction<'a>> {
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

impl Deref for Transaction<'_> {
    type Target = dyn Backend;

    fn deref(&self) -> &Self::Target {
        self.db
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.db
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.is_committed {
            self.db.rollback();
        }
    }
}

//! A user's SQL, run after the tables or views have changed.

use sha2::{Digest, Sha256};

use crate::backend::Backend;
use crate::catalog::{self, HOOK};
use crate::transaction::Transaction;
use crate::{Error, Result, unread};

/// It has a transaction of its own, so that its failure costs no rows. What it last ran on is
/// recorded with it, so that a failure or a kill only puts it off.
pub(crate) fn run_if_due(db: &mut dyn Backend, sql: &str) -> Result<()> {
    let mut transaction = Transaction::begin(db, true)?;
    let db = &mut *transaction.db;
    let definitions = catalog::definitions(db)?.concat();
    let hash = hex::encode(Sha256::new_with_prefix(sql).chain_update(definitions).finalize());
    if catalog::setting(db, HOOK)?.as_ref() == Some(&hash) {
        return Ok(());
    }
    db.search_own_schema()?;
    catalog::save_setting(db, HOOK, &hash)?;
    let context = "the rows are committed, but the SQL to run after a schema change failed";
    let failed = |error: Error| Error::new(error.kind(), format!("{context}: {error}"));
    if sql.contains('\0') {
        return Err(failed(Error::settings("it has a NUL character")));
    }
    unread::with_all_tables(db, |db| db.execute(sql).map_err(failed))?;
    transaction.commit().map_err(failed)
}

//! A user's SQL, run after the tables or views have changed.

use sha2::{Digest, Sha256};

use crate::backend::Backend;
use crate::catalog::{self, HOOK};
use crate::transaction::Transaction;
use crate::{Error, Result, unread};

/// It has a transaction of its own, so that its failure costs no rows. What it last ran on is
/// recorded with it, so that a failure or a kill only puts it off.
pub(crate) fn run_if_due(db: &mut (dyn Backend + 'static), sql: &str) -> Result<()> {
    let mut db = Transaction::begin(db, true)?;
    let definitions = catalog::definitions(&mut *db)?.concat();
    let hash = hex::encode(Sha256::new_with_prefix(sql).chain_update(definitions).finalize());
    if catalog::setting(&mut *db, HOOK)?.as_ref() == Some(&hash) {
        return Ok(());
    }
    db.search_own_schema()?;
    catalog::save_setting(&mut *db, HOOK, &hash)?;
    let context = "the rows are committed, but the SQL to run after a schema change failed";
    let failed = |error: Error| Error::new(error.kind(), format!("{context}: {error}"));
    if sql.contains('\0') {
        return Err(failed(Error::settings("it has a NUL character")));
    }
    unread::with_all_tables(&mut *db, |db| db.execute(sql).map_err(failed))?;
    db.commit().map_err(failed)
}

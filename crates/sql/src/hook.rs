//! A user's SQL, run after the tables or views have changed.

use sha2::{Digest, Sha256};

use crate::backend::Backend;
use crate::dialect::{Dialect, literal, quote};
use crate::transaction::Transaction;
use crate::{Error, catalog, unread};

const SETTING: &str = "after schema change";

/// For a table or view that is made. It may be just like one that was dropped, with its grants.
pub(crate) fn make_due(db: &mut dyn Backend) -> Result<(), Error> {
    catalog::save_setting(db, SETTING, "")
}

/// It has a transaction of its own, so that its failure costs no rows. What it last ran on is
/// recorded with it, so that a failure or a kill only puts it off.
pub(crate) fn run_if_due(db: &mut (dyn Backend + 'static), sql: &str) -> Result<(), Error> {
    let mut db = Transaction::begin(db, true)?;
    let mut hash = Sha256::new_with_prefix(sql);
    catalog::definitions(&mut *db)?.iter().for_each(|definition| hash.update(definition));
    let hash = hex::encode(hash.finalize());
    if catalog::settings(&mut *db)?.get(SETTING) == Some(&hash) {
        return Ok(());
    }
    if let Dialect::Postgres { schema } = db.dialect() {
        let first = literal(&format!("{}, ", quote(schema)));
        db.execute(&format!(
            "SELECT set_config('search_path', {first} || current_setting('search_path'), true)"
        ))?;
    }
    catalog::save_setting(&mut *db, SETTING, &hash)?;
    let failed = |error: Error| {
        Error::new(
            error.kind(),
            format!(
                "the rows are committed, but the SQL to run after a schema change failed: {error}"
            ),
        )
    };
    if sql.contains('\0') {
        return Err(failed(Error::settings("it has a NUL character")));
    }
    unread::with_all_tables(&mut *db, |db| db.execute(sql).map_err(failed))?;
    db.commit().map_err(failed)
}

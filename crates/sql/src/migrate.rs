//! Brings a database to the current format, within the transaction that first writes to it.

use crate::Error;
use crate::backend::Backend;
use crate::catalog::{self, FORMAT, TEMPORARY};
use crate::dialect::{Dialect, index_name, literal, quote};

/// Creates the bookkeeping, or migrates it.
pub(crate) fn run(db: &mut dyn Backend) -> Result<(), Error> {
    match catalog::format(db)? {
        None => catalog::create(db),
        Some(FORMAT) => Ok(()),
        Some(_) => {
            if matches!(db.dialect(), Dialect::Sqlite) {
                open_to_other_clients(db)?;
            }
            catalog::save_setting(db, "format", &FORMAT.to_string())
        }
    }
}

/// Format 1 has strict tables, `->>` in indexes and our own functions in views. No row is rewritten.
fn open_to_other_clients(db: &mut dyn Backend) -> Result<(), Error> {
    // Those that other clients can read come back with the chain's next commit.
    for (name, statement) in catalog::views(db)? {
        db.execute(&format!("DROP VIEW {}", quote(&name)))?;
        catalog::save_view(db, &name, &statement.replacen("CREATE VIEW", TEMPORARY, 1))?;
    }
    let tables = catalog::tables(db)?;
    for table in tables.values().map(|known| &known.info) {
        for index in table.indexes() {
            let name = index_name(table, index);
            if index.parts.iter().any(|part| !part.path.is_empty()) && db.exists(&name)? {
                db.execute(&format!("DROP INDEX {}", quote(&name)))?;
                db.build_index(&db.dialect().create_index(table, index))?;
            }
        }
    }
    // SQLite documents this way of changing what does not affect the stored rows. A column without a
    // type stores its values as `ANY` does in a strict table.
    let names: Vec<String> = tables.keys().map(|name| literal(name)).collect();
    let version = db.select("PRAGMA schema_version")?.concat().pop().flatten();
    let version: i32 = version.and_then(|text| text.parse().ok()).unwrap_or_default();
    let edited = db.execute(&format!(
        r#"PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = replace(replace(replace(sql, '" ANY', '"'), ') STRICT,', ')'), ') STRICT', ')')
         WHERE type = 'table' AND name IN ({});
         PRAGMA schema_version = {}"#,
        names.join(", "),
        version.wrapping_add(1)
    ));
    edited.and(db.execute("PRAGMA writable_schema = RESET"))
}

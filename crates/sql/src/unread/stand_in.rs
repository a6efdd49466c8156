//! The view that stands in for a table, in each database. It must fail in every client, so it uses
//! no function of ours: it gives a built-in one an argument that the error repeats.

use rowcast_table::TableInfo;

use crate::backend::Backend;
use crate::dialect::{Dialect, hashed_name, join, literal, quote};
use crate::history::function_name;
use crate::{Error, ErrorKind};

/// What the message comes after, in the database's error.
const MARK: &str = "[rowcast] ";

/// An expression of PostgreSQL's type `ty` that fails with `message`.
pub(crate) fn failure(dialect: &Dialect, message: &str, ty: &str) -> String {
    let message = literal(&format!("{MARK}{message}"));
    match dialect {
        Dialect::Sqlite => format!("json_extract('{{}}', {message})"),
        Dialect::Postgres { .. } => format!("CAST(CAST({message} AS text) AS {ty})"),
    }
}

/// Leaves the database's own words out of such a failure.
pub(crate) fn explain(error: Error) -> Error {
    match error.to_string().split_once(MARK) {
        Some((_, message)) if error.kind() == ErrorKind::Query => {
            // Both quote the argument, and SQLite doubles the quotes within it.
            Error::query(message.strip_suffix(['\'', '"']).unwrap_or(message).replace("''", "'"))
        }
        _ => error,
    }
}

/// The name of the table or of its stand-in, whichever is not in use.
fn aside(kind: &str, name: &str) -> String {
    hashed_name(&format!("_rowcast_{kind}_{name}"), name)
}

fn table_aside(name: &str) -> String {
    aside("unread", name)
}

fn view_aside(name: &str) -> String {
    aside("stand_in", name)
}

/// Views that name the relation go on doing so in SQLite, and follow it in PostgreSQL.
fn rename(db: &mut dyn Backend, from: &str, to: &str) -> Result<(), Error> {
    let rename = format!("ALTER TABLE {} RENAME TO {};", db.dialect().relation(from), quote(to));
    if matches!(db.dialect(), Dialect::Postgres { .. }) {
        return db.execute(&rename);
    }
    let renamed = db.execute(&format!("PRAGMA legacy_alter_table = ON; {rename}"));
    renamed.and(db.execute("PRAGMA legacy_alter_table = OFF"))
}

/// Puts the stand-in in the place of `table`.
pub(super) fn swap_in(db: &mut dyn Backend, table: &TableInfo, message: &str) -> Result<(), Error> {
    let (name, fails) = (table.name(), failure(db.dialect(), message, "boolean"));
    let relation = db.dialect().relation(name);
    if matches!(db.dialect(), Dialect::Sqlite) {
        rename(db, name, &table_aside(name))?;
        // The limit keeps a query's own conditions out, which could spare the failure.
        let columns = join(table.columns(), ", ", |column| format!("NULL AS {column}"));
        return db
            .execute(&format!("CREATE VIEW {relation} AS SELECT {columns} WHERE {fails} LIMIT 1"));
    }
    let dependents = dependents(db, name)?;
    rename(db, name, &table_aside(name))?;
    if db.exists(&view_aside(name))? {
        rename(db, &view_aside(name), name)?;
    }
    let rows = db.dialect().relation(&table_aside(name));
    db.execute(&format!(
        "CREATE OR REPLACE VIEW {relation} AS SELECT * FROM {rows} WHERE {fails}"
    ))?;
    dependents.iter().try_for_each(|statement| attempt(db, statement))
}

/// Puts the table called `name` back. In PostgreSQL, [`swap_in`] or [`retire`] must follow.
pub(super) fn swap_out(db: &mut dyn Backend, name: &str) -> Result<(), Error> {
    match db.dialect() {
        Dialect::Sqlite => db.execute(&format!("DROP VIEW IF EXISTS {}", quote(name)))?,
        Dialect::Postgres { .. } => {
            if db.exists(name)? {
                rename(db, name, &view_aside(name))?;
            }
        }
    }
    if db.exists(&table_aside(name))? {
        rename(db, &table_aside(name), name)?;
    }
    Ok(())
}

/// Ends a stand-in that was swapped out. If views were built on it, it passes the rows on to them.
pub(super) fn retire(db: &mut dyn Backend, name: &str) -> Result<(), Error> {
    if !db.exists(&view_aside(name))? || !db.exists(name)? {
        return Ok(());
    }
    let [view, table] = [&view_aside(name), name].map(|name| db.dialect().relation(name));
    db.execute(&format!("CREATE OR REPLACE VIEW {view} AS SELECT * FROM {table}"))?;
    attempt(db, &format!("DROP VIEW {view}"))
}

/// Drops a table that was put back, and what rowcast has built on it.
pub(super) fn drop_with_table(db: &mut dyn Backend, name: &str) -> Result<(), Error> {
    let [view, table] = [&view_aside(name), name].map(|name| db.dialect().relation(name));
    if matches!(db.dialect(), Dialect::Postgres { .. }) {
        let function = function_name(db.dialect(), name);
        db.execute(&format!("DROP FUNCTION IF EXISTS {function}(bigint)"))?;
    }
    db.execute(&format!("DROP VIEW IF EXISTS {view}; DROP TABLE IF EXISTS {table}"))
}

/// The statements that make the views on the table called `name` again, on whatever then has that name.
fn dependents(db: &mut dyn Backend, name: &str) -> Result<Vec<String>, Error> {
    let rows = db.select(&format!(
        "SELECT DISTINCT format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
            'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid))
         FROM pg_depend AS d JOIN pg_rewrite AS r ON r.oid = d.objid JOIN pg_class AS v ON v.oid = r.ev_class
         WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass
            AND d.refobjid = {}::regclass AND v.relkind = 'v' AND v.relname <> {}",
        literal(&db.dialect().relation(name)),
        literal(&view_aside(name))
    ))?;
    Ok(rows.into_iter().flatten().flatten().collect())
}

/// Runs a statement that another role's view may forbid, which must not stop the indexing.
fn attempt(db: &mut dyn Backend, statement: &str) -> Result<(), Error> {
    db.execute("SAVEPOINT attempt")?;
    match db.execute(statement) {
        Ok(()) => db.execute("RELEASE attempt"),
        Err(error) if error.kind() == ErrorKind::Database => db.execute("ROLLBACK TO attempt"),
        Err(error) => Err(error),
    }
}

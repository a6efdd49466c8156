//! Schema changes that keep users' grants and views. A view follows a relation that is renamed, so a
//! stand-in is kept under another name while its table is in place.

use rowcast_table::{Index, TableInfo, TableSchema};

use super::connection::Postgres;
use super::functions::{self, function_name};
use crate::backend::{Backend, Ddl};
use crate::dialect::{Dialect, hashed_name, hidden_name, literal, quote};
use crate::{ErrorKind, Result};

impl Ddl for Postgres {
    fn build_index(&mut self, table: &TableInfo, index: &Index) -> Result<()> {
        self.execute(&self.create_index(table, index))
    }

    fn replace_view(&mut self, _: &str, create: &str) -> Result<()> {
        self.execute(&create.replacen("CREATE", "CREATE OR REPLACE", 1))
    }

    fn hide_table(&mut self, table: &TableInfo, failure: &str) -> Result<()> {
        let name = table.name();
        let views = view_statements(self, name)?;
        rename(self, name, &hidden_name(name))?;
        rename_if_there(self, &idle_stand_in(name), name)?;
        let [view, rows] = [name, &hidden_name(name)].map(|name| self.relation(name));
        self.execute(&format!(
            "CREATE OR REPLACE VIEW {view} AS SELECT * FROM {rows} WHERE {failure}"
        ))?;
        views.iter().try_for_each(|statement| attempt(self, statement))
    }

    fn restore_table(&mut self, name: &str) -> Result<()> {
        rename_if_there(self, name, &idle_stand_in(name))?;
        rename_if_there(self, &hidden_name(name), name)
    }

    /// If users' views were built on it, it stays and passes the rows on to them.
    fn retire_stand_in(&mut self, name: &str) -> Result<()> {
        if !self.exists(&idle_stand_in(name))? || !self.exists(name)? {
            return Ok(());
        }
        let [view, table] = [&idle_stand_in(name), name].map(|name| self.relation(name));
        self.execute(&format!("CREATE OR REPLACE VIEW {view} AS SELECT * FROM {table}"))?;
        attempt(self, &format!("DROP VIEW {view}"))
    }

    fn dependents(&mut self, name: &str) -> Result<Vec<(String, String)>> {
        let [stand_in, table] = [&idle_stand_in(name), name]
            .map(|name| format!("to_regclass({})::oid", literal(&self.relation(name))));
        let function = literal(&format!("{}(bigint)", function_name(self, name)));
        let found = self.select(&format!(
            "SELECT 'index', c.relname::text FROM pg_index AS i JOIN pg_class AS c ON c.oid = i.indexrelid
             WHERE i.indrelid = {table} AND NOT i.indisprimary
             UNION SELECT 'trigger', tgname::text FROM pg_trigger WHERE tgrelid = {table} AND NOT tgisinternal
             UNION SELECT 'view', v.relname::text
             FROM pg_depend AS d JOIN pg_rewrite AS r ON r.oid = d.objid JOIN pg_class AS v ON v.oid = r.ev_class
             WHERE d.classid = 'pg_rewrite'::regclass AND v.oid IS DISTINCT FROM {stand_in}
                AND d.refobjid IN ({table}, {stand_in}, to_regprocedure({function})::oid)
             ORDER BY 1, 2"
        ))?;
        Ok(found.into_iter().filter_map(|row| row[0].clone().zip(row[1].clone())).collect())
    }

    fn drop_restored(&mut self, name: &str) -> Result<()> {
        let [view, table] = [&idle_stand_in(name), name].map(|name| self.relation(name));
        self.execute(&format!("DROP FUNCTION IF EXISTS {}(bigint)", function_name(self, name)))?;
        self.execute(&format!("DROP VIEW IF EXISTS {view}; DROP TABLE IF EXISTS {table}"))
    }

    fn expose_histories(
        &mut self,
        schema: &TableSchema,
        histories: &[Option<TableInfo>],
    ) -> Result<()> {
        functions::prepare(self, schema, histories)
    }

    fn search_own_schema(&mut self) -> Result<()> {
        let own = literal(&format!("{}, ", quote(&self.schema)));
        let path = format!("{own} || current_setting('search_path')");
        self.execute(&format!("SELECT set_config('search_path', {path}, true)"))
    }
}

fn idle_stand_in(table: &str) -> String {
    hashed_name(&format!("_rowcast_stand_in_{table}"), table)
}

fn rename(db: &mut Postgres, from: &str, to: &str) -> Result<()> {
    db.execute(&format!("ALTER TABLE {} RENAME TO {};", db.relation(from), quote(to)))
}

fn rename_if_there(db: &mut Postgres, from: &str, to: &str) -> Result<()> {
    if db.exists(from)? { rename(db, from, to) } else { Ok(()) }
}

/// The statements that make the views on the table called `name` again, on whatever then has that name.
fn view_statements(db: &mut Postgres, name: &str) -> Result<Vec<String>> {
    db.values(&format!(
        "SELECT DISTINCT format('CREATE OR REPLACE VIEW %s %s AS %s', v.oid::regclass,
            'WITH (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid))
         FROM pg_depend AS d JOIN pg_rewrite AS r ON r.oid = d.objid JOIN pg_class AS v ON v.oid = r.ev_class
         WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass
            AND d.refobjid = {}::regclass AND v.relkind = 'v' AND v.relname <> {}",
        literal(&db.relation(name)),
        literal(&idle_stand_in(name))
    ))
}

/// Runs a statement that another role's view may forbid, which must not stop the indexing.
fn attempt(db: &mut Postgres, statement: &str) -> Result<()> {
    db.execute("SAVEPOINT attempt")?;
    match db.execute(statement) {
        Ok(()) => db.execute("RELEASE attempt"),
        Err(error) if error.kind() == ErrorKind::Database => db.execute("ROLLBACK TO attempt"),
        Err(error) => Err(error),
    }
}

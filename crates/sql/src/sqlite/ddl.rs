//! Schema changes that keep users' views, indexes and triggers.

use itertools::Itertools;
use rowcast_table::{Index, TableInfo};

use super::connection::{Sqlite, WRITING_CACHE};
use crate::Result;
use crate::backend::{Backend, Ddl, TextRow};
use crate::catalog::{self, TEMPORARY};
use crate::dialect::{Dialect, hidden_name, index_name, join, literal, quote};
use crate::tokens::tokens;

impl Ddl for Sqlite {
    fn build_index(&mut self, table: &TableInfo, index: &Index) -> Result<()> {
        if self.path.is_none() {
            return Ok(());
        }
        // Each of the three threads that sort takes as much memory as the cache. After blocks, the
        // allocator still holds the memory of their batches, which leaves less.
        let kibibytes = if table.height_column().is_some() { 2048 } else { 12288 };
        let create = self.create_index(table, index);
        let built = self.execute(&format!("PRAGMA cache_size = -{kibibytes}; {create}"));
        built.and(self.execute(WRITING_CACHE))
    }

    fn replace_view(&mut self, name: &str, create: &str) -> Result<()> {
        self.execute(&format!("DROP VIEW IF EXISTS {}", quote(name)))?;
        if create.starts_with(TEMPORARY) { Ok(()) } else { self.execute(create) }
    }

    fn hide_table(&mut self, table: &TableInfo, failure: &str) -> Result<()> {
        rename(self, table.name(), &hidden_name(table.name()))?;
        let view = quote(table.name());
        let columns = join(table.columns(), ", ", |column| format!("NULL AS {column}"));
        // The limit keeps a query's own conditions out, which could skip the failure.
        self.execute(&format!("CREATE VIEW {view} AS SELECT {columns} WHERE {failure} LIMIT 1"))
    }

    fn restore_table(&mut self, name: &str) -> Result<()> {
        self.execute(&format!("DROP VIEW IF EXISTS {}", quote(name)))?;
        let hidden = hidden_name(name);
        if self.exists(&hidden)? { rename(self, &hidden, name) } else { Ok(()) }
    }

    fn dependents(&mut self, name: &str) -> Result<Vec<(String, String)>> {
        let stand_ins = catalog::unread(self)?;
        // SQLite does not record what a view reads.
        let names_it = |sql: &str| {
            tokens(sql, |_| None)
                .iter()
                .any(|it| it.text.trim_matches('"').eq_ignore_ascii_case(name))
        };
        let objects = self.select(
            "SELECT type, name, tbl_name, sql FROM sqlite_schema WHERE type <> 'table' ORDER BY 1, 2",
        )?;
        let dependent = |row: TextRow| {
            let [Some(kind), Some(own), Some(table), Some(sql)] = <[_; 4]>::try_from(row).ok()?
            else {
                return None;
            };
            let reads_it = kind == "view" && !stand_ins.contains_key(&own) && names_it(&sql);
            (table.eq_ignore_ascii_case(name) || reads_it).then_some((kind, own))
        };
        Ok(objects.into_iter().filter_map(dependent).collect())
    }

    fn drop_restored(&mut self, name: &str) -> Result<()> {
        self.execute(&format!("DROP TABLE IF EXISTS {}", quote(name)))
    }

    /// Format 1 has strict tables, `->>` in indexes and our own functions in views. No row is rewritten.
    fn migrate_from_format_1(&mut self) -> Result<()> {
        // Those that other clients can read come back with the chain's next commit.
        for (name, statement) in catalog::views(self)? {
            self.execute(&format!("DROP VIEW {}", quote(&name)))?;
            catalog::save_view(self, &name, &statement.replacen("CREATE VIEW", TEMPORARY, 1))?;
        }
        let tables = catalog::tables(self)?;
        for table in tables.values().map(|known| &known.info) {
            for index in table.indexes() {
                let name = index_name(table, index);
                if index.parts.iter().any(|part| !part.path.is_empty()) && self.exists(&name)? {
                    self.execute(&format!("DROP INDEX {}", quote(&name)))?;
                    self.build_index(table, index)?;
                }
            }
        }
        // SQLite documents this way of changing what does not affect the stored rows. A column without a
        // type stores its values as `ANY` does in a strict table.
        let names = tables.keys().map(|name| literal(name)).join(", ");
        let version: i32 =
            self.values("PRAGMA schema_version")?.concat().parse().unwrap_or_default();
        let edited = self.execute(&format!(
            r#"PRAGMA writable_schema = ON;
             UPDATE sqlite_schema SET sql = replace(replace(replace(sql, '" ANY', '"'), ') STRICT,', ')'), ') STRICT', ')')
             WHERE type = 'table' AND name IN ({names});
             PRAGMA schema_version = {}"#,
            version.wrapping_add(1)
        ));
        edited.and(self.execute("PRAGMA writable_schema = RESET"))
    }
}

/// Views that name `from` go on naming it.
fn rename(db: &mut Sqlite, from: &str, to: &str) -> Result<()> {
    let rename = format!("ALTER TABLE {} RENAME TO {};", quote(from), quote(to));
    let renamed = db.execute(&format!("PRAGMA legacy_alter_table = ON; {rename}"));
    renamed.and(db.execute("PRAGMA legacy_alter_table = OFF"))
}

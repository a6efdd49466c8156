//! From the scratch database's tables to a part's.

use rowcast_cosmos::{BLOCK_TABLES, HeightSet};
use rowcast_lake::{Attempt, Changes, Content, Origin, TableWriter};
use rowcast_sql::{Reader, Recorded};
use rowcast_table::{Retention, TableInfo, Value};

use crate::{Error, ErrorKind};

/// The table that has each run once.
pub(super) const RUNS: &str = "temporal_histories";

/// Which of the scratch database's rows are a part's own. The parts' databases overlap.
pub(super) struct Share<'a> {
    pub(super) origin: &'a Origin,
    /// The part's first unit. Rows that every part has read are written by the one at 0.
    pub(super) start: u64,
    /// Its heights, if the parts share out a chain's blocks.
    pub(super) blocks: Option<&'a HeightSet>,
    /// Whether the database has the tables of a chain's transactions.
    pub(super) has_blocks: bool,
}

impl Share<'_> {
    pub(super) fn write(
        &self,
        reader: &mut Reader,
        attempt: &mut Attempt<'_>,
    ) -> Result<(), Error> {
        let (tables, recorded, unread) = (reader.tables()?, reader.history()?, reader.unread()?);
        let content = self.origin.content;
        let exported = |name: &str| {
            let has_changes = content == Content::Changes && !self.is_of_blocks(name);
            format!("{name}{}", if has_changes { "_changes" } else { "" })
        };
        for (name, reason) in &unread {
            attempt.leave_out(exported(name), reason.clone());
        }
        for (name, reason) in reader.ever_incomplete()? {
            attempt.mark_incomplete(exported(&name), reason);
        }
        let is_history = |table: &&TableInfo| {
            let name = table.name().strip_suffix("_history");
            name.is_some_and(|name| recorded.contains_key(name) || unread.contains_key(name))
        };
        for table in tables.iter().filter(|table| !is_history(table)) {
            match content {
                Content::Workflows => {
                    let is_own = self.start == 0 || table.name() != "temporal_settings";
                    let out = attempt.table(table, table.name() == RUNS)?;
                    write_rows(reader, table, |_| is_own, out)?;
                }
                // Any other table is the state's, and would be empty only because none was read.
                Content::Blocks if !self.is_of_blocks(table.name()) => {}
                _ if table.retention() == Retention::Everything => {
                    let column = table.height_column();
                    let is_own = |row: &[Value]| match column.map(|column| &row[column.index()]) {
                        Some(Value::Int(height)) => self.has_height(height.cast_unsigned()),
                        _ => {
                            self.start == 0
                                || content != Content::State
                                || self.is_of_blocks(table.name())
                        }
                    };
                    write_rows(reader, table, is_own, attempt.table(table, false)?)?;
                }
                Content::Changes => {
                    let Some(kept) = recorded.get(table.name()) else {
                        let message = format!("{} has kept no history", table.name());
                        return Err(Error::new(ErrorKind::Export, message));
                    };
                    write_changes(reader, table, kept, self.since(), attempt)?
                }
                _ => write_rows(reader, table, |_| true, attempt.table(table, true)?)?,
            }
        }
        Ok(())
    }

    fn is_of_blocks(&self, table: &str) -> bool {
        self.has_blocks && BLOCK_TABLES.contains(&table)
    }

    /// The first height of the part's changes.
    fn since(&self) -> u64 {
        self.origin.first_height.map_or(0, |first| first + self.start)
    }

    /// Whether it writes the append-only rows of `height`. The part that has read a block does, as it
    /// also has what the state knows of that.
    fn has_height(&self, height: u64) -> bool {
        if let (Some([first, last]), Some(own)) = (self.origin.block_heights, self.blocks)
            && (first..=last).contains(&height)
        {
            return own.ranges().any(|own| own.contains(&height));
        }
        self.start == 0 || self.origin.content == Content::Changes && height >= self.since()
    }
}

fn write_rows(
    reader: &mut Reader,
    table: &TableInfo,
    is_own: impl Fn(&[Value]) -> bool,
    mut out: TableWriter<'_, '_>,
) -> Result<(), Error> {
    reader
        .scan(table, |row| if is_own(&row) { Ok::<_, Error>(out.write(&row)?) } else { Ok(()) })?;
    Ok(out.finish()?)
}

fn write_changes(
    reader: &mut Reader,
    table: &TableInfo,
    kept: &Recorded,
    since: u64,
    attempt: &mut Attempt<'_>,
) -> Result<(), Error> {
    let mut changes = Changes::new(table, since)?;
    let mut out = attempt.table(changes.table(), false)?;
    out.begins_at(kept.since);
    reader.scan(&table.history()?, |version| {
        Ok::<_, Error>(changes.push(version).try_for_each(|row| out.write(&row))?)
    })?;
    if let Some(row) = changes.finish() {
        out.write(&row)?;
    }
    Ok(out.finish()?)
}

//! From the scratch database's tables to a part's.

use rowcast_lake::{Attempt, Changes, Content, Origin, TableWriter};
use rowcast_sql::{Reader, Recorded};
use rowcast_table::{Retention, TableInfo, Value};

use crate::{Error, ErrorKind};

/// The table that has each run once.
pub(super) const RUNS: &str = "temporal_histories";

/// `start` is the part's first unit. Rows that every part has read are written by the one at 0.
pub(super) fn write(
    reader: &mut Reader,
    origin: &Origin,
    start: u64,
    attempt: &mut Attempt<'_>,
) -> Result<(), Error> {
    let (tables, recorded, unread) = (reader.tables()?, reader.history()?, reader.unread()?);
    let suffix = if origin.content == Content::Changes { "_changes" } else { "" };
    for (name, reason) in &unread {
        attempt.leave_out(format!("{name}{suffix}"), reason.clone());
    }
    let since = origin.first_height.map_or(0, |first| first + start);
    let is_history = |table: &&TableInfo| {
        let name = table.name().strip_suffix("_history");
        name.is_some_and(|name| recorded.contains_key(name) || unread.contains_key(name))
    };
    for table in tables.iter().filter(|table| !is_history(table)) {
        let is_append_only = table.retention() == Retention::Everything;
        match origin.content {
            Content::Changes if is_append_only => {
                let column = table.height_column();
                let is_own = |row: &[Value]| match column.map(|column| &row[column.index()]) {
                    Some(Value::Int(height)) => height.cast_unsigned() >= since,
                    _ => true,
                };
                write_rows(reader, table, is_own, attempt.table(table, false)?)?;
            }
            Content::Changes => {
                let Some(kept) = recorded.get(table.name()) else {
                    let message = format!("{} has kept no history", table.name());
                    return Err(Error::new(ErrorKind::Export, message));
                };
                write_changes(reader, table, kept, since, attempt)?
            }
            Content::Workflows => {
                let is_own = start == 0 || table.name() != "temporal_settings";
                write_rows(reader, table, |_| is_own, attempt.table(table, table.name() == RUNS)?)?;
            }
            _ => {
                let is_own = start == 0 || !is_append_only;
                write_rows(reader, table, |_| is_own, attempt.table(table, !is_append_only)?)?;
            }
        }
    }
    Ok(())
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

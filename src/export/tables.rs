//! From the scratch database's tables to a part's.

use rowcast_lake::{Attempt, Changes, Content, Origin};
use rowcast_sql::{Reader, Recorded};
use rowcast_table::{Keeps, TableInfo, Value};

use crate::{Error, ErrorKind};

/// The table that has each run once.
pub(super) const RUNS: &str = "temporal_histories";

/// `start` is the part's first unit. What every part has read is written by the one that begins at 0.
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
        match (origin.content, table.keeps() == Keeps::Everything) {
            (Content::Changes, false) => {
                let Some(kept) = recorded.get(table.name()) else {
                    let message = format!("{} has kept no history", table.name());
                    return Err(Error::new(ErrorKind::Export, message));
                };
                write_changes(reader, table, kept, since, attempt)?
            }
            (Content::Changes, true) => {
                let is_own = |row: &[Value]| !matches!(row[0], Value::Int(height) if height.cast_unsigned() < since);
                write_rows(reader, table, false, is_own, attempt)?;
            }
            (Content::Workflows, _) => {
                let is_own = start == 0 || table.name() != "temporal_settings";
                write_rows(reader, table, table.name() == RUNS, |_| is_own, attempt)?;
            }
            (_, is_record) => {
                write_rows(reader, table, !is_record, |_| start == 0 || !is_record, attempt)?
            }
        }
    }
    Ok(())
}

fn write_rows(
    reader: &mut Reader,
    table: &TableInfo,
    may_have_same_keys: bool,
    is_own: impl Fn(&[Value]) -> bool,
    attempt: &mut Attempt<'_>,
) -> Result<(), Error> {
    let mut out = attempt.table(table, may_have_same_keys)?;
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
    changes.finish().map_or(Ok(()), |row| out.write(&row))?;
    Ok(out.finish()?)
}

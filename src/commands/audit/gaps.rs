//! How far an index can vouch for what its servers hold.

use rowcast_sql::Reader;
use rowcast_temporal::{Connection, Cursor};

use super::each_row;

/// A pass that began longer ago than this vouches for nothing.
const FRESH_SECONDS: i64 = 600;

const HIDDEN: &str = "select count(*) from (
    select 1 from temporal_histories where hidden_payloads > 0 and server_state in ('OPEN', 'CLOSED')
    union all select 1 from temporal_schedules where hidden_payloads > 0) as hiding";

const CANNOT_SEE: [&str; 4] = [
    "namespaces and servers that are not in this index, and what was written after its last pass",
    "workers and clients that still encrypt with an older keyring",
    "payloads outside histories: the last result that a Schedule passes on, and activities or Nexus operations outside workflows",
    "payloads inside one that its keyring does not open, and copies elsewhere: exports, backups, files",
];

pub(super) struct Coverage {
    pub(super) covers: Vec<String>,
    pub(super) gaps: Vec<String>,
    pub(super) cannot_see: Vec<&'static str>,
}

pub(super) fn coverage(reader: &mut Reader) -> anyhow::Result<Coverage> {
    let mut coverage =
        Coverage { covers: Vec::new(), gaps: Vec::new(), cannot_see: CANNOT_SEE.into() };
    let (streams, mut last_deletion) = (reader.streams()?, None);
    each_row(
        reader,
        "select value from temporal_settings where name = 'last_deletion'",
        |[time]| {
            last_deletion = time.parse().ok().map(jiff::Timestamp::as_second);
        },
    )?;
    let now = jiff::Timestamp::now().as_second();
    for (name, stream) in streams.iter().filter(|(name, _)| Connection::is_url(name)) {
        let cursor = Cursor::from_checkpoint(&stream.checkpoint)?;
        let gap = gap(&cursor, now, last_deletion);
        coverage.gaps.extend(gap.map(|gap| format!("{name} {gap}")));
        let passed_at = cursor.passed_at.and_then(|then| jiff::Timestamp::from_second(then).ok());
        coverage.covers.extend(passed_at.map(|time| format!("{name}, as of {time}")));
    }
    if !streams.keys().any(|name| Connection::is_url(name)) {
        coverage.gaps.push("no server has been indexed, and files do not show what a server holds; run `rowcast index temporal://HOST:PORT/NAMESPACE`".to_owned());
    }
    each_row(reader, HIDDEN, |[count]| {
        let gap = format!(
            "runs or Schedules that may have encrypted payloads out of sight, in external storage, in an unknown encoding or inside other data: {count}"
        );
        coverage.gaps.extend((count != "0").then_some(gap));
    })?;
    Ok(coverage)
}

/// Why a namespace may hold payloads that the index has not seen.
fn gap(cursor: &Cursor, now: i64, last_deletion: Option<i64>) -> Option<String> {
    match cursor.passed_at {
        None => Some("has not been indexed to its end; run `rowcast index` on it".to_owned()),
        Some(then) if now - then > FRESH_SECONDS => {
            Some("was last indexed more than ten minutes ago; run `rowcast index` on it".to_owned())
        }
        _ if cursor.query.is_some() => {
            Some("was indexed with a --query, which leaves runs out".to_owned())
        }
        _ if cursor.missing_runs > 0 => Some(format!(
            "has runs that are forgotten, past --retention or unreadable: {}",
            cursor.missing_runs
        )),
        _ if last_deletion >= cursor.swept_at => Some(
            "may have runs that were deleted from the index; run `rowcast index` on it".to_owned(),
        ),
        _ if cursor.schedules_read_at.is_none_or(|then| now - then > FRESH_SECONDS) => {
            Some("has Schedules that could not be read".to_owned())
        }
        _ if cursor.is_archived.is_none() => {
            Some("may archive its runs, but the role may not describe the namespace".to_owned())
        }
        _ if cursor.is_archived == Some(true) => Some(
            "archives its runs, and the archive needs their keys for as long as it is kept"
                .to_owned(),
        ),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_namespace_that_is_known_not_to_archive_is_covered() {
        let mut cursor = Cursor::default();
        (cursor.passed_at, cursor.swept_at, cursor.schedules_read_at) = (Some(5), Some(5), Some(5));
        assert!(gap(&cursor, 10, None).unwrap().starts_with("may archive"));
        cursor.is_archived = Some(true);
        assert!(gap(&cursor, 10, None).unwrap().starts_with("archives"));
        cursor.is_archived = Some(false);
        assert_eq!(gap(&cursor, 10, None), None);
    }
}

//! What may be kept. The sink remembers it, so that a run which names nothing cannot keep more.

use std::time::{Duration, SystemTime};

use rowcast_engine::{Block, Feed};
use rowcast_table::{Timestamp, Value};

use crate::record::store;
use crate::tables::{NamedRow, SETTINGS};
use crate::{Error, Result, Values, stored};

/// The rows of `temporal_settings`.
const VALUES: &str = "values";
const RETENTION: &str = "retention_seconds";

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Policy {
    pub(crate) values: Values,
    retention_seconds: Option<u64>,
}

pub(crate) fn timestamp(time: SystemTime) -> Option<Timestamp> {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Timestamp::from_unix(since.as_secs().try_into().ok()?, since.subsec_nanos().cast_signed()).ok()
}

impl Policy {
    pub(crate) fn read(feed: &mut Feed) -> Result<Policy> {
        let (mut policy, damaged) = (Policy::default(), || Error::newer("temporal_settings"));
        for (_, row) in stored::rows(feed, &SETTINGS, SETTINGS.select(&["value"]))? {
            match (row.text("name"), row.string("value")) {
                (Some(VALUES), Some(value)) => {
                    policy.values = value.parse().map_err(|_| damaged())?
                }
                (Some(RETENTION), Some(value)) if !value.is_empty() => {
                    policy.retention_seconds = Some(value.parse().map_err(|_| damaged())?)
                }
                _ => {}
            }
        }
        Ok(policy)
    }

    pub(crate) fn with(&self, values: Option<&Values>, retention: Option<Duration>) -> Policy {
        let seconds = |period: Duration| (period != Duration::MAX).then_some(period.as_secs());
        Policy {
            values: values.unwrap_or(&self.values).clone(),
            retention_seconds: retention.map_or(self.retention_seconds, seconds),
        }
    }

    pub(crate) fn to_block(&self) -> Block {
        let retention = self.retention_seconds.map(|seconds| seconds.to_string());
        let mut block = Block::new();
        block.set(store::SETTING, VALUES.as_bytes(), self.values.to_string().as_bytes());
        block.set(store::SETTING, RETENTION.as_bytes(), retention.unwrap_or_default().as_bytes());
        block
    }

    /// The time before which runs are not kept.
    pub(crate) fn cutoff(&self) -> Option<Timestamp> {
        timestamp(SystemTime::now().checked_sub(Duration::from_secs(self.retention_seconds?))?)
    }

    /// Whether a row with `stored_values` and `lacks_values` is as this policy would have it.
    pub(crate) fn is_met_by(&self, original: &NamedRow) -> bool {
        *original.get("stored_values") == Value::from(self.values.to_string().as_str())
            && *original.get("lacks_values") != Value::Bool(true)
    }
}

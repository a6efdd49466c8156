use serde::{Deserialize, Serialize};

use crate::{DataConverter, Error, Named, Payloads};

/// What a history records of a local activity, as three named items: `data` as JSON, then `result`
/// and `error` as nested lists, whose members keep their own metadata.
///
/// Temporal's SDKs each record local activities in a form of their own, and do not read this one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalActivityMarker {
    /// Which activity it was.
    pub data: LocalActivity,
    /// What it returned; empty if it failed.
    pub result: Payloads,
    /// The details of its failure; empty if it succeeded.
    pub error: Payloads,
}

/// The `data` of a [`LocalActivityMarker`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LocalActivity {
    /// Its id within the workflow.
    pub activity_id: String,
    /// Its type's name.
    pub activity_type: String,
    /// Which attempt this was, from 1.
    pub attempt: u32,
    /// The workflow's clock when it ended, in RFC 3339.
    pub replay_time: String,
    /// The wait before the next attempt, if there is to be one.
    pub backoff_nanos: Option<u64>,
}

impl LocalActivityMarker {
    /// The three items.
    ///
    /// # Errors
    /// If the converter's codecs fail.
    pub fn encode(self, converter: &DataConverter) -> Result<Payloads, Error> {
        let LocalActivityMarker { data, result, error } = self;
        let items = (Named("data", data), Named("result", result), Named("error", error));
        converter.encode_arguments(&items)
    }

    /// Reads the three items. The members of `result` and `error` stay encoded.
    ///
    /// # Errors
    /// If `items` are not a marker's.
    pub fn decode(converter: &DataConverter, items: &Payloads) -> Result<Self, Error> {
        let (data, result, error) = converter.decode_arguments(items)?;
        Ok(LocalActivityMarker { data, result, error })
    }
}

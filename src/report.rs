//! What a run tells its caller, as it goes and at its end.

use std::collections::BTreeMap;

use rowcast_cosmos::HeightSet;
use rowcast_engine::{Event, Tally};
use rowcast_temporal::Summary;

use crate::{Diagnostic, Error};

/// Something that has just happened.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// A step begins that may take long, such as "Reading" a source.
    Began(&'a str),
    /// The step has read more of an archive.
    Unpacking {
        /// Its bytes so far. They begin again if it must be read a second time.
        read: u64,
        /// Its size, unless it is a pipe.
        total: Option<u64>,
    },
    /// The step has decoded or committed more.
    Engine(Event<'a>),
    /// A follower has caught up, for the first time or after an error.
    CaughtUp,
    /// A follower will try again after this error.
    Retrying(&'a Error),
    /// The user should know this. Each is reported once.
    Warning(&'a Diagnostic),
    /// Something could not be indexed, and the run goes on without it. Each is reported once.
    Problem(&'a Diagnostic),
}

/// What a run did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The entries that it read of chains, change logs and table stores, by stream.
    pub entries: BTreeMap<String, Tally>,
    /// The blocks that the node has and the database lacks, if transactions were not asked for.
    pub unread_blocks: Option<HeightSet>,
    /// Whether an archive has a block store that was not unpacked, as transactions were not asked for.
    pub has_unread_archive_blocks: bool,
    /// What it did to Temporal's histories, if it had any.
    pub histories: Option<Summary>,
    /// The files and runs that could not be indexed.
    pub problems: Vec<Diagnostic>,
    /// What else the user should know.
    pub warnings: Vec<Diagnostic>,
    pub(crate) has_followed: bool,
}

impl Report {
    /// Whether all that it was given is indexed. A follower asks a codec server again, so what
    /// that once failed on does not count against it.
    pub fn is_complete(&self) -> bool {
        let codec_failures = self.histories.as_ref().map_or(0, |runs| runs.codec_failures);
        self.problems.is_empty() && (self.has_followed || codec_failures == 0)
    }

    /// Whether it has nothing to show but problems.
    pub fn is_all_problems(&self) -> bool {
        let runs = self.histories.as_ref().map_or(0, |it| {
            it.added + it.updated + it.unchanged + it.left_out + it.deleted + it.schedules
        });
        !self.problems.is_empty() && self.entries.is_empty() && runs == 0
    }
}

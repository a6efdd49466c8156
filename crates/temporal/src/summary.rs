use rowcast_engine::Diagnostic;

use crate::Remedy;

/// What a source did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Runs that were new.
    pub added: u64,
    /// Runs whose rows were replaced.
    pub updated: u64,
    /// Runs of which the same copy, or a better one, was stored.
    pub unchanged: u64,
    /// Runs that were not indexed, as they are forgotten or past the retention period.
    pub left_out: u64,
    /// Runs whose rows were deleted.
    pub deleted: u64,
    /// Schedules that were written or deleted.
    pub schedules: u64,
    /// The events of the runs that were written.
    pub events: u64,
    /// The payloads that were written with an error in place of a value.
    pub unreadable_payloads: u64,
    /// Runs and Schedules that lack values, as a codec server answered 500 for them.
    pub codec_failures: u64,
    /// Files and runs that could not be indexed, each with its name and the reason.
    pub problems: Vec<Diagnostic<Remedy>>,
    /// What else the user should know.
    pub warnings: Vec<Diagnostic<Remedy>>,
}

impl Summary {
    /// Adds `more` to this.
    pub fn add(&mut self, more: Summary) {
        self.added += more.added;
        self.updated += more.updated;
        self.unchanged += more.unchanged;
        self.left_out += more.left_out;
        self.deleted += more.deleted;
        self.schedules += more.schedules;
        self.events += more.events;
        self.unreadable_payloads += more.unreadable_payloads;
        self.codec_failures += more.codec_failures;
        self.problems.extend(more.problems);
        self.warnings.extend(more.warnings);
    }
}

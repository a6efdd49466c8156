//! Namespace divisions.
//!
//! A listing leaves out whatever has the search attribute `TemporalNamespaceDivision`, unless its
//! query names that attribute. The server hides its own workflows so, and any client may do the same.
//! What is no workflow at all has the number of its kind, its *archetype*, as its division.

use crate::api::generated::workflow::v1::WorkflowExecutionInfo;

const DIVISION: &str = "TemporalNamespaceDivision";

/// Matches everything. The server uses it when it deletes a namespace.
pub(crate) const ANY_DIVISION: &str =
    "TemporalNamespaceDivision IS NULL OR TemporalNamespaceDivision IS NOT NULL";

// The server stores FarmHash's Fingerprint32 of `activity.activity`, `nexusoperation.operation`
// and `scheduler.scheduler`.
const ACTIVITY: &str = "3332429922";
const NEXUS_OPERATION: &str = "131748067";
const SCHEDULE: &str = "403648407";

pub(crate) const SCHEDULER_TYPE: &str = "temporal-sys-scheduler-workflow";
/// Before a Schedule's id, in the id of the workflow that runs it.
pub(crate) const SCHEDULER_PREFIX: &str = "temporal-sys-scheduler:";

/// What an entry of a listing stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Archetype {
    Workflow,
    /// A workflow of the server's own, such as a batch operation.
    SystemWorkflow,
    /// The workflow that runs a Schedule.
    Scheduler,
    /// A Schedule that the server runs without a workflow.
    Schedule,
    Activity,
    NexusOperation,
    Unknown,
}

impl Archetype {
    pub(crate) fn of(entry: &WorkflowExecutionInfo) -> Archetype {
        let attribute =
            entry.search_attributes.as_ref().and_then(|it| it.indexed_fields.get(DIVISION));
        let division = attribute.and_then(|it| serde_json::from_slice::<String>(&it.data).ok());
        let workflow_type = entry.r#type.as_ref().map_or("", |it| &it.name);
        match (workflow_type, division.as_deref()) {
            (_, None) => Archetype::Workflow,
            ("", Some(ACTIVITY)) => Archetype::Activity,
            ("", Some(NEXUS_OPERATION)) => Archetype::NexusOperation,
            ("", Some(SCHEDULE)) => Archetype::Schedule,
            ("", Some(_)) => Archetype::Unknown,
            (SCHEDULER_TYPE, Some(_)) => Archetype::Scheduler,
            (name, Some(_)) if name.starts_with("temporal-sys-") => Archetype::SystemWorkflow,
            (_, Some(_)) => Archetype::Workflow,
        }
    }

    /// Whether an index takes it. The server's own workflows must be asked for by their division.
    pub(super) fn is_indexed(self, query: Option<&str>) -> bool {
        match self {
            Archetype::Workflow => true,
            Archetype::SystemWorkflow | Archetype::Scheduler => {
                query.is_some_and(|query| query.contains(DIVISION))
            }
            _ => false,
        }
    }
}

/// The query for the workflows of any division that meet all of `conditions`.
pub(super) fn workflows<'a>(conditions: impl IntoIterator<Item = &'a str>) -> String {
    let mut query = format!(
        "({DIVISION} IS NULL OR {DIVISION} NOT IN ('{ACTIVITY}', '{NEXUS_OPERATION}', '{SCHEDULE}'))"
    );
    for condition in conditions.into_iter().map(without_order).filter(|it| !it.is_empty()) {
        query.extend([" AND (", condition, ")"]);
    }
    query
}

/// The same for a server that takes no query about divisions, such as one with standard visibility.
/// That takes no parentheses either, so a single condition has none.
pub(super) fn undivided(given: Option<&str>, condition: Option<&str>) -> String {
    match (given, condition) {
        (Some(given), Some(condition)) => format!("({}) AND ({condition})", without_order(given)),
        _ => given.or(condition).unwrap_or_default().to_owned(),
    }
}

/// An `ORDER BY` cannot stand in parentheses, and the order means nothing to an index.
fn without_order(query: &str) -> &str {
    let order = query.to_ascii_lowercase().rfind("order by ");
    order.filter(|&at| !query[at..].contains(['\'', '"'])).map_or(query, |at| &query[..at]).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_keeps_its_meaning_beside_the_divisions() {
        for (given, added) in [
            ("A = 1 OR B = 2", " AND (A = 1 OR B = 2)"),
            ("A = 1 ORDER BY StartTime DESC", " AND (A = 1)"),
            ("A = 'order by post'", " AND (A = 'order by post')"),
            ("order by StartTime", ""),
        ] {
            assert_eq!(workflows([given]), workflows([]) + added);
        }
    }
}

//! The rows of one run.

use rowcast_table::{JsonWriter, Timestamp, Updates};

use super::json::{PayloadMap, written};
use super::operations::{Operations, seconds_between};
use super::payloads::{Contents, path_key};
use super::{Record, markers, state};
use crate::api::{self, APPROXIMATE, HISTORY, Member, RUN_DESCRIPTION, Role, View, same_words};
use crate::history::{Event, Id, events};
use crate::tables::{self, Draft};

/// Of a run that was open when it was last seen, and that its server then deleted.
pub(super) const UNKNOWN_STATUS: &str = "UNKNOWN";

pub(super) fn decode(
    id: &Id,
    record: &Record,
    contents: &mut Contents<'_>,
    original: &mut Draft,
    out: &mut Updates,
) {
    let (mut workflow, mut operations) = (Workflow::new(id), Operations::new(id));
    for event in events(&record.history) {
        let kind = event.kind();
        let place = Place { run: id, event_id: event.id(), kind: &kind, time: event.time() };
        place.scan(event.view, "", event.attributes(), contents, out);
        event_row(id, event, &kind, contents).finish(out);
        workflow.apply(contents, event, &kind);
        operations.apply(contents, event, &kind);
        original.set("last_event_time", event.time());
    }

    let description = View::new(RUN_DESCRIPTION, &record.description);
    for pending in
        description.list("pending_activities").chain(description.list("pending_nexus_operations"))
    {
        if let Some(event_id) = operations.still_open(pending) {
            let time = pending.time("last_attempt_complete_time");
            Place { run: id, event_id, kind: "PENDING", time }.scan(
                pending,
                "pending",
                View::empty(),
                contents,
                out,
            );
            operations.apply_pending(contents, event_id, pending);
        }
    }
    workflow.row.set("pending_task_attempt", description.nonzero("pending_workflow_task.attempt"));

    if record.server_state.as_deref() == Some(state::DELETED)
        && workflow.row.text("status") == Some("RUNNING")
    {
        workflow.row.set("status", UNKNOWN_STATUS);
    }

    operations.finish(out);
    workflow.finish(contents, out);
    let history = contents.storable(View::new(HISTORY, &record.history));
    original.set("size", history.len() as i64).set("history", history);
    original.set(
        "description",
        (!record.description.is_empty()).then(|| contents.storable(description)),
    );
}

/// The event that payloads and failures are filed under.
struct Place<'a> {
    run: &'a Id,
    event_id: i64,
    kind: &'a str,
    time: Option<Timestamp>,
}

impl Place<'_> {
    fn scan(
        &self,
        view: View<'_>,
        root: &str,
        attributes: View<'_>,
        contents: &mut Contents<'_>,
        out: &mut Updates,
    ) {
        // A failure's text may be in a payload that comes after it.
        let mut failures = Vec::new();
        api::visit(view, &mut root.to_owned(), &mut |found, path, is_search_attribute| {
            if found.ty.role == Role::Failure {
                return failures.push((found, path.to_owned()));
            }
            let mut row = tables::PAYLOADS.draft(self.run);
            row.set("event_id", self.event_id);
            locate(&mut row, self.kind, path, is_search_attribute);
            contents.open(found, markers::is_bookkeeping(attributes, path), &mut row);
            row.finish(out);
        });
        for (failure, path) in failures {
            let mut row = tables::FAILURES.draft(self.run);
            row.set("event_id", self.event_id)
                .set("path", path_key(&path))
                .set("event_type", self.kind)
                .set("event_time", self.time);
            contents.describe_failure(failure, &path, &mut row);
            row.finish(out);
        }
    }
}

/// Sets the columns that say where a payload is.
pub(super) fn locate(row: &mut Draft, holder: &str, path: &str, is_search_attribute: bool) {
    let position = path.strip_suffix(']').and_then(|path| path.rsplit_once('['));
    let field = position
        .filter(|(_, digits)| digits.parse::<u32>().is_ok())
        .map_or(path, |(field, _)| field);
    let field = [holder, field.strip_prefix("pending.").unwrap_or(field)].join(".");
    row.set("path", path_key(path))
        .set("field", path_key(&field))
        .set("is_search_attribute", is_search_attribute);
}

fn event_row(run: &Id, event: Event<'_>, kind: &str, contents: &Contents<'_>) -> Draft {
    let has_column = |name: &str| {
        matches!(name, "event_id" | "event_time" | "event_type" | "version" | "task_id")
    };
    let lacks_column = |member: &Member<'_>| match member {
        Member::Known(field, _) => !has_column(field.name),
        Member::Named(name, _) => *name != b"event_type",
        Member::Numbered(number, _) => *number != APPROXIMATE,
    };
    let is_attributes = |member: &Member<'_>| match member {
        Member::Known(field, _) => field.is_attributes(),
        Member::Named(name, _) => {
            same_words(&String::from_utf8_lossy(name), &format!("{kind}_event_attributes"))
        }
        Member::Numbered(..) => false,
    };
    let (mut attributes, mut others) = (None, Vec::new());
    for member in event.view.members().filter(lacks_column) {
        match attributes {
            None if is_attributes(&member) => attributes = Some(member),
            _ => others.push(member),
        }
    }
    let attributes = attributes.map(|member| {
        // Names take about as much as values, and growing the text would cost as much as writing it.
        let mut json = JsonWriter::with_capacity(128 + 2 * event.view.bytes.len());
        contents.item(member, &mut json);
        json.finish()
    });

    let mut row = tables::EVENTS.draft(run);
    row.set("event_id", event.id())
        .set("event_type", kind)
        .set("event_time", event.time())
        .set("version", event.view.int("version"))
        .set("task_id", event.view.int("task_id"))
        .set("attributes", attributes)
        .set(
            "other_fields",
            (!others.is_empty())
                .then(|| written(|json| contents.object(others.iter().copied(), json))),
        );
    row
}

struct Workflow<'a> {
    row: Draft,
    memo: PayloadMap<'a>,
    search_attributes: PayloadMap<'a>,
}

impl<'a> Workflow<'a> {
    fn new(id: &Id) -> Workflow<'a> {
        let mut row = tables::WORKFLOWS.draft(id);
        row.set("status", "RUNNING").set("is_paused", false);
        Workflow { row, memo: PayloadMap::default(), search_attributes: PayloadMap::default() }
    }

    fn apply(&mut self, contents: &Contents<'_>, event: Event<'a>, kind: &str) {
        let (row, attributes) = (self.row.set("event_count", event.id()), event.attributes());
        match (kind, event.closing_status()) {
            ("WORKFLOW_EXECUTION_STARTED", _) if event.id() == 1 => {
                row.set("workflow_type", attributes.text("workflow_type.name"))
                    .set("task_queue", attributes.text("task_queue.name"))
                    .set("start_time", event.time())
                    .set("attempt", attributes.nonzero("attempt"))
                    .set("parent_namespace", attributes.text("parent_workflow_namespace"))
                    .set(
                        "parent_workflow_id",
                        attributes.text("parent_workflow_execution.workflow_id"),
                    )
                    .set("parent_run_id", attributes.text("parent_workflow_execution.run_id"))
                    .set("first_run_id", attributes.text("first_execution_run_id"))
                    .set("previous_run_id", attributes.text("continued_execution_run_id"))
                    .set("input", contents.arguments(attributes.get("input")));
                self.memo = PayloadMap::of(attributes.get("memo"));
                self.search_attributes = PayloadMap::of(attributes.get("search_attributes"));
            }
            (_, Some(status)) => {
                let duration = seconds_between(row.get("start_time"), event.time());
                row.set("status", status)
                    .set("is_paused", false)
                    .set("close_time", event.time())
                    .set("duration_seconds", duration)
                    .set("next_run_id", attributes.text("new_execution_run_id"))
                    .set("termination_reason", attributes.text("reason"))
                    .set("result", contents.result(attributes.get("result")));
                contents.summarise(attributes.get("failure"), row);
            }
            ("WORKFLOW_TASK_FAILED", _) if event.is_reset() => {
                row.set("reset_from_run_id", attributes.text("base_run_id"))
                    .set("reset_event_id", event.id());
            }
            ("WORKFLOW_EXECUTION_PAUSED" | "WORKFLOW_EXECUTION_UNPAUSED", _) => {
                row.set("is_paused", kind == "WORKFLOW_EXECUTION_PAUSED");
            }
            ("UPSERT_WORKFLOW_SEARCH_ATTRIBUTES", _) => {
                self.search_attributes.upsert(attributes.get("search_attributes"))
            }
            ("WORKFLOW_PROPERTIES_MODIFIED" | "WORKFLOW_PROPERTIES_MODIFIED_EXTERNALLY", _) => {
                self.memo.upsert(attributes.get("upserted_memo"));
            }
            _ => {}
        }
    }

    fn finish(mut self, contents: &Contents<'_>, out: &mut Updates) {
        self.row
            .set("memo", contents.map(&self.memo))
            .set("search_attributes", contents.map(&self.search_attributes));
        self.row.finish(out);
    }
}

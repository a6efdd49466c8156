//! The rows of one run.

use rowcast_table::{JsonWriter, Timestamp, Updates};

use super::json::PayloadMap;
use super::markers;
use super::operations::{Operations, seconds_between};
use super::payloads::{Contents, path_key, written};
use crate::api::marks::APPROXIMATE;
use crate::api::{self, HISTORY, Member, RUN_DESCRIPTION, Role, View, same_words};
use crate::history::{Event, Id, events};
use crate::record::{Record, state};
use crate::tables::{self, NamedRow};

/// The status of a run that was open when it was last seen, and that its server then deleted.
pub(super) const UNKNOWN: &str = "UNKNOWN";

pub(super) fn decode(
    id: &Id,
    record: &Record,
    contents: &mut Contents<'_>,
    original: &mut NamedRow,
    out: &mut Updates,
) {
    let (mut workflow, mut operations) = (Workflow::new(id), Operations::new(id));
    for event in events(&record.history) {
        let kind = event.kind();
        let Event { id: event_id, time, .. } = event;
        let place = Place { run: id, event_id, kind: &kind, time, attributes: event.attributes() };
        place.scan(event.view, "", contents, out);
        event_row(id, event, &kind, contents).finish(out);
        workflow.apply(contents, event, &kind);
        operations.apply(contents, event);
        original.set("last_event_time", event.time);
    }

    let description = View::new(RUN_DESCRIPTION, &record.description);
    let lists = ["pending_activities", "pending_nexus_operations"];
    for pending in lists.into_iter().flat_map(|name| description.list(name)) {
        let Some(event_id) = operations.still_open(pending) else { continue };
        let time = pending.time("last_attempt_complete_time");
        let place = Place { run: id, event_id, kind: "PENDING", time, attributes: View::empty() };
        place.scan(pending, "pending", contents, out);
        operations.apply_pending(contents, event_id, pending);
    }
    workflow.row.set("pending_task_attempt", description.nonzero("pending_workflow_task.attempt"));

    let is_deleted = record.server_state.as_deref() == Some(state::DELETED);
    if is_deleted && workflow.row.text("status") == Some("RUNNING") {
        workflow.row.set("status", UNKNOWN);
    }

    operations.finish(out);
    workflow.row.set("memo", contents.map(&workflow.memo));
    workflow.row.set("search_attributes", contents.map(&workflow.search_attributes));
    workflow.row.finish(out);
    let history = contents.storable(View::new(HISTORY, &record.history));
    original.set("size", history.len() as i64).set("history", history);
    if !record.description.is_empty() {
        original.set("description", contents.storable(description));
    }
}

/// The event that payloads and failures are filed under.
struct Place<'a> {
    run: &'a Id,
    event_id: i64,
    kind: &'a str,
    time: Option<Timestamp>,
    attributes: View<'a>,
}

impl Place<'_> {
    fn scan(&self, view: View<'_>, root: &str, contents: &mut Contents<'_>, out: &mut Updates) {
        // A failure's text may be in a payload that comes after it.
        let mut failures = Vec::new();
        api::visit(view, root, |found, path, is_search_attribute| {
            if found.ty.role == Role::Failure {
                return failures.push((found, path.to_owned()));
            }
            let mut row = tables::PAYLOADS.row(self.run);
            row.set("event_id", self.event_id);
            locate(&mut row, self.kind, path, is_search_attribute);
            contents.open(found, markers::is_bookkeeping(self.attributes, path), &mut row);
            row.finish(out);
        });
        for (failure, path) in failures {
            let mut row = tables::FAILURES.row(self.run);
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
pub(super) fn locate(row: &mut NamedRow, holder: &str, path: &str, is_search_attribute: bool) {
    let field = match path.strip_suffix(']').and_then(|path| path.rsplit_once('[')) {
        Some((field, position)) if position.parse::<u32>().is_ok() => field,
        _ => path,
    };
    let field = [holder, field.strip_prefix("pending.").unwrap_or(field)].join(".");
    row.set("path", path_key(path))
        .set("field", path_key(&field))
        .set("is_search_attribute", is_search_attribute);
}

fn event_row(run: &Id, event: Event<'_>, kind: &str, contents: &Contents<'_>) -> NamedRow {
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

    let mut row = tables::EVENTS.row(run);
    row.set("event_id", event.id)
        .set("event_type", kind)
        .set("event_time", event.time)
        .set("version", event.view.int("version"))
        .set("task_id", event.view.int("task_id"))
        .set("attributes", attributes);
    if !others.is_empty() {
        row.set("other_fields", written(|json| contents.object(others.into_iter(), json)));
    }
    row
}

struct Workflow<'a> {
    row: NamedRow,
    memo: PayloadMap<'a>,
    search_attributes: PayloadMap<'a>,
}

impl<'a> Workflow<'a> {
    fn new(id: &Id) -> Workflow<'a> {
        let mut row = tables::WORKFLOWS.row(id);
        row.set("status", "RUNNING").set("is_paused", false);
        Workflow { row, memo: PayloadMap::default(), search_attributes: PayloadMap::default() }
    }

    fn apply(&mut self, contents: &Contents<'_>, event: Event<'a>, kind: &str) {
        let (row, attributes) = (self.row.set("event_count", event.id), event.attributes());
        match (kind, event.closing_status()) {
            ("WORKFLOW_EXECUTION_STARTED", _) if event.id == 1 => {
                let parent = attributes.get("parent_workflow_execution").unwrap_or(View::empty());
                row.set("workflow_type", attributes.text("workflow_type.name"))
                    .set("task_queue", attributes.text("task_queue.name"))
                    .set("start_time", event.time)
                    .set("attempt", attributes.nonzero("attempt"))
                    .set("parent_namespace", attributes.text("parent_workflow_namespace"))
                    .set("parent_workflow_id", parent.text("workflow_id"))
                    .set("parent_run_id", parent.text("run_id"))
                    .set("first_run_id", attributes.text("first_execution_run_id"))
                    .set("previous_run_id", attributes.text("continued_execution_run_id"))
                    .set("input", contents.arguments(attributes.get("input")));
                self.memo = PayloadMap::of(attributes.get("memo"));
                self.search_attributes = PayloadMap::of(attributes.get("search_attributes"));
            }
            (_, Some(status)) => {
                let duration = seconds_between(row.get("start_time"), event.time);
                row.set("status", status)
                    .set("is_paused", false)
                    .set("close_time", event.time)
                    .set("duration_seconds", duration)
                    .set("next_run_id", attributes.text("new_execution_run_id"))
                    .set("termination_reason", attributes.text("reason"))
                    .set("result", contents.result(attributes.get("result")));
                contents.summarise(attributes.get("failure"), row);
            }
            ("WORKFLOW_TASK_FAILED", _) if event.is_reset() => {
                row.set("reset_from_run_id", attributes.text("base_run_id"))
                    .set("reset_event_id", event.id);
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
}

//! What a run does over several events. The first event makes the row, and later ones patch it.

use std::collections::{BTreeMap, HashMap};

use rowcast_table::{TableId, Text, Timestamp, Updates, Value};

use super::markers;
use super::payloads::Contents;
use crate::api::View;
use crate::history::{Event, Id};
use crate::tables::{ACTIVITIES, CHILDREN, NEXUS_OPERATIONS, SIGNALS, TIMERS, UPDATES};
use crate::tables::{NamedRow, Table};

pub(super) struct Operations<'a> {
    run: &'a Id,
    /// By table, and by the id of the first event.
    rows: BTreeMap<(TableId, i64), NamedRow>,
    /// The first event of the latest activity and update with each id.
    activities: HashMap<&'a [u8], i64>,
    updates: HashMap<&'a [u8], i64>,
}

pub(super) fn seconds_between(start: &Value, end: Option<Timestamp>) -> Option<f64> {
    let Value::Time(start) = start else { return None };
    let [start, end] = [start.to_unix(), end?.to_unix()];
    let nanos = i128::from(end.0 - start.0) * 1_000_000_000 + i128::from(end.1 - start.1);
    Some(nanos as f64 / 1e9)
}

fn variant(view: View<'_>, path: &str) -> Option<Text> {
    view.variant(path).map(|name| (*name).into())
}

fn close(row: &mut NamedRow, event: Event<'_>, status: &str, since: &str) {
    let duration = seconds_between(row.get(since), event.time);
    row.set("status", status)
        .set("close_time", event.time)
        .set("close_event_id", event.id)
        .set("duration_seconds", duration);
}

fn conclude(contents: &Contents<'_>, row: &mut NamedRow, event: Event<'_>, status: &str) {
    close(row, event, status, "scheduled_time");
    row.set("result", contents.result(event.attributes().get("result")));
    contents.summarise(event.attributes().get("failure"), row);
}

impl<'a> Operations<'a> {
    pub(super) fn new(run: &'a Id) -> Operations<'a> {
        let (activities, updates) = Default::default();
        Operations { run, rows: BTreeMap::new(), activities, updates }
    }

    fn add(&mut self, table: &Table, event: Event<'_>) -> &mut NamedRow {
        let row = self.rows.entry((table.id(), event.id));
        row.or_insert_with(|| table.row(self.run)).set("event_id", event.id)
    }

    fn schedule(&mut self, table: &Table, event: Event<'_>) -> &mut NamedRow {
        self.add(table, event).set("status", "SCHEDULED").set("scheduled_time", event.time)
    }

    /// An event that points at nothing has only its row in the table of events.
    pub(super) fn apply(&mut self, contents: &Contents<'_>, event: Event<'a>) -> Option<()> {
        let kind = &*event.kind();
        let attributes = event.attributes();
        if let Some(step) = kind.strip_prefix("ACTIVITY_TASK_") {
            self.activity(contents, event, step)
        } else if let Some(step) = kind.strip_prefix("TIMER_") {
            self.timer(event, step)
        } else if let Some(step) = kind.strip_prefix("WORKFLOW_EXECUTION_UPDATE_") {
            self.update(contents, event, step)
        } else if let Some(step) = kind.strip_prefix("START_CHILD_WORKFLOW_EXECUTION_") {
            self.child(contents, event, if step == "FAILED" { "START_FAILED" } else { step })
        } else if let Some(step) = kind.strip_prefix("CHILD_WORKFLOW_EXECUTION_") {
            self.child(contents, event, step)
        } else if let Some(step) = kind.strip_prefix("NEXUS_OPERATION_") {
            self.nexus(contents, event, step)
        } else if kind == "MARKER_RECORDED" && markers::is_local_activity(attributes) {
            let row = self.add(&ACTIVITIES, event);
            row.set("close_time", event.time).set("close_event_id", event.id);
            markers::describe(contents, attributes, row);
            Some(())
        } else if kind == "WORKFLOW_EXECUTION_SIGNALED" {
            let sender = attributes.get("external_workflow_execution").unwrap_or(View::empty());
            self.add(&SIGNALS, event)
                .set("signal_name", attributes.text("signal_name"))
                .set("event_time", event.time)
                .set("identity", attributes.text("identity"))
                .set("sender_workflow_id", sender.text("workflow_id"))
                .set("sender_run_id", sender.text("run_id"))
                .set("input", contents.arguments(attributes.get("input")));
            Some(())
        } else {
            None
        }
    }

    fn activity(&mut self, contents: &Contents<'_>, event: Event<'a>, step: &str) -> Option<()> {
        let attributes = event.attributes();
        if step == "SCHEDULED" {
            self.activities.insert(attributes.bytes_at("activity_id"), event.id);
            self.schedule(&ACTIVITIES, event)
                .set("activity_id", attributes.text("activity_id"))
                .set("activity_type", attributes.text("activity_type.name"))
                .set("is_local", false)
                .set("task_queue", attributes.text("task_queue.name"))
                .set("input", contents.arguments(attributes.get("input")));
            return Some(());
        }
        let row = self.rows.get_mut(&(ACTIVITIES.id(), attributes.int("scheduled_event_id")))?;
        match step {
            "STARTED" => {
                let last_failure = contents.failure_message(attributes.get("last_failure"));
                row.set("status", step)
                    .set("start_time", event.time)
                    .set("attempt", attributes.nonzero("attempt"))
                    .set("worker", attributes.text("identity"))
                    .set("last_failure_message", last_failure);
            }
            "COMPLETED" | "FAILED" | "TIMED_OUT" | "CANCELED" => {
                conclude(contents, row, event, step);
                let last_attempt = seconds_between(row.get("start_time"), event.time);
                row.set("last_attempt_seconds", last_attempt)
                    .set("retry_state", variant(attributes, "retry_state"));
            }
            _ => {}
        }
        Some(())
    }

    fn timer(&mut self, event: Event<'_>, step: &str) -> Option<()> {
        let attributes = event.attributes();
        if step == "STARTED" {
            let timeout = attributes.get("start_to_fire_timeout");
            self.add(&TIMERS, event)
                .set("status", step)
                .set("timer_id", attributes.text("timer_id"))
                .set("timeout_seconds", timeout.map(|timeout| timeout.nanos() as f64 / 1e9))
                .set("start_time", event.time);
        } else if matches!(step, "FIRED" | "CANCELED") {
            let row = self.rows.get_mut(&(TIMERS.id(), attributes.int("started_event_id")))?;
            close(row, event, step, "start_time");
        }
        Some(())
    }

    /// An update that a reset carried over is admitted first, and then accepted without its request.
    fn update(&mut self, contents: &Contents<'_>, event: Event<'a>, step: &str) -> Option<()> {
        let attributes = event.attributes();
        let names = ["request", "accepted_request", "rejected_request"];
        let request = names.into_iter().find_map(|name| attributes.get(name));
        let id = match request.unwrap_or(attributes).bytes_at("meta.update_id") {
            [] => attributes.bytes_at("protocol_instance_id"),
            id => id,
        };
        let known = if id.is_empty() { None } else { self.updates.get(id).copied() };
        let mut firsts = known.into_iter().chain(attributes.nonzero("accepted_event_id"));
        let first = firsts.find(|first| self.is_open(&UPDATES, *first));
        let row = match first {
            Some(first) => self.rows.get_mut(&(UPDATES.id(), first))?,
            None if matches!(step, "ADMITTED" | "ACCEPTED" | "REJECTED" | "COMPLETED") => {
                self.updates.insert(id, event.id);
                self.schedule(&UPDATES, event).set("update_id", Text::from_bytes(id))
            }
            None => return None,
        };
        if let Some(request) = request.filter(|request| request.get("input").is_some()) {
            row.set("update_name", request.text("input.name"))
                .set("identity", request.text("meta.identity"))
                .set("input", contents.arguments(request.get("input.args")));
        }
        match step {
            "ADMITTED" => _ = row.set("status", step),
            "ACCEPTED" => _ = row.set("status", step).set("start_time", event.time),
            "REJECTED" => conclude(contents, row, event, step),
            "COMPLETED" => {
                let failure = attributes.get("outcome.failure");
                let status = if failure.is_some() { "FAILED" } else { step };
                close(row, event, status, "scheduled_time");
                row.set("result", contents.result(attributes.get("outcome.success")));
                contents.summarise(failure, row);
            }
            _ => {}
        }
        Some(())
    }

    fn child(&mut self, contents: &Contents<'_>, event: Event<'_>, step: &str) -> Option<()> {
        let attributes = event.attributes();
        if step == "INITIATED" {
            let namespace = attributes.text("namespace").or(self.run.parts().first().cloned());
            self.schedule(&CHILDREN, event)
                .set("child_namespace", namespace)
                .set("child_workflow_id", attributes.text("workflow_id"))
                .set("workflow_type", attributes.text("workflow_type.name"))
                .set("task_queue", attributes.text("task_queue.name"))
                .set("input", contents.arguments(attributes.get("input")));
            return Some(());
        }
        let row = self.rows.get_mut(&(CHILDREN.id(), attributes.int("initiated_event_id")))?;
        match step {
            "STARTED" => {
                row.set("status", step)
                    .set("start_time", event.time)
                    .set("child_run_id", attributes.text("workflow_execution.run_id"));
            }
            "START_FAILED" => {
                conclude(contents, row, event, step);
                row.set("failure_type", variant(attributes, "cause"));
            }
            "COMPLETED" | "FAILED" | "TIMED_OUT" | "CANCELED" | "TERMINATED" => {
                conclude(contents, row, event, step)
            }
            _ => {}
        }
        Some(())
    }

    fn nexus(&mut self, contents: &Contents<'_>, event: Event<'_>, step: &str) -> Option<()> {
        let attributes = event.attributes();
        if step == "SCHEDULED" {
            self.schedule(&NEXUS_OPERATIONS, event)
                .set("endpoint", attributes.text("endpoint"))
                .set("service", attributes.text("service"))
                .set("operation", attributes.text("operation"))
                .set("input", contents.arguments(attributes.get("input")));
            return Some(());
        }
        let row =
            self.rows.get_mut(&(NEXUS_OPERATIONS.id(), attributes.int("scheduled_event_id")))?;
        match step {
            "STARTED" => _ = row.set("status", step).set("start_time", event.time),
            "COMPLETED" | "FAILED" | "TIMED_OUT" | "CANCELED" => {
                conclude(contents, row, event, step)
            }
            _ => {}
        }
        Some(())
    }

    /// The first event of the activity or Nexus operation that the server describes as `pending`,
    /// unless the history, which was read later, has its end.
    pub(super) fn still_open(&self, pending: View<'_>) -> Option<i64> {
        let (table, first) = match pending.nonzero("scheduled_event_id") {
            Some(first) => (&NEXUS_OPERATIONS, first),
            None => (&ACTIVITIES, *self.activities.get(pending.bytes_at("activity_id"))?),
        };
        self.is_open(table, first).then_some(first)
    }

    fn is_open(&self, table: &Table, first: i64) -> bool {
        self.rows.get(&(table.id(), first)).is_some_and(|row| row.int("close_event_id") == 0)
    }

    /// A history shows nothing of an activity's attempts until the last one ends.
    pub(super) fn apply_pending(&mut self, contents: &Contents<'_>, first: i64, pending: View<'_>) {
        if let Some(row) = self.rows.get_mut(&(NEXUS_OPERATIONS.id(), first)) {
            let failure = contents.failure_message(pending.get("last_attempt_failure"));
            row.set("pending_attempt", pending.nonzero("attempt"))
                .set("last_failure_message", failure);
        } else if let Some(row) = self.rows.get_mut(&(ACTIVITIES.id(), first)) {
            let heartbeat = pending.get("heartbeat_details");
            row.set("status", variant(pending, "state").unwrap_or("SCHEDULED".into()))
                .set("attempt", pending.nonzero("attempt"))
                .set("start_time", pending.time("last_started_time"))
                .set("worker", pending.text("last_worker_identity"))
                .set("last_failure_message", contents.failure_message(pending.get("last_failure")))
                .set("next_attempt_time", pending.time("next_attempt_schedule_time"))
                .set("last_heartbeat_time", pending.time("last_heartbeat_time"))
                .set("heartbeat_details", heartbeat.and_then(|_| contents.arguments(heartbeat)));
        }
    }

    pub(super) fn finish(self, out: &mut Updates) {
        self.rows.into_values().for_each(|row| row.finish(out));
    }
}

//! Reading all the payloads of one thing on a server.

use bytes::Bytes;
use rowcast_payload::encoding;
use rowcast_proto::wire::{self, Wire};

use super::report::{Holder, HolderKind, Obstacle};
use crate::api::generated::common::v1::WorkflowExecution;
use crate::api::generated::workflowservice::v1 as service;
use crate::api::{CallError, HISTORY, RUN_DESCRIPTION, SCHEDULE_DESCRIPTION, View};
use crate::server::division::{SCHEDULER_PREFIX, SCHEDULER_TYPE};
use crate::server::namespace::Namespace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Run,
    Schedule,
    Activity,
    NexusOperation,
    Unknown,
}

/// When a workflow task was started, in nanoseconds, which tells it from the next.
type TaskStart = i128;

pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) id: String,
    pub(super) run_id: String,
    /// The workflow task that was under way when it was first looked at.
    pub(super) awaited_task: Option<TaskStart>,
}

pub(super) enum Reading {
    Content {
        kind: HolderKind,
        parts: Vec<Bytes>,
        obstacle: Option<Obstacle>,
    },
    /// The server buffers events while a workflow task is under way, and writes them to the history
    /// when it ends.
    Busy(TaskStart),
    Unknown,
}

impl Item {
    pub(super) fn new(kind: Kind, id: &str, run_id: &str) -> Item {
        Item { kind, id: id.to_owned(), run_id: run_id.to_owned(), awaited_task: None }
    }

    pub(super) fn holder(&self, kind: HolderKind, namespace: &str) -> Holder {
        let (id, run_id) = (self.id.clone(), self.run_id.clone());
        Holder { kind, namespace: namespace.to_owned(), id, run_id }
    }

    fn execution(&self) -> WorkflowExecution {
        WorkflowExecution { workflow_id: self.id.clone(), run_id: self.run_id.clone() }
    }
}

impl Namespace {
    /// Its description, with every optional part.
    pub(super) fn describe_item(&self, item: &Item) -> Result<Bytes, CallError> {
        let (namespace, id, run_id) = (self.name(), item.id.clone(), item.run_id.clone());
        match item.kind {
            Kind::Run | Kind::Unknown => self.describe_run(item.execution()).map(Bytes::from),
            Kind::Schedule => self.describe_schedule(id).map(Bytes::from),
            Kind::Activity => {
                let request = service::DescribeActivityExecutionRequest {
                    namespace,
                    activity_id: id,
                    run_id,
                    include_input: true,
                    include_outcome: true,
                    include_heartbeat_details: true,
                    include_last_failure: true,
                    long_poll_token: Vec::new(),
                };
                self.client.call_raw("DescribeActivityExecution", &request)
            }
            Kind::NexusOperation => {
                let request = service::DescribeNexusOperationExecutionRequest {
                    namespace,
                    operation_id: id,
                    run_id,
                    include_input: true,
                    include_outcome: true,
                    long_poll_token: Vec::new(),
                };
                self.client.call_raw("DescribeNexusOperationExecution", &request)
            }
        }
    }

    pub(super) fn read_item(&self, item: &Item, may_wait: bool) -> Result<Reading, CallError> {
        let kind = match item.kind {
            Kind::Run => return self.read_run(item, may_wait),
            Kind::Schedule => return self.read_schedule(item, may_wait),
            Kind::Unknown => return Ok(Reading::Unknown),
            Kind::Activity => HolderKind::Activity,
            Kind::NexusOperation => HolderKind::NexusOperation,
        };
        Ok(Reading::Content { kind, parts: vec![self.describe_item(item)?], obstacle: None })
    }

    /// The description is read first, so a payload that leaves it meanwhile is found in the history.
    fn read_run(&self, item: &Item, may_wait: bool) -> Result<Reading, CallError> {
        let description = self.describe_item(item)?;
        let run = View::new(RUN_DESCRIPTION, &description);
        let obstacle = match blocking_task(run, item) {
            Some(task) if may_wait => return Ok(Reading::Busy(task)),
            task => task.map(|_| Obstacle::BufferedEvents),
        };
        let kind = if is_closed(run) { HolderKind::ClosedRun } else { HolderKind::OpenRun };
        let history = self.history(item.execution())?;
        Ok(Reading::Content { kind, parts: vec![description, history.into()], obstacle })
    }

    /// A Schedule passes its last result and failure on to its next run, and its description shows
    /// neither.
    fn read_schedule(&self, item: &Item, may_wait: bool) -> Result<Reading, CallError> {
        let mut parts = vec![self.describe_item(item)?];
        let workflow_id = format!("{SCHEDULER_PREFIX}{}", item.id);
        let current = WorkflowExecution { workflow_id, run_id: String::new() };
        let description = match self.describe_run(current) {
            Err(CallError::NotFound(_)) => Vec::new(),
            described => described?,
        };
        let run = View::new(RUN_DESCRIPTION, &description);
        let workflow_type = run.bytes_at("workflow_execution_info.type.name");
        let obstacle = if workflow_type == SCHEDULER_TYPE.as_bytes() && !is_closed(run) {
            let obstacle = match blocking_task(run, item) {
                Some(task) if may_wait => return Ok(Reading::Busy(task)),
                task => task.map(|_| Obstacle::BufferedEvents),
            };
            let execution = execution_at(run, "workflow_execution_info.execution");
            parts.extend(scheduler_state(&self.history(execution)?.into()));
            obstacle
        } else {
            let is_seen = self.has_last_result(View::new(SCHEDULE_DESCRIPTION, &parts[0]))?;
            (!is_seen).then_some(Obstacle::LastResult)
        };
        Ok(Reading::Content { kind: HolderKind::Schedule, parts, obstacle })
    }

    /// Whether the survey sees the last result of a Schedule that has no workflow. That is a copy from
    /// the last run that completed or a later one, so it is seen while the server has those runs.
    fn has_last_result(&self, schedule: View<'_>) -> Result<bool, CallError> {
        let actions: Vec<View<'_>> = schedule.list("info.recent_actions").collect();
        let has_completed = |action: &View<'_>| {
            action.variant("start_workflow_status").is_some_and(|it| it == "COMPLETED")
        };
        let first = match actions.iter().rposition(has_completed) {
            Some(last_completed) => last_completed,
            None if schedule.int("info.action_count") <= actions.len() as i64 => 0,
            None => return Ok(false),
        };
        for action in &actions[first..] {
            match self.describe_run(execution_at(*action, "start_workflow_result")) {
                Err(CallError::NotFound(_)) => return Ok(false),
                described => drop(described?),
            }
        }
        Ok(true)
    }
}

fn is_closed(run: View<'_>) -> bool {
    run.time("workflow_execution_info.close_time").is_some()
}

fn execution_at(message: View<'_>, path: &str) -> WorkflowExecution {
    let execution = message.get(path).unwrap_or(View::empty());
    let text = |name: &str| String::from_utf8_lossy(execution.bytes_at(name)).into_owned();
    WorkflowExecution { workflow_id: text("workflow_id"), run_id: text("run_id") }
}

/// The workflow task behind which events from before the survey may be buffered.
fn blocking_task(run: View<'_>, item: &Item) -> Option<TaskStart> {
    if is_closed(run) || run.variant("pending_workflow_task.state")? != "STARTED" {
        return None;
    }
    let started = run.get("pending_workflow_task.started_time").map_or(0, View::nanos);
    item.awaited_task.is_none_or(|awaited| awaited == started).then_some(started)
}

/// A scheduler's history without the Schedule's definitions, of which only the described one is used.
/// They are in its `update` signals, and in field 1 of the `StartScheduleArgs` that it starts with.
fn scheduler_state(history: &Bytes) -> Vec<Bytes> {
    let mut parts = Vec::new();
    for event in View::new(HISTORY, history).list("events") {
        if event.bytes_at("workflow_execution_signaled_event_attributes.signal_name") == b"update" {
            continue;
        }
        let input = event.list("workflow_execution_started_event_attributes.input.payloads").next();
        let is_binary =
            |it: &View<'_>| it.metadata("encoding") == Some(encoding::PROTOBUF.as_bytes());
        let Some(arguments) = input.filter(is_binary) else {
            parts.push(history.slice_ref(event.bytes));
            continue;
        };
        for field in wire::fields(arguments.bytes_at("data")) {
            if let Ok((2.., Wire::Bytes(part))) = field {
                parts.push(history.slice_ref(part));
            }
        }
    }
    parts
}

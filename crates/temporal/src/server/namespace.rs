//! What is asked of a server about one namespace.

use bytes::Bytes;
use rowcast_payload::DataBlob;
use rowcast_table::{DecodeError, Text, Timestamp};
use sha2::{Digest, Sha256};

use super::division::{self, Archetype};
use crate::api::generated::common::v1::WorkflowExecution;
use crate::api::generated::enums::v1::EncodingType;
use crate::api::generated::workflow::v1::WorkflowExecutionInfo;
use crate::api::generated::workflowservice::v1 as service;
use crate::api::{self, CallError, Client, Code, Message, View, write};
use crate::api::{RUN_DESCRIPTION, SCHEDULE_DESCRIPTION};
use crate::history::{Events, Id, events};
use crate::record::{Record, Subject, state};

const LISTING_PAGE: i32 = 1000;
const HISTORY_PAGE: i32 = 256;
/// Ten times what Temporal allows by default.
const MAX_HISTORY_BYTES: usize = 512 << 20;

#[derive(Clone)]
pub(crate) struct Namespace {
    pub(crate) client: Client,
}

/// A run with its close time, or why it cannot be indexed.
pub(super) type Listed = Result<(Id, Option<Timestamp>), DecodeError>;

/// One page and the token of the next, or why there is none.
pub(crate) type Page<T> = Result<(Vec<T>, Vec<u8>), CallError>;

/// A `GetWorkflowExecutionHistoryResponse` whose events stay bytes, to keep their unknown fields.
#[derive(prost::Message)]
struct HistoryPage {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    history: Vec<Bytes>,
    #[prost(message, repeated, tag = "2")]
    raw_history: Vec<DataBlob>,
    #[prost(bytes = "vec", tag = "3")]
    next_page_token: Vec<u8>,
}

/// The pages that `fetch` gives for each token in turn. An error ends them.
pub(crate) fn pages<T>(
    mut fetch: impl FnMut(Vec<u8>) -> Page<T>,
) -> impl Iterator<Item = Result<Vec<T>, CallError>> {
    let mut next_token = Some(Vec::new());
    std::iter::from_fn(move || {
        let token = next_token.take()?;
        Some(fetch(token.clone()).and_then(|(items, next)| {
            check_progress(&token, &next)?;
            next_token = (!next.is_empty()).then_some(next);
            Ok(items)
        }))
    })
}

pub(crate) fn all_pages<T>(fetch: impl FnMut(Vec<u8>) -> Page<T>) -> Result<Vec<T>, CallError> {
    Ok(pages(fetch).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// A server that gives back the token that it was sent would be asked for ever.
fn check_progress(token: &[u8], next: &[u8]) -> Result<(), DecodeError> {
    let is_stuck = token == next && !next.is_empty();
    if is_stuck { Err(DecodeError::new("it names the same page again")) } else { Ok(()) }
}

pub(crate) fn canonical(ty: &'static Message, reply: &[u8]) -> Result<Vec<u8>, CallError> {
    let mut out = Vec::new();
    api::canonical(ty, reply, &mut out)?;
    Ok(out)
}

impl Namespace {
    pub(crate) fn name(&self) -> String {
        self.client.connection().namespace.clone()
    }

    pub(crate) fn address(&self) -> &str {
        &self.client.connection().address
    }

    pub(crate) fn url(&self) -> String {
        self.client.connection().to_string()
    }

    fn id(&self, parts: &[&str]) -> Result<Id, DecodeError> {
        Id::new([&*self.name()].iter().chain(parts).map(|part| Text::from(*part)))
    }

    pub(crate) fn describe(&self) -> Result<service::DescribeNamespaceResponse, CallError> {
        let request =
            service::DescribeNamespaceRequest { namespace: self.name(), ..Default::default() };
        self.client.call("DescribeNamespace", &request)
    }

    /// Calls a listing's `method`. Those of runs, Schedules, activities and Nexus operations have
    /// requests with the same fields.
    pub(crate) fn list<R: prost::Message + Default>(
        &self,
        method: &str,
        query: &str,
        next_page_token: Vec<u8>,
    ) -> Result<R, CallError> {
        let request = service::ListWorkflowExecutionsRequest {
            namespace: self.name(),
            page_size: LISTING_PAGE,
            next_page_token,
            query: query.to_owned(),
        };
        self.client.call(method, &request)
    }

    pub(crate) fn executions(&self, query: &str, token: Vec<u8>) -> Page<WorkflowExecutionInfo> {
        let page: service::ListWorkflowExecutionsResponse =
            self.list("ListWorkflowExecutions", query, token)?;
        Ok((page.executions, page.next_page_token))
    }

    /// The runs to index: those that match the connection's query, and `condition` if there is one.
    pub(super) fn list_runs(&self, condition: Option<&str>, token: Vec<u8>) -> Page<Listed> {
        let given = self.client.connection().query.as_deref();
        let query = division::workflows(given.into_iter().chain(condition));
        let (mut entries, next) = match self.executions(&query, token.clone()) {
            Err(CallError::Denied(Code::InvalidArgument, _)) => {
                self.executions(&division::undivided(given, condition), token)?
            }
            page => page?,
        };
        entries.retain(|entry| Archetype::of(entry).is_indexed(given));
        let listed = entries.into_iter().map(|info| {
            let WorkflowExecution { workflow_id, run_id } = info.execution.unwrap_or_default();
            let id = self.id(&[&workflow_id, &run_id]);
            let id = id.map_err(|error| error.within(format_args!("run {run_id:.40}")))?;
            let closed = info.close_time.filter(|time| time.seconds > 0);
            Ok((id, closed.and_then(|time| Timestamp::from_unix(time.seconds, time.nanos).ok())))
        });
        Ok((listed.collect(), next))
    }

    pub(crate) fn list_schedules(&self, token: Vec<u8>) -> Page<Id> {
        let reply: service::ListSchedulesResponse = self.list("ListSchedules", "", token)?;
        let ids = reply.schedules.iter().map(|entry| self.id(&[&entry.schedule_id]));
        Ok((ids.collect::<Result<_, _>>()?, reply.next_page_token))
    }

    fn record(&self, server_state: &str, revision: Option<String>) -> Record {
        let (server, state) = (self.address().to_owned(), server_state.to_owned());
        Record { server: Some(server), server_state: Some(state), revision, ..Record::default() }
    }

    /// In its canonical form.
    pub(crate) fn describe_schedule(&self, schedule_id: String) -> Result<Vec<u8>, CallError> {
        let request = service::DescribeScheduleRequest { namespace: self.name(), schedule_id };
        canonical(SCHEDULE_DESCRIPTION, &self.client.call_raw("DescribeSchedule", &request)?)
    }

    /// In its canonical form.
    pub(crate) fn describe_run(&self, run: WorkflowExecution) -> Result<Vec<u8>, CallError> {
        let (namespace, execution) = (self.name(), Some(run));
        let request = service::DescribeWorkflowExecutionRequest { namespace, execution };
        canonical(RUN_DESCRIPTION, &self.client.call_raw("DescribeWorkflowExecution", &request)?)
    }

    pub(super) fn schedule(&self, id: &Id) -> Result<Record, CallError> {
        let description = self.describe_schedule(id.part(1))?;
        let revision = revision(View::new(SCHEDULE_DESCRIPTION, &description), &[]);
        let subject = Subject::Schedule.into();
        Ok(Record { subject, description, ..self.record(state::OPEN, Some(revision)) })
    }

    /// An open run's record without its history.
    pub(super) fn open_run(&self, id: &Id) -> Result<Record, CallError> {
        let reply = self.describe_run(execution(id))?;
        let reply = View::new(RUN_DESCRIPTION, &reply);

        let mut description = Vec::new();
        let pending = ["pending_activities", "pending_workflow_task", "pending_nexus_operations"];
        for field in pending.into_iter().filter_map(|name| RUN_DESCRIPTION.by_name(name)) {
            // The server gives them in no fixed order.
            let mut items: Vec<&[u8]> = reply.list(field.name).map(|item| item.bytes).collect();
            items.sort_unstable();
            for item in items {
                write::bytes(&mut description, field.number, item);
            }
        }
        let info = reply.get("workflow_execution_info").unwrap_or(View::empty());
        let progress = [info.int("history_length"), info.int("status")];
        let revision = revision(View::new(RUN_DESCRIPTION, &description), &progress);
        Ok(Record { description, ..self.record(state::OPEN, Some(revision)) })
    }

    /// Completes `open`, which was asked for first, so that a change in between shows next time.
    pub(super) fn with_history(&self, id: &Id, open: Option<Record>) -> Result<Record, CallError> {
        let history = self.history(execution(id))?;
        let record = match events(&history).last().and_then(|last| last.closing_status()) {
            Some(_) => self.record(state::CLOSED, None),
            None => open.unwrap_or_else(|| self.record(state::OPEN, None)),
        };
        Ok(Record { history, ..record })
    }

    pub(crate) fn history(&self, execution: WorkflowExecution) -> Result<Vec<u8>, CallError> {
        let mut request = service::GetWorkflowExecutionHistoryRequest {
            namespace: self.name(),
            execution: Some(execution),
            maximum_page_size: HISTORY_PAGE,
            skip_archival: true,
            ..Default::default()
        };
        let mut events = Events::default();
        loop {
            let page: HistoryPage = self.client.call("GetWorkflowExecutionHistory", &request)?;
            let length = events.bytes.len();
            page.history.iter().try_for_each(|history| events.extend(history))?;
            for blob in page.raw_history {
                if blob.encoding_type != EncodingType::Proto3 as i32 {
                    return Err(DecodeError::new("its raw history is not binary protobuf").into());
                }
                events.extend(&blob.data)?;
            }
            if events.bytes.len() == length {
                check_progress(&request.next_page_token, &page.next_page_token)?;
            }
            if events.bytes.len() > MAX_HISTORY_BYTES {
                return Err(DecodeError::new("the history is larger than 512 MiB").into());
            } else if page.next_page_token.is_empty() {
                return Ok(events.into_history()?);
            }
            request.next_page_token = page.next_page_token;
        }
    }
}

fn execution(run: &Id) -> WorkflowExecution {
    WorkflowExecution { workflow_id: run.part(1), run_id: run.part(2) }
}

/// A hash of a description without its payloads, which a hash could give away. They change only
/// together with a time or a token.
fn revision(description: View<'_>, numbers: &[i64]) -> String {
    let mut bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_be_bytes()).collect();
    api::rewrite(description, &mut bytes, &mut |_payload, _| {}, |member| member);
    hex::encode(&Sha256::digest(bytes)[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each page has the token that it was asked for with as its one item.
    fn list(next_tokens: &[&str]) -> Result<Vec<String>, CallError> {
        let mut next_tokens = next_tokens.iter();
        all_pages(|token| {
            let next = next_tokens.next().ok_or(CallError::Transient("no page".into()))?;
            Ok((vec![String::from_utf8(token).unwrap()], next.as_bytes().to_vec()))
        })
    }

    #[test]
    fn a_listing_is_read_to_its_end_or_fails() {
        assert_eq!(list(&["a", "b", ""]).unwrap(), ["", "a", "b"]);
        assert!(matches!(list(&["a"]), Err(CallError::Transient(_))));
        assert!(list(&["a", "a", ""]).unwrap_err().to_string().contains("the same page again"));
    }

    #[test]
    fn an_empty_page_does_not_end_a_listing() {
        let listed = all_pages(|token| match token[..] {
            [] => Ok((Vec::new(), vec![1])),
            _ => Ok((vec!["run"], Vec::new())),
        });
        assert_eq!(listed.unwrap(), ["run"]);
    }
}

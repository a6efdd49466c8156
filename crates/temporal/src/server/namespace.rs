//! What is asked of a server about one namespace.

use prost::Message;
use rowcast_proto::wire::{self, Wire};
use rowcast_table::{DecodeError, Text, Timestamp};
use sha2::{Digest, Sha256};
use temporalio_protos::temporal::api::common::v1::WorkflowExecution;
use temporalio_protos::temporal::api::enums::v1::EncodingType;
use temporalio_protos::temporal::api::workflow::v1::WorkflowExecutionInfo;
use temporalio_protos::temporal::api::workflowservice::v1 as service;

use super::Connection;
use super::client::{Client, Failure};
use super::division::{self, Archetype};
use crate::api::{self, RUN_DESCRIPTION, Rewrite, SCHEDULE_DESCRIPTION, View, write};
use crate::decode::{Record, state};
use crate::history::{Events, Id, events};

const LIST_EXECUTIONS: &str = "ListWorkflowExecutions";
pub(super) const LISTING_PAGE: i32 = 1000;
const HISTORY_PAGE: i32 = 256;
/// Ten times what Temporal allows by default.
const MAX_HISTORY_BYTES: usize = 512 << 20;

#[derive(Clone)]
pub(super) struct Namespace {
    pub(super) connection: Connection,
    pub(super) client: Client,
}

pub(super) struct Listed {
    pub(super) id: Id,
    pub(super) close_time: Option<Timestamp>,
}

/// One page, and the token of the next.
pub(super) type Page<T> = (Vec<T>, Vec<u8>);

impl From<DecodeError> for Failure {
    fn from(error: DecodeError) -> Failure {
        Failure::Denied(format!("the server's reply cannot be read: {error}"))
    }
}

fn page_of(
    request: &service::ListWorkflowExecutionsRequest,
    reply: bytes::Bytes,
) -> Result<Page<WorkflowExecutionInfo>, Failure> {
    let reply =
        service::ListWorkflowExecutionsResponse::decode(reply).map_err(DecodeError::from)?;
    check_progress(&request.next_page_token, &reply.next_page_token)?;
    Ok((reply.executions, reply.next_page_token))
}

impl Namespace {
    /// Another namespace of the same server.
    pub(super) fn sibling(&self, name: &str) -> Namespace {
        let connection = Connection { namespace: name.to_owned(), ..self.connection.clone() };
        Namespace { client: self.client.for_namespace(&connection), connection }
    }

    pub(super) fn name(&self) -> String {
        self.connection.namespace.clone()
    }

    pub(super) fn ask<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<R, Failure> {
        Ok(R::decode(self.client.call(method, request)?).map_err(DecodeError::from)?)
    }

    fn id(&self, parts: &[&str]) -> Result<Id, DecodeError> {
        Id::new(
            [self.connection.namespace.as_str()].iter().chain(parts).map(|part| Text::from(*part)),
        )
    }

    pub(super) fn describe_namespace(&self) -> Result<service::DescribeNamespaceResponse, Failure> {
        let request =
            service::DescribeNamespaceRequest { namespace: self.name(), ..Default::default() };
        self.ask("DescribeNamespace", &request)
    }

    pub(super) fn list_executions(
        &self,
        query: &str,
        next_page_token: Vec<u8>,
    ) -> Result<Page<WorkflowExecutionInfo>, Failure> {
        let request = self.listing_request(query, next_page_token);
        page_of(&request, self.client.call(LIST_EXECUTIONS, &request)?)
    }

    fn listing_request(
        &self,
        query: &str,
        next_page_token: Vec<u8>,
    ) -> service::ListWorkflowExecutionsRequest {
        service::ListWorkflowExecutionsRequest {
            namespace: self.name(),
            page_size: LISTING_PAGE,
            next_page_token,
            query: query.to_owned(),
        }
    }

    /// The runs to index: those that match the connection's query, and `condition` if there is one.
    pub(super) fn list(
        &self,
        condition: Option<&str>,
        token: Vec<u8>,
    ) -> Result<Page<Result<Listed, DecodeError>>, Failure> {
        let given = self.connection.query.as_deref();
        let query = division::workflows(given.into_iter().chain(condition));
        let request = self.listing_request(&query, token);
        let (mut entries, next) = match self.client.call_if_valid(LIST_EXECUTIONS, &request)? {
            Some(reply) => page_of(&request, reply)?,
            None => self
                .list_executions(&division::undivided(given, condition), request.next_page_token)?,
        };
        entries.retain(|entry| Archetype::of(entry).is_indexed(given));
        let listed = entries.into_iter().map(|info| {
            let execution = info.execution.unwrap_or_default();
            let close_time = info
                .close_time
                .filter(|time| time.seconds > 0)
                .and_then(|time| Timestamp::from_unix(time.seconds, time.nanos).ok());
            let id = self
                .id(&[&execution.workflow_id, &execution.run_id])
                .map_err(|error| error.within(format_args!("run {:.40}", execution.run_id)))?;
            Ok(Listed { id, close_time })
        });
        Ok((listed.collect(), next))
    }

    pub(super) fn list_schedules(&self, next_page_token: Vec<u8>) -> Result<Page<Id>, Failure> {
        let request = service::ListSchedulesRequest {
            namespace: self.name(),
            maximum_page_size: LISTING_PAGE,
            next_page_token,
            query: String::new(),
        };
        let reply: service::ListSchedulesResponse = self.ask("ListSchedules", &request)?;
        check_progress(&request.next_page_token, &reply.next_page_token)?;
        let ids = reply.schedules.iter().map(|entry| self.id(&[&entry.schedule_id]));
        Ok((ids.collect::<Result<_, _>>()?, reply.next_page_token))
    }

    fn record(&self, server_state: &str, revision: Option<String>) -> Record {
        Record {
            server: Some(self.connection.address.clone()),
            server_state: Some(server_state.to_owned()),
            revision,
            ..Record::default()
        }
    }

    /// In its canonical form.
    pub(super) fn describe_schedule(&self, schedule_id: String) -> Result<Vec<u8>, Failure> {
        let request = service::DescribeScheduleRequest { namespace: self.name(), schedule_id };
        let (reply, mut description) =
            (self.client.call("DescribeSchedule", &request)?, Vec::new());
        api::canonical(SCHEDULE_DESCRIPTION, &reply, &mut description)?;
        Ok(description)
    }

    /// In its canonical form.
    pub(super) fn describe_run(&self, execution: WorkflowExecution) -> Result<Vec<u8>, Failure> {
        let request = service::DescribeWorkflowExecutionRequest {
            namespace: self.name(),
            execution: Some(execution),
        };
        let (reply, mut description) =
            (self.client.call("DescribeWorkflowExecution", &request)?, Vec::new());
        api::canonical(RUN_DESCRIPTION, &reply, &mut description)?;
        Ok(description)
    }

    pub(super) fn schedule(&self, id: &Id) -> Result<Record, Failure> {
        let description = self.describe_schedule(id.part(1))?;
        let revision = revision(View::new(SCHEDULE_DESCRIPTION, &description), &[]);
        Ok(Record { description, ..self.record(state::OPEN, Some(revision)) })
    }

    /// An open run's record without its history.
    pub(super) fn describe(&self, id: &Id) -> Result<Record, Failure> {
        let reply = self.describe_run(execution(id))?;
        let reply = View::new(RUN_DESCRIPTION, &reply);

        let mut description = Vec::new();
        let pending = ["pending_activities", "pending_workflow_task", "pending_nexus_operations"];
        for field in pending.into_iter().filter_map(|name| RUN_DESCRIPTION.by_name(name)) {
            // The server gives them in no fixed order.
            let mut items: Vec<&[u8]> = reply.list(field.name).map(|item| item.bytes).collect();
            items.sort_unstable();
            items.into_iter().for_each(|item| write::bytes(&mut description, field.number, item));
        }
        let progress = ["workflow_execution_info.history_length", "workflow_execution_info.status"]
            .map(|path| reply.int(path));
        let revision = revision(View::new(RUN_DESCRIPTION, &description), &progress);
        Ok(Record { description, ..self.record(state::OPEN, Some(revision)) })
    }

    /// Completes `described`, which was asked for first, so that a change in between shows next time.
    pub(super) fn with_history(
        &self,
        id: &Id,
        described: Option<Record>,
    ) -> Result<Record, Failure> {
        let history = self.history(execution(id))?;
        let is_closed = events(&history).last().is_some_and(|last| last.closing_status().is_some());
        let record = match is_closed {
            true => self.record(state::CLOSED, None),
            false => described.unwrap_or_else(|| self.record(state::OPEN, None)),
        };
        Ok(Record { history, ..record })
    }

    pub(super) fn history(&self, execution: WorkflowExecution) -> Result<Vec<u8>, Failure> {
        let mut request = service::GetWorkflowExecutionHistoryRequest {
            namespace: self.name(),
            execution: Some(execution),
            maximum_page_size: HISTORY_PAGE,
            skip_archival: true,
            ..Default::default()
        };
        let mut events = Events::default();
        loop {
            let reply = self.client.call("GetWorkflowExecutionHistory", &request)?;
            let (token, length) =
                (std::mem::take(&mut request.next_page_token), events.bytes.len());
            for field in wire::fields(&reply) {
                match field? {
                    (1, Wire::Bytes(history)) => events.extend(history)?,
                    (2, Wire::Bytes(blob)) => {
                        let blob =
                            rowcast_payload::DataBlob::decode(blob).map_err(DecodeError::from)?;
                        if blob.encoding_type != EncodingType::Proto3 as i32 {
                            return Err(
                                DecodeError::new("its raw history is not binary protobuf").into()
                            );
                        }
                        events.extend(&blob.data)?;
                    }
                    (3, Wire::Bytes(token)) => request.next_page_token = token.to_vec(),
                    _ => {}
                }
            }
            if events.bytes.len() == length {
                check_progress(&token, &request.next_page_token)?;
            }
            if events.bytes.len() > MAX_HISTORY_BYTES {
                return Err(DecodeError::new("the history is larger than 512 MiB").into());
            } else if request.next_page_token.is_empty() {
                return Ok(events.into_history()?);
            }
        }
    }
}

pub(super) fn check_progress(token: &[u8], next: &[u8]) -> Result<(), DecodeError> {
    if token == next && !next.is_empty() {
        Err(DecodeError::new("it names the same page again"))
    } else {
        Ok(())
    }
}

fn execution(run: &Id) -> WorkflowExecution {
    WorkflowExecution { workflow_id: run.part(1), run_id: run.part(2) }
}

/// A hash of a description without its payloads, which a hash could give away. They change only
/// together with a time or a token.
fn revision(description: View<'_>, numbers: &[i64]) -> String {
    struct WithoutPayloads;
    impl Rewrite<'_> for WithoutPayloads {
        fn payload(&mut self, _: View<'_>, _: &mut Vec<u8>) {}
    }
    let mut bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_be_bytes()).collect();
    api::rewrite(description, &mut bytes, &mut WithoutPayloads);
    hex::encode(&Sha256::digest(bytes)[..12])
}

//! Finding all that a server has.

use bytes::Bytes;
use prost::Message;
use rowcast_table::DecodeError;

use super::item::{Item, Kind};
use super::report::{EndpointsUnread, Obstacle};
use crate::api::generated::enums::v1::ArchivalState;
use crate::api::generated::operatorservice::v1::ListNexusEndpointsRequest;
use crate::api::generated::workflow::v1::WorkflowExecutionInfo;
use crate::api::generated::workflowservice::v1 as service;
use crate::api::{CallError, Code};
use crate::server::division::{ANY_DIVISION, Archetype, SCHEDULER_PREFIX};
use crate::server::namespace::{Namespace, Page, all_pages};

/// A `ListNexusEndpointsResponse` whose endpoints stay bytes, to keep their unknown fields.
#[derive(Message)]
struct EndpointPage {
    #[prost(bytes = "vec", tag = "1")]
    next_page_token: Vec<u8>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    endpoints: Vec<Bytes>,
}

/// On a self-hosted server the first listing shows everything. A hosted one may leave things out of
/// it, so the others are read too.
#[derive(Clone, Copy)]
pub(super) enum Listing {
    AnyDivision,
    Schedules,
    Activities,
    NexusOperations,
}

impl Namespace {
    pub(super) fn list_namespaces(&self) -> Result<Vec<String>, CallError> {
        all_pages(|next_page_token| {
            let request = service::ListNamespacesRequest { next_page_token, ..Default::default() };
            let page: service::ListNamespacesResponse =
                self.client.call("ListNamespaces", &request)?;
            let names = page.namespaces.into_iter().filter_map(|it| Some(it.namespace_info?.name));
            Ok((names.collect(), page.next_page_token))
        })
    }

    /// Endpoints belong to the server, not to a namespace.
    pub(super) fn list_endpoints(&self) -> Result<Result<Vec<Bytes>, EndpointsUnread>, CallError> {
        let mut is_first_page = true;
        let listed = all_pages(|next_page_token| {
            is_first_page = next_page_token.is_empty();
            let request = ListNexusEndpointsRequest { next_page_token, ..Default::default() };
            let reply = self.client.call_operator("ListNexusEndpoints", &request)?;
            let page = EndpointPage::decode(reply).map_err(DecodeError::from)?;
            Ok((page.endpoints, page.next_page_token))
        });
        match listed {
            Err(error) if !is_first_page => Err(error),
            Err(CallError::NotFound(why) | CallError::Denied(Code::Unimplemented, why)) => {
                Ok(Err(EndpointsUnread::NotOffered(why)))
            }
            Err(
                CallError::Unauthenticated(_, why) | CallError::Denied(Code::PermissionDenied, why),
            ) => Ok(Err(EndpointsUnread::Denied(why))),
            listed => listed.map(Ok),
        }
    }

    /// The listings that the namespace has, and what none of them shows.
    pub(super) fn examine(&self) -> Result<(Vec<Listing>, Vec<Obstacle>), CallError> {
        let description = self.describe()?;
        let mut obstacles = Vec::from_iter(has_archive(&description).then_some(Obstacle::Archive));
        if let Some(replication) = description.replication_config.filter(|it| it.clusters.len() > 1)
        {
            let cluster: Result<service::GetClusterInfoResponse, _> =
                self.client.call("GetClusterInfo", &service::GetClusterInfoRequest {});
            if !cluster.is_ok_and(|it| it.cluster_name == replication.active_cluster_name) {
                obstacles.push(Obstacle::Standby);
            }
        }
        let info = description.namespace_info.unwrap_or_default();
        let capabilities = info.capabilities.unwrap_or_default();
        let listings = [
            Some(Listing::AnyDivision),
            info.supports_schedules.then_some(Listing::Schedules),
            capabilities.standalone_activities.then_some(Listing::Activities),
            capabilities.standalone_nexus_operation.then_some(Listing::NexusOperations),
        ];
        Ok((listings.into_iter().flatten().collect(), obstacles))
    }

    pub(super) fn list_items(&self, listing: Listing, token: Vec<u8>) -> Page<Item> {
        Ok(match listing {
            Listing::AnyDivision => {
                let (entries, next) = self.executions(ANY_DIVISION, token)?;
                (entries.iter().map(item_of).collect(), next)
            }
            Listing::Schedules => {
                let (ids, next) = self.list_schedules(token)?;
                (ids.iter().map(|id| Item::new(Kind::Schedule, &id.part(1), "")).collect(), next)
            }
            Listing::Activities => {
                let page: service::ListActivityExecutionsResponse =
                    self.list("ListActivityExecutions", "", token)?;
                let entries = page.executions.iter();
                let items =
                    entries.map(|it| Item::new(Kind::Activity, &it.activity_id, &it.run_id));
                (items.collect(), page.next_page_token)
            }
            Listing::NexusOperations => {
                let page: service::ListNexusOperationExecutionsResponse =
                    self.list("ListNexusOperationExecutions", "", token)?;
                let (entries, kind) = (page.operations.iter(), Kind::NexusOperation);
                let items = entries.map(|it| Item::new(kind, &it.operation_id, &it.run_id));
                (items.collect(), page.next_page_token)
            }
        })
    }
}

fn item_of(entry: &WorkflowExecutionInfo) -> Item {
    let execution = entry.execution.clone().unwrap_or_default();
    let (id, run_id) = (execution.workflow_id.as_str(), execution.run_id.as_str());
    match (Archetype::of(entry), id.strip_prefix(SCHEDULER_PREFIX)) {
        // Only a scheduler's current run matters: nothing reads payloads out of its earlier ones.
        (Archetype::Scheduler, Some(schedule_id)) => Item::new(Kind::Schedule, schedule_id, ""),
        (Archetype::Schedule, _) => Item::new(Kind::Schedule, id, ""),
        (Archetype::Workflow | Archetype::SystemWorkflow | Archetype::Scheduler, _) => {
            Item::new(Kind::Run, id, run_id)
        }
        (Archetype::Activity, _) => Item::new(Kind::Activity, id, run_id),
        (Archetype::NexusOperation, _) => Item::new(Kind::NexusOperation, id, run_id),
        (Archetype::Unknown, _) => Item::new(Kind::Unknown, id, run_id),
    }
}

/// Whether it has or had one: the address stays when archiving is turned off. An archive of visibility
/// records counts too, as those hold memos.
fn has_archive(description: &service::DescribeNamespaceResponse) -> bool {
    description.config.as_ref().is_some_and(|config| {
        let states = [config.history_archival_state(), config.visibility_archival_state()];
        states.contains(&ArchivalState::Enabled)
            || !config.history_archival_uri.is_empty()
            || !config.visibility_archival_uri.is_empty()
    })
}

//! Finding all that a server has.

use rowcast_proto::wire::{self, Wire};
use temporalio_protos::temporal::api::enums::v1::ArchivalState;
use temporalio_protos::temporal::api::workflow::v1::WorkflowExecutionInfo;
use temporalio_protos::temporal::api::workflowservice::v1 as service;

use super::Obstacle;
use super::item::{Item, Kind};
use crate::server::client::Failure;
use crate::server::division::{ANY_DIVISION, Archetype, SCHEDULER_PREFIX};
use crate::server::namespace::{LISTING_PAGE, Namespace, Page, check_progress};

/// The first shows everything on a server that one runs oneself. The others are read too, as a
/// hosted one need not be so open.
#[derive(Clone, Copy)]
pub(super) enum Listing {
    AnyDivision,
    Schedules,
    Activities,
    NexusOperations,
}

impl Namespace {
    pub(super) fn list_namespaces(&self) -> Result<Vec<String>, Failure> {
        let (mut names, mut request) = (Vec::new(), service::ListNamespacesRequest::default());
        loop {
            let reply: service::ListNamespacesResponse = self.ask("ListNamespaces", &request)?;
            check_progress(&request.next_page_token, &reply.next_page_token)?;
            names.extend(
                reply.namespaces.into_iter().filter_map(|it| Some(it.namespace_info?.name)),
            );
            if reply.next_page_token.is_empty() {
                return Ok(names);
            }
            request.next_page_token = reply.next_page_token;
        }
    }

    /// The listings that the namespace has, and what none of them shows.
    pub(super) fn examine(&self) -> Result<(Vec<Listing>, Vec<Obstacle>), Failure> {
        let description = self.describe_namespace()?;
        let mut obstacles = Vec::from_iter(has_archive(&description).then_some(Obstacle::Archive));
        if let Some(replication) = description.replication_config.filter(|it| it.clusters.len() > 1)
        {
            let cluster: Result<service::GetClusterInfoResponse, _> =
                self.ask("GetClusterInfo", &service::GetClusterInfoRequest {});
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

    pub(super) fn list_items(
        &self,
        listing: Listing,
        token: Vec<u8>,
    ) -> Result<Page<Item>, Failure> {
        match listing {
            Listing::AnyDivision => {
                let (entries, next) = self.list_executions(ANY_DIVISION, token)?;
                Ok((entries.iter().map(item_of).collect(), next))
            }
            Listing::Schedules => {
                let (ids, next) = self.list_schedules(token)?;
                Ok((
                    ids.iter().map(|id| Item::new(Kind::Schedule, &id.part(1), "")).collect(),
                    next,
                ))
            }
            Listing::Activities => {
                self.list_standalone("ListActivityExecutions", Kind::Activity, token)
            }
            Listing::NexusOperations => {
                self.list_standalone("ListNexusOperationExecutions", Kind::NexusOperation, token)
            }
        }
    }

    /// The two methods have the same request, and their entries begin with an id and a run id.
    fn list_standalone(
        &self,
        method: &str,
        kind: Kind,
        token: Vec<u8>,
    ) -> Result<Page<Item>, Failure> {
        let request = service::ListActivityExecutionsRequest {
            namespace: self.name(),
            page_size: LISTING_PAGE,
            next_page_token: token,
            query: String::new(),
        };
        let (mut items, mut next) = (Vec::new(), Vec::new());
        for field in wire::fields(&self.client.call(method, &request)?) {
            match field? {
                (1, Wire::Bytes(entry)) => {
                    let [id, run_id] = [1, 2].map(|number| {
                        String::from_utf8_lossy(
                            wire::bytes_field(entry, number).unwrap_or_default(),
                        )
                    });
                    items.push(Item::new(kind, &id, &run_id));
                }
                (2, Wire::Bytes(token)) => next = token.to_vec(),
                _ => {}
            }
        }
        check_progress(&request.next_page_token, &next)?;
        Ok((items, next))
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

/// An archive's address stays when archiving is turned off. Visibility records hold memos.
fn has_archive(description: &service::DescribeNamespaceResponse) -> bool {
    description.config.as_ref().is_some_and(|config| {
        let states = [config.history_archival_state(), config.visibility_archival_state()];
        states.contains(&ArchivalState::Enabled)
            || !config.history_archival_uri.is_empty()
            || !config.visibility_archival_uri.is_empty()
    })
}

//! Nexus endpoints, whose descriptions are payloads. They belong to a server, not to a namespace.

use bytes::Bytes;
use rowcast_proto::wire::{self, Wire};
use temporalio_protos::temporal::api::operatorservice::v1::ListNexusEndpointsRequest;
use tonic::Code;

use super::item::{Item, Kind};
use super::{HolderKind, Obstacle, OnUse, Survey};
use crate::server::Connection;
use crate::server::client::Failure;
use crate::server::namespace::{Namespace, check_progress};
use crate::{Error, KeyScan};

/// Why a server's Nexus endpoints were not read, in its own words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EndpointsUnread {
    /// It is older than Nexus, has it turned off, or is hosted and keeps them elsewhere.
    NotOffered(String),
    /// Listing them takes an administrator of the whole server.
    Denied(String),
}

/// Field numbers from an `Endpoint` to `spec.name`, and to `spec.target.worker.namespace`.
const NAME: [u32; 2] = [3, 1];
const TARGET_NAMESPACE: [u32; 4] = [3, 3, 1, 1];

impl Survey {
    /// Reads the Nexus endpoints of the connection's server. Call it after reading its namespaces.
    /// A refusal is for the caller to weigh; any other failure is a gap.
    ///
    /// # Errors
    /// If the address, a certificate or a header cannot be used.
    pub fn read_endpoints(
        &mut self,
        connection: &Connection,
        on_use: OnUse<'_>,
    ) -> Result<Option<EndpointsUnread>, Error> {
        let Some(server) = self.unless_failed(connection)? else { return Ok(None) };
        let place = format!("temporal://{}", connection.address);
        let endpoints = match server.list_endpoints() {
            Ok(Ok(endpoints)) => endpoints,
            Ok(Err(unread)) => return Ok(Some(unread)),
            Err(failure) => {
                self.gap(place, Obstacle::Unreadable(failure.to_string()), None);
                return Ok(None);
            }
        };
        for endpoint in endpoints {
            let item = Item::new(Kind::Unknown, &text_at(&endpoint, &NAME), "");
            let target = text_at(&endpoint, &TARGET_NAMESPACE);
            let holder = item.holder(HolderKind::NexusEndpoint, &target);
            let scan = KeyScan::of(&[endpoint], &self.keyring);
            scan.keys.iter().for_each(|key| on_use(&holder, key));
            // One that leads to a namespace which was left out may well have that application's keys.
            if target.is_empty() || self.has_read(&connection.address, &target) {
                for blind_spot in scan.blind_spots {
                    self.gap(place.clone(), Obstacle::Payload(blind_spot), Some(&item));
                }
            }
        }
        Ok(None)
    }
}

impl Namespace {
    fn list_endpoints(&self) -> Result<Result<Vec<Bytes>, EndpointsUnread>, Failure> {
        let (mut endpoints, mut request) = (Vec::new(), ListNexusEndpointsRequest::default());
        loop {
            let page = match self.client.call_operator("ListNexusEndpoints", &request)? {
                Ok(page) => page,
                Err(status) => {
                    let said = status.message().to_owned();
                    return match status.code() {
                        _ if !request.next_page_token.is_empty() => Err(Failure::Denied(said)),
                        Code::Unimplemented | Code::NotFound => {
                            Ok(Err(EndpointsUnread::NotOffered(said)))
                        }
                        _ => Ok(Err(EndpointsUnread::Denied(said))),
                    };
                }
            };
            let mut next = Vec::new();
            for field in wire::fields(&page) {
                match field? {
                    (1, Wire::Bytes(token)) => next = token.to_vec(),
                    (2, Wire::Bytes(endpoint)) => endpoints.push(page.slice_ref(endpoint)),
                    _ => {}
                }
            }
            check_progress(&request.next_page_token, &next)?;
            if next.is_empty() {
                return Ok(Ok(endpoints));
            }
            request.next_page_token = next;
        }
    }
}

fn text_at(message: &[u8], path: &[u32]) -> String {
    let field = path
        .iter()
        .fold(message, |message, &number| wire::bytes_field(message, number).unwrap_or_default());
    String::from_utf8_lossy(field).into_owned()
}

//! A fresh pass over servers, to learn what needs which key. It stores nothing.
//!
//! Whatever it cannot read or see into is a [`Gap`], never an error and never passed over.

mod item;
mod listing;
mod report;

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use rowcast_payload::Keyring;
use sha2::{Digest, Sha256};

pub use report::{EndpointsUnread, Gap, Holder, HolderKind, Obstacle, Presence};

use crate::api::{CallError, Client, Connection, NEXUS_ENDPOINT, View};
use crate::server::namespace::{Namespace, canonical, pages};
use crate::{KeyScan, Result, parallel};
use item::{Item, Kind, Reading};
use listing::Listing;

/// How long a workflow task is given to end. Temporal's default timeout for one is ten seconds.
const TASK_TIMEOUT: Duration = Duration::from_secs(12);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A listing shows a new run late: with Elasticsearch's defaults, by about two seconds.
const LISTING_DELAY: Duration = Duration::from_secs(5);

/// Is told of a holder and the fingerprint of a key that it needs, once for each pair.
type OnUse<'a> = &'a mut dyn FnMut(&Holder, &str);

/// Reads every run, Schedule, activity and Nexus operation of some namespaces, and their servers' Nexus
/// endpoints.
pub struct Survey {
    keyring: Keyring,
    concurrency: usize,
    started: Instant,
    /// The servers that have answered, by address.
    servers: BTreeMap<String, Namespace>,
    namespaces: Vec<(Namespace, Vec<Listing>)>,
    /// The items that were read, as digests because there may be millions.
    visited: HashSet<[u8; 16]>,
    gaps: BTreeMap<(String, Obstacle), Gap>,
}

fn digest(namespace: &Namespace, item: &Item) -> [u8; 16] {
    let Connection { address, namespace, .. } = namespace.client.connection();
    let name = format!("{:?}", (address, namespace, item.kind, &item.id, &item.run_id));
    let digest = Sha256::digest(name);
    std::array::from_fn(|at| digest[at])
}

impl Survey {
    /// A survey that looks inside payloads with `keyring`, with at most `concurrency` calls under way.
    pub fn new(keyring: Keyring, concurrency: usize) -> Survey {
        Survey {
            keyring,
            concurrency,
            started: Instant::now(),
            servers: BTreeMap::new(),
            namespaces: Vec::new(),
            visited: HashSet::new(),
            gaps: BTreeMap::new(),
        }
    }

    /// The names of all namespaces of the server. If it does not give them, that is a gap.
    ///
    /// # Errors
    /// If the address, a certificate or a header cannot be used.
    pub fn list_namespaces(&mut self, connection: &Connection) -> Result<Vec<String>> {
        let server = self.connect(connection)?;
        let place = format!("temporal://{}", connection.address);
        match server.list_namespaces() {
            Ok(names) => {
                self.servers.insert(connection.address.clone(), server);
                return Ok(names);
            }
            Err(CallError::Denied(_, why)) => {
                self.gap(place, Obstacle::NamespacesUnlisted(why), None)
            }
            Err(error) => self.unreadable(place, &error),
        }
        Ok(Vec::new())
    }

    /// Reads the connection's namespace, whatever its query. Returns false if the server says that
    /// there is none of that name.
    ///
    /// # Errors
    /// If the address, a certificate or a header cannot be used.
    pub fn read(&mut self, connection: &Connection, on_use: OnUse<'_>) -> Result<bool> {
        let namespace = self.connect(connection)?;
        let (listings, obstacles) = match namespace.examine() {
            Ok(examined) => examined,
            Err(CallError::NotFound(_)) => return Ok(false),
            Err(error) => {
                self.unreadable(connection.to_string(), &error);
                return Ok(true);
            }
        };
        for obstacle in obstacles {
            self.gap(connection.to_string(), obstacle, None);
        }
        self.servers.insert(connection.address.clone(), namespace.clone());
        match self.pass(&namespace, &listings, on_use) {
            Ok(()) => self.namespaces.push((namespace, listings)),
            Err(error) => self.unreadable(namespace.url(), &error),
        }
        Ok(true)
    }

    /// Reads the Nexus endpoints of the connection's server, whose descriptions are payloads. Call it
    /// after reading its namespaces. A refusal is for the caller to weigh; any other failure is a gap.
    ///
    /// # Errors
    /// If the address, a certificate or a header cannot be used.
    pub fn read_endpoints(
        &mut self,
        connection: &Connection,
        on_use: OnUse<'_>,
    ) -> Result<Option<EndpointsUnread>> {
        let Some(server) = self.unless_failed(connection)? else { return Ok(None) };
        let place = format!("temporal://{}", connection.address);
        let endpoints = match server.list_endpoints() {
            Ok(Ok(endpoints)) => endpoints,
            Ok(Err(unread)) => return Ok(Some(unread)),
            Err(error) => {
                self.unreadable(place, &error);
                return Ok(None);
            }
        };
        for endpoint in endpoints {
            let sorted = canonical(NEXUS_ENDPOINT, &endpoint).unwrap_or_default();
            let text =
                |path| String::from_utf8_lossy(View::new(NEXUS_ENDPOINT, &sorted).bytes_at(path));
            let item = Item::new(Kind::Unknown, &text("spec.name"), "");
            let target = text("spec.target.worker.namespace");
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

    /// Lists each namespace again, once runs that began just before the survey have had time to show,
    /// and reads what is new. Call it before concluding that a key is unused.
    pub fn confirm(&mut self, on_use: OnUse<'_>) {
        std::thread::sleep(LISTING_DELAY.saturating_sub(self.started.elapsed()));
        for (namespace, listings) in self.namespaces.clone() {
            if let Err(error) = self.pass(&namespace, &listings, on_use) {
                self.unreadable(namespace.url(), &error);
            }
        }
    }

    /// The URLs of the namespaces that were listed to their end.
    pub fn covers(&self) -> impl Iterator<Item = String> {
        self.namespaces.iter().map(|(namespace, _)| namespace.url())
    }

    /// The server's namespaces that were not read, if it lists them. No failure here is a gap.
    pub fn unread_namespaces(&self, connection: &Connection) -> Option<Vec<String>> {
        let mut names = self.unless_failed(connection).ok()??.list_namespaces().ok()?;
        names.retain(|name| !self.has_read(&connection.address, name));
        names.sort();
        Some(names)
    }

    /// All that it could not see.
    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.values()
    }

    /// Looks for a run or a Schedule that was last seen at the address `server`, if that is known.
    pub fn presence(&mut self, server: &str, holder: &Holder) -> Presence {
        let is_schedule = holder.kind == HolderKind::Schedule;
        let kind = if is_schedule { Kind::Schedule } else { Kind::Run };
        let item = Item::new(kind, &holder.id, &holder.run_id);
        // A run's id is unique, so it is the same run under any address.
        let is_surveyed = self.namespaces.iter().any(|(it, _)| {
            it.name() == holder.namespace
                && (!is_schedule || it.address() == server)
                && self.visited.contains(&digest(it, &item))
        });
        if is_surveyed {
            return Presence::Surveyed;
        }
        let Some(known) = self.servers.get(server) else { return Presence::Unknown };
        let namespace = Namespace { client: known.client.with_namespace(&holder.namespace) };
        match namespace.describe_item(&item) {
            Err(CallError::NotFound(_)) => Presence::Gone,
            Err(error) if error.is_fatal() => {
                self.servers.remove(server);
                Presence::Unknown
            }
            _ => Presence::Unknown,
        }
    }

    fn connect(&self, connection: &Connection) -> Result<Namespace> {
        let client = match self.servers.get(&connection.address) {
            Some(server) => server.client.with_namespace(&connection.namespace),
            None => Client::new(connection)?,
        };
        Ok(Namespace { client })
    }

    /// Connects, unless the server has only failed so far, which is a gap already.
    fn unless_failed(&self, connection: &Connection) -> Result<Option<Namespace>> {
        if let Some(server) = self.servers.get(&connection.address) {
            return Ok(Some(server.clone()));
        }
        let has_failed = self.gaps().any(|gap| {
            matches!(gap.obstacle, Obstacle::Unreadable(_))
                && gap.place.split('/').nth(2) == Some(&connection.address)
        });
        if has_failed { Ok(None) } else { self.connect(connection).map(Some) }
    }

    fn has_read(&self, address: &str, name: &str) -> bool {
        self.namespaces.iter().any(|(it, _)| it.address() == address && it.name() == name)
    }

    fn gap(&mut self, place: String, obstacle: Obstacle, item: Option<&Item>) {
        let gap = self.gaps.entry((place.clone(), obstacle.clone()));
        let gap = gap.or_insert(Gap { place, obstacle, count: 0, example: None });
        if let Some(item) = item {
            gap.count += 1;
            gap.example.get_or_insert_with(|| item.id.clone());
        }
    }

    fn unreadable(&mut self, place: String, error: &CallError) {
        self.gap(place, Obstacle::Unreadable(error.to_string()), None);
    }

    fn pass(
        &mut self,
        namespace: &Namespace,
        listings: &[Listing],
        on_use: OnUse<'_>,
    ) -> Result<(), CallError> {
        let mut busy = Vec::new();
        for &listing in listings {
            for items in pages(|token| namespace.list_items(listing, token)) {
                let mut items = items?;
                items.retain(|item| self.visited.insert(digest(namespace, item)));
                busy.extend(self.visit(namespace, items, true, on_use)?);
            }
        }
        let waiting_since = Instant::now();
        while !busy.is_empty() {
            std::thread::sleep(POLL_INTERVAL);
            let may_wait = waiting_since.elapsed() < TASK_TIMEOUT;
            busy = self.visit(namespace, busy, may_wait, on_use)?;
        }
        Ok(())
    }

    /// Reads and scans `items`. Returns those that wait for a workflow task to end.
    fn visit(
        &mut self,
        namespace: &Namespace,
        items: Vec<Item>,
        may_wait: bool,
        on_use: OnUse<'_>,
    ) -> Result<Vec<Item>, CallError> {
        let read = |item: Item| (namespace.read_item(&item, may_wait), item);
        let weight = |(reading, _): &(Result<Reading, CallError>, Item)| match reading {
            Ok(Reading::Content { parts, .. }) => parts.iter().map(|part| part.len()).sum(),
            Err(error) if error.is_fatal() => parallel::FULL_BATCH,
            _ => 0,
        };
        let mut busy = Vec::new();
        for (reading, item) in parallel::batches(items, self.concurrency, read, weight).flatten() {
            let obstacles = match reading {
                Ok(Reading::Busy(task)) => {
                    busy.push(Item { awaited_task: Some(task), ..item });
                    continue;
                }
                Ok(Reading::Unknown) => vec![Obstacle::UnknownArchetype],
                Ok(Reading::Content { kind, parts, obstacle }) => {
                    let KeyScan { keys, blind_spots } = KeyScan::of(&parts, &self.keyring);
                    let holder = item.holder(kind, &namespace.name());
                    keys.iter().for_each(|key| on_use(&holder, key));
                    blind_spots.into_iter().map(Obstacle::Payload).chain(obstacle).collect()
                }
                // A server that has just started may not know the namespace yet.
                Err(CallError::NotFound(reason)) if !reason.starts_with("Namespace ") => {
                    self.visited.remove(&digest(namespace, &item));
                    continue;
                }
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => vec![Obstacle::Unreadable(error.to_string())],
            };
            for obstacle in obstacles {
                self.gap(namespace.url(), obstacle, Some(&item));
            }
        }
        Ok(busy)
    }
}

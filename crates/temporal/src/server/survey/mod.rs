//! A fresh pass over servers, to learn what needs which key. It stores nothing.
//!
//! Whatever it cannot read or see into is a [`Gap`], never an error and never passed over.

mod endpoints;
mod item;
mod listing;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rowcast_payload::Keyring;
use sha2::{Digest, Sha256};

use super::Connection;
use super::client::{Client, Failure};
use super::namespace::Namespace;
use crate::{BlindSpot, Error, KeyScan, parallel};
pub use endpoints::EndpointsUnread;
use item::{Item, Kind, Reading};
use listing::Listing;

/// How long a workflow task is given to end. Temporal's default timeout for one is ten seconds.
const TASK_PATIENCE: Duration = Duration::from_secs(12);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A listing shows a new run late: with Elasticsearch's defaults, by about two seconds.
const LISTING_DELAY: Duration = Duration::from_secs(5);

/// Something on a server that can hold payloads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// What it is.
    pub kind: HolderKind,
    /// Its namespace, or that which an endpoint leads to, if any.
    pub namespace: String,
    /// The id of the workflow, Schedule, activity or operation, or the endpoint's name.
    pub id: String,
    /// Empty for a Schedule or an endpoint.
    pub run_id: String,
}

/// The kinds of [`Holder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HolderKind {
    /// A run, with the heartbeats and failures of what it has pending.
    OpenRun,
    /// A run within its retention period.
    ClosedRun,
    /// A Schedule, with the last result that it passes on.
    Schedule,
    /// An activity outside any workflow.
    Activity,
    /// A Nexus operation outside any workflow.
    NexusOperation,
    /// A Nexus endpoint, with its description.
    NexusEndpoint,
}

/// Why a survey cannot say that a key is unused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Obstacle {
    /// A call failed, with this message.
    Unreadable(String),
    /// The server would not list its namespaces, with this message.
    NamespacesUnlisted(String),
    /// The namespace has an archive, or had one.
    Archive,
    /// The namespace is replicated, and this may not be its active cluster.
    Standby,
    /// A workflow task stayed under way. Events that arrive meanwhile are in no history.
    BufferedEvents,
    /// A Schedule keeps its last result to itself, and the run that gave it is gone.
    LastResult,
    /// A newer server's kind of execution.
    UnknownArchetype,
    /// Data that the scan cannot see into.
    Payload(BlindSpot),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::Unreadable(said) => write!(f, "cannot be read in full: {said}"),
            Obstacle::NamespacesUnlisted(said) => write!(f, "does not list its namespaces: {said}"),
            Obstacle::Archive => f.write_str("has an archive, whose runs need their keys too"),
            Obstacle::Standby => f.write_str("may be active in another cluster, which has more"),
            Obstacle::BufferedEvents => {
                f.write_str("has a workflow task under way, behind which signals may be buffered")
            }
            Obstacle::LastResult => f.write_str("has a Schedule whose last result cannot be read"),
            Obstacle::UnknownArchetype => f.write_str("has an execution of an unknown kind"),
            Obstacle::Payload(blind_spot) => write!(f, "has {blind_spot}"),
        }
    }
}

/// An obstacle in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The URL of the server or the namespace.
    pub place: String,
    /// What is in the way.
    pub obstacle: Obstacle,
    /// How many holders it concerns; none if it concerns the whole place.
    pub count: u64,
    /// The id of the first of them.
    pub example: Option<String>,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.place, self.obstacle)?;
        match (&self.example, self.count) {
            (None, _) => Ok(()),
            (Some(id), ..=1) => write!(f, " (`{id}`)"),
            (Some(id), count) => write!(f, " (`{id}` and {} more)", count - 1),
        }
    }
}

/// What a survey knows of a run or a Schedule that was seen elsewhere, as in an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// The survey read it, and has reported its keys.
    Surveyed,
    /// Its server no longer has it.
    Gone,
    /// It may be on a server, and was not read.
    Unknown,
}

/// Is told of a holder and the fingerprint of a key that it needs, once for each pair.
type OnUse<'a> = &'a mut dyn FnMut(&Holder, &str);

/// Reads every run, Schedule, activity and Nexus operation of some namespaces, and their servers' Nexus
/// endpoints.
pub struct Survey {
    keyring: Keyring,
    concurrency: usize,
    started: Instant,
    /// By address, those that have answered.
    servers: BTreeMap<String, Namespace>,
    namespaces: Vec<(Namespace, Vec<Listing>)>,
    /// Digests, as there may be millions.
    visited: HashSet<[u8; 16]>,
    gaps: BTreeMap<(String, Obstacle), Gap>,
}

fn digest(namespace: &Namespace, item: &Item) -> [u8; 16] {
    let Connection { address, namespace, .. } = &namespace.connection;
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
    pub fn list_namespaces(&mut self, connection: &Connection) -> Result<Vec<String>, Error> {
        let server = self.connect(connection)?;
        let place = format!("temporal://{}", connection.address);
        match server.list_namespaces() {
            Ok(names) => {
                self.servers.insert(connection.address.clone(), server);
                return Ok(names);
            }
            Err(Failure::Denied(said)) => self.gap(place, Obstacle::NamespacesUnlisted(said), None),
            Err(failure) => self.gap(place, Obstacle::Unreadable(failure.to_string()), None),
        }
        Ok(Vec::new())
    }

    /// Reads the connection's namespace, whatever its query. Returns false if the server says that
    /// there is none of that name.
    ///
    /// # Errors
    /// If the address, a certificate or a header cannot be used.
    pub fn read(&mut self, connection: &Connection, on_use: OnUse<'_>) -> Result<bool, Error> {
        let namespace = self.connect(connection)?;
        let (listings, obstacles) = match namespace.examine() {
            Ok(examined) => examined,
            Err(Failure::NotFound(_)) => return Ok(false),
            Err(failure) => {
                self.gap(connection.to_string(), Obstacle::Unreadable(failure.to_string()), None);
                return Ok(true);
            }
        };
        for obstacle in obstacles {
            self.gap(connection.to_string(), obstacle, None);
        }
        self.servers.insert(connection.address.clone(), namespace.clone());
        if self.pass(&namespace, &listings, on_use) {
            self.namespaces.push((namespace, listings));
        }
        Ok(true)
    }

    /// Lists each namespace again, once runs that began just before the survey have had time to show,
    /// and reads what is new. Call it before concluding that a key is unused.
    pub fn confirm(&mut self, on_use: OnUse<'_>) {
        std::thread::sleep(LISTING_DELAY.saturating_sub(self.started.elapsed()));
        for (namespace, listings) in self.namespaces.clone() {
            self.pass(&namespace, &listings, on_use);
        }
    }

    /// The URLs of the namespaces that were listed to their end.
    pub fn covers(&self) -> impl Iterator<Item = String> {
        self.namespaces.iter().map(|(namespace, _)| namespace.connection.to_string())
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
            it.connection.namespace == holder.namespace
                && (!is_schedule || it.connection.address == server)
                && self.visited.contains(&digest(it, &item))
        });
        if is_surveyed {
            return Presence::Surveyed;
        }
        let Some(known) = self.servers.get(server) else { return Presence::Unknown };
        match known.sibling(&holder.namespace).describe_item(&item) {
            Err(Failure::NotFound(_)) => Presence::Gone,
            Err(Failure::Fatal(_)) => {
                self.servers.remove(server);
                Presence::Unknown
            }
            _ => Presence::Unknown,
        }
    }

    fn connect(&self, connection: &Connection) -> Result<Namespace, Error> {
        Ok(match self.servers.get(&connection.address) {
            Some(server) => server.sibling(&connection.namespace),
            None => Namespace { client: Client::new(connection)?, connection: connection.clone() },
        })
    }

    /// Nothing for a server that has only failed so far: that is a gap already.
    fn unless_failed(&self, connection: &Connection) -> Result<Option<Namespace>, Error> {
        if let Some(server) = self.servers.get(&connection.address) {
            return Ok(Some(server.clone()));
        }
        let has_failed = self.gaps().any(|gap| {
            matches!(gap.obstacle, Obstacle::Unreadable(_))
                && gap.place.split('/').nth(2) == Some(&connection.address)
        });
        (!has_failed).then(|| self.connect(connection)).transpose()
    }

    fn has_read(&self, address: &str, name: &str) -> bool {
        let mut read = self.namespaces.iter().map(|(it, _)| &it.connection);
        read.any(|it| it.address == address && it.namespace == name)
    }

    fn gap(&mut self, place: String, obstacle: Obstacle, item: Option<&Item>) {
        let gap = self.gaps.entry((place.clone(), obstacle.clone()));
        let gap = gap.or_insert(Gap { place, obstacle, count: 0, example: None });
        if let Some(item) = item {
            gap.count += 1;
            gap.example.get_or_insert_with(|| item.id.clone());
        }
    }

    /// Returns whether it came to the end.
    fn pass(&mut self, namespace: &Namespace, listings: &[Listing], on_use: OnUse<'_>) -> bool {
        let Err(failure) = self.try_pass(namespace, listings, on_use) else { return true };
        self.gap(namespace.connection.to_string(), Obstacle::Unreadable(failure.to_string()), None);
        false
    }

    fn try_pass(
        &mut self,
        namespace: &Namespace,
        listings: &[Listing],
        on_use: OnUse<'_>,
    ) -> Result<(), Failure> {
        let mut busy = Vec::new();
        for &listing in listings {
            let mut token = Vec::new();
            loop {
                let (mut items, next) = namespace.list_items(listing, token)?;
                items.retain(|item| self.visited.insert(digest(namespace, item)));
                busy.extend(self.visit(namespace, items, true, on_use)?);
                if next.is_empty() {
                    break;
                }
                token = next;
            }
        }
        let waiting_since = Instant::now();
        while !busy.is_empty() {
            std::thread::sleep(POLL_INTERVAL);
            let may_wait = waiting_since.elapsed() < TASK_PATIENCE;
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
    ) -> Result<Vec<Item>, Failure> {
        let (place, has_failed) = (namespace.connection.to_string(), AtomicBool::new(false));
        let mut items = items.into_iter().take_while(|_| !has_failed.load(Ordering::Relaxed));
        let read = |item: Item| {
            let reading = namespace.read_item(&item, may_wait);
            has_failed.fetch_or(matches!(reading, Err(Failure::Fatal(_))), Ordering::Relaxed);
            (item, reading)
        };
        let mut busy = Vec::new();
        loop {
            let batch = parallel::batch(&mut items, self.concurrency, read, |(_, reading)| {
                reading.as_ref().map_or(0, Reading::size)
            });
            if batch.is_empty() {
                return Ok(busy);
            }
            for (item, reading) in batch {
                let obstacles = match reading {
                    Ok(Reading::Busy(task)) => {
                        busy.push(Item { awaited_task: Some(task), ..item });
                        continue;
                    }
                    Ok(Reading::Unknown) => vec![Obstacle::UnknownArchetype],
                    Ok(Reading::Content { kind, parts, obstacle }) => {
                        let scan = KeyScan::of(&parts, &self.keyring);
                        let holder = item.holder(kind, &namespace.connection.namespace);
                        scan.keys.iter().for_each(|key| on_use(&holder, key));
                        scan.blind_spots
                            .into_iter()
                            .map(Obstacle::Payload)
                            .chain(obstacle)
                            .collect()
                    }
                    // A server that has just started may not know the namespace yet.
                    Err(Failure::NotFound(said)) if !said.starts_with("Namespace ") => {
                        self.visited.remove(&digest(namespace, &item));
                        continue;
                    }
                    Err(failure @ Failure::Fatal(_)) => return Err(failure),
                    Err(failure) => vec![Obstacle::Unreadable(failure.to_string())],
                };
                for obstacle in obstacles {
                    self.gap(place.clone(), obstacle, Some(&item));
                }
            }
        }
    }
}

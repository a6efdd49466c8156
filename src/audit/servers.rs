//! Which namespaces an audit must read.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_temporal::{Connection, EndpointsUnread, Gap, Holder, Obstacle, Survey};

use crate::{Diagnostic, Error, Remedy, Settings};

const NO_SERVER: &str =
    "no server has been indexed or named, and files do not show what a server holds";

/// The servers to ask, and what the keyring says that it serves.
pub(super) struct Scope {
    servers: Vec<Connection>,
    /// Namespaces that are read whatever the keyring says.
    named: Vec<Wanted>,
    /// Whether the keyring has `namespaces`. Without them it may serve any namespace.
    is_declared: bool,
    /// Those of them that are bare names, on whichever server has them.
    served_names: Vec<String>,
    served_urls: Vec<Connection>,
}

#[derive(Clone)]
struct Wanted {
    connection: Connection,
    /// Otherwise it is read only if the server has it.
    must_exist: bool,
}

/// What was not read, apart from the survey's own gaps.
#[derive(Default)]
pub(super) struct Omissions {
    pub(super) gaps: Vec<Diagnostic>,
    pub(super) leaves_out: Vec<String>,
}

impl Scope {
    /// `streams` are the names of the index's. No address is assumed: the wrong server needs no key.
    pub(super) fn new(
        urls: &[String],
        settings: &Settings,
        streams: &[String],
        served: Option<Vec<String>>,
    ) -> Result<Scope, Error> {
        let connect = |url: &str| {
            let mut connection = settings.connect_to(url)?;
            // An audit reads every run.
            connection.query = None;
            Ok::<_, Error>(connection)
        };
        let sources = settings.source.iter().filter_map(|source| source.to_str());
        let known =
            sources.chain(streams.iter().map(String::as_str)).filter(|it| Connection::is_url(it));
        let has_default = settings.namespace().is_some()
            || std::env::var("TEMPORAL_NAMESPACE").is_ok_and(|name| !name.trim().is_empty());
        let (mut servers, mut named) = (Vec::new(), Vec::new());
        for url in urls {
            let (connection, must_exist) = (connect(url)?, has_namespace(url));
            if must_exist || has_default {
                named.push(Wanted { connection: connection.clone(), must_exist });
            }
            servers.push(connection);
        }
        for url in known {
            let connection = connect(url)?;
            named.push(Wanted { connection: connection.clone(), must_exist: false });
            servers.push(connection);
        }
        let is_declared = served.is_some();
        let (urls, served_names): (Vec<_>, _) =
            served.into_iter().flatten().partition(|it| Connection::is_url(it));
        let served_urls = urls.iter().map(|url| connect(url)).collect::<Result<_, _>>()?;
        Ok(Scope { servers, named, is_declared, served_names, served_urls })
    }

    /// Each address once.
    fn each_server(&self) -> impl Iterator<Item = &Connection> {
        let mut addresses = BTreeSet::new();
        let all = self.servers.iter().chain(&self.served_urls);
        all.filter(move |it| addresses.insert(&it.address))
    }

    /// Whether the keyring says where each of its namespaces is. A bare name fits the wrong server too.
    pub(super) fn has_declared_servers(&self) -> bool {
        self.is_declared && self.served_names.is_empty()
    }

    /// Has `survey` read every namespace, and every server's Nexus endpoints.
    pub(super) fn read(
        &self,
        survey: &mut Survey,
        on_use: &mut dyn FnMut(&Holder, &str),
    ) -> Result<Omissions, Error> {
        let (mut omitted, mut found) = (Omissions::default(), Vec::new());
        if self.each_server().next().is_none() {
            omitted.gaps.push(Diagnostic::new(NO_SERVER).with(Remedy::NameServer));
            return Ok(omitted);
        }
        for Wanted { connection, must_exist } in self.namespaces(survey)? {
            tracing::info!("Reading {connection}");
            if survey.read(&connection, on_use)? {
                found.push(connection);
            } else if must_exist {
                omitted.gaps.push(format!("{connection} is not found").into());
            }
        }
        for name in &self.served_names {
            if found.iter().all(|it| it.namespace != *name) {
                let gap = format!("the keyring serves namespace `{name}`, and no server has it");
                omitted.gaps.push(gap.into());
            }
        }
        for server in self.each_server() {
            let place = format!("temporal://{}", server.address);
            if self.is_declared {
                if found.iter().all(|it| it.address != server.address) {
                    omitted.gaps.push(format!("{place} is named, and none of its namespaces is; name one in its URL, or in the keyring's `namespaces`").into());
                }
                omitted.leaves_out.extend(narrowing(&place, survey.unread_namespaces(server)));
            }
            match survey.read_endpoints(server, on_use)? {
                // A keyring with `namespaces` may be audited by a role that has only those.
                Some(EndpointsUnread::Denied(reason)) if !self.is_declared => omitted.gaps.push(format!(
                    "{place} does not list its Nexus endpoints: {reason}; audit as an administrator, or name what the keyring serves in its `namespaces`"
                ).into()),
                Some(EndpointsUnread::Denied(reason) | EndpointsUnread::NotOffered(reason)) => {
                    let what = format!("any Nexus endpoints of {place}, which does not list them: {reason}");
                    omitted.leaves_out.push(what);
                }
                None => {}
            }
        }
        Ok(omitted)
    }

    /// Each namespace once.
    fn namespaces(&self, survey: &mut Survey) -> Result<Vec<Wanted>, Error> {
        let mut all = self.named.clone();
        let urls = self.served_urls.iter().cloned();
        all.extend(urls.map(|connection| Wanted { connection, must_exist: true }));
        for server in self.each_server() {
            let names = if self.is_declared {
                self.served_names.clone()
            } else {
                survey.list_namespaces(server)?
            };
            all.extend(names.into_iter().map(|name| {
                let mut connection = server.clone();
                connection.namespace = name;
                // A bare name in the keyring need not be on every server.
                Wanted { connection, must_exist: !self.is_declared }
            }));
        }
        // The map keeps the last of each URL, so `must_exist` wins.
        all.sort_by_key(|it| it.must_exist);
        let by_url: BTreeMap<_, _> =
            all.into_iter().map(|it| (it.connection.to_string(), it)).collect();
        Ok(by_url.into_values().collect())
    }
}

/// Whether a server's URL goes on after its address.
fn has_namespace(url: &str) -> bool {
    url.trim().split('/').skip(3).any(|part| !part.is_empty())
}

/// What the keyring's `namespaces` leaves out of a server, whose `unread` namespaces may be unknown.
fn narrowing(place: &str, unread: Option<Vec<String>>) -> Option<String> {
    let reason = "as the keyring has `namespaces`";
    match unread {
        None => Some(format!("any other namespaces of {place}, {reason}")),
        Some(names) if names.is_empty() => None,
        Some(names) => Some(format!("these namespaces of {place}, {reason}: {}", names.join(", "))),
    }
}

/// The gap, and how to close it.
pub(super) fn with_advice(gap: &Gap) -> String {
    match gap.obstacle {
        Obstacle::NamespacesUnlisted(_) => {
            format!("{gap}; name those that the keyring serves in its `namespaces`")
        }
        Obstacle::BufferedEvents => format!("{gap}; try again"),
        _ => gap.to_string(),
    }
}

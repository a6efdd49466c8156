//! Which namespaces an audit must read.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_temporal::{Connection, Gap, Holder, Obstacle, Survey};

use crate::cli::ServerChoice;
use crate::commands::connection::{concurrency, connection};
use crate::config::Config;
use crate::progress;

const NO_SERVER: &str = "no server has been indexed or named, and files do not show what a server holds; pass --server temporal://HOST:PORT";

/// The servers to ask, and what the keyring says that it serves.
pub(super) struct Scope {
    servers: Vec<Connection>,
    /// Nothing if the keyring does not say, and so may serve any namespace.
    served: Option<Served>,
    pub(super) concurrency: usize,
}

struct Served {
    /// Namespaces on whichever server has them.
    names: Vec<String>,
    urls: Vec<Connection>,
}

impl Scope {
    /// `streams` are the names of the index's. No address is assumed: the wrong server needs no key.
    pub(super) fn new(
        choice: &ServerChoice,
        config: &Config,
        streams: &[String],
        served: Option<Vec<String>>,
    ) -> anyhow::Result<Scope> {
        let flags = &choice.connection;
        anyhow::ensure!(flags.query.is_none(), "an audit reads every run, and so takes no --query");
        let connect = |url: &String| connection(url, None, flags, config);
        let known = config.source.iter().chain(streams).filter(|name| Connection::is_url(name));
        let servers = choice.server.iter().chain(known).map(connect).collect::<Result<_, _>>()?;
        let served = served.map(|entries| {
            let (urls, names): (Vec<_>, _) =
                entries.into_iter().partition(|it| Connection::is_url(it));
            anyhow::Ok(Served { names, urls: urls.iter().map(connect).collect::<Result<_, _>>()? })
        });
        Ok(Scope { servers, served: served.transpose()?, concurrency: concurrency(flags, config) })
    }

    fn has_servers(&self) -> bool {
        !self.servers.is_empty() || self.served.as_ref().is_some_and(|it| !it.urls.is_empty())
    }

    pub(super) fn is_declared(&self) -> bool {
        self.served.is_some()
    }

    /// Has `survey` read every namespace. Returns the gaps that are not the survey's own.
    pub(super) fn read(
        &self,
        survey: &mut Survey,
        on_use: &mut dyn FnMut(&Holder, &str),
    ) -> anyhow::Result<Vec<String>> {
        if !self.has_servers() {
            return Ok(vec![NO_SERVER.to_owned()]);
        }
        let (mut missing, mut found) = (Vec::new(), BTreeSet::new());
        for connection in self.namespaces(survey)? {
            progress::note(&format!("Reading {connection}"));
            if survey.read(&connection, on_use)? {
                found.insert(connection.namespace);
            } else if self.is_expected(&connection) {
                missing.push(format!("{connection} is not found"));
            }
        }
        for name in self.served.iter().flat_map(|it| &it.names).filter(|it| !found.contains(*it)) {
            missing.push(format!("the keyring serves namespace `{name}`, and no server has it"));
        }
        Ok(missing)
    }

    /// A bare name in the keyring need not be on every server.
    fn is_expected(&self, connection: &Connection) -> bool {
        let is_same = |url: &Connection| url.to_string() == connection.to_string();
        self.served.as_ref().is_none_or(|served| served.urls.iter().any(is_same))
    }

    /// Each namespace once.
    fn namespaces(&self, survey: &mut Survey) -> anyhow::Result<Vec<Connection>> {
        let urls = self.served.as_ref().map_or(&[][..], |served| &served.urls);
        let (mut all, mut addresses) = (urls.to_vec(), BTreeSet::new());
        for server in self.servers.iter().chain(urls).filter(|it| addresses.insert(&it.address)) {
            let names = match &self.served {
                Some(served) => served.names.clone(),
                None => survey.list_namespaces(server)?,
            };
            all.extend(names.into_iter().map(|name| {
                let mut connection = server.clone();
                connection.namespace = name;
                connection
            }));
        }
        let by_url: BTreeMap<_, _> = all.into_iter().map(|it| (it.to_string(), it)).collect();
        Ok(by_url.into_values().collect())
    }
}

/// The gap, and how to close it.
pub(super) fn with_remedy(gap: &Gap) -> String {
    match gap.obstacle {
        Obstacle::NamespacesUnlisted(_) => {
            format!("{gap}; name those that the keyring serves in its `namespaces`")
        }
        Obstacle::BufferedEvents => format!("{gap}; try again"),
        _ => gap.to_string(),
    }
}

//! Finding a server among the hosts, as libpq does.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::connection::{Postgres, describe};
use super::conninfo::Conninfo;
use super::{session, tls};
use crate::backend::{Access, Backend};
use crate::{Error, Result};

/// A server or pooler that has no room for a second connection may keep it waiting.
const POOLER_CHECK_LIMIT: Duration = Duration::from_secs(3);
/// libpq would wait for ever.
const DEFAULT_TIMEOUT_SECONDS: u32 = 20;

/// The options that tokio-postgres reads as libpq does.
const PASSED_ON: &str = "dbname user options load_balance_hosts channel_binding sslnegotiation \
                         keepalives keepalives_idle keepalives_interval";

/// What `target_session_attrs` asks of a server.
#[derive(Clone, Copy)]
enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

pub(crate) fn connect(conninfo: &Conninfo, access: Access) -> Result<Postgres> {
    let place = conninfo.to_string();
    let unreachable =
        |cause: String| Error::unavailable(format!("cannot connect to {place}: {cause}"));
    let (modes, tls) = tls::configure(conninfo)?;
    let (roles, hosts) = (roles(conninfo, access)?, hosts(conninfo)?);
    // A thread of its own keeps data flowing while the caller encodes more.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(|error| unreachable(error.to_string()))?;

    let connector = Connector { modes, tls };
    let found = runtime.block_on(connector.first_of(&hosts, roles));
    let (client, host) = found.map_err(unreachable)?;
    if access != Access::Read && runtime.block_on(connector.is_pooled(&client, host)) {
        return Err(Error::settings(format!(
            "{place} is a pooler that shares sessions between clients, and a writer needs its own \
             for its locks. Connect to the server itself, or to a pool in session mode"
        )));
    }
    let mut db = Postgres {
        client,
        host: host.clone(),
        tls: connector.tls,
        settings: Vec::new(),
        type_lookups: Vec::new(),
        schema: String::new(),
        place,
        statements: HashMap::new(),
        copy: None,
        waiting: BTreeMap::new(),
        runtime,
    };
    db.inspect(conninfo)?;
    if access != Access::Read {
        db.execute(&db.writing_settings("SET"))?;
    }
    Ok(db)
}

/// Its errors are causes, for a message that names the database.
struct Connector {
    modes: tls::Modes,
    tls: MakeRustlsConnect,
}

impl Connector {
    /// Tries all hosts for one role before the next.
    async fn first_of<'a>(
        &self,
        hosts: &'a [Config],
        roles: &[Role],
    ) -> Result<(Client, &'a Config), String> {
        let mut causes = Vec::new();
        for role in roles {
            causes.clear();
            for host in hosts {
                match self.connect(host, *role).await {
                    Ok(client) => return Ok((client, host)),
                    Err(cause) => causes.push(cause),
                }
            }
        }
        causes.dedup();
        Err(causes.join("; "))
    }

    async fn connect(&self, host: &Config, role: Role) -> Result<Client, String> {
        let is_local = host.get_hostaddrs().is_empty()
            && host.get_hosts().iter().all(|host| !matches!(host, Host::Tcp(_)));
        let (first, second) = if is_local { (SslMode::Disable, None) } else { self.modes };
        let timeout = host.get_connect_timeout().copied().unwrap_or(Duration::MAX);
        let attempt = async |mode: SslMode| {
            // The driver's own time-out does not cover a server that accepts and then says nothing.
            let connected = tokio::time::timeout(timeout, self.attempt(host, role, mode)).await;
            connected.map_err(|_| format!("no answer within {} seconds", timeout.as_secs()))?
        };
        match (attempt(first).await, second) {
            (Err(cause), Some(second)) => attempt(second).await.map_err(|_| cause),
            (result, _) => result,
        }
    }

    async fn attempt(&self, host: &Config, role: Role, mode: SslMode) -> Result<Client, String> {
        let mut config = host.clone();
        config.ssl_mode(mode).target_session_attrs(match role {
            Role::ReadWrite => TargetSessionAttrs::ReadWrite,
            Role::ReadOnly => TargetSessionAttrs::ReadOnly,
            _ => TargetSessionAttrs::Any,
        });
        let connected = config.connect(self.tls.clone()).await;
        let (client, connection) = connected.map_err(|error| describe(&error))?;
        tokio::spawn(connection);
        let (wanted, cause) = match role {
            Role::Primary => ("f", "the server is a standby"),
            Role::Standby => ("t", "the server is not a standby"),
            _ => return Ok(client),
        };
        match session::value(&client, "SELECT pg_is_in_recovery()").await {
            Ok(found) if found.as_deref() == Some(wanted) => Ok(client),
            Ok(_) => Err(cause.to_owned()),
            Err(error) => Err(describe(&error)),
        }
    }

    /// A pooler that shares sessions has room for a second client, so a failure means no.
    async fn is_pooled(&self, client: &Client, host: &Config) -> bool {
        let check = async {
            let other = self.connect(host, Role::Any).await.ok()?;
            session::is_shared(client, &other).await.ok()
        };
        tokio::time::timeout(POOLER_CHECK_LIMIT, check).await == Ok(Some(true))
    }
}

/// The roles to look for, in order.
fn roles(conninfo: &Conninfo, access: Access) -> Result<&'static [Role]> {
    Ok(match conninfo.get("target_session_attrs") {
        // After a failover, the first host that answers may be the standby.
        None if access != Access::Read => &[Role::ReadWrite],
        None | Some("any") => &[Role::Any],
        Some("read-write") => &[Role::ReadWrite],
        Some("read-only") => &[Role::ReadOnly],
        Some("primary") => &[Role::Primary],
        Some("standby") => &[Role::Standby],
        Some("prefer-standby") => &[Role::Standby, Role::Any],
        Some(_) => {
            let known = "any, read-write, read-only, primary, standby or prefer-standby";
            return Err(Error::settings(format!("target_session_attrs must be {known}")));
        }
    })
}

/// The options for each host, in the order in which to try them.
fn hosts(conninfo: &Conninfo) -> Result<Vec<Config>> {
    let list = |option: &str| -> Vec<&str> {
        conninfo.get(option).into_iter().flat_map(|list| list.split(',')).collect()
    };
    let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(addresses.len()).max(1);
    let fits = |list: &[&str]| list.is_empty() || list.len() == count;
    if !fits(&names) || !fits(&addresses) || !(fits(&ports) || ports.len() == 1) {
        return Err(Error::settings(
            "the PostgreSQL options host, hostaddr and port must list equally many servers",
        ));
    }
    let mut order: Vec<usize> = (0..count).collect();
    if conninfo.get("load_balance_hosts") == Some("random") {
        let random = RandomState::new();
        order.sort_by_key(|position| random.hash_one(position));
    }
    let host = |position: usize| {
        let [name, address, port] = [&names, &addresses, &ports].map(|list| {
            list.get(position).or(list.first()).copied().filter(|item| !item.is_empty())
        });
        let port = port.unwrap_or("5432");
        let name = name.or(address).unwrap_or_else(|| default_host(port));
        config(conninfo, name, address, port)
    };
    order.into_iter().map(host).collect()
}

fn config(conninfo: &Conninfo, host: &str, address: Option<&str>, port: &str) -> Result<Config> {
    let quoted = |(name, value): (&str, Option<&str>)| {
        Some(format!("{name}='{}'", value?.replace('\\', "\\\\").replace('\'', "\\'")))
    };
    let own = [("host", Some(host)), ("hostaddr", address), ("port", Some(port))];
    let passed_on = PASSED_ON.split_whitespace().map(|name| (name, conninfo.get(name)));
    let text = own.into_iter().chain(passed_on).filter_map(quoted).join(" ");
    let malformed = |error| Error::settings(format!("PostgreSQL options: {}", describe(&error)));
    let mut config: Config = text.parse().map_err(malformed)?;
    let number = |option: &str| {
        let not_a_number =
            |_| Error::settings(format!("the PostgreSQL option `{option}` must be a number"));
        conninfo.get(option).map(|value| value.parse::<u32>().map_err(not_a_number)).transpose()
    };
    if let seconds @ 1.. = number("connect_timeout")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS) {
        config.connect_timeout(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = number("keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(milliseconds @ 1..) = number("tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    if conninfo.get("gssencmode") == Some("require") {
        return Err(Error::settings("GSSAPI encryption is not supported; use sslmode"));
    }
    let user = conninfo.get("user").map(str::to_owned).or_else(|| std::env::var("USER").ok());
    if let Some(password) = conninfo.password(host, port, &user.unwrap_or_default()) {
        config.password(password);
    }
    config.application_name(conninfo.get("application_name").unwrap_or("rowcast"));
    Ok(config)
}

/// Where Debian's and upstream's servers put their socket.
fn default_host(port: &str) -> &'static str {
    let socket = format!(".s.PGSQL.{port}");
    let has_socket = |folder: &&str| Path::new(folder).join(&socket).exists();
    ["/var/run/postgresql", "/tmp"].into_iter().find(has_socket).unwrap_or("localhost")
}

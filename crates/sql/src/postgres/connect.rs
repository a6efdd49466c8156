use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{AsyncMessage, Config};

use super::{Conninfo, Postgres, describe, tls};
use crate::backend::{Access, Backend};
use crate::dialect::{Dialect, literal, quote};
use crate::{Error, ErrorKind};

/// libpq would wait for ever.
const DEFAULT_TIMEOUT_SECONDS: u64 = 20;

/// The options that tokio-postgres reads as libpq does.
const PASSED_ON: [&str; 13] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "options",
    "target_session_attrs",
    "load_balance_hosts",
    "channel_binding",
    "sslnegotiation",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
];

impl Postgres {
    pub(crate) fn connect(conninfo: &Conninfo, access: Access) -> Result<Postgres, Error> {
        let place = conninfo.to_string();
        let unreachable = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unavailable, format!("cannot connect to {place}: {cause}"))
        };
        let (modes, tls) = tls::configure(conninfo)?;
        let mut config = config(conninfo)?;
        // A thread of its own keeps data flowing while the caller encodes more.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| unreachable(&error))?;

        let is_local = config.get_hostaddrs().is_empty()
            && config.get_hosts().iter().all(|host| !matches!(host, Host::Tcp(_)));
        let hosts = config.get_hosts().len().max(1) as u32;
        let patience =
            config.get_connect_timeout().map_or(Duration::MAX, |each| each.saturating_mul(hosts));
        let mut attempt = |mode: SslMode| {
            let connecting = config.ssl_mode(mode).connect(tls.clone());
            // The driver's own time-out does not cover a server that accepts and then says nothing.
            match runtime.block_on(async { tokio::time::timeout(patience, connecting).await }) {
                Ok(connected) => connected.map_err(|error| unreachable(&describe(&error))),
                Err(_) => {
                    Err(unreachable(&format!("no answer within {} seconds", patience.as_secs())))
                }
            }
        };
        let (client, mut connection) = match modes {
            _ if is_local => attempt(SslMode::Disable)?,
            (first, None) => attempt(first)?,
            (first, Some(second)) => {
                attempt(first).or_else(|error| attempt(second).map_err(|_| error))?
            }
        };

        let (log_sender, log) = mpsc::sync_channel(16);
        runtime.spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notice(notice) = message
                    && let Some(tree) =
                        notice.detail().filter(|_| notice.message().starts_with("parse tree"))
                {
                    let _ = log_sender.try_send(tree.to_owned());
                }
            }
        });
        let (statements, waiting) = (HashMap::new(), BTreeMap::new());
        let mut db = Postgres {
            client,
            log,
            dialect: Dialect::Sqlite,
            schema: String::new(),
            place,
            statements,
            copy: None,
            waiting,
            runtime,
        };
        db.begin_session(conninfo, access)?;
        Ok(db)
    }

    fn begin_session(&mut self, conninfo: &Conninfo, access: Access) -> Result<(), Error> {
        let row = self.select("SELECT current_setting('server_encoding'), current_setting('search_path'), current_schema()")?.concat();
        let [encoding, search_path, current] =
            [0, 1, 2].map(|column| row.get(column).cloned().flatten());
        if !matches!(encoding.as_deref(), Some("UTF8" | "SQL_ASCII")) {
            return Err(Error::settings(format!("{} must have the encoding UTF8", self.place)));
        }
        let no_schema = || {
            Error::settings(format!(
                "no schema on the search path of {} exists; name one with --schema",
                self.place
            ))
        };
        self.schema = conninfo.schema.clone().or(current).ok_or_else(no_schema)?;
        self.dialect = Dialect::Postgres { schema: self.schema.clone() };

        self.execute("SET standard_conforming_strings = on; SET TimeZone = 'UTC'; SET DateStyle = ISO; SET bytea_output = hex; SET extra_float_digits = 3")?;
        match access {
            Access::Read => {
                let path: Vec<String> = [quote(&self.schema)]
                    .into_iter()
                    .chain(search_path.filter(|path| !path.is_empty()))
                    .collect();
                self.execute(&format!("SELECT set_config('search_path', {}, false); SET default_transaction_read_only = on", literal(&path.join(", "))))
            }
            // A load is one long transaction that waits on its source. And the server should notice
            // a killed writer in mid-statement, where it can (PostgreSQL 14 on), to free its lock.
            Access::Write => {
                self.execute(
                    "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET jit = off",
                )?;
                let _ = self.execute("SET client_connection_check_interval = '1s'");
                Ok(())
            }
        }
    }
}

fn config(conninfo: &Conninfo) -> Result<Config, Error> {
    let quoted = |name: &&str| {
        Some(format!("{name}='{}'", conninfo.get(name)?.replace('\\', "\\\\").replace('\'', "\\'")))
    };
    let text = PASSED_ON.iter().filter_map(quoted).collect::<Vec<_>>().join(" ");
    let mut config: Config = text
        .parse()
        .map_err(|error| Error::settings(format!("PostgreSQL options: {}", describe(&error))))?;
    let number = |option: &str| {
        let not_a_number =
            |_| Error::settings(format!("the PostgreSQL option `{option}` must be a number"));
        conninfo.get(option).map(|value| value.parse::<u32>().map_err(not_a_number)).transpose()
    };
    if let Some(seconds @ 1..) =
        number("connect_timeout")?.map(u64::from).or(Some(DEFAULT_TIMEOUT_SECONDS))
    {
        config.connect_timeout(Duration::from_secs(seconds));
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
    if conninfo.get("host").is_none() {
        for host in conninfo.get("hostaddr").unwrap_or(default_host(conninfo)).split(',') {
            config.host(host);
        }
    }
    let user = conninfo.get("user").map(str::to_owned).or_else(|| std::env::var("USER").ok());
    if let Some(password) = conninfo.password(&user.unwrap_or_default()) {
        config.password(password);
    }
    config.application_name(conninfo.get("application_name").unwrap_or("rowcast"));
    Ok(config)
}

/// Where Debian's and upstream's servers put their socket.
fn default_host(conninfo: &Conninfo) -> &'static str {
    let socket = format!(".s.PGSQL.{}", conninfo.get("port").unwrap_or("5432"));
    ["/var/run/postgresql", "/tmp"]
        .into_iter()
        .find(|folder| Path::new(folder).join(&socket).exists())
        .unwrap_or("localhost")
}

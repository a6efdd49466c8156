//! Connection options, gathered as libpq gathers them: the URL, then the service file, then the
//! `PG*` variables. tokio-postgres reads only the URL, and only some of its options.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fmt, fs};

use percent_encoding::percent_decode_str;
use rowcast_table::MAX_NAME_BYTES;

use crate::Error;

/// Each option that is understood, and its variable.
const OPTIONS: [(&str, &str); 29] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("gssencmode", "PGGSSENCMODE"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
];

/// Options that change nothing for rowcast.
const IGNORED: [&str; 7] = [
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "sslcompression",
    "sslsni",
];

pub(super) type Environment<'a> = dyn Fn(&str) -> Option<String> + 'a;

#[derive(Clone)]
pub(crate) struct Conninfo {
    options: BTreeMap<&'static str, String>,
    pub(super) schema: Option<String>,
    home: PathBuf,
}

impl Conninfo {
    /// `url` is what follows `postgres://`. No error repeats any of it, as a password with an
    /// unescaped character can end up in any part.
    pub(crate) fn parse(url: &str, environment: &Environment<'_>) -> Result<Conninfo, Error> {
        let home = environment("HOME").unwrap_or_default().into();
        let mut conninfo = Conninfo { options: BTreeMap::new(), schema: None, home };
        conninfo.read_url(url.trim())?;
        if let Some(service) = conninfo
            .get("service")
            .map(str::to_owned)
            .or_else(|| environment("PGSERVICE").filter(|name| !name.is_empty()))
        {
            conninfo.read_service(&service, environment)?;
        }
        for (option, variable) in OPTIONS.into_iter().filter(|(_, variable)| !variable.is_empty()) {
            conninfo.set_default(option, &environment(variable).unwrap_or_default())?;
        }
        let is_port = |port: &str| port.is_empty() || port.parse::<u16>().is_ok();
        if !conninfo.get("port").unwrap_or_default().split(',').all(is_port) {
            return Err(malformed());
        }
        Ok(conninfo)
    }

    fn read_url(&mut self, url: &str) -> Result<(), Error> {
        let decode = |text: &str| {
            percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| malformed())
        };
        let authority = &url[..url.find('/').unwrap_or(url.len())];
        let has_user = |at: &usize| {
            !authority[..*at].split_once('?').is_some_and(|(_, query)| query.contains('='))
        };
        let (credentials, rest) = authority
            .rfind('@')
            .filter(has_user)
            .map_or(("", url), |at| (&url[..at], &url[at + 1..]));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        if dbname.contains('@') {
            return Err(malformed());
        }

        for pair in query.rsplit('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
            match (decode(name)?.as_str(), decode(value)?) {
                ("schema", schema) => self.set_schema(&schema)?,
                ("ssl", value) if value == "true" => self.set_default("sslmode", "require")?,
                (name, value) => self.set_default(name, &value)?,
            }
        }
        let (mut hosts, mut ports) = (Vec::new(), Vec::new());
        for server in servers.split(',') {
            let (host, port) = match server.strip_prefix('[') {
                Some(bracketed) => bracketed
                    .split_once(']')
                    .map(|(host, port)| (host, port.trim_start_matches(':')))
                    .ok_or_else(malformed)?,
                None => server.split_once(':').unwrap_or((server, "")),
            };
            hosts.push(decode(host)?);
            ports.push(port);
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let ports =
            if ports.iter().all(|port| port.is_empty()) { String::new() } else { ports.join(",") };
        let given = [
            ("host", hosts.join(",")),
            ("port", ports),
            ("user", decode(user)?),
            ("password", decode(password)?),
            ("dbname", decode(dbname)?),
        ];
        given.iter().try_for_each(|(name, value)| self.set_default(name, value))
    }

    fn read_service(&mut self, service: &str, environment: &Environment<'_>) -> Result<(), Error> {
        let own = environment("PGSERVICEFILE")
            .map_or_else(|| self.home.join(".pg_service.conf"), PathBuf::from);
        let system =
            environment("PGSYSCONFDIR").map(|folder| PathBuf::from(folder).join("pg_service.conf"));
        let header = format!("[{service}]");
        for text in [own].into_iter().chain(system).filter_map(|path| read_text(&path)) {
            let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
            if lines.any(|line| line == header) {
                let mut settings = lines
                    .take_while(|line| !line.starts_with('['))
                    .filter_map(|line| line.split_once('='));
                return settings.try_for_each(|(name, value)| {
                    self.set_default(&name.trim().to_ascii_lowercase(), value.trim())
                });
            }
        }
        Err(Error::settings(format!("no PostgreSQL service file defines `{service}`")))
    }

    fn set_default(&mut self, name: &str, value: &str) -> Result<(), Error> {
        match OPTIONS.iter().find(|(option, _)| *option == name) {
            Some(_) if value.is_empty() => {}
            Some((option, _)) => {
                self.options.entry(option).or_insert_with(|| value.to_owned());
            }
            None if IGNORED.contains(&name) => {}
            None if name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') => {
                return Err(Error::settings(format!(
                    "the PostgreSQL option `{name}` is not supported"
                )));
            }
            None => return Err(malformed()),
        }
        Ok(())
    }

    pub(crate) fn set_schema(&mut self, schema: &str) -> Result<(), Error> {
        if schema.is_empty() || schema.len() > MAX_NAME_BYTES || schema.contains('\0') {
            return Err(Error::settings(format!(
                "a schema's name has 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        self.schema = Some(schema.to_owned());
        Ok(())
    }

    pub(super) fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    /// The file that `option` names, or else the one that libpq looks for, if it is there.
    pub(super) fn file(&self, option: &str, default: &str) -> Option<PathBuf> {
        self.get(option)
            .map(PathBuf::from)
            .or_else(|| Some(self.home.join(default)).filter(|path| path.is_file()))
    }

    /// The password that was given, or else the first that the password file has for `user` there.
    pub(super) fn password(&self, host: &str, port: &str, user: &str) -> Option<String> {
        if let Some(password) = self.get("password") {
            return Some(password.to_owned());
        }
        let wanted = [host, port, self.get("dbname").unwrap_or(user), user];
        let is_match = |(field, wanted): (&String, &&str)| {
            field == "*" || field == wanted || (field == "localhost" && wanted.starts_with('/'))
        };
        let text = read_text(&self.file("passfile", ".pgpass").filter(|path| is_private(path))?)?;
        let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(split_fields);
        lines
            .find(|fields| fields.len() >= 5 && fields.iter().zip(&wanted).all(is_match))
            .map(|mut fields| fields.swap_remove(4))
    }
}

fn read_text(path: &std::path::Path) -> Option<String> {
    rowcast_table::document::text("", &fs::read(path).ok()?).ok()
}

/// libpq ignores a password file that others can read.
fn is_private(path: &std::path::Path) -> bool {
    #[cfg(unix)]
    return fs::metadata(path)
        .is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 == 0);
    #[cfg(not(unix))]
    return path.is_file();
}

/// Splits at colons; a backslash makes the next character plain.
fn split_fields(line: &str) -> Vec<String> {
    let (mut fields, mut field) = (Vec::new(), String::new());
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(characters.next()),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

fn malformed() -> Error {
    Error::settings(
        "the PostgreSQL URL or port is malformed. The form is postgres://user:password@host:port/database?option=value, \
         with characters such as / and ? in the password percent-encoded",
    )
}

impl fmt::Display for Conninfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |before: &str, value: Option<&str>, after: &str| {
            value.map_or(String::new(), |value| format!("{before}{value}{after}"))
        };
        let host = self.get("host").or(self.get("hostaddr")).map(|host| match host.contains(':') {
            true => format!("[{host}]"),
            false => host.replace('/', "%2F"),
        });
        write!(
            f,
            "postgres://{}{}{}{}{}",
            part("", self.get("user"), "@"),
            host.unwrap_or_default(),
            part(":", self.get("port"), ""),
            part("/", self.get("dbname"), ""),
            part("?schema=", self.schema.as_deref(), ""),
        )
    }
}

impl fmt::Debug for Conninfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Conninfo, Error> {
        Conninfo::parse(url, &|name| {
            variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn the_url_comes_before_the_variables() {
        let variables = [("PGHOST", "other"), ("PGPORT", "6000"), ("PGSSLMODE", "require")];
        let conninfo =
            parse("ada:p%2Fw@rd@[::1]/chain?schema=hub&sslmode=disable", &variables).unwrap();
        assert_eq!(conninfo.to_string(), "postgres://ada@[::1]:6000/chain?schema=hub");
        assert_eq!(conninfo.password("::1", "6000", "ada").unwrap(), "p/w@rd");
        assert_eq!(conninfo.get("sslmode"), Some("disable"));
        assert_eq!(parse("", &variables).unwrap().to_string(), "postgres://other:6000");
        assert_eq!(parse("a:1,b/x", &[]).unwrap().get("port"), Some("1,"));
        assert_eq!(
            parse("?host=%2Ftmp&user=a@b", &[]).unwrap().to_string(),
            "postgres://a@b@%2Ftmp"
        );
    }

    #[test]
    fn a_password_that_was_not_escaped_is_not_repeated() {
        for url in
            ["ada:se/cret@host/db", "ada:12/secret@host/db", "ada:secret", "ada:x?Secret=1@host/db"]
        {
            let message = parse(url, &[]).unwrap_err().to_string();
            assert!(
                message.contains("malformed") && !message.to_lowercase().contains("cret"),
                "{url}: {message}"
            );
        }
    }

    #[cfg(unix)]
    #[test]
    fn reads_the_service_file_and_a_private_password_file() {
        use std::os::unix::fs::PermissionsExt;
        let home = tempfile::tempdir().unwrap();
        let passwords = home.path().join(".pgpass");
        fs::write(
            home.path().join(".pg_service.conf"),
            "\u{feff}[a]\r\nhost=x\r\n[hub]\r\n# note\r\nhost = db\r\nuser=ada\r\n",
        )
        .unwrap();
        fs::write(&passwords, "db:5432:other:ada:no\ndb:*:ada:ada:a\\:b\n").unwrap();
        let conninfo =
            parse("?service=hub", &[("HOME", home.path().to_str().unwrap()), ("PGHOST", "no")])
                .unwrap();
        assert_eq!(conninfo.to_string(), "postgres://ada@db");
        for (mode, password) in [(0o644, None), (0o600, Some("a:b"))] {
            fs::set_permissions(&passwords, fs::Permissions::from_mode(mode)).unwrap();
            assert_eq!(conninfo.password("db", "5432", "ada").as_deref(), password);
        }
    }
}

//! Connection options, gathered as libpq gathers them: the URL, then the service file, then the
//! `PG*` variables. tokio-postgres reads only the URL, and only some of its options.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use percent_encoding::percent_decode_str;
use rowcast_table::MAX_NAME_BYTES;

use crate::{Error, Result};

/// The options that are understood, and have a [`variable`].
const WITH_VARIABLE: &str = "host hostaddr port dbname user password passfile service options application_name \
    connect_timeout target_session_attrs load_balance_hosts channel_binding gssencmode sslmode sslnegotiation \
    sslrootcert sslcrl sslcert sslkey sslcertmode ssl_min_protocol_version ssl_max_protocol_version";
const WITHOUT_VARIABLE: &str =
    "keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout";
/// Options that change nothing for rowcast.
const IGNORED: &str = "client_encoding fallback_application_name gssdelegation gsslib krbsrvname sslcompression sslsni";

/// libpq's environment variable for `option`.
fn variable(option: &str) -> String {
    match option {
        "dbname" => "PGDATABASE".to_owned(),
        "application_name" => "PGAPPNAME".to_owned(),
        "connect_timeout" => "PGCONNECT_TIMEOUT".to_owned(),
        _ => format!("PG{}", option.replace('_', "").to_ascii_uppercase()),
    }
}

type Environment<'a> = dyn Fn(&str) -> Option<String> + 'a;

#[derive(Clone)]
pub(crate) struct Conninfo {
    options: BTreeMap<&'static str, String>,
    pub(super) schema: Option<String>,
    home: PathBuf,
}

impl Conninfo {
    /// `url` is what follows `postgres://`. No error repeats any of it, as a password with an
    /// unescaped character can end up in any part.
    pub(crate) fn parse(url: &str, environment: &Environment<'_>) -> Result<Conninfo> {
        let home = environment("HOME").unwrap_or_default().into();
        let mut conninfo = Conninfo { options: BTreeMap::new(), schema: None, home };
        conninfo.read_url(url.trim())?;
        conninfo.set_default("service", &environment("PGSERVICE").unwrap_or_default())?;
        if let Some(service) = conninfo.options.get("service").cloned() {
            conninfo.read_service(&service, environment)?;
        }
        for option in WITH_VARIABLE.split_whitespace() {
            conninfo.set_default(option, &environment(&variable(option)).unwrap_or_default())?;
        }
        let is_port = |port: &str| port.is_empty() || port.parse::<u16>().is_ok();
        if !conninfo.get("port").unwrap_or_default().split(',').all(is_port) {
            return Err(malformed());
        }
        Ok(conninfo)
    }

    fn read_url(&mut self, url: &str) -> Result<()> {
        let decode = |text: &str| {
            percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| malformed())
        };
        let authority = &url[..url.find('/').unwrap_or(url.len())];
        // An `@` within the options ends no user's name.
        let has_options = |text: &str| text.split_once('?').is_some_and(|it| it.1.contains('='));
        let (credentials, rest) = match authority.rfind('@') {
            Some(at) if !has_options(&url[..at]) => (&url[..at], &url[at + 1..]),
            _ => ("", url),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        if dbname.contains('@') {
            return Err(malformed());
        }

        for pair in query.rsplit('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
            match (decode(name)?.as_str(), decode(value)?) {
                ("schema", schema) => self.schema = Some(checked_schema(&schema)?),
                ("ssl", value) if value == "true" => self.set_default("sslmode", "require")?,
                (name, value) => self.set_default(name, &value)?,
            }
        }
        let (mut hosts, mut ports) = (Vec::new(), Vec::new());
        for server in servers.split(',') {
            let (host, port) = match server.strip_prefix('[') {
                Some(bracketed) => bracketed.split_once(']').ok_or_else(malformed)?,
                None => server.split_at(server.find(':').unwrap_or(server.len())),
            };
            hosts.push(decode(host)?);
            ports.push(port.strip_prefix(':').unwrap_or(port));
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        if ports.iter().any(|port| !port.is_empty()) {
            self.set_default("port", &ports.join(","))?;
        }
        self.set_default("host", &hosts.join(","))?;
        self.set_default("user", &decode(user)?)?;
        self.set_default("password", &decode(password)?)?;
        self.set_default("dbname", &decode(dbname)?)
    }

    fn read_service(&mut self, service: &str, environment: &Environment<'_>) -> Result<()> {
        let own = environment("PGSERVICEFILE")
            .map_or_else(|| self.home.join(".pg_service.conf"), PathBuf::from);
        let system =
            environment("PGSYSCONFDIR").map(|folder| PathBuf::from(folder).join("pg_service.conf"));
        let header = format!("[{service}]");
        for text in [own].into_iter().chain(system).filter_map(|path| read_text(&path)) {
            let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
            if lines.any(|line| line == header) {
                let section = lines.take_while(|line| !line.starts_with('['));
                for (name, value) in section.filter_map(|line| line.split_once('=')) {
                    self.set_default(&name.trim().to_ascii_lowercase(), value.trim())?;
                }
                return Ok(());
            }
        }
        Err(Error::settings(format!("no PostgreSQL service file defines `{service}`")))
    }

    fn set_default(&mut self, name: &str, value: &str) -> Result<()> {
        let find = |list: &'static str| list.split_whitespace().find(|option| *option == name);
        match find(WITH_VARIABLE).or(find(WITHOUT_VARIABLE)) {
            Some(_) if value.is_empty() => {}
            Some(option) => {
                self.options.entry(option).or_insert_with(|| value.to_owned());
            }
            None if find(IGNORED).is_some() => {}
            None if name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') => {
                let message = format!("the PostgreSQL option `{name}` is not supported");
                return Err(Error::settings(message));
            }
            None => return Err(malformed()),
        }
        Ok(())
    }

    pub(crate) fn with_schema(self, schema: &str) -> Result<Conninfo> {
        Ok(Conninfo { schema: Some(checked_schema(schema)?), ..self })
    }

    pub(super) fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str)
    }

    /// The file that `option` names, or else the one that libpq looks for, if it is there.
    pub(super) fn file(&self, option: &str, default: &str) -> Option<PathBuf> {
        let default = || Some(self.home.join(default)).filter(|path| path.is_file());
        self.get(option).map(PathBuf::from).or_else(default)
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
        let found = lines.find(|line| line.len() >= 5 && line.iter().zip(&wanted).all(is_match));
        Some(found?.swap_remove(4))
    }
}

fn checked_schema(name: &str) -> Result<String> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        return Err(Error::settings(format!("a schema's name has 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(name.to_owned())
}

fn read_text(path: &Path) -> Option<String> {
    rowcast_table::document::text("", &fs::read(path).ok()?).ok()
}

/// libpq ignores a password file that others can read.
fn is_private(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.mode() & 0o077 == 0)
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
        let host = self.get("host").or(self.get("hostaddr")).unwrap_or_default();
        let host = if host.contains(':') { format!("[{host}]") } else { host.replace('/', "%2F") };
        let (user, port) = (part("", self.get("user"), "@"), part(":", self.get("port"), ""));
        let dbname = part("/", self.get("dbname"), "");
        let schema = part("?schema=", self.schema.as_deref(), "");
        write!(f, "postgres://{user}{host}{port}{dbname}{schema}")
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

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Conninfo> {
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

    #[test]
    fn variables_have_libpqs_names() {
        for (option, name) in [
            ("dbname", "PGDATABASE"),
            ("connect_timeout", "PGCONNECT_TIMEOUT"),
            ("target_session_attrs", "PGTARGETSESSIONATTRS"),
            ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
        ] {
            assert_eq!(parse("", &[(name, "x")]).unwrap().get(option), Some("x"));
        }
    }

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

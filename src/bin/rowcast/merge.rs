//! Merges flags, variables and the settings file, once. A flag wins over a variable, which wins
//! over the file.

use std::path::Path;

use rowcast::settings::parse_keyrings;
use rowcast::{Error, History, Settings};

use crate::cli::{
    Cli, Command, ConnectionFlags, DecodingFlags, IndexFlags, KeysCommand, LayoutCommand,
    LayoutFlags, PayloadCommand, ReadingFlags, ServerFlags, SourceFlags,
};

const DEFAULT_FILE: &str = "rowcast.toml";
const KEYRING_VARIABLE: &str = "ROWCAST_KEYRING";
const ENDPOINT_VARIABLE: &str = "TEMPORAL_CODEC_ENDPOINT";

/// A flag's value, which replaces the setting if the flag was given.
trait Flag: Clone {
    fn is_given(&self) -> bool;
}

impl Flag for bool {
    fn is_given(&self) -> bool {
        *self
    }
}

impl<T: Clone> Flag for Option<T> {
    fn is_given(&self) -> bool {
        self.is_some()
    }
}

impl<T: Clone> Flag for Vec<T> {
    fn is_given(&self) -> bool {
        !self.is_empty()
    }
}

/// Lays the named flags over the settings of the same names.
macro_rules! overlay {
    ($flags:expr => $settings:expr; $($name:ident),+) => {{$(
        if $flags.$name.is_given() {
            $settings.$name.clone_from(&$flags.$name);
        }
    )+}};
}

pub(crate) fn settings(cli: &mut Cli) -> Result<Settings, Error> {
    let mut settings = match &cli.config {
        Some(file) => Settings::from_file(file)?,
        None if Path::new(DEFAULT_FILE).exists() => Settings::from_file(DEFAULT_FILE.as_ref())?,
        None => Settings::default(),
    };
    if let Some(db) = cli.db.as_ref().filter(|db| !db.is_empty()) {
        // The file's schema does not go with a SQLite file that is given in place of its database.
        settings.schema.take_if(|_| !db.contains("://"));
        settings.db = Some(db.clone());
    }
    overlay!(cli => settings; schema);
    command(&mut cli.command, &mut settings)?;
    Ok(settings)
}

fn command(command: &mut Command, settings: &mut Settings) -> Result<(), Error> {
    match command {
        Command::Index(flags) => index(flags, settings)?,
        #[cfg(unix)]
        Command::Plugin(flags) => {
            overlay!(flags => settings; spool, spool_only);
            index(&mut flags.index, settings)?;
        }
        Command::Export(flags) => {
            // The file's values for these are meant for an index.
            settings.history = flags.history.then_some(History::All);
            (settings.from, settings.retention) = (flags.from, None);
            settings.transactions = None;
            overlay!(flags => settings; to, skip_unreadable);
            source(&flags.source, settings)?;
        }
        Command::Redecode(flags) => {
            overlay!(flags.report => settings; format);
            layouts(&flags.layouts, settings);
            decoding(&flags.decoding, settings)?;
        }
        Command::Verify(flags) => {
            // The file's hash is that of the height which was indexed first.
            settings.app_hash = flags.app_hash;
            // What the file says of blocks is about indexing, and must not narrow a check.
            settings.from = flags.from;
            settings.transactions = Some(!flags.no_ledger);
            overlay!(flags => settings; source, memory_store);
            reading(&flags.reading, settings)?;
        }
        Command::Diff(flags) => {
            overlay!(flags => settings; only);
            reading(&flags.reading, settings)?;
        }
        Command::Forget(flags) => {
            overlay!(flags => settings.connection; namespace);
            overlay!(flags.report => settings; format);
        }
        Command::Prune(flags) => overlay!(flags.report => settings; format),
        Command::Status(flags) => overlay!(flags => settings; format),
        Command::Schema(flags) => overlay!(flags => settings; format),
        Command::Sql(flags) => overlay!(flags => settings; format),
        Command::Layout(LayoutCommand::Suggest { proto, .. }) => overlay!(proto => settings; proto),
        Command::Explore(flags) => {
            overlay!(flags => settings.explore; listen, time_limit, allow_host, allow_unauthenticated);
        }
        Command::CodecServer(flags) => codec_server(flags, settings)?,
        Command::Payload(flags) => {
            settings.keyring.extend(flags.keyring.clone().map(|file| (None, file)));
            match &flags.command {
                PayloadCommand::Encode(flags) => {
                    overlay!(flags.proto => settings; proto);
                    overlay!(flags.compression => settings; compression);
                }
                PayloadCommand::Decode(flags) => overlay!(flags.proto => settings; proto),
                PayloadCommand::Show(flags) => {
                    overlay!(flags.proto => settings; proto);
                    overlay!(flags.report => settings; format);
                }
                PayloadCommand::Migrate(flags) => {
                    overlay!(flags.compression => settings; compression)
                }
            }
        }
        Command::Keys(flags) => {
            settings.keyring.extend(flags.keyring.clone().map(|file| (None, file)));
            match &flags.command {
                KeysCommand::List(report) => overlay!(report => settings; format),
                KeysCommand::Audit { report, servers, .. } => {
                    overlay!(report => settings; format);
                    connection(&servers.connection, settings);
                }
                KeysCommand::Retire(change) | KeysCommand::Destroy(change) => {
                    connection(&change.servers.connection, settings);
                }
                _ => {}
            }
        }
        Command::Completions { .. } | Command::Man { .. } => {}
    }
    Ok(())
}

fn index(flags: &mut IndexFlags, settings: &mut Settings) -> Result<(), Error> {
    let IndexFlags { source: given, following } = flags;
    if let Some(tables) = &mut following.history {
        // In `--history SOURCE`, what follows the flag is no list of tables.
        if tables.contains(['/', '.', '\\']) || Path::new(tables).exists() {
            given.source.insert(0, std::mem::take(tables).into());
        }
        settings.history = Some(History::named(tables.split(',').map(str::to_owned).collect()));
    }
    settings.follow &= given.height.is_none();
    overlay!(following => settings; follow, from, resync, allow_partial, allow_gaps, listen, after_schema_change);
    source(given, settings)
}

fn source(flags: &SourceFlags, settings: &mut Settings) -> Result<(), Error> {
    overlay!(flags => settings; source, height, app_hash, memory_store, only, rate, instance_credentials);
    if flags.transactions || flags.no_transactions {
        settings.transactions = Some(flags.transactions);
    }
    overlay!(flags => settings.connection; namespace);
    overlay!(flags.report => settings; format);
    layouts(&flags.layouts, settings);
    connection(&flags.connection, settings);
    decoding(&flags.decoding, settings)
}

fn layouts(flags: &LayoutFlags, settings: &mut Settings) {
    overlay!(flags => settings; layout, bech32_prefix, historical_info, strict);
    overlay!(flags.proto => settings; proto);
    settings.module_version.extend(flags.module_version.clone());
}

fn connection(flags: &ConnectionFlags, settings: &mut Settings) {
    overlay!(flags => settings; query, concurrency);
    overlay!(flags => settings.connection; tls_ca, tls_cert, tls_key, tls_server_name);
    settings.connection.tls = flags.tls.then_some(true);
}

fn reading(flags: &ReadingFlags, settings: &mut Settings) -> Result<(), Error> {
    overlay!(flags.report => settings; format);
    layouts(&flags.layouts, settings);
    let (keyring, decrypt) = (flags.keyring.clone(), flags.decrypt);
    decoding(&DecodingFlags { keyring, decrypt, ..DecodingFlags::default() }, settings)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Storing plaintext has to be asked for. The variables and the file's `keyring` also serve other
/// commands and Temporal's own tools, so they count only with `decrypt`.
fn decoding(flags: &DecodingFlags, settings: &mut Settings) -> Result<(), Error> {
    overlay!(flags => settings; decrypt, values, retention);
    let mut given = parse_keyrings(&flags.keyring)?;
    if settings.decrypt {
        if given.is_empty() {
            given = parse_keyrings(variable(KEYRING_VARIABLE).as_slice())?;
        }
        settings.keyring.extend(given);
        if settings.keyring.is_empty() {
            settings.codec_endpoint =
                variable(ENDPOINT_VARIABLE).or(settings.codec_endpoint.take());
        }
    } else if !given.is_empty() {
        (settings.keyring, settings.decrypt) = (given, true);
    }
    overlay!(flags => settings; codec_endpoint);
    Ok(())
}

/// Tells whoever has keys at hand, and may expect values, why there are none.
pub(crate) fn note_unused_keys(settings: &Settings) {
    if settings.decrypt || settings.codec_endpoint.is_some() {
        return;
    }
    let variable =
        [KEYRING_VARIABLE, ENDPOINT_VARIABLE].into_iter().find(|it| variable(it).is_some());
    let unused = match (variable, &settings.file) {
        (Some(name), _) => name.to_owned(),
        (None, Some(file)) if !settings.keyring.is_empty() => {
            format!("The keyring of {}", file.display())
        }
        _ => return,
    };
    tracing::info!(
        "{unused} is not used, so encrypted values stay encrypted; --decrypt stores them in clear"
    );
}

fn codec_server(flags: &ServerFlags, settings: &mut Settings) -> Result<(), Error> {
    overlay!(flags.proto => settings; proto);
    overlay!(flags.compression => settings; compression);
    let server = &mut settings.codec_server;
    if server.keyring.is_empty() {
        server.keyring.clone_from(&settings.keyring);
    }
    // A flag replaces only the file's keyring for the same namespace. Were the others dropped, their
    // namespaces would silently be encrypted with keys that their workers lack.
    server.keyring.extend(parse_keyrings(&flags.keyring)?);
    overlay!(flags => server; listen, display_prefix, allow_origin, allow_host, allow_namespace, max_body);
    overlay!(flags => server; token_file, tls_cert, tls_key, allow_unauthenticated);
    overlay!(flags => server; jwks, jwt_issuer, jwt_audience, jwt_namespaces_claim, jwt_require, jwt_allow_any);
    Ok(())
}

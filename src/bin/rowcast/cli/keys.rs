//! The flags of `rowcast keys`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{ConnectionFlags, ReportFlag};

#[derive(Args)]
pub(crate) struct KeysFlags {
    #[command(subcommand)]
    pub(crate) command: KeysCommand,

    /// The keyring file [default: keyring.toml]
    #[arg(long, global = true, env = "ROWCAST_KEYRING", value_name = "FILE")]
    pub(crate) keyring: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum KeysCommand {
    /// Start a keyring, or add a key that reads but does not encrypt yet
    New {
        /// The key's id [default: today's date and a random suffix]
        id: Option<String>,
        #[command(flatten)]
        source: KeySource,
    },
    /// Make a key the one that encrypts; older keys go on reading
    Rotate {
        /// A key that was added with `keys new` [default: a fresh key, at once]
        id: Option<String>,
    },
    /// Show the keys, but never their bytes
    List(ReportFlag),
    /// Read the servers, and show what still needs each key and which indexed fields are in clear
    Audit {
        /// Only this key; exit with 3 unless it can be retired
        id: Option<String>,
        #[command(flatten)]
        report: ReportFlag,
        #[command(flatten)]
        servers: ServerChoice,
    },
    /// Take a key out of use, if an audit clears it; it stays in the file
    Retire(AuditedChange),
    /// Make a retired key decrypt again
    Restore {
        /// The key's id or fingerprint
        id: String,
    },
    /// Remove a retired key from the file for good, if an audit clears it
    Destroy(AuditedChange),
}

#[derive(Args)]
#[group(multiple = false)]
pub(crate) struct KeySource {
    /// The key is in this variable
    #[arg(long, value_name = "NAME")]
    pub(crate) env: Option<String>,

    /// The key is in this file, from the keyring's folder
    #[arg(long, value_name = "FILE")]
    pub(crate) file: Option<String>,

    /// This shell line prints the key
    #[arg(long, value_name = "LINE")]
    pub(crate) command: Option<String>,

    /// Write a fresh key into the keyring, although its other keys are kept elsewhere
    #[arg(long)]
    pub(crate) inline: bool,
}

#[derive(Args)]
pub(crate) struct AuditedChange {
    /// The key's id or fingerprint
    pub(crate) id: String,

    /// Do so without an audit
    #[arg(long)]
    pub(crate) force: bool,

    #[command(flatten)]
    pub(crate) servers: ServerChoice,
}

#[derive(Args)]
#[command(mut_arg("query", |query| query.hide(true)))]
pub(crate) struct ServerChoice {
    /// Read this server, as temporal://HOST:PORT, besides those that the index, the settings and
    /// the keyring name
    #[arg(long, value_name = "URL")]
    pub(crate) server: Vec<String>,

    #[command(flatten)]
    pub(crate) connection: ConnectionFlags,
}

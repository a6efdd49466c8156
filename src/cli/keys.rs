//! The flags of `rowcast keys`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::{KeyringFlag, ReportFormat};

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
    },
    /// Make a key the one that encrypts; older keys go on reading
    Rotate {
        /// A key that was added with `keys new` [default: a fresh key, at once]
        id: Option<String>,
    },
    /// Show the keys, but never their bytes
    List {
        /// The form of the list [default: table]
        #[arg(long, ignore_case = true)]
        format: Option<ReportFormat>,
    },
    /// Show which runs and Schedules of the index still need each key, and which fields are in clear
    Audit {
        /// Only this key; exit with 3 unless it can be retired
        id: Option<String>,
        /// The form of the report [default: table]
        #[arg(long, ignore_case = true)]
        format: Option<ReportFormat>,
    },
    /// Remove a key for good, if an audit of the index clears it
    Retire {
        /// The key's id or fingerprint
        id: String,
        /// Do so whatever an audit says
        #[arg(long)]
        force: bool,
    },
}

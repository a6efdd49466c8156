//! The flags for comparing states.

use std::path::PathBuf;

use clap::Args;
use rowcast_cosmos::AppHash;

use super::{LayoutFlags, ReportFlag};

#[derive(Args)]
pub(crate) struct VerifyFlags {
    /// A node's home, application.db, archive or snapshot that has the database's height; and then any others,
    /// whose balances let more of the ledger be reconciled
    pub(crate) source: Vec<PathBuf>,

    /// Reconcile the ledger only from this block on
    #[arg(long, value_name = "HEIGHT")]
    pub(crate) from: Option<u64>,

    /// Compare only the rows of the state, and do not reconcile the ledger
    #[arg(long, conflicts_with = "from")]
    pub(crate) no_ledger: bool,

    /// Accept only the state with this hash; that of height N is in the header of block N + 1
    #[arg(long, value_name = "HEX")]
    pub(crate) app_hash: Option<AppHash>,

    /// A memory store of the app's own, which SDK 0.45 and 0.46 hash but leave out of snapshots
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) memory_store: Vec<String>,

    #[command(flatten)]
    pub(crate) reading: ReadingFlags,
}

#[derive(Args)]
pub(crate) struct DiffFlags {
    /// NODE, NODE@HEIGHT, or just a HEIGHT of the node that the database was indexed from
    #[arg(value_names = ["A", "B"], num_args = 2, required = true, action = clap::ArgAction::Set)]
    pub(crate) states: Vec<String>,

    /// The height of whichever has none [default: the latest; for two nodes, that both have]
    #[arg(long)]
    pub(crate) height: Option<u64>,

    /// Compare only these stores, as in `bank,staking`
    #[arg(long, value_name = "STORES", value_delimiter = ',')]
    pub(crate) only: Vec<String>,

    /// Also show indexes, queues, and entries whose bytes differ while their rows do not
    #[arg(long)]
    pub(crate) all: bool,

    #[command(flatten)]
    pub(crate) reading: ReadingFlags,
}

/// For commands that decode a state and do not store it.
#[derive(Args)]
pub(crate) struct ReadingFlags {
    #[command(flatten)]
    pub(crate) layouts: LayoutFlags,

    /// A keyring, for layouts whose values are payloads
    #[arg(long, value_name = "FILE")]
    pub(crate) keyring: Vec<String>,

    /// Take the keyring from ROWCAST_KEYRING or the settings, as `index --decrypt` does
    #[arg(long)]
    pub(crate) decrypt: bool,

    #[command(flatten)]
    pub(crate) report: ReportFlag,
}

//! The flags for following, for history, and for comparing states.

use std::path::PathBuf;

use clap::Args;

use super::{IndexFlags, LayoutFlags, ProtoFlag, ReportFormat};
use rowcast_cosmos::AppHash;

#[derive(Args, Default)]
#[command(next_help_heading = "Following and history")]
pub(crate) struct FollowFlags {
    /// Keep the tables current until stopped
    #[arg(long)]
    pub(crate) follow: bool,

    /// Keep every version of each row in `TABLE_history`, for all tables or for these
    #[arg(long, value_name = "TABLES", num_args = 0..=1, default_missing_value = "")]
    pub(crate) history: Option<String>,

    /// Begin a new database at this height [default: with --history, the oldest retained]
    #[arg(long, value_name = "HEIGHT")]
    pub(crate) from: Option<u64>,

    /// Reconcile the tables with a whole state, also where that leaves a hole in their history
    #[arg(long)]
    pub(crate) resync: bool,

    /// Start in the middle of a stream; the tables then hold only what changes from there on
    #[arg(long)]
    pub(crate) allow_partial: bool,

    /// Go on after blocks that a stream lacks; the tables then lack their changes
    #[arg(long)]
    pub(crate) allow_gaps: bool,

    /// Serve /metrics and /health at this address, as in 127.0.0.1:9464
    #[arg(long, value_name = "ADDR")]
    pub(crate) listen: Option<String>,

    /// A file of SQL to run whenever a table or view was made or changed
    #[arg(long, value_name = "FILE")]
    pub(crate) after_schema_change: Option<PathBuf>,
}

#[derive(Args)]
#[command(mut_arg("sources", |sources| sources.help("The node's home, or a snapshot, to build on and to repair gaps from")))]
pub(crate) struct PluginFlags {
    /// The folder in which blocks wait for the database [default: beside a SQLite file, else rowcast-spool]
    #[arg(long, value_name = "FOLDER")]
    pub(crate) spool: Option<PathBuf>,

    /// Only fill the spool, for `rowcast index` to read; nothing is then deleted from it
    #[arg(long)]
    pub(crate) spool_only: bool,

    #[command(flatten)]
    pub(crate) index: IndexFlags,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("limit").args(["before", "keep"]).required(true))]
pub(crate) struct PruneFlags {
    /// Only these tables [default: all that keep a history, with blocks and their transactions]
    #[arg(value_name = "TABLE", value_delimiter = ',')]
    pub(crate) tables: Vec<String>,

    /// Keep what this height and later ones need
    #[arg(long, value_name = "HEIGHT")]
    pub(crate) before: Option<u64>,

    /// Keep what the last so many heights need
    #[arg(long, value_name = "HEIGHTS", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) keep: Option<u64>,

    /// The form of the report [default: table]
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<ReportFormat>,
}

#[derive(Args)]
pub(crate) struct VerifyFlags {
    /// A node's home, application.db or snapshot that has the database's height
    pub(crate) source: Option<PathBuf>,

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
    #[command(flatten)]
    pub(crate) proto: ProtoFlag,

    /// A keyring, for layouts whose values are payloads
    #[arg(long, value_name = "FILE")]
    pub(crate) keyring: Vec<String>,

    /// The form of the report [default: table]
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<ReportFormat>,
}

//! The flags for following, and for history.

use std::path::PathBuf;

use clap::Args;

use super::{IndexFlags, ReportFlag};

#[derive(Args, Default)]
#[command(next_help_heading = "Following and history")]
pub(crate) struct FollowFlags {
    /// Keep the tables current until stopped
    #[arg(long)]
    pub(crate) follow: bool,

    /// Keep every version of each row in `TABLE_history`, for all tables or for these
    #[arg(long, value_name = "TABLES", num_args = 0..=1, default_missing_value = "")]
    pub(crate) history: Option<String>,

    /// Begin a new database at this height. With --transactions or an RPC, begin its blocks there, or fill them in
    /// [default: the oldest retained]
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
#[command(mut_arg("source", |sources| sources.help("The node's home, or a snapshot, to build on and to repair gaps from")))]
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

    #[command(flatten)]
    pub(crate) report: ReportFlag,
}

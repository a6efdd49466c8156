//! Commands and flags. Each is declared once, with its help.

mod compare;
mod following;
mod keys;
mod payloads;
mod servers;
mod temporal;

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use rowcast::settings::Format;
use rowcast_cosmos::AppHash;
use rowcast_engine::Part;

pub(crate) use compare::*;
pub(crate) use following::*;
pub(crate) use keys::*;
pub(crate) use payloads::*;
pub(crate) use servers::*;
pub(crate) use temporal::*;

/// Opaque bytes in, SQL tables out: a Cosmos SDK node's state, verified, and Temporal's workflow
/// histories, in SQLite or PostgreSQL; and encryption, key rotation and a codec server for Temporal's payloads.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// A SQLite file or a postgres:// URL [default: rowcast.db]
    #[arg(long, global = true, env = "ROWCAST_DB", hide_env_values = true, value_name = "FILE|URL", help_heading = COMMON)]
    pub(crate) db: Option<String>,

    /// The PostgreSQL schema for the tables [default: the first on the search path]
    #[arg(long, global = true, value_name = "NAME", help_heading = COMMON)]
    pub(crate) schema: Option<String>,

    /// The settings file [default: rowcast.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE", help_heading = COMMON)]
    pub(crate) config: Option<PathBuf>,

    /// The form of the log on standard error; RUST_LOG chooses its level
    #[arg(long, global = true, default_value = "text", ignore_case = true, value_name = "FORMAT", help_heading = COMMON)]
    pub(crate) log_format: LogFormat,
}

const COMMON: &str = "Common options";

const EXAMPLES: &str = "Examples:
  rowcast index ~/.gaia
  rowcast sql \"select address, amount from bank_balances where denom = 'uatom' order by amount desc limit 10\"
  rowcast index temporal://127.0.0.1:7233/default --keyring keyring.toml
  rowcast sql \"select workflow_id, input from temporal_activities where status = 'FAILED'\"";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a node's state or Temporal's histories as tables; run again, it catches up
    Index(Box<IndexFlags>),
    /// Write the same tables as Parquet, to a folder or S3, whole or in parts
    Export(Box<ExportFlags>),
    /// Run a read-only query, exactly
    Sql(SqlFlags),
    /// Browse the tables, their history and workflows' timelines on a local web page
    Explore(ExploreFlags),
    /// Show where the database stands
    Status(ReportFlag),
    /// Show the tables' definitions
    Schema(SchemaFlags),
    /// Compare every row with a node's state, and reconcile the ledger with its balances
    Verify(Box<VerifyFlags>),
    /// Show the rows that differ between two heights or two nodes
    Diff(Box<DiffFlags>),
    /// Delete old history
    Prune(PruneFlags),
    /// Take blocks from the node that launched this, and index them
    #[cfg(unix)]
    Plugin(Box<PluginFlags>),
    /// Draft layouts for a chain's own modules
    #[command(subcommand)]
    Layout(LayoutCommand),
    /// Decode what is indexed again, with other layouts, definitions, keys or settings
    Redecode(Box<RedecodeFlags>),
    /// Delete a workflow id's runs, and keep them from being indexed again
    Forget(ForgetFlags),
    /// Encode, decode, show and migrate Temporal's payloads
    Payload(PayloadFlags),
    /// Make, rotate, audit, retire and destroy the keys of a keyring
    Keys(KeysFlags),
    /// Encode and decode payloads over HTTP, for Temporal's UI, CLI and SDKs
    CodecServer(Box<ServerFlags>),
    /// Print the completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command into a folder
    Man { folder: PathBuf },
}

#[derive(Args)]
pub(crate) struct IndexFlags {
    #[command(flatten)]
    pub(crate) source: SourceFlags,
    #[command(flatten)]
    pub(crate) following: FollowFlags,
}

#[derive(Args)]
#[command(mut_arg("height", |height| height.help("The height of the state, or the last of the changes or blocks [default: the latest]")))]
pub(crate) struct ExportFlags {
    /// A folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "PLACE")]
    pub(crate) to: Option<String>,

    /// Write every change of the retained heights, in `TABLE_changes`, and not one state
    #[arg(long)]
    pub(crate) history: bool,

    /// The same, beginning with the rows of this height; with --transactions or an RPC, and no --history, only the first block
    #[arg(long, value_name = "HEIGHT")]
    pub(crate) from: Option<u64>,

    /// Write only part I of N, counting from 0; --finish then publishes them all
    #[arg(long, value_name = "I/N")]
    pub(crate) part: Option<Part>,

    /// Check that the parts cover the source exactly once, and publish the manifest; no source is read
    #[arg(long, conflicts_with_all = ["part", "history", "from", "height", "app_hash"])]
    pub(crate) finish: bool,

    /// Go on without history files and payloads that cannot be read, or disagree; the manifest says so
    #[arg(long)]
    pub(crate) skip_unreadable: bool,

    #[command(flatten)]
    pub(crate) source: SourceFlags,
}

/// What to read, and how to decode it.
#[derive(Args)]
pub(crate) struct SourceFlags {
    /// A node's home, application.db, snapshot or streaming files, or its RPC's URL; a provider's .tar.lz4, .tar.zst or
    /// .tar.gz; a genesis export; a change log; a table store; history files, or a folder of them; - for an archive, an
    /// export or histories on standard input; a snapshot, an archive or histories at s3://BUCKET/PREFIX; or
    /// temporal://HOST:PORT/NAMESPACE
    #[arg(value_name = "SOURCE")]
    pub(crate) source: Vec<PathBuf>,

    /// Also read the node's blocks, with their transactions, events and balance changes; --history does too
    #[arg(long, overrides_with = "no_transactions")]
    pub(crate) transactions: bool,

    /// Do not read the node's block store for transactions, even with --history
    #[arg(long)]
    pub(crate) no_transactions: bool,

    /// The most calls to make to a chain's RPC in a second
    #[arg(long, value_name = "N")]
    pub(crate) rate: Option<std::num::NonZero<u32>>,

    /// Stop at this height [default: the latest]
    #[arg(long)]
    pub(crate) height: Option<u64>,

    /// Accept only the state with this hash; that of height N is in the header of block N + 1
    #[arg(long, value_name = "HEX")]
    pub(crate) app_hash: Option<AppHash>,

    /// A memory store of the app's own, which SDK 0.45 and 0.46 hash but leave out of snapshots
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) memory_store: Vec<String>,

    /// Read only these stores, as in `bank,staking`
    #[arg(long, value_name = "STORES", value_delimiter = ',')]
    pub(crate) only: Vec<String>,

    #[command(flatten)]
    pub(crate) layouts: LayoutFlags,

    /// The Temporal namespace of history files, or of a server whose URL names none [default: default]
    #[arg(long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,

    /// Without AWS_ACCESS_KEY_ID, ask the metadata service for this machine's or pod's role
    #[arg(long)]
    pub(crate) instance_credentials: bool,

    #[command(flatten)]
    pub(crate) report: ReportFlag,

    #[command(flatten)]
    pub(crate) decoding: DecodingFlags,
    #[command(flatten)]
    pub(crate) connection: ConnectionFlags,
}

#[derive(Args)]
pub(crate) struct LayoutFlags {
    /// A layout file for the chain's own stores or contracts, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub(crate) layout: Vec<PathBuf>,

    /// The prefix of account addresses, for a state that does not show it
    #[arg(long, value_name = "PREFIX")]
    pub(crate) bech32_prefix: Option<String>,

    /// Decode a module as this version, whatever the state says
    #[arg(long, value_name = "MODULE=N", value_delimiter = ',', value_parser = module_version)]
    pub(crate) module_version: Vec<(String, u64)>,

    /// Also decode staking's copy of each recent block's header and validators
    #[arg(long)]
    pub(crate) historical_info: bool,

    /// Fail if a store that has a layout would leave anything in raw_entries
    #[arg(long)]
    pub(crate) strict: bool,

    #[command(flatten)]
    pub(crate) proto: ProtoFlag,
}

#[derive(Subcommand)]
pub(crate) enum LayoutCommand {
    /// Print a guess at a layout for what is in raw_entries
    Suggest {
        /// Only for these stores
        #[arg(value_name = "STORE")]
        stores: Vec<String>,
        #[arg(long, alias = "only", value_delimiter = ',', hide = true)]
        store: Vec<String>,
        #[command(flatten)]
        proto: ProtoFlag,
    },
}

#[derive(Args)]
pub(crate) struct RedecodeFlags {
    #[command(flatten)]
    pub(crate) layouts: LayoutFlags,

    #[command(flatten)]
    pub(crate) report: ReportFlag,

    #[command(flatten)]
    pub(crate) decoding: DecodingFlags,
}

#[derive(Args)]
pub(crate) struct SqlFlags {
    /// The query, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    pub(crate) query: String,

    /// Answer as of this height, from the tables' history
    #[arg(long, value_name = "HEIGHT")]
    pub(crate) at: Option<u64>,

    /// The form of the result [default: table]
    #[arg(long, ignore_case = true, value_parser = formats(&["table", "json", "csv", "exact-csv"]))]
    pub(crate) format: Option<Format>,
}

#[derive(Args)]
pub(crate) struct ReportFlag {
    /// The form of the report [default: table]
    #[arg(long, ignore_case = true, value_parser = formats(&["table", "json"]))]
    pub(crate) format: Option<Format>,
}

#[derive(Args)]
pub(crate) struct SchemaFlags {
    /// The tables to show [default: all]
    #[arg(value_name = "TABLE")]
    pub(crate) tables: Vec<String>,

    /// The language of the definitions [default: sql]
    #[arg(long, ignore_case = true, value_parser = formats(&["sql", "proto"]))]
    pub(crate) format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

/// Parses the formats that a command offers.
fn formats(names: &[&'static str]) -> impl TypedValueParser<Value = Format> {
    let values = names.iter().map(|&name| match name {
        "table" => PossibleValue::new(name).alias("text"),
        "proto" => PossibleValue::new(name).alias("protobuf"),
        _ => PossibleValue::new(name),
    });
    PossibleValuesParser::new(values).try_map(|name| name.parse())
}

fn module_version(text: &str) -> Result<(String, u64), &'static str> {
    let parsed = text.split_once('=').and_then(|(module, version)| {
        Some((module.trim().to_owned(), version.trim().parse().ok()?))
    });
    parsed.ok_or("expected a module and a number, as in staking=5")
}

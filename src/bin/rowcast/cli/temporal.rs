//! The flags for Temporal's histories.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rowcast_temporal::Values;

use super::ReportFlag;

const PAYLOADS: &str = "Payloads";
const SERVER: &str = "Temporal server";

#[derive(Args, Default)]
pub(crate) struct DecodingFlags {
    /// Decrypt with this keyring, or as NAMESPACE=FILE with that of one namespace; values are then stored in clear
    #[arg(long, value_name = "[NAMESPACE=]FILE", help_heading = PAYLOADS)]
    pub(crate) keyring: Vec<String>,

    /// Decrypt with what other commands use: ROWCAST_KEYRING, the settings' keyring, or
    /// TEMPORAL_CODEC_ENDPOINT; values are then stored in clear
    #[arg(long, help_heading = PAYLOADS)]
    pub(crate) decrypt: bool,

    /// Decode through this codec server; its authorization comes from TEMPORAL_CODEC_AUTH
    #[arg(long, value_name = "URL", help_heading = PAYLOADS)]
    pub(crate) codec_endpoint: Option<String>,

    /// What to store of a history's values: all, none, or paths as in `id,customer.country`; the
    /// database remembers it [default: all]
    #[arg(long, value_name = "WHAT", help_heading = PAYLOADS)]
    pub(crate) values: Option<Values>,

    /// Delete runs whose last event is older than this, as in `30d`; the database remembers it
    /// [default: forever]
    #[arg(long, value_name = "PERIOD", value_parser = rowcast::settings::parse_period, help_heading = PAYLOADS)]
    pub(crate) retention: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct ConnectionFlags {
    /// Index only the runs that match this visibility query
    #[arg(long, help_heading = SERVER)]
    pub(crate) query: Option<String>,

    /// The most calls to have under way [default: 8]
    #[arg(long, value_name = "N", help_heading = SERVER)]
    pub(crate) concurrency: Option<NonZero<u8>>,

    /// Use TLS [default: with TEMPORAL_API_KEY or any certificate]
    #[arg(long, help_heading = SERVER)]
    pub(crate) tls: bool,

    /// The authority to trust in place of the system's
    #[arg(long, visible_alias = "tls-ca-path", value_name = "FILE", help_heading = SERVER)]
    pub(crate) tls_ca: Option<PathBuf>,

    /// The client's certificate, for mutual TLS
    #[arg(long, visible_alias = "tls-cert-path", value_name = "FILE", help_heading = SERVER)]
    pub(crate) tls_cert: Option<PathBuf>,

    /// Its key
    #[arg(long, visible_alias = "tls-key-path", value_name = "FILE", help_heading = SERVER)]
    pub(crate) tls_key: Option<PathBuf>,

    /// The name in the server's certificate [default: the host]
    #[arg(long, value_name = "NAME", help_heading = SERVER)]
    pub(crate) tls_server_name: Option<String>,
}

#[derive(Args)]
pub(crate) struct ForgetFlags {
    /// The workflow ids whose runs are to go
    #[arg(value_name = "WORKFLOW_ID", required = true)]
    pub(crate) workflow_ids: Vec<String>,

    /// Only in this namespace [default: in all]
    #[arg(long, value_name = "NAME")]
    pub(crate) namespace: Option<String>,

    #[command(flatten)]
    pub(crate) report: ReportFlag,
}

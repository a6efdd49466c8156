//! The flags of `payload`, `keys` and `codec-server`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use rowcast_payload::Compression;

use super::ReportFormat;

#[derive(Subcommand)]
pub(crate) enum PayloadCommand {
    /// Make a payload of a value, or pass payloads through the codecs
    Encode(EncodeFlags),
    /// Take the layers off, and print the value
    Decode(DecodeFlags),
    /// Print each payload's layers, name and value
    Show(ShowFlags),
    /// Rewrite payloads to the active key and the given compression
    Migrate(MigrateFlags),
}

#[derive(Args)]
pub(crate) struct KeyringFlag {
    /// The keyring file [default: keyring.toml, if there is one]
    #[arg(long, env = "ROWCAST_KEYRING", value_name = "FILE")]
    pub(crate) keyring: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct CompressionFlag {
    /// Compress where that helps: none, zlib, gzip, zstd, snappy or snappy-framed [default: none]
    #[arg(long, alias = "compress", value_name = "NAME")]
    pub(crate) compression: Option<Compression>,
}

#[derive(Args)]
pub(crate) struct ProtoFlag {
    /// Protobuf definitions: .proto files, a descriptor set, a chain's binary, or a node's grpc://HOST:PORT
    #[arg(long, value_name = "PATH|URL")]
    pub(crate) proto: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct EncodeFlags {
    /// The input [default: standard input]
    pub(crate) file: Option<PathBuf>,

    /// What the input is [default: payloads if it is any, and otherwise JSON values]
    #[arg(long = "as", value_name = "KIND", ignore_case = true)]
    pub(crate) kind: Option<InputKind>,

    /// The full name of the protobuf message that the input is, in binary or, with --proto, as JSON
    #[arg(long, value_name = "NAME")]
    pub(crate) message_type: Option<String>,

    /// A name for the argument; repeat it for several
    #[arg(long)]
    pub(crate) name: Vec<String>,

    /// The form of the output [default: that of the input's payloads, or json]
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<PayloadForm>,

    #[command(flatten)]
    pub(crate) keyring: KeyringFlag,
    #[command(flatten)]
    pub(crate) compression: CompressionFlag,
    #[command(flatten)]
    pub(crate) proto: ProtoFlag,
}

#[derive(Args)]
pub(crate) struct DecodeFlags {
    /// A payload or a list, as wire bytes, base64 or JSON [default: standard input]
    pub(crate) file: Option<PathBuf>,

    /// Print the decoded payloads in this form, and not their values
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<PayloadForm>,

    #[command(flatten)]
    pub(crate) keyring: KeyringFlag,
    #[command(flatten)]
    pub(crate) proto: ProtoFlag,
}

#[derive(Args)]
pub(crate) struct ShowFlags {
    /// Payloads or lists, as wire bytes, base64 or JSON [default: standard input]
    #[arg(value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,

    /// The form of the report [default: table]
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<ReportFormat>,

    #[command(flatten)]
    pub(crate) keyring: KeyringFlag,
    #[command(flatten)]
    pub(crate) proto: ProtoFlag,
}

#[derive(Args)]
pub(crate) struct MigrateFlags {
    /// A payload or a list, as wire bytes, base64 or JSON [default: standard input]
    pub(crate) file: Option<PathBuf>,

    /// Only say whether they need it, and exit with 3 if they do
    #[arg(long)]
    pub(crate) check: bool,

    /// The form of the output [default: that of the input]
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<PayloadForm>,

    #[command(flatten)]
    pub(crate) keyring: KeyringFlag,
    #[command(flatten)]
    pub(crate) compression: CompressionFlag,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum InputKind {
    /// One JSON value, or several for a list of arguments
    Json,
    /// Any bytes
    Bytes,
    /// A payload or a list, as wire bytes, base64 or JSON
    Payloads,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum PayloadForm {
    Json,
    Base64,
    #[value(alias = "binary")]
    Wire,
}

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

#[derive(Args)]
pub(crate) struct ServerFlags {
    /// The address to listen on [default: 127.0.0.1:8081]
    #[arg(long, value_name = "ADDR")]
    pub(crate) listen: Option<String>,

    /// The keyring, or as NAMESPACE=FILE that of one namespace; repeat it for several. Tokens keep
    /// namespaces apart only if each has its own [default: keyring.toml, if there is one]
    #[arg(long, env = "ROWCAST_KEYRING", value_name = "[NAMESPACE=]FILE")]
    pub(crate) keyring: Vec<String>,

    #[command(flatten)]
    pub(crate) compression: CompressionFlag,
    #[command(flatten)]
    pub(crate) proto: ProtoFlag,

    /// Under this path, binary protobuf is decoded to JSON, for the UI [default: display]
    #[arg(long, value_name = "SEGMENT")]
    pub(crate) display_prefix: Option<String>,

    /// An origin whose pages may call, such as http://localhost:8233
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    pub(crate) allow_origin: Vec<String>,

    /// A name besides localhost that a server on loopback answers to, as behind a proxy
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) allow_host: Vec<String>,

    /// Serve only these namespaces
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) allow_namespace: Vec<String>,

    /// Require a bearer token from this file; each line has one, and then its namespaces if not all
    #[arg(long, value_name = "FILE")]
    pub(crate) token_file: Option<PathBuf>,

    /// Require a JWT that is signed by a key in this set
    #[arg(long, value_name = "URL|FILE")]
    pub(crate) jwks: Option<String>,

    /// The issuer that a JWT must have
    #[arg(long, value_name = "ISS")]
    pub(crate) jwt_issuer: Option<String>,

    /// The audience that a JWT must have
    #[arg(long, value_name = "AUD")]
    pub(crate) jwt_audience: Option<String>,

    /// The claim that lists a JWT's namespaces, such as `permissions` [default: it has all]
    #[arg(long, value_name = "CLAIM")]
    pub(crate) jwt_namespaces_claim: Option<String>,

    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_cert: Option<PathBuf>,

    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_key: Option<PathBuf>,

    /// Listen beyond loopback without authentication: whoever reaches it can decrypt
    #[arg(long)]
    pub(crate) allow_unauthenticated: bool,

    /// The largest request body [default: 16777216]
    #[arg(long, value_name = "BYTES")]
    pub(crate) max_body: Option<usize>,
}

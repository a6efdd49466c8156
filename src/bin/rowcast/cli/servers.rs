//! The flags of the codec server and the explorer.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;

use super::{CompressionFlag, ProtoFlag};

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

    /// The claim that lists a JWT's namespaces, such as `permissions`
    #[arg(long, value_name = "CLAIM")]
    pub(crate) jwt_namespaces_claim: Option<String>,

    /// A value that a JWT's claim must have, such as groups=ops or email=*@example.com. Repeat it
    /// for other values of that claim, or for other claims, which are all needed
    #[arg(long, value_name = "CLAIM=VALUE")]
    pub(crate) jwt_require: Vec<String>,

    /// Let any JWT of the issuer and audience open every namespace
    #[arg(long)]
    pub(crate) jwt_allow_any: bool,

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

#[derive(Args)]
pub(crate) struct ExploreFlags {
    /// The address to listen on [default: 127.0.0.1:7878]
    #[arg(long, value_name = "ADDR")]
    pub(crate) listen: Option<String>,

    /// End a query after so many seconds [default: 30]
    #[arg(long, value_name = "SECONDS")]
    pub(crate) time_limit: Option<NonZero<u32>>,

    /// A name that the page is reached by, besides localhost and IP addresses
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) allow_host: Vec<String>,

    /// Ask for no token: whoever reaches the address can read the database
    #[arg(long)]
    pub(crate) allow_unauthenticated: bool,
}

//! The flags of `rowcast payload`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueEnum};
use rowcast_payload::{Compression, Form};

use super::ReportFlag;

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
pub(crate) struct PayloadFlags {
    #[command(subcommand)]
    pub(crate) command: PayloadCommand,

    /// The keyring file [default: keyring.toml, if there is one]
    #[arg(long, global = true, env = "ROWCAST_KEYRING", value_name = "FILE")]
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
    #[arg(long, ignore_case = true, value_parser = forms())]
    pub(crate) format: Option<Form>,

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
    #[arg(long, ignore_case = true, value_parser = forms())]
    pub(crate) format: Option<Form>,

    #[command(flatten)]
    pub(crate) proto: ProtoFlag,
}

#[derive(Args)]
pub(crate) struct ShowFlags {
    /// Payloads or lists, as wire bytes, base64 or JSON [default: standard input]
    #[arg(value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,

    #[command(flatten)]
    pub(crate) report: ReportFlag,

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
    #[arg(long, ignore_case = true, value_parser = forms())]
    pub(crate) format: Option<Form>,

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

fn forms() -> impl TypedValueParser<Value = Form> {
    let names = ["json".into(), "base64".into(), PossibleValue::new("wire").alias("binary")];
    PossibleValuesParser::new(names).map(|name| match &*name.to_ascii_lowercase() {
        "json" => Form::Json,
        "base64" => Form::Base64,
        _ => Form::Wire,
    })
}

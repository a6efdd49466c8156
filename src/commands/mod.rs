//! One module per command, and the report that `index` and `status` share.

mod audit;
pub(crate) mod codec_server;
pub(crate) mod compare;
mod connection;
pub(crate) mod explore;
#[cfg(feature = "lake")]
pub(crate) mod export;
pub(crate) mod help;
pub(crate) mod histories;
pub(crate) mod index;
pub(crate) mod keys;
pub(crate) mod layout;
mod outcome;
pub(crate) mod payload;
#[cfg(unix)]
pub(crate) mod plugin;
pub(crate) mod prune;
pub(crate) mod redecode;
mod report;
pub(crate) mod schema;
pub(crate) mod sql;
pub(crate) mod status;

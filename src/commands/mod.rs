//! One module per command, and the report that `index` and `status` share.

pub(crate) mod index;
mod report;
pub(crate) mod schema;
pub(crate) mod sql;
pub(crate) mod status;

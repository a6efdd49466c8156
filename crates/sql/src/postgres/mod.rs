//! PostgreSQL: `COPY` for a load, and one `unnest` statement per table for a batch.

mod as_of;
mod backend;
mod bulk;
mod cancel;
mod connect;
mod connection;
mod conninfo;
mod ddl;
mod dialect;
mod encode;
mod functions;
mod median;
mod query;
mod session;
mod tls;

pub(crate) use connect::connect;
pub(crate) use conninfo::Conninfo;

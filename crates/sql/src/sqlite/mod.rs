//! The bundled SQLite.

mod backend;
mod connection;
mod ddl;
mod dialect;
mod exact;
mod functions;
mod lock;
mod numeric;
mod open;
mod private;
mod query;

pub(crate) use open::open;

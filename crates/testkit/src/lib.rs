//! Generators and fixtures for rowcast's tests and benchmarks.
//!
//! It shares no code with the readers that it tests, and it panics where they would return errors.

mod aged;
pub mod blocks;
pub mod chain;
mod database;
mod environment;
mod folder;
pub mod genesis;
pub mod ledger;
mod pooler;
pub mod proto;
mod random;
mod server;
mod sink;
mod snapshot;
mod tree;

pub use aged::aged_records;
pub use database::{write_database, write_records};
pub use environment::{certificates, interop, postgres_url, shared, skip, unpack};
pub use folder::copy_of;
pub use pooler::Pooler;
pub use random::Random;
pub use server::OwnServer;
pub use sink::TestDb;
pub use snapshot::write_snapshot;
pub use tree::{Store, app_hash};

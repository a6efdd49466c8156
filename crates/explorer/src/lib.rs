//! The explorer: one page, which asks its questions in read-only SQL.
//!
//! [`Explorer::bind`] makes the server, and [`Explorer::link`] is what the user opens.

mod access;
mod answers;
mod error;
mod routes;
mod server;

pub use error::Error;
pub use server::{Explorer, Settings};

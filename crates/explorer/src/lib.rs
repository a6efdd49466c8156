//! The explorer: one page, which asks its questions in read-only SQL.
#![allow(missing_docs, unreachable_pub)]

mod access;
mod answers;
mod server;
mod token;

pub use access::Access;
pub use answers::Database;
pub use server::serve;
pub use token::{Token, redirect_file};

//! SQLite and PostgreSQL as sinks that give the same rows, and exact queries over either.
//!
//! A [`Target`] names a database. A [`Writer`] is the [`Sink`](rowcast_engine::Sink) for it, and a
//! [`Reader`] answers read-only queries, in which amounts never pass through a float.
//!
//! ```no_run
//! use rowcast_sql::{Answer, Reader, Target};
//!
//! let mut reader = Reader::open(&Target::parse("rowcast.db")?)?;
//! let mut answer = Answer::default();
//! reader.query("select denom, sum(amount) from bank_balances group by denom", &mut answer)?;
//! println!("{:?}", answer.rows);
//! # Ok::<(), rowcast_sql::Error>(())
//! ```

mod answer;
mod backend;
mod catalog;
mod dialect;
mod error;
mod history;
mod hook;
mod load;
mod postgres;
mod reader;
mod select;
mod sqlite;
mod tables;
mod target;
mod verify;
mod views;
mod writer;

pub use answer::{Answer, Cell, Output};
pub use error::{Error, ErrorKind};
pub use history::Recorded;
pub use reader::Reader;
pub use target::Target;
pub use verify::{Comparison, Verifier};
pub use writer::Writer;

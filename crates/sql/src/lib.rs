//! SQLite and PostgreSQL as sinks that give the same rows, and exact queries over either.
//!
//! A [`Target`] names a database. A [`Writer`] is the [`Sink`](rowcast_engine::Sink) for it, and a
//! [`Reader`] answers read-only queries, in which numbers follow PostgreSQL's rules.
//!
//! The Cargo features `sqlite` and `postgres` are both on by default. With only one, the other's driver
//! is not compiled, and a target of its kind is an error.
//!
//! ```
//! use rowcast_engine::Engine;
//! use rowcast_sql::{Answer, Cell, Target, Writer};
//! # use rowcast_engine::{Block, Checkpoint, Feed, Source, Stopped};
//! # struct Scores(std::sync::Arc<dyn rowcast_table::TableDecoder>);
//! # impl Source for Scores {
//! #     type Error = Stopped;
//! #     fn stream(&self) -> &str { "scores" }
//! #     fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Stopped> {
//! #         let mut block = Block::new();
//! #         block.set("s", b"ada", b"3");
//! #         feed.block(&self.0, block, Checkpoint::at(1))
//! #     }
//! # }
//! # let layout = "store = 's'\nentry = [{ table = 'scores', key = 'player:text', value = 'points:int' }]";
//! # let decoder = rowcast_table::Layout::parse("s.toml", layout)?.decoder(&Default::default(), None)?;
//! # let mut source = Scores(std::sync::Arc::new(decoder));
//!
//! // Or `Target::parse("postgres://localhost/game")`.
//! let mut writer = Writer::open(&Target::scratch())?;
//! Engine::new().run(&mut source, &mut writer)?;
//!
//! let mut answer = Answer::default();
//! writer.into_reader()?.query("select sum(points) * 1e30 from scores", &mut answer)?;
//! assert_eq!(answer.rows, [[Cell::Number("3000000000000000000000000000000".into())]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(not(any(feature = "sqlite", feature = "postgres")))]
compile_error!("rowcast-sql needs the feature `sqlite`, `postgres` or both");

mod answer;
mod as_of;
mod backend;
mod blocks;
mod catalog;
mod dialect;
mod error;
mod guesses;
mod history;
mod hook;
mod ledger;
mod load;
#[cfg(feature = "postgres")]
mod postgres;
mod reader;
mod select;
mod spreadsheet;
#[cfg(feature = "sqlite")]
mod sqlite;
mod tables;
mod target;
mod tokens;
mod transaction;
mod unread;
mod verify;
mod views;
mod writer;

pub use answer::{Answer, Cell, Output};
pub use as_of::Recorded;
pub use backend::CancelHandle;
pub use dialect::literal;
pub(crate) use error::Result;
pub use error::{Error, ErrorKind, Remedy};
pub use ledger::{Ledger, LedgerTables, Mismatch, Side};
pub use reader::Reader;
pub use spreadsheet::Csv;
pub use target::Target;
pub use unread::newer::NewerModules;
pub use verify::{Comparison, Verifier};
pub use writer::Writer;

//! SQLite and PostgreSQL as sinks that give the same rows, and exact queries over either.
//!
//! A [`Target`] names a database. A [`Writer`] is the [`Sink`](rowcast_engine::Sink) for it, and a
//! [`Reader`] answers read-only queries, in which numbers follow PostgreSQL's rules.
//!
//! ```
//! use std::{path::Path, sync::Arc};
//! use rowcast_engine::{ChangeLog, Engine, GapPolicy, LogDecoding};
//! use rowcast_sql::{Answer, Cell, Target, Writer};
//! use rowcast_table::{Layout, LayoutSignature, Types};
//!
//! let layout = r#"
//!     store = "scores"
//!     entry = [{ table = "scores", key = "player:text", value = "points:int" }]
//! "#;
//! let decoder = Layout::parse("scores.toml", layout)?.decoder(&Types::default(), None)?;
//! let decoding = LogDecoding::new(Arc::new(decoder), layout, LayoutSignature::default());
//! let log = Path::new("../../examples/change-log/changes.jsonl");
//!
//! // Or `Target::parse("postgres://localhost/game")`.
//! let mut writer = Writer::open(&Target::scratch())?;
//! Engine::new().run(&mut ChangeLog::open(log, decoding, GapPolicy::default())?, &mut writer)?;
//!
//! let mut answer = Answer::default();
//! writer.into_reader()?.query("select sum(points) * 1e30 from scores", &mut answer)?;
//! assert_eq!(answer.rows, [[Cell::Number("3000000000000000000000000000000".into())]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answer;
mod backend;
mod blocks;
mod catalog;
mod dialect;
mod error;
mod history;
mod hook;
mod load;
mod migrate;
mod numeric;
mod postgres;
mod reader;
mod select;
mod spreadsheet;
mod sqlite;
mod tables;
mod target;
mod tokens;
mod transaction;
mod unread;
mod values;
mod verify;
mod views;
mod writer;

pub use answer::{Answer, Cell, Output};
pub use error::{Error, ErrorKind, Remedy};
pub use history::Recorded;
pub use postgres::CancelHandle;
pub use reader::Reader;
pub use spreadsheet::Csv;
pub use target::Target;
pub use verify::{Comparison, Verifier};
pub use writer::Writer;

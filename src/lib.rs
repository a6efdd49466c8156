//! Opaque bytes in, SQL tables out. This library is all that the `rowcast` command does.
//!
//! [`Settings`] say what to read and where to write. An [`Indexer`] recognises the sources and brings
//! the database up to date, once or until a [`Shutdown`].
//!
//! ```
//! use rowcast::{Indexer, Settings, Shutdown};
//!
//! # let folder = tempfile::tempdir()?;
//! # let db = folder.path().join("chain.db").display().to_string();
//! let settings = Settings::new(db).source("examples/sample-chain");
//! let report = Indexer::open(&settings)?.run(&Shutdown::new(), |_progress| {})?;
//! assert!(report.entries["chain"]["bank"].decoded > 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A program adds tables with a [`table::TableDecoder`] of its own, and reads other data with an
//! [`engine::Source`] of its own. An [`Error`] says whether to retry, and carries typed [`Remedy`]s.
//! Notes go to [`tracing`].
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli`, on by default | the command; a library's user turns it off |
//! | `lake` | the module `export`, and sources in S3 |

mod archives;
pub mod audit;
#[cfg_attr(not(feature = "lake"), path = "bucket/absent.rs")]
mod bucket;
mod compare;
mod decoding;
mod drafts;
mod error;
#[cfg(feature = "lake")]
pub mod export;
mod forget;
mod index;
mod inputs;
mod monitor;
#[cfg(unix)]
mod plugin;
mod prune;
mod reconcile;
mod redecode;
mod report;
mod runner;
pub mod settings;
mod stored;
mod suggest;
mod unmatched;

pub use compare::{Verification, diff, verify};
pub use error::{Diagnostic, Error, ErrorKind, Remedy};
pub use forget::forget;
pub use index::{Indexer, SourceKinds};
#[cfg(unix)]
pub use plugin::Plugin;
pub use prune::{Cutoff, Pruned, prune};
pub use reconcile::{Reconciliation, Unchecked};
pub use redecode::{RedecodedEntries, redecode};
pub use report::{Progress, Report};
pub use rowcast_cosmos::Scratch;
pub use rowcast_engine::{self as engine, History, Shutdown};
pub use rowcast_table as table;
pub use settings::Settings;
pub use stored::stored_blocks;
pub use suggest::suggest_layout;
pub use unmatched::unmatched_layouts;

//! Temporal's workflow histories as tables, with their payloads decoded.
//!
//! Three [`Source`](rowcast_engine::Source)s fill and maintain the same tables, and can run side by side:
//!
//! - [`HistoryFiles`] reads files in any form that Temporal's tools write.
//! - [`ServerSource`] reads a namespace of a running server.
//! - [`Maintenance`] decodes again with new keys, and deletes by workflow id.
//!
//! A [`Survey`] reads servers afresh, to learn what still needs a key.
//!
//! ```
//! use rowcast_engine::{Discard, Engine};
//! use rowcast_temporal::{HistoryFiles, Options};
//!
//! let folder = tempfile::tempdir()?;
//! let history = r#"{"events": [{"eventId": "1", "eventType": "WorkflowExecutionStarted"}]}"#;
//! std::fs::write(folder.path().join("run.json"), history)?;
//!
//! let mut files = HistoryFiles::new(vec![folder.path().into()], None, Options::default());
//! Engine::new().run(&mut files, &mut Discard)?;
//! assert_eq!(files.take_summary().added, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compare;
mod decode;
mod error;
mod files;
mod history;
mod indexer;
mod keys;
mod maintenance;
mod options;
mod parallel;
mod policy;
mod record;
mod remote;
mod secrets;
mod server;
mod stored;
mod summary;
mod survey;
mod tables;
mod values;

use error::Result;
use rowcast_temporal_api as api;

pub use api::{Connection, ConnectionError};
pub use compare::is_better_copy;
pub use error::{Error, ErrorKind, Remedy};
pub use files::{HistoryFile, HistoryFiles};
pub use keys::{BlindSpot, KeyScan};
pub use maintenance::Maintenance;
pub use options::Options;
pub use remote::CodecEndpoint;
pub use server::{Cursor, ServerSource};
pub use summary::Summary;
pub use survey::{EndpointsUnread, Gap, Holder, HolderKind, Obstacle, Presence, Survey};
pub use values::Values;

//! Temporal's messages: their payloads, their JSON, and a client.
//!
//! Messages stay bytes, so the fields that a newer server adds are kept. A static [`Message`], such
//! as [`HISTORY`], describes them. [`canonical`] checks bytes against it and sorts them, a [`View`]
//! reads the result in place, and [`visit`] and [`rewrite`] reach every payload at any depth.
//! A [`Client`] gets such bytes from the server that a [`Connection`] names.
//!
//! ```
//! use rowcast_temporal_api::{EVENT, View, canonical, json::MessageSeed, visit};
//!
//! let json = r#"{"eventId": "5", "workflowExecutionSignaledEventAttributes": {"input": [42]}}"#;
//! let (mut wire, mut event) = (Vec::new(), Vec::new());
//! MessageSeed { ty: EVENT, out: &mut wire, is_shorthand: true }.read(json)?;
//! canonical(EVENT, &wire, &mut event)?;
//!
//! let mut found = Vec::new();
//! visit(View::new(EVENT, &event), "", |payload, path, _| {
//!     found.push((path.to_owned(), payload.bytes_at("data")));
//! });
//! assert_eq!(found, [("input[0]".to_owned(), &b"42"[..])]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod canonical;
mod client;
mod connection;
pub mod json;
pub mod marks;
mod schema;
mod view;
mod walk;
pub mod write;

pub use canonical::canonical;
pub use client::{CallError, Client};
pub use connection::{Connection, ConnectionError, DEFAULT_NAMESPACE};
pub use schema::*;
/// The generated types, for requests and for replies whose unknown fields do not matter.
pub use temporalio_protos::temporal::api as generated;
pub use tonic::Code;
pub use view::{Member, View};
pub use walk::{each_payload, rewrite, visit};

//! A codec server that Temporal's UI, CLI and SDKs accept.
//!
//! It decrypts for whoever reaches it. So it listens on loopback unless it is told otherwise, and
//! refuses any other address without authentication. Each request is a [`tracing`] event with the
//! target `rowcast::request`, whose message is a JSON object.
//!
//! ```
//! use std::sync::atomic::AtomicBool;
//!
//! use rowcast_codec_server::{Server, Settings};
//! use rowcast_payload::{Compression, MessageTypes};
//!
//! let mut settings = Settings::default();
//! settings.listen = Some("127.0.0.1:0".into());
//! settings.keyring.insert(None, "../../examples/sample-keyring.toml".into());
//! settings.allow_origin.push("http://localhost:8233".into());
//!
//! let stop = AtomicBool::new(true); // A signal handler would set it later.
//! Server::bind(settings, Compression::None, MessageTypes::new())?.run(&stop);
//! # Ok::<(), rowcast_codec_server::Error>(())
//! ```

mod audit;
mod job;
mod reply;
mod route;
mod server;
mod service;
mod settings;

pub use server::Server;
pub use settings::{Error, Settings};

//! A codec server that Temporal's UI, CLI and SDKs accept.
//!
//! It decrypts for whoever reaches it. So it listens on loopback unless it is told otherwise, and
//! refuses any other address without authentication.
//!
//! ```
//! use rowcast_codec_server::{Event, Server, Settings};
//!
//! let mut settings = Settings::default();
//! settings.listen.set_port(0);
//! settings.keyring = Some("../../examples/sample-keyring.toml".into());
//! settings.origins = vec!["http://localhost:8233".into()];
//!
//! let server = Server::bind(settings, |event| match event {
//!     Event::Request(audit) => println!("{audit}"),
//!     other => eprintln!("{other}"),
//! })?;
//! let handle = server.handle();
//! std::thread::spawn(move || handle.stop()); // As on a signal.
//! server.run()?;
//! # Ok::<(), rowcast_codec_server::Error>(())
//! ```

mod access;
mod claims;
mod event;
mod job;
mod jwt;
mod memory;
mod metrics;
mod refusal;
mod route;
mod server;
mod service;
mod settings;
mod tls;
mod tokens;
mod watched;

pub use event::{Audit, Event};
pub use server::{Handle, Server};
pub use settings::{Error, JwtSettings, Settings};

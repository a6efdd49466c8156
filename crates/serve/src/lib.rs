//! What each of rowcast's servers needs, once.
//!
//! A [`Server`] listens, and runs an [`axum`] router or any other [`tower`] service within its
//! [`Limits`]. An [`Authenticator`] tells who is calling, and a [`Reloader`] keeps certificates,
//! tokens and keys up to date with their files.
//!
//! ```
//! use axum::{Router, routing::get};
//! use rowcast_serve::{Server, listen_address};
//! use tokio::runtime::Builder;
//!
//! let server = Server::bind(listen_address("0")?, Builder::new_current_thread())?;
//! let running = server.spawn(Router::new().route("/health", get("ok")))?;
//! drop(running); // Stops it, and frees the port.
//! # Ok::<(), rowcast_serve::Error>(())
//! ```

mod auth;
mod body;
mod connection;
mod error;
mod host;
mod reply;
mod server;
pub mod setting;
mod tls;
mod watched;

pub use auth::{Authenticator, JwtSettings, Principal};
pub use body::{BodyBudget, Received, UNRESERVED_BYTES, discard};
pub use connection::{App, Connection, Limits};
pub use error::Error;
pub use host::{is_address_or_named, is_loopback_or_named, listen_address};
pub use reply::{Refusal, metrics};
pub use server::{Running, Server, until_set};
pub use tls::watch_certificate;
pub use watched::{Files, Reloader, Watched};

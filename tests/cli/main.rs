//! The real binary, run in scratch folders against both sinks.

mod archives;
mod backends;
mod bad_input;
mod blocks;
mod cases;
mod codec_server;
mod compatibility;
mod docs;
mod expected;
mod explore;
#[cfg(feature = "lake")]
mod export;
mod follow;
mod generated;
mod genesis;
mod harness;
mod histories;
mod keys;
mod library;
mod modules;
mod other_clients;
mod payloads;
mod pebble;
mod postgres;
mod settings;
mod sql;
mod table_store;

#[path = "../../examples/follow_node.rs"]
#[allow(dead_code, unreachable_pub, reason = "it is an example, with a `main`")]
mod follow_node;
#[path = "../../examples/own_store.rs"]
#[allow(dead_code, unreachable_pub, reason = "it is an example, with a `main`")]
mod own_store;

//! Turns the results of calls into the protobuf that a block store has.
//!
//! CometBFT writes 64-bit numbers as strings, hashes in hex, other bytes in base64, and `null` or
//! nothing for what is empty.

mod attributes;
mod block;
mod results;
mod status;
mod values;

pub(super) use block::block;
pub(super) use results::results;
pub(super) use status::status;

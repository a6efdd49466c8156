//! The ledger in both sinks. What one block gives is tested beside its decoder.

mod packets;
mod real;
mod statement;

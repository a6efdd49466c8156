//! Brings a chain's tables up to date: [`plan`] chooses each step, and [`execute`] takes it.

mod consume;
mod execute;
mod headers;
mod identity;
mod load;
mod plan;
mod sources;
#[cfg(test)]
mod tests;

pub(crate) use execute::{EARLIER_HEIGHTS, catch_up};
pub(crate) use headers::HeaderSource;
pub(crate) use load::outline;
pub(crate) use sources::Sources;

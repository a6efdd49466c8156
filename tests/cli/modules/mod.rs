//! Views, contracts and layouts of one's own.

mod contracts;
mod corrections;
mod guesses;
mod holders;
mod layouts;
mod newer;
mod next_sdk;
mod params;
mod sdk_early;
mod unread;
mod views;

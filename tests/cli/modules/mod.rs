//! Views, contracts and layouts of one's own.

mod contracts;
mod guesses;
mod holders;
mod layouts;
mod newer;
mod params;
mod sdk_early;
mod unread;
mod views;

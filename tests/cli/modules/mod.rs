//! Views, contracts and layouts of one's own.

mod contracts;
mod holders;
mod layouts;
mod params;
mod unread;
mod views;

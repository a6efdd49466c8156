//! Views, contracts and layouts of one's own.

mod contracts;
mod layouts;
mod views;

//! The built-in modules, against real nodes' state and against encoders that are not ours.

mod chain;
mod compare;
mod coverage;
mod decoders;
mod definitions;
mod expected;
mod forks;
mod genesis;
mod made;
mod real;
mod structs;

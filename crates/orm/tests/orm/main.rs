//! The table store, through its public interface.

mod change_log;
mod go;
mod layouts;
mod manual;
mod model;
mod order;
mod payloads;
mod processes;
mod sample;
mod schemas;
mod shop;
mod tables;
mod worked_examples;

//! The reader against databases that the real goleveldb and Pebble wrote.

mod checks;
mod goleveldb;
mod pebble;

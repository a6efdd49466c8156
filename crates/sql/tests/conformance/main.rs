//! One suite for every sink: each test runs against SQLite and, where there is one, PostgreSQL.

mod amounts;
mod generated;
mod guarantees;
mod harness;
mod history;
mod names;
mod read_back;
mod rows;

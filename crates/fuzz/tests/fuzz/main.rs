//! The fuzz targets, without a fuzzer.

mod forged;
mod replay;
mod targets;

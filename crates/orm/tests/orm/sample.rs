//! The tables of `interop/orm/tables.proto`, which have every type of key.

use std::collections::HashMap;

use prost_types::{Duration, Timestamp};
use rowcast_orm::{Schema, SchemaBuilder, TimeEncoding};

pub(crate) const PROTO: &str = include_str!("../../../../interop/orm/tables.proto");

/// `Indexed`, `Keyed` and `Paired` have the same fields.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Row {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    #[prost(string, tag = "2")]
    pub(crate) text: String,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) data: Vec<u8>,
    #[prost(bool, tag = "4")]
    pub(crate) flag: bool,
    #[prost(uint32, tag = "5")]
    pub(crate) u32: u32,
    #[prost(uint64, tag = "6")]
    pub(crate) u64: u64,
    #[prost(fixed32, tag = "7")]
    pub(crate) f32: u32,
    #[prost(fixed64, tag = "8")]
    pub(crate) f64: u64,
    #[prost(int32, tag = "9")]
    pub(crate) i32: i32,
    #[prost(sint32, tag = "10")]
    pub(crate) s32: i32,
    #[prost(sfixed32, tag = "11")]
    pub(crate) sf32: i32,
    #[prost(int64, tag = "12")]
    pub(crate) i64: i64,
    #[prost(sint64, tag = "13")]
    pub(crate) s64: i64,
    #[prost(sfixed64, tag = "14")]
    pub(crate) sf64: i64,
    #[prost(int32, tag = "15")]
    pub(crate) colour: i32,
    #[prost(message, optional, tag = "16")]
    pub(crate) time: Option<Timestamp>,
    #[prost(message, optional, tag = "17")]
    pub(crate) span: Option<Duration>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Settings {
    #[prost(oneof = "Choice", tags = "1, 2")]
    pub(crate) choice: Option<Choice>,
    #[prost(map = "string, uint32", tag = "3")]
    pub(crate) counts: HashMap<String, u32>,
    #[prost(map = "sint32, message", tag = "4")]
    pub(crate) nested: HashMap<i32, Settings>,
    #[prost(uint32, optional, tag = "5")]
    pub(crate) limit: Option<u32>,
    #[prost(int64, repeated, tag = "6")]
    pub(crate) list: Vec<i64>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub(crate) enum Choice {
    #[prost(string, tag = "1")]
    Word(String),
    #[prost(uint32, tag = "2")]
    Number(u32),
}

pub(crate) type WideKey = (
    (Vec<u8>, bool, u32, u64, u32, u64),
    (i32, i32, i32, i64, i64, i64),
    (i32, Option<Timestamp>, Option<Duration>, String),
);

pub(crate) fn wide_key(row: &Row) -> WideKey {
    (
        (row.data.clone(), row.flag, row.u32, row.u64, row.f32, row.f64),
        (row.i32, row.s32, row.sf32, row.i64, row.s64, row.sf64),
        (row.colour, row.time, row.span, row.text.clone()),
    )
}

pub(crate) fn builder() -> SchemaBuilder {
    Schema::from_proto("sample", PROTO)
}

pub(crate) fn schema(encoding: TimeEncoding) -> Schema {
    builder().prefix(&[0x07, 0xff]).file(130, "sample").time_encoding(encoding).build().unwrap()
}

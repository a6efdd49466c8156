//! A schema as plain data. Stores record these messages, so their numbers never change.

use std::collections::BTreeMap;

use prost::Message;
use rowcast_table::TimeEncoding;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Definition {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) prefix: Vec<u8>,
    /// A position in [`TIME_ENCODINGS`], counted from 1; 0 if it is not known.
    #[prost(uint32, tag = "3")]
    time_encoding: u32,
    #[prost(message, repeated, tag = "4")]
    pub(crate) tables: Vec<TableDefinition>,
    /// A `FileDescriptorSet`.
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) descriptors: Vec<u8>,
}

const TIME_ENCODINGS: [TimeEncoding; 3] =
    [TimeEncoding::Alpha, TimeEncoding::Beta, TimeEncoding::Final];

impl Definition {
    pub(crate) fn time_encoding(&self) -> Option<TimeEncoding> {
        (1..).zip(TIME_ENCODINGS).find(|(code, _)| *code == self.time_encoding).map(|(_, it)| it)
    }

    pub(crate) fn set_time_encoding(&mut self, encoding: Option<TimeEncoding>) {
        let found = (1..).zip(TIME_ENCODINGS).find(|(_, known)| Some(*known) == encoding);
        self.time_encoding = found.map_or(0, |(code, _)| code);
    }
}

/// Fields 1 to 3 are those of the ORM's `table` option, which so decodes as this.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct TableDefinition {
    #[prost(message, optional, tag = "1")]
    pub(crate) primary_key: Option<PrimaryKeyDefinition>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) indexes: Vec<IndexDefinition>,
    #[prost(uint32, tag = "3")]
    pub(crate) id: u32,
    #[prost(string, tag = "101")]
    pub(crate) message: String,
    #[prost(uint32, optional, tag = "102")]
    pub(crate) file_id: Option<u32>,
    #[prost(bool, tag = "103")]
    pub(crate) is_singleton: bool,
    #[prost(string, tag = "104")]
    pub(crate) sql_name: String,
    #[prost(btree_map = "string, string", tag = "105")]
    pub(crate) column_types: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PrimaryKeyDefinition {
    /// Names, separated by commas.
    #[prost(string, tag = "1")]
    pub(crate) fields: String,
    #[prost(bool, tag = "2")]
    pub(crate) auto_increment: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct IndexDefinition {
    #[prost(string, tag = "1")]
    pub(crate) fields: String,
    #[prost(uint32, tag = "2")]
    pub(crate) id: u32,
    #[prost(bool, tag = "3")]
    pub(crate) unique: bool,
}

use std::fmt;

use crate::StoreError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a [`Database`](crate::Database) failed. The operation has then changed
/// nothing, and its transaction can go on. No message quotes a row.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(
        "`{table}` already has a row with this primary key; use `update` or `save` to replace it"
    )]
    AlreadyExists { table: String },
    #[error("`{table}` has no row with this primary key; use `insert` to add one")]
    NotFound { table: String },
    #[error("two rows of `{table}` would have the same `{fields}`, which must be unique")]
    NotUnique { table: String, fields: String },
    #[error("`{table}` numbers its own rows; leave the id of a new one at 0")]
    IdAlreadySet { table: String },
    #[error("`{table}` has given out its last id")]
    IdsExhausted { table: String },
    #[error("not a key of `{table}`: {problem}")]
    InvalidKey { table: String, problem: String },
    #[error("not a row of `{table}`: {problem}")]
    InvalidRow { table: String, problem: String },
    #[error("`{table}` has no field `{field}` outside its primary key, so it cannot be cleared")]
    NotClearable { table: String, field: String },
    #[error(
        "the keys of `{table}` are not in the order of `{field}`, so no range can start or end \
         there; scan by a prefix"
    )]
    Unordered { table: String, field: String },
    #[error("the text is not a page's cursor; pass it on as the page gave it")]
    InvalidCursor,
    #[error(
        "the cursor is from another table, index or direction than this scan of `{table}`; start \
         again without one"
    )]
    ForeignCursor { table: String },
    #[error(
        "this handle of `{table}` comes from another schema; take it from the one that the \
         database was opened with"
    )]
    ForeignTable { table: String },
    #[error("this thread has a transaction open; commit or drop it first")]
    TransactionOpen,
    #[error("a value of `{table}` cannot be written or opened: {error}")]
    Payload { table: String, error: rowcast_payload::Error },
    #[error("nothing can be written with these codecs: {0}")]
    Codecs(rowcast_payload::Error),
    #[error("the store's values are payloads; open it with `Database::open_with_codecs`")]
    NeedsCodecs,
    #[error(
        "the store is encrypted, and would now be written in clear; give it codecs that \
         `encrypt`, and then call `stop_encrypting` if that is meant"
    )]
    NeedsEncryption,
    #[error(
        "key `{key}` is not the key of that id that the store was written with; use the store's \
         own keyring, and give a new key a new id"
    )]
    WrongKey { key: String },
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("the store's rows do not fit the new schema: {0}")]
    IncompatibleSchema(String),
    #[error("the store has format {found}, and this rowcast reads format {known}; upgrade it")]
    UnknownFormat { found: String, known: &'static str },
    #[error("the store to copy into is not empty; give a new one")]
    TargetNotEmpty,
    #[error("the store is a copy that was not finished; delete it, and copy again")]
    UnfinishedCopy,
    #[error("the store is damaged: {0}; restore it from a backup")]
    Damaged(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Tables that cannot be defined, or a handle that does not fit them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SchemaError {
    message: String,
    /// The word of a layout that is at fault, by which its line is found.
    pub(crate) culprit: Option<String>,
}

impl SchemaError {
    pub(crate) fn new(message: impl fmt::Display) -> SchemaError {
        SchemaError { message: message.to_string(), culprit: None }
    }

    pub(crate) fn blaming(self, culprit: &str) -> SchemaError {
        SchemaError { culprit: Some(culprit.to_owned()), ..self }
    }
}

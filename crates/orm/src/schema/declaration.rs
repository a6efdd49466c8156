use super::definition::{IndexDefinition, PrimaryKeyDefinition, TableDefinition};

/// A table or a singleton declared in Rust, for a message that has no ORM option. Fields are named
/// as in the options: `"owner,denom"`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Declaration(pub(crate) TableDefinition);

impl Declaration {
    /// A table of the fully named message, with its id and the fields of its primary key.
    pub fn table(message: &str, id: u32, primary_key: &str) -> Declaration {
        let key = PrimaryKeyDefinition { fields: primary_key.to_owned(), auto_increment: false };
        let message = message.to_owned();
        Declaration(TableDefinition { message, id, primary_key: Some(key), ..Default::default() })
    }

    /// A single message without a key. Singletons and tables draw on the same ids.
    pub fn singleton(message: &str, id: u32) -> Declaration {
        let message = message.to_owned();
        Declaration(TableDefinition { message, id, is_singleton: true, ..Default::default() })
    }

    /// Numbers new rows from 1. The number is the primary key's first field, a `uint64`.
    pub fn auto_increment(mut self) -> Declaration {
        self.0.primary_key.get_or_insert_default().auto_increment = true;
        self
    }

    /// Adds an index, with an id from 1 to 32,767.
    pub fn index(mut self, id: u32, fields: &str) -> Declaration {
        self.0.indexes.push(IndexDefinition { fields: fields.to_owned(), id, unique: false });
        self
    }

    /// Adds an index in which no two rows may have the same values.
    pub fn unique_index(mut self, id: u32, fields: &str) -> Declaration {
        self.0.indexes.push(IndexDefinition { fields: fields.to_owned(), id, unique: true });
        self
    }

    /// Puts a file id before the table's id in each key, as a Go module does.
    pub fn in_file(mut self, file_id: u32) -> Declaration {
        self.0.file_id = Some(file_id);
        self
    }
}

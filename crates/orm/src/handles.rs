//! Typed handles of tables, indexes and singletons. They hold no data, and clone cheaply.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use itertools::Itertools;
use prost::Message;

#[cfg(doc)]
use crate::Error;
use crate::access_path::AccessPath;
use crate::error::Result;
use crate::schema::IndexFormat;
use crate::transaction::Expect;
use crate::{Key, KeyOf, Scan, Schema, SchemaError, Transaction, View};

impl Schema {
    /// The table of the fully named message, whose rows are `M` and whose primary key is `K`.
    ///
    /// # Errors
    /// If there is no such table, or its primary key is not a `K`.
    pub fn table<M, K: Key>(&self, message: &str) -> Result<Table<M, K>, SchemaError> {
        Ok(Table(AccessPath::typed::<K>(self.format("table", message)?, None)?, PhantomData))
    }

    /// The singleton of the fully named message, which is `M`.
    ///
    /// # Errors
    /// If there is no such singleton.
    pub fn singleton<M>(&self, message: &str) -> Result<Singleton<M>, SchemaError> {
        let table = self.format("singleton", message)?;
        Ok(Singleton(AccessPath { table, index: None }, PhantomData))
    }
}

/// A table whose rows are `M` and whose primary key is `K`, from
/// [`Schema::table`](crate::Schema::table).
///
/// Every method fails if the store does, if a value cannot be opened, or if a row or a key does not
/// fit the table. Writes return the row as it is stored, with its id if the table gives one.
///
/// Another table's row does not compile:
///
/// ```compile_fail,E0308
/// # use rowcast_orm::{Table, Transaction};
/// # #[derive(Clone, prost::Message)] struct Item {}
/// # #[derive(Clone, prost::Message)] struct Order {}
/// fn add(items: &Table<Item, u64>, transaction: &mut Transaction<'_>) {
///     let _ = items.insert(transaction, &Order {});
/// }
/// ```
pub struct Table<M, K>(AccessPath, PhantomData<fn() -> (M, K)>);

impl<M, K: Key> Table<M, K> {
    /// The index on `fields`, which are written as they were declared and whose type is `I`.
    ///
    /// # Errors
    /// If there is no such index, or its key is not an `I`.
    pub fn index<I: Key>(&self, fields: &str) -> Result<Index<M, I>, SchemaError> {
        Ok(Index(self.find_index::<I>("index", fields, |_| true)?, PhantomData))
    }

    /// Like [`index`](Table::index), for one that names at most one row.
    ///
    /// # Errors
    /// As for that, or if the index is not unique.
    pub fn unique_index<I: Key>(&self, fields: &str) -> Result<UniqueIndex<M, I>, SchemaError> {
        let path = self.find_index::<I>("unique index", fields, IndexFormat::is_unique)?;
        Ok(UniqueIndex(path, PhantomData))
    }

    fn find_index<I: Key>(
        &self,
        kind: &str,
        fields: &str,
        is_of_kind: fn(&IndexFormat) -> bool,
    ) -> Result<AccessPath, SchemaError> {
        let (table, fields) = (&self.0.table, fields.replace(' ', ""));
        let known = table.indexes.iter().enumerate().filter(|(_, index)| is_of_kind(index));
        if let Some((position, _)) = known.clone().find(|(_, it)| it.field_names() == fields) {
            return AccessPath::typed::<I>(Arc::clone(table), Some(position));
        }
        let known = known.map(|(_, index)| format!("`{}`", index.field_names())).join(", ");
        let hint =
            if known.is_empty() { "declare one" } else { &format!("there is one on {known}") };
        Err(SchemaError::new(format!("`{}` has no {kind} on `{fields}`; {hint}", table.name())))
    }
}

impl<M: Message + Default, K: Key> Table<M, K> {
    /// The row with this primary key.
    pub fn get(&self, view: &View<'_>, key: impl KeyOf<K>) -> Result<Option<M>> {
        self.0.get(view, self.0.key(key)?)
    }

    /// All rows, in the order of their primary keys.
    pub fn scan(&self) -> Scan<M, K> {
        Scan::new(self.0.clone())
    }

    /// The last id that the table gave out; 0 if it has given none.
    pub fn last_id(&self, view: &View<'_>) -> Result<u64> {
        view.check_handle(&self.0.table)?;
        view.last_id(&self.0.table)
    }

    /// Adds a row. If the table numbers its rows, leave the id at 0.
    ///
    /// # Errors
    /// [`Error::AlreadyExists`], [`Error::NotUnique`] or [`Error::IdAlreadySet`].
    pub fn insert(&self, transaction: &mut Transaction<'_>, row: &M) -> Result<M> {
        self.0.write(transaction, row, Expect::Nothing)
    }

    /// Replaces the row that has the same primary key.
    ///
    /// # Errors
    /// [`Error::NotFound`] or [`Error::NotUnique`].
    pub fn update(&self, transaction: &mut Transaction<'_>, row: &M) -> Result<M> {
        self.0.write(transaction, row, Expect::Row)
    }

    /// Inserts or updates. If the table numbers its rows, an id of 0 inserts and any other updates.
    ///
    /// # Errors
    /// [`Error::NotUnique`], or [`Error::NotFound`] for an id that no row has.
    pub fn save(&self, transaction: &mut Transaction<'_>, row: &M) -> Result<M> {
        self.0.write(transaction, row, Expect::Either)
    }

    /// Saves the row that has the key of `patch`, with the fields that are set in `patch` replaced
    /// and those named in `cleared` back at their defaults. Clearing wins over setting.
    ///
    /// Protobuf does not send a zero, so clear a field to make it one. Lists, maps and messages
    /// are replaced whole.
    ///
    /// # Errors
    /// As for [`save`](Table::save), or [`Error::NotClearable`].
    pub fn patch(
        &self,
        transaction: &mut Transaction<'_>,
        patch: &M,
        cleared: &[&str],
    ) -> Result<M> {
        self.0.patch(transaction, patch, cleared)
    }

    /// Deletes the row with this primary key, and returns whether there was one. A row that cannot
    /// be opened, as when its encryption key is lost, is deleted by a search of the table's indexes.
    pub fn delete(&self, transaction: &mut Transaction<'_>, key: impl KeyOf<K>) -> Result<bool> {
        transaction.remove(&self.0.table, self.0.key(key)?)
    }
}

/// An index of rows `M` whose fields are `K`, from [`Table::index`].
pub struct Index<M, K>(AccessPath, PhantomData<fn() -> (M, K)>);

impl<M: Message + Default, K: Key> Index<M, K> {
    /// All rows, in the order of the index and then of their primary keys.
    pub fn scan(&self) -> Scan<M, K> {
        Scan::new(self.0.clone())
    }
}

/// An index in which each `K` has at most one row, from [`Table::unique_index`].
pub struct UniqueIndex<M, K>(AccessPath, PhantomData<fn() -> (M, K)>);

impl<M: Message + Default, K: Key> UniqueIndex<M, K> {
    /// The row with these values.
    pub fn get(&self, view: &View<'_>, key: impl KeyOf<K>) -> Result<Option<M>> {
        self.0.get(view, self.0.key(key)?)
    }

    /// All rows, in the order of the index.
    pub fn scan(&self) -> Scan<M, K> {
        Scan::new(self.0.clone())
    }
}

/// One message without a key, such as a module's parameters, from
/// [`Schema::singleton`](crate::Schema::singleton). Its methods fail as those of a [`Table`] do.
pub struct Singleton<M>(AccessPath, PhantomData<fn() -> M>);

impl<M: Message + Default> Singleton<M> {
    /// The message, if one was saved.
    pub fn get(&self, view: &View<'_>) -> Result<Option<M>> {
        self.0.get(view, self.0.table.prefix.clone())
    }

    /// Replaces the message.
    pub fn save(&self, transaction: &mut Transaction<'_>, message: &M) -> Result<M> {
        self.0.write(transaction, message, Expect::Either)
    }

    /// Changes some fields, as [`Table::patch`] does.
    ///
    /// # Errors
    /// [`Error::NotClearable`].
    pub fn patch(
        &self,
        transaction: &mut Transaction<'_>,
        patch: &M,
        cleared: &[&str],
    ) -> Result<M> {
        self.0.patch(transaction, patch, cleared)
    }

    /// Deletes the message, and returns whether there was one.
    pub fn delete(&self, transaction: &mut Transaction<'_>) -> Result<bool> {
        transaction.remove(&self.0.table, self.0.table.prefix.clone())
    }
}

/// Derives would require `Clone` and `Debug` of the type parameters too.
macro_rules! clone_and_debug {
    ($($handle:ident<$($parameter:ident),+>),*) => {$(
        impl<$($parameter),+> Clone for $handle<$($parameter),+> {
            fn clone(&self) -> Self {
                $handle(self.0.clone(), PhantomData)
            }
        }

        impl<$($parameter),+> fmt::Debug for $handle<$($parameter),+> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (table, fields) = (self.0.table.name(), self.0.format().field_names());
                f.debug_tuple(stringify!($handle)).field(&table).field(&fields).finish()
            }
        }
    )*};
}

clone_and_debug!(Table<M, K>, Index<M, K>, UniqueIndex<M, K>, Singleton<M>);

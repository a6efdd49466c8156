//! Typed handles of tables, indexes and singletons. They hold no data, and clone cheaply.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use prost::Message;

use crate::key::{fits, parts_of};
use crate::schema::{IndexFormat, TableFormat};
use crate::transaction::Expect;
use crate::{Error, Key, KeyOf, Scan, SchemaError, Transaction, View, message};

/// A table's rows in the order of their primary key, or of an index.
#[derive(Clone)]
pub(crate) struct Order {
    pub(crate) table: Arc<TableFormat>,
    index: Option<usize>,
}

impl Order {
    fn typed<K: Key>(table: Arc<TableFormat>, index: Option<usize>) -> Result<Order, SchemaError> {
        let order = Order { table, index };
        let fields = order.format().declared();
        if fits::<K>(fields) {
            return Ok(order);
        }
        let declared: Vec<String> =
            fields.iter().map(|field| format!("{}: {:?}", field.name, field.kind)).collect();
        let (table, declared, given) = (order.table.name(), declared.join(", "), type_name::<K>());
        Err(SchemaError::new(format!("this key of `{table}` is ({declared}), not `{given}`")))
    }

    pub(crate) fn format(&self) -> &IndexFormat {
        self.index.map_or(&self.table.primary, |index| &self.table.indexes[index])
    }

    /// The row that an entry in this order holds, or points at.
    pub(crate) fn row<M: Message + Default>(
        &self,
        view: &View<'_>,
        entry: &crate::Pair,
    ) -> Result<M, Error> {
        let table = &self.table;
        let row = match self.index {
            None => view.open_row(table, &entry.0, &entry.1)?,
            Some(_) => {
                (view.row(table, &table.row_key(self.format(), entry)?)?).ok_or_else(|| {
                    table.damaged(format!(
                        "an entry of the index on `{}` has no row",
                        self.format().field_names()
                    ))
                })?
            }
        };
        self.decode(&row)
    }

    fn get<M: Message + Default>(&self, view: &View<'_>, key: Vec<u8>) -> Result<Option<M>, Error> {
        view.admit(&self.table)?;
        view.get(&key)?.map(|value| self.row(view, &(key, value))).transpose()
    }

    fn key<K>(&self, key: impl KeyOf<K>) -> Result<Vec<u8>, Error> {
        self.table.key(self.format(), &parts_of(key))
    }

    fn encode(&self, view: &View<'_>, row: &impl Message) -> Result<Vec<u8>, Error> {
        view.admit(&self.table)?;
        message::canonical(&self.table.message, &row.encode_to_vec()).map_err(|it| self.misfit(it))
    }

    fn decode<M: Message + Default>(&self, row: &[u8]) -> Result<M, Error> {
        M::decode(row).map_err(|error| self.misfit(error))
    }

    fn misfit(&self, problem: impl fmt::Display) -> Error {
        Error::InvalidRow { table: self.table.name(), problem: problem.to_string() }
    }

    /// Writes `row`, and returns it as it is stored.
    fn put<M: Message + Default>(
        &self,
        transaction: &mut Transaction<'_>,
        row: &[u8],
        expect: Expect,
    ) -> Result<M, Error> {
        let (row, changes) = transaction.plan_put(&self.table, row, expect)?;
        let row = self.decode(&row)?;
        transaction.view.pending.extend(changes);
        Ok(row)
    }

    fn write<M: Message + Default>(
        &self,
        transaction: &mut Transaction<'_>,
        row: &M,
        expect: Expect,
    ) -> Result<M, Error> {
        let row = self.encode(transaction, row)?;
        self.put(transaction, &row, expect)
    }

    fn patch<M: Message + Default>(
        &self,
        transaction: &mut Transaction<'_>,
        patch: &M,
        cleared: &[&str],
    ) -> Result<M, Error> {
        let (table, patch) = (&self.table, self.encode(transaction, patch)?);
        let number = |name: &&str| {
            let number = table.message.get_field_by_name(name).map(|field| field.number());
            (number.filter(|number| !table.is_key_field(*number)))
                .ok_or_else(|| Error::NotClearable { table: table.name(), field: name.to_string() })
        };
        let cleared: Vec<u32> = cleared.iter().map(number).collect::<Result<_, _>>()?;
        let old = transaction.row(table, &table.entry(&table.primary, &patch)?.0)?;
        let row = message::patched(&table.message, &old.unwrap_or_default(), &patch, &cleared);
        self.put(transaction, &row.map_err(|error| table.damaged(error))?, Expect::Either)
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
pub struct Table<M, K>(Order, PhantomData<fn() -> (M, K)>);

impl<M, K: Key> Table<M, K> {
    pub(crate) fn new(table: Arc<TableFormat>) -> Result<Self, SchemaError> {
        Ok(Table(Order::typed::<K>(table, None)?, PhantomData))
    }

    /// The index on `fields`, which are written as they were declared and whose type is `I`.
    ///
    /// # Errors
    /// If there is no such index, or its key is not an `I`.
    pub fn index<I: Key>(&self, fields: &str) -> Result<Index<M, I>, SchemaError> {
        Ok(Index(self.order::<I>(fields, false)?, PhantomData))
    }

    /// Like [`index`](Table::index), for one that names at most one row.
    ///
    /// # Errors
    /// As for that, or if the index is not unique.
    pub fn unique_index<I: Key>(&self, fields: &str) -> Result<UniqueIndex<M, I>, SchemaError> {
        Ok(UniqueIndex(self.order::<I>(fields, true)?, PhantomData))
    }

    fn order<I: Key>(&self, fields: &str, is_unique: bool) -> Result<Order, SchemaError> {
        let (table, fields) = (&self.0.table, fields.replace(' ', ""));
        let position = (table.indexes.iter())
            .position(|index| index.field_names() == fields && (index.is_unique() || !is_unique));
        let position = position.ok_or_else(|| {
            let kind = if is_unique { "unique index" } else { "index" };
            let known = table.indexes.iter().filter(|index| index.is_unique() || !is_unique);
            let known: Vec<_> = known.map(|index| format!("`{}`", index.field_names())).collect();
            let hint = match known.is_empty() {
                true => "declare one".to_owned(),
                false => format!("there is one on {}", known.join(", ")),
            };
            SchemaError::new(format!("`{}` has no {kind} on `{fields}`; {hint}", table.name()))
        })?;
        Order::typed::<I>(Arc::clone(table), Some(position))
    }
}

impl<M: Message + Default, K: Key> Table<M, K> {
    /// The row with this primary key.
    ///
    /// # Errors
    /// See [`Table`].
    pub fn get(&self, view: &View<'_>, key: impl KeyOf<K>) -> Result<Option<M>, Error> {
        self.0.get(view, self.0.key(key)?)
    }

    /// All rows, in the order of their primary keys.
    pub fn scan(&self) -> Scan<M, K> {
        Scan::new(self.0.clone())
    }

    /// The last id that the table gave out; 0 if it has given none.
    ///
    /// # Errors
    /// See [`Table`].
    pub fn last_id(&self, view: &View<'_>) -> Result<u64, Error> {
        view.admit(&self.0.table)?;
        view.last_id(&self.0.table)
    }

    /// Adds a row. If the table numbers its rows, leave the id at 0.
    ///
    /// # Errors
    /// [`Error::AlreadyExists`], [`Error::NotUnique`] or [`Error::IdAlreadySet`].
    pub fn insert(&self, transaction: &mut Transaction<'_>, row: &M) -> Result<M, Error> {
        self.0.write(transaction, row, Expect::Nothing)
    }

    /// Replaces the row that has the same primary key.
    ///
    /// # Errors
    /// [`Error::NotFound`] or [`Error::NotUnique`].
    pub fn update(&self, transaction: &mut Transaction<'_>, row: &M) -> Result<M, Error> {
        self.0.write(transaction, row, Expect::Row)
    }

    /// Inserts or updates. If the table numbers its rows, an id of 0 inserts and any other updates.
    ///
    /// # Errors
    /// [`Error::NotUnique`], or [`Error::NotFound`] for an id that no row has.
    pub fn save(&self, transaction: &mut Transaction<'_>, row: &M) -> Result<M, Error> {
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
    ) -> Result<M, Error> {
        self.0.patch(transaction, patch, cleared)
    }

    /// Deletes the row with this primary key, and returns whether there was one. A row that cannot
    /// be opened, as when its encryption key is lost, is deleted by a search of the table's indexes.
    ///
    /// # Errors
    /// See [`Table`].
    pub fn delete(
        &self,
        transaction: &mut Transaction<'_>,
        key: impl KeyOf<K>,
    ) -> Result<bool, Error> {
        transaction.admit(&self.0.table)?;
        transaction.remove(&self.0.table, self.0.key(key)?)
    }
}

/// An index of rows `M` whose fields are `K`, from [`Table::index`].
pub struct Index<M, K>(Order, PhantomData<fn() -> (M, K)>);

impl<M: Message + Default, K: Key> Index<M, K> {
    /// All rows, in the order of the index and then of their primary keys.
    pub fn scan(&self) -> Scan<M, K> {
        Scan::new(self.0.clone())
    }
}

/// An index in which each `K` has at most one row, from [`Table::unique_index`].
pub struct UniqueIndex<M, K>(Order, PhantomData<fn() -> (M, K)>);

impl<M: Message + Default, K: Key> UniqueIndex<M, K> {
    /// The row with these values.
    ///
    /// # Errors
    /// See [`Table`].
    pub fn get(&self, view: &View<'_>, key: impl KeyOf<K>) -> Result<Option<M>, Error> {
        self.0.get(view, self.0.key(key)?)
    }

    /// All rows, in the order of the index.
    pub fn scan(&self) -> Scan<M, K> {
        Scan::new(self.0.clone())
    }
}

/// One message without a key, such as a module's parameters, from
/// [`Schema::singleton`](crate::Schema::singleton). Its methods fail as those of a [`Table`] do.
pub struct Singleton<M>(Order, PhantomData<fn() -> M>);

impl<M> Singleton<M> {
    pub(crate) fn new(table: Arc<TableFormat>) -> Self {
        Singleton(Order { table, index: None }, PhantomData)
    }
}

impl<M: Message + Default> Singleton<M> {
    /// The message, if one was saved.
    ///
    /// # Errors
    /// See [`Table`].
    pub fn get(&self, view: &View<'_>) -> Result<Option<M>, Error> {
        self.0.get(view, self.0.table.prefix.clone())
    }

    /// Replaces the message.
    ///
    /// # Errors
    /// See [`Table`].
    pub fn save(&self, transaction: &mut Transaction<'_>, message: &M) -> Result<M, Error> {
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
    ) -> Result<M, Error> {
        self.0.patch(transaction, patch, cleared)
    }

    /// Deletes the message, and returns whether there was one.
    ///
    /// # Errors
    /// See [`Table`].
    pub fn delete(&self, transaction: &mut Transaction<'_>) -> Result<bool, Error> {
        transaction.admit(&self.0.table)?;
        transaction.remove(&self.0.table, self.0.table.prefix.clone())
    }
}

/// Deriving these would ask them of the parameters too.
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

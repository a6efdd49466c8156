//! The Rust types of keys, which let the compiler refuse a key that is not the table's.

use prost_types::{Duration, Timestamp};

use super::{KeyField, Kind, Part};

mod sealed {
    use super::{Kind, Part};

    pub trait Kinds {
        /// Adds, for each field, the protobuf types that it may have.
        fn kinds(out: &mut Vec<&'static [Kind]>);
    }

    pub trait Parts {
        fn parts(self, out: &mut Vec<Part>);
    }
}
use sealed::{Kinds, Parts};

/// The type of a table's or an index's key: the type that prost gives its field, or a tuple of
/// those. Tuples have up to six members, and may nest.
///
/// | Field | Type | Values may also be |
/// |---|---|---|
/// | `string` | `String` | `&str`, `&String` |
/// | `bytes` | `Vec<u8>` | `&[u8]`, `&[u8; N]`, `&Vec<u8>` |
/// | `bool`, integers | `bool`, `u32`, `u64`, `i32`, `i64` | |
/// | an enum | `i32` | |
/// | `Timestamp`, `Duration` | an `Option` of that type from `prost_types` | the bare type |
pub trait Key: Kinds {}

/// A value of the whole key `K`.
///
/// ```
/// # use rowcast_orm::{Table, View};
/// # #[derive(Clone, prost::Message)] struct Balance {}
/// fn read(balances: &Table<Balance, (String, u64)>, view: &View<'_>) {
///     let _ = balances.get(view, ("ada", 7));
/// }
/// ```
///
/// Fields of another type or in another order do not compile:
///
/// ```compile_fail,E0277
/// # use rowcast_orm::{Table, View};
/// # #[derive(Clone, prost::Message)] struct Balance {}
/// fn read(balances: &Table<Balance, (String, u64)>, view: &View<'_>) {
///     let _ = balances.get(view, (7_u64, "ada"));
/// }
/// ```
///
/// Nor does a part of the key:
///
/// ```compile_fail,E0277
/// # use rowcast_orm::{Table, View};
/// # #[derive(Clone, prost::Message)] struct Balance {}
/// fn read(balances: &Table<Balance, (String, u64)>, view: &View<'_>) {
///     let _ = balances.get(view, "ada");
/// }
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not a value of the key `{K}`")]
pub trait KeyOf<K>: Parts {}

/// Values of the first fields of the key `K`, or of all.
///
/// ```
/// # use rowcast_orm::Table;
/// # #[derive(Clone, prost::Message)] struct Balance {}
/// fn list(balances: &Table<Balance, (String, u64)>) {
///     let _ = balances.scan().prefix("ada").from(("ada", 7));
/// }
/// ```
///
/// A later field alone does not compile:
///
/// ```compile_fail,E0277
/// # use rowcast_orm::Table;
/// # #[derive(Clone, prost::Message)] struct Balance {}
/// fn list(balances: &Table<Balance, (String, u64)>) {
///     let _ = balances.scan().prefix(7_u64);
/// }
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not the start of the key `{K}`")]
pub trait PrefixOf<K>: Parts {}

pub(crate) fn parts_of(key: impl Parts) -> Vec<Part> {
    let mut parts = Vec::new();
    key.parts(&mut parts);
    parts
}

/// Whether `K` is the type of a key of these fields.
pub(crate) fn fits<K: Key>(fields: &[KeyField]) -> bool {
    let mut kinds = Vec::new();
    K::kinds(&mut kinds);
    kinds.len() == fields.len() && kinds.iter().zip(fields).all(|(any, it)| any.contains(&it.kind))
}

macro_rules! field_types {
    ($($key:ty: $($kind:ident)|+;)*) => {$(
        impl Key for $key {}
        impl Kinds for $key {
            fn kinds(out: &mut Vec<&'static [Kind]>) {
                out.push(&[$(Kind::$kind),+]);
            }
        }
    )*};
}

field_types! {
    String: String;
    Vec<u8>: Bytes;
    bool: Bool;
    u32: Uint32 | Fixed32;
    u64: Uint64 | Fixed64;
    i32: Int32 | Sint32 | Sfixed32 | Enum;
    i64: Int64 | Sint64 | Sfixed64;
    Option<Timestamp>: Timestamp;
    Option<Duration>: Duration;
}

macro_rules! field_values {
    ($([$($generics:tt)*] $value:ty as $key:ty: |$it:ident| $part:expr;)*) => {$(
        impl<$($generics)*> Parts for $value {
            fn parts(self, out: &mut Vec<Part>) {
                let $it = self;
                out.push($part);
            }
        }
        impl<$($generics)*> KeyOf<$key> for $value {}
        impl<$($generics)*> PrefixOf<$key> for $value {}
        impl<B, $($generics)*> PrefixOf<($key, B)> for $value {}
        impl<B, C, $($generics)*> PrefixOf<($key, B, C)> for $value {}
        impl<B, C, D, $($generics)*> PrefixOf<($key, B, C, D)> for $value {}
        impl<B, C, D, E, $($generics)*> PrefixOf<($key, B, C, D, E)> for $value {}
        impl<B, C, D, E, F, $($generics)*> PrefixOf<($key, B, C, D, E, F)> for $value {}
    )*};
}

field_values! {
    [] String as String: |it| Part::Bytes(it.into());
    [] &String as String: |it| Part::Bytes(it.as_bytes().into());
    [] &str as String: |it| Part::Bytes(it.into());
    [] Vec<u8> as Vec<u8>: |it| Part::Bytes(it);
    [] &Vec<u8> as Vec<u8>: |it| Part::Bytes(it.clone());
    [] &[u8] as Vec<u8>: |it| Part::Bytes(it.into());
    [const N: usize] &[u8; N] as Vec<u8>: |it| Part::Bytes(it.into());
    [] bool as bool: |it| Part::Unsigned(it.into());
    [] u32 as u32: |it| Part::Unsigned(it.into());
    [] u64 as u64: |it| Part::Unsigned(it);
    [] i32 as i32: |it| Part::Signed(it.into());
    [] i64 as i64: |it| Part::Signed(it);
    [] Timestamp as Option<Timestamp>: |it| Part::Time(Some((it.seconds, it.nanos)));
    [] Duration as Option<Duration>: |it| Part::Time(Some((it.seconds, it.nanos)));
    [] Option<Timestamp> as Option<Timestamp>: |it| Part::Time(it.map(|t| (t.seconds, t.nanos)));
    [] Option<Duration> as Option<Duration>: |it| Part::Time(it.map(|t| (t.seconds, t.nanos)));
}

/// Each tuple: its members as value type, key type and position, and then the fields that a longer
/// key may add.
macro_rules! tuples {
    ($($members:tt then $([$($more:ident)*])*;)*) => {$(
        tuples!(@whole $members);
        $(tuples!(@prefix $members [$($more)*]);)*
    )*};
    (@whole ($($value:ident $key:ident $at:tt),+)) => {
        impl<$($key: Key),+> Key for ($($key,)+) {}
        impl<$($key: Key),+> Kinds for ($($key,)+) {
            fn kinds(out: &mut Vec<&'static [Kind]>) {
                $($key::kinds(out);)+
            }
        }
        impl<$($value: Parts),+> Parts for ($($value,)+) {
            fn parts(self, out: &mut Vec<Part>) {
                $(self.$at.parts(out);)+
            }
        }
        impl<$($key, $value: KeyOf<$key>),+> KeyOf<($($key,)+)> for ($($value,)+) {}
    };
    (@prefix ($($value:ident $key:ident $at:tt),+) [$($more:ident)*]) => {
        impl<$($key, $value: KeyOf<$key>,)+ $($more),*> PrefixOf<($($key,)+ $($more,)*)>
            for ($($value,)+) {}
    };
}

tuples! {
    (U A 0, V B 1) then [] [C] [C D] [C D E] [C D E F];
    (U A 0, V B 1, W C 2) then [] [D] [D E] [D E F];
    (U A 0, V B 1, W C 2, X D 3) then [] [E] [E F];
    (U A 0, V B 1, W C 2, X D 3, Y E 4) then [] [F];
    (U A 0, V B 1, W C 2, X D 3, Y E 4, Z F 5) then [];
}

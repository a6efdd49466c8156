//! Tuples as argument lists.

use super::{DataConverter, FromPayload, ToPayload, Value};
use crate::{Error, Payload};

/// A tuple of up to 12 values that are each [`ToPayload`]. Write `(value,)` for one.
pub trait ToArguments {
    #[doc(hidden)]
    fn values(&self) -> Vec<Value<'_>>;
}

/// A tuple of up to 12 types that are each [`FromPayload`].
pub trait FromArguments: Sized {
    #[doc(hidden)]
    const COUNT: usize;

    #[doc(hidden)]
    fn from_arguments(converter: &DataConverter, plain: &[Payload]) -> Result<Self, Error>;
}

macro_rules! tuples {
    ([$($member:ident $position:tt)*] $($next:ident $next_position:tt $($rest:tt)*)?) => {
        impl<$($member: ToPayload),*> ToArguments for ($($member,)*) {
            fn values(&self) -> Vec<Value<'_>> {
                vec![$(self.$position.value()),*]
            }
        }

        impl<$($member: FromPayload),*> FromArguments for ($($member,)*) {
            const COUNT: usize = <[usize]>::len(&[$($position),*]);

            #[allow(unused_variables, reason = "the empty tuple reads nothing")]
            fn from_arguments(converter: &DataConverter, plain: &[Payload]) -> Result<Self, Error> {
                Ok(($(converter.argument::<$member>(plain, $position)?,)*))
            }
        }

        tuples!(@then [$($member $position)*] $($next $next_position $($rest)*)?);
    };
    (@then [$($done:tt)*]) => {};
    (@then [$($done:tt)*] $next:ident $position:tt $($rest:tt)*) => {
        tuples!([$($done)* $next $position] $($rest)*);
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

//! Advice for the remedies of `rowcast_temporal`.

use rowcast_temporal::Remedy;

pub(super) fn advice(remedy: &Remedy) -> String {
    match *remedy {}
}

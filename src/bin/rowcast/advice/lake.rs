//! Advice for the remedies of `rowcast_lake`.

use rowcast_lake::Remedy;

pub(super) fn advice(remedy: &Remedy) -> String {
    match *remedy {}
}

//! Advice for the remedies of `rowcast_cosmos`.

use rowcast_cosmos::Remedy;

pub(super) fn advice(remedy: &Remedy) -> String {
    match *remedy {}
}

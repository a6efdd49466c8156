//! Advice for the remedies of the sinks.

pub(super) fn database(remedy: &rowcast_sql::Remedy) -> String {
    match *remedy {}
}

#[cfg(feature = "lake")]
pub(super) fn lake(remedy: &rowcast_lake::Remedy) -> String {
    match *remedy {}
}

//! Advice for the remedies of the sinks.

pub(super) fn database(remedy: &rowcast_sql::Remedy) -> String {
    match *remedy {}
}

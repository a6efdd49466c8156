//! Advice for the remedies of the sinks.

use rowcast_sql::Remedy;

pub(super) fn database(remedy: &Remedy) -> String {
    let advice = match remedy {
        Remedy::IndexFirst => "run `rowcast index` first",
        Remedy::OtherDatabase => "give another --db",
        Remedy::KeepHistory => "index with --history",
        Remedy::RedecodeFirst => "to keep it, run `rowcast redecode` with the same layouts first",
        Remedy::QueryPresent => "leave out --at",
    };
    advice.to_owned()
}

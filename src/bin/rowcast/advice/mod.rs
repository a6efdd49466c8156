//! The library's remedies, in the words of the command line.

mod chain;
mod histories;
mod sinks;

use rowcast::{Diagnostic, Remedy};

/// The message, and then what to do about it.
pub(crate) fn explain(diagnostic: &Diagnostic) -> String {
    let remedies: Vec<String> = diagnostic.remedies.iter().map(advice).collect();
    if remedies.is_empty() {
        return diagnostic.message.clone();
    }
    format!("{}; {}", diagnostic.message.trim_end_matches('.'), remedies.join(", or "))
}

pub(crate) fn explain_all(diagnostics: &[Diagnostic]) -> Vec<String> {
    diagnostics.iter().map(explain).collect()
}

fn advice(remedy: &Remedy) -> String {
    let advice = match remedy {
        Remedy::Chain(remedy) => return chain::advice(remedy),
        Remedy::Histories(remedy) => return histories::advice(remedy),
        Remedy::Database(remedy) => return sinks::database(remedy),
        #[cfg(feature = "lake")]
        Remedy::Lake(remedy) => match remedy {
            rowcast_lake::Remedy::InstanceCredentials => {
                "set them, or pass --instance-credentials to use this machine's role"
            }
            rowcast_lake::Remedy::FixHeights => {
                "for a node that runs, give every part the same --from and --height"
            }
        },
        Remedy::AllowGaps => "pass --allow-gaps to go on without those changes",
        Remedy::AllowPartial => "pass --allow-partial to have only what changes from there on",
        Remedy::BuildWithLake => "build rowcast with `--features lake`",
        Remedy::ChooseKeyring => "choose one with --keyring",
        Remedy::ChooseHistoryTables => "give --history some of those",
        Remedy::CountRawEntries => "`rowcast status` counts it by store",
        Remedy::ForgetRuns => "`rowcast forget` or --retention deletes what need not be read again",
        Remedy::GiveKeys => {
            "give --keyring or --codec-endpoint, or set ROWCAST_KEYRING, TEMPORAL_CODEC_ENDPOINT or `keyring` in the settings"
        }
        Remedy::GiveDestination => "pass --to FOLDER, or --to s3://BUCKET/PREFIX",
        Remedy::IndexWithKeys => "run `rowcast index` on it with --keyring",
        Remedy::IndexHistories => "run `rowcast index` on some first",
        Remedy::ListKeys => "`rowcast keys list` shows those that it has",
        Remedy::LoadDefinitions => "pass --proto to load a message's definition",
        Remedy::NameServer => "pass --server temporal://HOST:PORT",
        Remedy::ReadState => {
            "the database has only blocks, so for the state's tables index the node's home or a snapshot"
        }
        Remedy::ReadTransactions => {
            "`rowcast index` fills it with --transactions, or from an RPC's address"
        }
        Remedy::Resync => {
            "pass --resync to load the whole state, after which its history has a hole or begins again"
        }
        Remedy::SkipUnreadable => {
            "pass --skip-unreadable to leave that out and list it in the manifest"
        }
        Remedy::StartFrom => "leave out --height or --follow; --from is where to begin",
        Remedy::Tolerate => "--strict allows nothing in raw_entries from a store that has a layout",
    };
    advice.to_owned()
}

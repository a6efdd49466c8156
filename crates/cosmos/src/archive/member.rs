//! What an archive's entry is to a node, told by its name alone.

use std::path::{Component, Path, PathBuf};

use crate::home::{SNAPSHOTS, TREE_FOLDERS};
use crate::snapshot::{METADATA_MEMBER, RECORDS_FOLDER};
use crate::{comet, database};

/// Besides the forks' trees, the folders in which a node's own software makes links.
const LINKING_FOLDERS: [&str; 3] = ["cosmovisor", "flatkv", "state_store"];

/// The steps of a name that stays inside the archive.
pub(super) struct Name<'a>(Vec<&'a str>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Member {
    /// A file of the database in this folder.
    Database(PathBuf),
    /// Anything at or in this folder of a fork's trees.
    Trees(PathBuf),
    /// A file of the block store, or of the results, in this data folder.
    Blocks(PathBuf),
    /// A chunk of this height, under this folder of snapshots.
    Chunk(PathBuf, u64),
    /// A file of the node's records in this folder of snapshots.
    Records(PathBuf),
    /// The record of a `snapshots dump` in this folder.
    DumpRecord(PathBuf),
    DumpChunk,
    /// The home's own genesis file.
    Genesis,
    /// What may be a genesis export.
    Json,
    Other,
}

impl<'a> Name<'a> {
    /// `None` if it is absolute, or has a step upwards.
    pub(super) fn parse(name: &'a str) -> Option<Name<'a>> {
        let components = Path::new(name).components().filter(|step| *step != Component::CurDir);
        let steps = components.map(|step| match step {
            Component::Normal(step) => step.to_str(),
            _ => None,
        });
        steps.collect::<Option<_>>().map(Name)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.0.iter().collect()
    }

    /// Whether every such node has links there, in a folder of which nothing is unpacked.
    pub(super) fn may_be_link(&self) -> bool {
        let mut folders = self.0.iter().rev().skip(1);
        folders.any(|step| LINKING_FOLDERS.contains(step) || TREE_FOLDERS.contains(step))
            && matches!(self.member(true), Member::Other | Member::Trees(_) | Member::Json)
    }

    pub(super) fn member(&self, is_file: bool) -> Member {
        let steps = &self.0[..];
        let up = |levels: usize| steps[..steps.len() - levels].iter().collect::<PathBuf>();
        // macOS adds these, for extended attributes.
        if steps.iter().any(|step| step.starts_with("._") || *step == "__MACOSX") {
            return Member::Other;
        } else if let Some(position) = steps.iter().position(|step| TREE_FOLDERS.contains(step)) {
            return Member::Trees(steps[..=position].iter().collect());
        }
        match *steps {
            _ if !is_file => Member::Other,
            // A database's diary is not read, and can take gigabytes.
            [.., name] if name == "LOG" || name.starts_with("LOG.old") => Member::Other,
            [.., database::FOLDER, _] => Member::Database(up(1)),
            [name] if is_of_database(name) => Member::Database(up(1)),
            [.., comet::BLOCKS_FOLDER | comet::STATE_FOLDER, _] => Member::Blocks(up(2)),
            [.., RECORDS_FOLDER, _] => Member::Records(up(2)),
            [ref above @ .., height, format, chunk]
                if let (Some(height), Some(_), Some(_)) =
                    (number(height), number(format), number(chunk))
                    && matches!(above, [] | [_] | [.., SNAPSHOTS]) =>
            {
                Member::Chunk(up(3), height)
            }
            [METADATA_MEMBER] | [_, METADATA_MEMBER] => Member::DumpRecord(up(1)),
            [name] | [_, name] if number(name).is_some() => Member::DumpChunk,
            [.., "config", "genesis.json"] => Member::Genesis,
            [.., "config", _] => Member::Other,
            [.., name] if name.to_ascii_lowercase().ends_with(".json") => Member::Json,
            _ => Member::Other,
        }
    }
}

fn number(step: &str) -> Option<u64> {
    step.parse().ok()
}

/// Whether LevelDB, Pebble or RocksDB gives a file this name.
fn is_of_database(name: &str) -> bool {
    let is_numbered = name.split_once('.').is_some_and(|(stem, ending)| {
        number(stem).is_some() && ["ldb", "sst", "log", "blob"].contains(&ending)
    });
    let beginnings = ["CURRENT", "IDENTITY", "MANIFEST-", "OPTIONS-", "marker."];
    is_numbered || beginnings.iter().any(|beginning| name.starts_with(beginning))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_what_an_entry_is() {
        for (name, member) in [
            (
                "./home/u/.gaia/data/application.db/1.ldb",
                Member::Database("home/u/.gaia/data/application.db".into()),
            ),
            ("application.db//CURRENT", Member::Database("application.db".into())),
            ("./000007.log", Member::Database("".into())),
            ("data/application.db/._000007.log", Member::Other),
            ("data/application.db/LOG.old", Member::Other),
            ("data/state.db/CURRENT", Member::Blocks("data".into())),
            (
                "data/state_commit/memiavl/snapshot-1/bank/kvs",
                Member::Trees("data/state_commit".into()),
            ),
            ("a/data/snapshots/500/3/0", Member::Chunk("a/data/snapshots".into(), 500)),
            ("500/3/0", Member::Chunk("".into(), 500)),
            ("data/wasm/cache/1/2/3", Member::Other),
            ("data/snapshots/metadata.db/CURRENT", Member::Records("data/snapshots".into())),
            ("data/tx_index.db/000001.ldb", Member::Other),
            ("data/cs.wal/wal", Member::Other),
            ("config/genesis.json", Member::Genesis),
            ("config/priv_validator_key.json", Member::Other),
            ("export.JSON", Member::Json),
        ] {
            assert_eq!(Name::parse(name).unwrap().member(true), member, "{name}");
        }
        for name in ["/data/application.db/CURRENT", "../x", "data/../../x", "data/../x"] {
            assert!(Name::parse(name).is_none(), "{name}");
        }
    }
}

//! What an archive's entry is to a node, told by its name alone.

use std::path::{Component, Path, PathBuf};

use rowcast_kv::FileKind;

use crate::home::{APP_TOML, DATA, SNAPSHOTS, TREE_FOLDERS};
use crate::packing::is_named_json;
use crate::snapshot::{METADATA_MEMBER, RECORDS_FOLDER};
use crate::{comet, database};

/// The other folders of a node's home and data folder.
const UNREAD_FOLDERS: [&str; 5] = ["config", "cs.wal", "evidence.db", "tx_index.db", "wasm"];
/// Besides the forks' trees, the folders in which a node's own software makes links.
const LINKING_FOLDERS: [&str; 3] = ["cosmovisor", "flatkv", "state_store"];

/// The steps of a name that stays inside the archive.
pub(super) struct Name<'a>(Vec<&'a str>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Member {
    /// A file of this `application.db`.
    Database(PathBuf, FileKind),
    /// A database's file in no folder. It may also be a stray one, such as a program's log.
    Loose(FileKind),
    /// Anything in this folder of a fork's trees, and as much of its name as can give a height.
    Trees(PathBuf, PathBuf),
    /// A file of the block store, or of the results, in this data folder.
    Blocks(PathBuf),
    /// A chunk of this height, under this folder of snapshots.
    Chunk(PathBuf, u64),
    /// A file of the node's records in this folder of snapshots.
    Records(PathBuf),
    /// The record of a `snapshots dump` in this folder.
    DumpRecord(PathBuf),
    /// What may be the chunk with this number, of a single snapshot in this folder.
    Numbered(PathBuf, u64),
    /// The home's own genesis file.
    Genesis,
    AppToml,
    /// What may be a genesis export.
    Json,
    /// A folder, or a node's file that is never read.
    Unread,
    Unknown,
}

impl Member {
    /// The data folder that it is in, if its name shows one.
    pub(super) fn data_folder(&self) -> Option<&Path> {
        match self {
            Member::Database(folder, _) | Member::Trees(folder, _) => folder.parent(),
            Member::Blocks(data) => Some(data),
            Member::Chunk(folder, _) | Member::Records(folder) if folder.ends_with(SNAPSHOTS) => {
                folder.parent()
            }
            _ => None,
        }
    }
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

    /// Whether it is in a folder where a node's own software keeps links, and stands for nothing that is read.
    pub(super) fn may_be_link(&self) -> bool {
        let mut folders = self.0.iter().rev().skip(1);
        folders.any(|step| LINKING_FOLDERS.contains(step) || TREE_FOLDERS.contains(step))
            && matches!(
                self.member(true),
                Member::Trees(..)
                    | Member::Numbered(..)
                    | Member::Json
                    | Member::Unread
                    | Member::Unknown
            )
    }

    /// Whether it names a data folder or the database in one.
    pub(super) fn is_of_data(&self) -> bool {
        matches!(self.0[..], [.., DATA | database::FOLDER])
    }

    pub(super) fn member(&self, is_file: bool) -> Member {
        let steps = &self.0[..];
        let first = |count: usize| steps.iter().take(count).collect::<PathBuf>();
        let up = |levels: usize| first(steps.len() - levels);
        let [folders @ .., name] = steps else { return Member::Unread };
        // macOS adds these, for extended attributes.
        if steps.iter().any(|step| step.starts_with("._") || *step == "__MACOSX") {
            return Member::Unread;
        } else if let Some(at) = folders.iter().position(|step| TREE_FOLDERS.contains(step)) {
            return Member::Trees(first(at + 1), first(at + 3));
        }
        let is_in_unread = folders.iter().any(|step| UNREAD_FOLDERS.contains(step));
        match (folders, FileKind::of(name)) {
            _ if !is_file => Member::Unread,
            ([.., database::FOLDER], Some(kind)) => Member::Database(up(1), kind),
            ([.., comet::BLOCKS_FOLDER | comet::STATE_FOLDER], Some(_)) => Member::Blocks(up(2)),
            ([.., RECORDS_FOLDER], Some(_)) => Member::Records(up(2)),
            // Such as its info log, which can take gigabytes.
            (
                [
                    ..,
                    database::FOLDER | comet::BLOCKS_FOLDER | comet::STATE_FOLDER | RECORDS_FOLDER,
                ],
                None,
            ) => Member::Unread,
            // Pebble's `wal_dir`.
            ([.., database::FOLDER, _], Some(kind @ FileKind::Journal)) => {
                Member::Database(up(2), kind)
            }
            ([.., comet::BLOCKS_FOLDER | comet::STATE_FOLDER, _], Some(FileKind::Journal)) => {
                Member::Blocks(up(3))
            }
            ([], Some(kind)) => Member::Loose(kind),
            ([above @ .., height, format], _)
                if let (Some(height), Some(_), Some(_)) =
                    (number(height), number(format), number(name))
                    && may_hold_snapshots(above) =>
            {
                Member::Chunk(up(3), height)
            }
            _ if *name == METADATA_MEMBER => Member::DumpRecord(up(1)),
            _ if let Some(number) = number(name)
                && !is_in_unread =>
            {
                Member::Numbered(up(1), number)
            }
            ([.., "config"], _) if *name == "genesis.json" => Member::Genesis,
            ([.., "config"], _) if *name == APP_TOML => Member::AppToml,
            ([.., "config"], _) => Member::Unread,
            _ if is_named_json(name) => Member::Json,
            _ if is_in_unread => Member::Unread,
            _ => Member::Unknown,
        }
    }
}

/// Only in the form that a node names heights and chunks, so not with leading zeros.
fn number(step: &str) -> Option<u64> {
    step.parse().ok().filter(|number: &u64| number.to_string() == step)
}

/// Deeper in an archive, three numbers in a row may be anything.
fn may_hold_snapshots(folder: &[&str]) -> bool {
    match folder {
        [] | [_] => true,
        [.., name] => name.to_ascii_lowercase().contains("snapshot"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_says_what_an_entry_is() {
        for (name, member) in [
            (
                "./home/u/.gaia/data/application.db/1.ldb",
                Member::Database("home/u/.gaia/data/application.db".into(), FileKind::Table),
            ),
            (
                "application.db//CURRENT",
                Member::Database("application.db".into(), FileKind::Manifest),
            ),
            ("./000007.log", Member::Loose(FileKind::Journal)),
            ("CURRENT_HEIGHT.txt", Member::Unknown),
            (
                "application.db/wal/000007.log",
                Member::Database("application.db".into(), FileKind::Journal),
            ),
            ("data/memiavl.db", Member::Unknown),
            ("data/state_store/changelog/00000000000000000001", Member::Unknown),
            ("data/application.db/._000007.log", Member::Unread),
            ("data/application.db/LOG.old", Member::Unread),
            ("data/state.db/CURRENT", Member::Blocks("data".into())),
            (
                "data/state_commit/memiavl/snapshot-1/bank/kvs",
                Member::Trees(
                    "data/state_commit".into(),
                    "data/state_commit/memiavl/snapshot-1".into(),
                ),
            ),
            ("a/data/snapshots/500/3/0", Member::Chunk("a/data/snapshots".into(), 500)),
            ("500/3/0", Member::Chunk("".into(), 500)),
            ("data/wasm/cache/1/2/3", Member::Unread),
            ("data/snapshots/metadata.db/CURRENT", Member::Records("data/snapshots".into())),
            ("data/tx_index.db/000001.ldb", Member::Unread),
            ("data/cs.wal/wal", Member::Unread),
            ("config/genesis.json", Member::Genesis),
            ("config/priv_validator_key.json", Member::Unread),
            ("export.JSON", Member::Json),
        ] {
            assert_eq!(Name::parse(name).unwrap().member(true), member, "{name}");
        }
        for name in ["/data/application.db/CURRENT", "../x", "data/../../x", "data/../x"] {
            assert!(Name::parse(name).is_none(), "{name}");
        }
    }
}

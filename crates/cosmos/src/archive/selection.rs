//! Chooses the entries to unpack, in whatever order they come. It does no I/O.

use std::path::{Path, PathBuf};

use rowcast_kv::FileKind;

use super::error::UnpackError;
use super::member::Member;
use super::places::{Places, are_siblings};
use crate::home::{DATA, SNAPSHOTS};

/// What a run reads of a node, besides its state.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// The block store, and the results in `state.db`.
    pub blocks: bool,
    /// If a snapshot must serve, only that of this height.
    pub height: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    Skip,
    Unpack,
    UnpackIfExport,
    /// Unpack it, and say if it is RocksDB's.
    UnpackOptions,
    /// Unpack only the settings that say which backend is in use.
    UnpackAppToml,
    /// Make only this folder, whose name says all that is needed.
    Mark(PathBuf),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Pass {
    /// Over a pipe, whose snapshots must be kept until the end shows whether the database can be read.
    #[default]
    Only,
    /// Over a file, which can be read again.
    First,
    /// For the snapshots that the first has left out.
    Second,
}

/// What the entries so far say of the node's backend. A later variant overrides an earlier one.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
enum Backend {
    #[default]
    Unknown,
    /// It has a database, which is most likely read.
    Database,
    /// It has a fork's trees, so its database is most likely stale.
    Trees,
    RocksDb,
}

/// What has become of the chunks and records so far.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
enum SnapshotFiles {
    #[default]
    Unseen,
    Kept,
    /// Some were left out or discarded.
    Incomplete,
}

#[derive(Default)]
pub(super) struct Selection {
    needs: Needs,
    pass: Pass,
    backend: Backend,
    /// The first folder named `data`. Its siblings are backups, such as Cosmovisor makes at an upgrade.
    live_data: Option<PathBuf>,
    data: Places,
    /// The archive's top, if that has a manifest.
    loose: Places,
    blocks: Places,
    snapshots: Places,
    exports: Places,
    /// The folders that have a first chunk, and no height or record.
    chunks: Places,
    genesis: Places,
    has_unknown_files: bool,
    snapshot_files: SnapshotFiles,
    /// Folders whose files were unpacked, and have turned out not to be needed.
    obsolete: Vec<PathBuf>,
}

impl Selection {
    pub(super) fn new(needs: Needs, pass: Pass) -> Selection {
        Selection { needs, pass, ..Selection::default() }
    }

    pub(super) fn choose(&mut self, member: Member, name: &Path) -> Result<Action, UnpackError> {
        if member.data_folder().is_some_and(|data| self.is_backup(data)) {
            return Ok(Action::Skip);
        }
        let unpack_if = |is_needed| if is_needed { Action::Unpack } else { Action::Skip };
        let has_no_node = self.data.first().is_none() && self.loose.first().is_none();
        Ok(match member {
            Member::Chunk(folder, height) => {
                self.snapshots.add(&folder);
                match (self.wants_snapshots(&folder), self.needs.height, name.parent()) {
                    // A message can then list the heights that there are.
                    (true, Some(wanted), Some(format)) if wanted != height => {
                        Action::Mark(format.to_owned())
                    }
                    (is_needed, ..) => unpack_if(is_needed),
                }
            }
            Member::Records(folder) => unpack_if(self.wants_snapshots(&folder)),
            _ if self.pass == Pass::Second => Action::Skip,
            Member::Database(folder, kind) => {
                if !self.add_data(&folder)? {
                    return Ok(Action::Skip);
                } else if self.backend == Backend::Unknown && self.pass == Pass::First {
                    self.give_up_snapshots();
                }
                self.backend = self.backend.max(Backend::Database);
                self.database_file(kind)
            }
            Member::Loose(kind) if self.data.first().is_none() => {
                if kind == FileKind::Manifest {
                    self.loose.add(Path::new(""));
                }
                self.database_file(kind)
            }
            Member::Trees(folder, mark) => {
                if !self.add_data(&folder)? {
                    return Ok(Action::Skip);
                }
                self.backend = self.backend.max(Backend::Trees);
                Action::Mark(mark)
            }
            Member::Blocks(data) => {
                self.blocks.add(&data);
                unpack_if(self.needs.blocks)
            }
            Member::DumpRecord(folder) => {
                self.snapshots.add(&folder);
                unpack_if(has_no_node)
            }
            Member::Numbered(folder, number) => {
                if number == 0 {
                    self.chunks.add(&folder);
                }
                self.add_unknown();
                unpack_if(has_no_node)
            }
            Member::Genesis => {
                self.genesis.add(name);
                Action::Unpack
            }
            Member::AppToml => Action::UnpackAppToml,
            Member::Json if has_no_node && self.snapshots.first().is_none() => {
                Action::UnpackIfExport
            }
            Member::Unknown => {
                self.add_unknown();
                Action::Skip
            }
            Member::Loose(_) | Member::Json | Member::Unread => Action::Skip,
        })
    }

    /// Whether `data` is a backup. Once the live folder comes, the backups before it are forgotten.
    fn is_backup(&mut self, data: &Path) -> bool {
        if self.live_data.is_none() && data.ends_with(DATA) {
            self.live_data = Some(data.to_owned());
            let found =
                [&self.data, &self.blocks, &self.snapshots].into_iter().flat_map(Places::all);
            let folders =
                found.filter_map(|it| if it.ends_with(SNAPSHOTS) { it.parent() } else { Some(it) });
            let backups =
                Vec::from_iter(folders.filter(|it| are_siblings(it, data)).map(Path::to_owned));
            backups.into_iter().for_each(|backup| self.forget(backup));
        }
        self.live_data.as_ref().is_some_and(|live| are_siblings(live, data))
    }

    fn forget(&mut self, folder: PathBuf) {
        let Selection { data, blocks, snapshots, exports, chunks, genesis, .. } = self;
        for places in [data, blocks, snapshots, exports, chunks, genesis] {
            places.remove_under(&folder);
        }
        self.obsolete.push(folder);
    }

    fn database_file(&self, kind: FileKind) -> Action {
        match kind {
            FileKind::Options => Action::UnpackOptions,
            FileKind::Table | FileKind::Journal if self.backend == Backend::RocksDb => Action::Skip,
            _ => Action::Unpack,
        }
    }

    /// Notes the data folder that has `member`, and returns whether that may still be the one to read.
    fn add_data(&mut self, member: &Path) -> Result<bool, UnpackError> {
        let data = member.parent().unwrap_or(member);
        match self.data.first() {
            None => self.backend = Backend::Unknown,
            // Two siblings may both turn out to be backups.
            Some(first) if first == data || are_siblings(first, data) => {}
            Some(first) => return Err(UnpackError::Ambiguous([first.to_owned(), data.to_owned()])),
        }
        self.data.add(data);
        Ok(self.data.only().is_ok())
    }

    fn wants_snapshots(&mut self, folder: &Path) -> bool {
        let data = self.data.first();
        let can_wait =
            data.is_some() && self.pass == Pass::First && self.backend == Backend::Database;
        let fate = if can_wait { SnapshotFiles::Incomplete } else { SnapshotFiles::Kept };
        self.snapshot_files = self.snapshot_files.max(fate);
        !can_wait && data.is_none_or(|data| *folder == data.join(SNAPSHOTS))
    }

    /// For a database whose `options` have shown it to be RocksDB's.
    pub(super) fn give_up_database(&mut self, options: &Path) {
        if std::mem::replace(&mut self.backend, Backend::RocksDb) != Backend::RocksDb {
            let folder = options.parent().filter(|folder| folder.parent().is_some());
            self.obsolete.extend(folder.map(Path::to_owned));
        }
    }

    /// For a node whose database is read, or seems to be.
    pub(super) fn give_up_snapshots(&mut self) {
        if self.snapshot_files != SnapshotFiles::Unseen {
            self.snapshot_files = SnapshotFiles::Incomplete;
            self.obsolete.extend(self.data.first().map(|data| data.join(SNAPSHOTS)));
        }
    }

    /// The folders to empty, since the last call.
    pub(super) fn take_obsolete(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.obsolete)
    }

    pub(super) fn add_export(&mut self, name: &Path) {
        self.exports.add(name);
    }

    pub(super) fn add_unknown(&mut self) {
        self.has_unknown_files = true;
    }

    pub(super) fn has_skipped_blocks(&self) -> bool {
        !self.needs.blocks && self.blocks.first().is_some()
    }

    /// The node's data folder, if it has snapshots too. Only its database can say whether they are needed.
    pub(super) fn data_with_snapshots(&self) -> Option<&Path> {
        self.data.only().ok()?.filter(|_| self.snapshots.first().is_some())
    }

    /// Turns to the snapshots that were left out or discarded. Returns whether there may be any.
    pub(super) fn begin_second_pass(&mut self) -> bool {
        self.pass = Pass::Second;
        self.snapshot_files == SnapshotFiles::Incomplete
    }

    /// What to open, once all entries have come.
    pub(super) fn source(&self) -> Result<&Path, UnpackError> {
        for places in [&self.data, &self.loose, &self.snapshots, &self.exports, &self.chunks] {
            if let Some(place) = places.only()? {
                return Ok(place);
            }
        }
        match self.blocks.only()? {
            Some(data) if self.needs.blocks => Ok(data),
            Some(_) => Err(UnpackError::OnlyBlocks),
            // They may be a later state than that of the home's genesis file.
            None if self.has_unknown_files => Err(UnpackError::UnknownFiles),
            None => self.genesis.only()?.ok_or(UnpackError::NoState),
        }
    }
}

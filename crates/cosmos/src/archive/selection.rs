//! Chooses the entries to unpack, in whatever order they come. It does no I/O.

use std::path::{Path, PathBuf};

use super::fault::Fault;
use super::member::Member;
use crate::home::SNAPSHOTS;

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
    /// Make only this folder, whose name says all that is needed.
    Mark(PathBuf),
}

/// The distinct folders that have something, of which two are enough to know.
#[derive(Default)]
struct Places(Vec<PathBuf>);

impl Places {
    fn add(&mut self, folder: &Path) {
        if self.0.len() < 2 && !self.0.iter().any(|known| known == folder) {
            self.0.push(folder.to_owned());
        }
    }

    fn only(&self) -> Result<Option<&Path>, Fault> {
        match &self.0[..] {
            [a, b] => Err(Fault::Ambiguous([a.clone(), b.clone()])),
            folders => Ok(folders.first().map(PathBuf::as_path)),
        }
    }
}

#[derive(Default)]
pub(super) struct Selection {
    needs: Needs,
    /// If not, snapshots must be kept until the end shows whether the database can be read.
    can_read_again: bool,
    is_second_pass: bool,
    data: Places,
    database: Option<PathBuf>,
    has_own_trees: bool,
    is_rocksdb: bool,
    blocks: Places,
    snapshots: Places,
    exports: Places,
    /// Whether a chunk or a record has come.
    has_seen_snapshots: bool,
    /// Whether a database has made it leave out or discard snapshots.
    lacks_snapshots: bool,
    /// Folders whose files were unpacked, and have turned out not to be needed.
    pub(super) obsolete: Vec<PathBuf>,
}

impl Selection {
    pub(super) fn new(needs: Needs, can_read_again: bool) -> Selection {
        Selection { needs, can_read_again, ..Selection::default() }
    }

    pub(super) fn choose(&mut self, member: Member, name: &Path) -> Result<Action, Fault> {
        let unpack_if = |is_needed| if is_needed { Action::Unpack } else { Action::Skip };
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
            _ if self.is_second_pass => Action::Skip,
            Member::Database(folder) => self.database_file(folder, name)?,
            Member::Trees(folder) => {
                self.add_data(&folder)?;
                if !std::mem::replace(&mut self.has_own_trees, true) {
                    self.give_up_database();
                }
                Action::Mark(folder)
            }
            Member::Blocks(data) => {
                self.blocks.add(&data);
                unpack_if(self.needs.blocks)
            }
            Member::DumpRecord(folder) => {
                self.snapshots.add(&folder);
                unpack_if(self.data.0.is_empty())
            }
            Member::DumpChunk => unpack_if(self.data.0.is_empty()),
            Member::Genesis => Action::Unpack,
            Member::Json if self.data.0.is_empty() && self.snapshots.0.is_empty() => {
                Action::UnpackIfExport
            }
            Member::Json | Member::Other => Action::Skip,
        })
    }

    fn database_file(&mut self, folder: PathBuf, name: &Path) -> Result<Action, Fault> {
        let data = self.add_data(&folder)?;
        if self.database.is_none() && !self.has_own_trees && self.can_read_again {
            self.lacks_snapshots |= self.has_seen_snapshots;
            self.obsolete.push(data.join(SNAPSHOTS));
        }
        if self.database.get_or_insert_with(|| folder.clone()) != &folder {
            return Err(Fault::Ambiguous([data, folder]));
        }
        // Only RocksDB has this file.
        if name.ends_with("IDENTITY") && !std::mem::replace(&mut self.is_rocksdb, true) {
            self.give_up_database();
        }
        let is_table = name.extension().is_some_and(|ending| ending == "sst" || ending == "blob");
        let is_useless = self.has_own_trees || self.is_rocksdb && is_table;
        Ok(if is_useless { Action::Mark(folder) } else { Action::Unpack })
    }

    /// Notes the data folder that has `member`, and returns it.
    fn add_data(&mut self, member: &Path) -> Result<PathBuf, Fault> {
        let data = member.parent().unwrap_or(member);
        self.data.add(data);
        self.data.only().map(|_| data.to_owned())
    }

    fn give_up_database(&mut self) {
        self.obsolete.extend(self.database.clone().filter(|folder| folder.parent().is_some()));
    }

    fn wants_snapshots(&mut self, folder: &Path) -> bool {
        let is_wanted = self.may_serve(folder);
        self.has_seen_snapshots = true;
        self.lacks_snapshots |= !is_wanted && self.can_read_again;
        is_wanted
    }

    fn may_serve(&self, folder: &Path) -> bool {
        let Some(data) = self.data.0.first() else { return true };
        let is_unreadable = self.has_own_trees || self.is_rocksdb || self.is_second_pass;
        *folder == data.join(SNAPSHOTS) && (is_unreadable || !self.can_read_again)
    }

    pub(super) fn add_export(&mut self, name: &Path) {
        self.exports.add(name);
    }

    /// The node's data folder, if it has snapshots too. Only its database can say whether they are needed.
    pub(super) fn data_with_snapshots(&self) -> Option<&Path> {
        self.data.0.first().filter(|_| !self.snapshots.0.is_empty()).map(PathBuf::as_path)
    }

    /// Turns to the snapshots that were left out or discarded. Returns whether there may be any.
    pub(super) fn begin_second_pass(&mut self) -> bool {
        self.is_second_pass = true;
        self.lacks_snapshots
    }

    /// What to open, once all entries have come.
    pub(super) fn source(&self) -> Result<&Path, Fault> {
        for places in [&self.data, &self.snapshots, &self.exports] {
            if let Some(place) = places.only()? {
                return Ok(place);
            }
        }
        match self.blocks.only()? {
            Some(data) if self.needs.blocks => Ok(data),
            Some(_) => Err(Fault::OnlyBlocks),
            None => Err(Fault::NoState),
        }
    }
}

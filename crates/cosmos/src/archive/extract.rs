//! Writes the chosen entries of a tar into a scratch folder. Only plain files and folders are ever made.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use tar::EntryType;

use super::content::Content;
use super::error::UnpackError;
use super::frames::{cut, skip_zeros};
use super::member::Name;
use super::selection::{Action, Selection};
use super::sparse::Sparse;
use crate::home::AppToml;
use crate::packing::{Limited, MAX_HEADERS, Packing, TAR_BLOCK, head, inflated};
use crate::{Scratch, genesis};

/// Of all sparse files that are unpacked. A few bytes could otherwise fill a disk, or take days.
const MAX_HOLES: u64 = 1 << 30;
const COPY_BYTES: usize = 256 << 10;
/// So much is read of a database's options, and of `app.toml`.
const MAX_SETTINGS: u64 = 1 << 20;
/// What it takes to know a genesis export.
pub(super) const HEAD_BYTES: u64 = 64 << 10;
/// The name of an export that came in no tar.
pub(super) const EXPORT: &str = "export";

pub(super) struct Extractor<'a> {
    scratch: &'a Scratch,
    pub(super) selection: Selection,
    holes: u64,
    buffer: Vec<u8>,
}

impl<'a> Extractor<'a> {
    pub(super) fn new(scratch: &'a Scratch, selection: Selection) -> Extractor<'a> {
        Extractor { scratch, selection, holes: 0, buffer: vec![0; COPY_BYTES] }
    }

    /// Reads `content` to its very end, where its checksum is.
    pub(super) fn extract(&mut self, content: &mut Content<'_>) -> Result<(), UnpackError> {
        let mut first = head(&mut *content, TAR_BLOCK as u64)?;
        if Packing::of(&first) != Some(Packing::Tar) {
            return self.unpack_if_export(&mut Cursor::new(first).chain(content), EXPORT.as_ref());
        }
        loop {
            let result = self.entries(&mut Cursor::new(first).chain(&mut *content));
            // A whole tar ends with a block of zeros, and the tar crate does not insist on that.
            if content.has_ended
                && matches!(result, Ok(()) | Err(UnpackError::Read(_) | UnpackError::Header(_)))
            {
                return Err(cut().into());
            }
            result.map_err(|error| match error {
                UnpackError::Header(error)
                    if content.has_failed || error.kind() == io::ErrorKind::QuotaExceeded =>
                {
                    UnpackError::Read(error)
                }
                other => other,
            })?;
            // Archives that were joined end to end are one.
            if !skip_zeros(content)? {
                return Ok(());
            }
            first = Vec::new();
        }
    }

    /// Writes an export as it is.
    pub(super) fn spool(&mut self, content: &mut dyn Read) -> Result<(), UnpackError> {
        self.selection.add_export(EXPORT.as_ref());
        self.copy(content, &mut self.create(EXPORT.as_ref())?).map(drop)
    }

    fn entries(&mut self, content: &mut dyn Read) -> Result<(), UnpackError> {
        let left = Cell::new(MAX_HEADERS);
        let mut archive = tar::Archive::new(Limited { inner: Box::new(content), left: &left });
        for entry in archive.entries()? {
            let mut entry = entry.map_err(UnpackError::Header)?;
            let kind = entry.header().entry_type();
            let stored =
                if kind.is_gnu_sparse() { entry.header().entry_size()? } else { entry.size() };
            left.set(stored.saturating_add(MAX_HEADERS));
            // A global header is no file, and GNU tar gives it an absolute name.
            if kind.is_pax_global_extensions() || kind.is_pax_local_extensions() {
                continue;
            }
            let sparse = match entry.pax_extensions()? {
                Some(_) if kind.is_gnu_sparse() => {
                    return Err(io::Error::other("a sparse file has headers of two formats").into());
                }
                headers => headers.map(Sparse::new).transpose()?.unwrap_or_default(),
            };
            let text = sparse
                .name
                .clone()
                .unwrap_or_else(|| String::from_utf8_lossy(&entry.path_bytes()).into_owned());
            let Some(name) = Name::parse(&text) else { return Err(UnpackError::Outside(text)) };
            if (kind.is_symlink() || kind.is_hard_link()) && !name.may_be_link() {
                return Err(if name.is_of_data() {
                    UnpackError::LinkedData(text)
                } else {
                    UnpackError::Link(text)
                });
            }
            let is_file =
                matches!(kind, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse)
                    && !text.ends_with('/');

            let path = name.path();
            let action = self.selection.choose(name.member(is_file), &path)?;
            self.discard_obsolete()?;
            let size = sparse.size.unwrap_or(entry.size());
            match action {
                Action::Mark(folder) => {
                    self.scratch.create_folder(&folder).map_err(UnpackError::Write)?
                }
                Action::UnpackIfExport if size == stored && sparse.size.is_none() => {
                    self.unpack_if_export(&mut entry, &path)?;
                }
                Action::UnpackOptions => self.unpack_options(&mut entry, &path)?,
                Action::UnpackAppToml => {
                    let settings = AppToml::parse(&head(&mut entry, MAX_SETTINGS)?);
                    self.write(&path, settings.without_directories().as_bytes())?;
                }
                Action::Unpack => {
                    self.holes = self.holes.saturating_add(size.saturating_sub(stored));
                    if self.holes > MAX_HOLES {
                        return Err(io::Error::other(
                            "its sparse files have more than 1 GiB of holes",
                        )
                        .into());
                    }
                    self.unpack(&mut entry, &path, size, sparse)?;
                }
                Action::Skip | Action::UnpackIfExport => {}
            }
        }
        Ok(())
    }

    /// Empties the folders that are no longer needed.
    pub(super) fn discard_obsolete(&mut self) -> Result<(), UnpackError> {
        for folder in self.selection.take_obsolete() {
            if std::fs::remove_dir_all(self.scratch.path().join(&folder)).is_ok() {
                self.scratch.create_folder(&folder).map_err(UnpackError::Write)?;
            }
        }
        Ok(())
    }

    fn unpack(
        &mut self,
        data: &mut dyn Read,
        name: &Path,
        size: u64,
        sparse: Sparse,
    ) -> Result<(), UnpackError> {
        let mut file = self.create(name)?;
        if sparse.size.is_none() {
            return self.copy_exactly(data, &mut file, size);
        }
        for [offset, length] in sparse.pieces(data)? {
            file.seek(SeekFrom::Start(offset)).map_err(UnpackError::Write)?;
            self.copy_exactly(data, &mut file, length)?;
        }
        file.set_len(size).map_err(UnpackError::Write)
    }

    fn unpack_if_export(&mut self, data: &mut dyn Read, name: &Path) -> Result<(), UnpackError> {
        let head = head(&mut *data, HEAD_BYTES)?;
        let is_export = match Packing::of(&head) {
            Some(Packing::Gzip) => genesis::begins_like(&inflated(&head[..], HEAD_BYTES)),
            _ => genesis::begins_like(&head),
        };
        if is_export {
            self.selection.add_export(name);
            self.copy(&mut Cursor::new(head).chain(data), &mut self.create(name)?)?;
        } else if name != EXPORT {
            self.selection.add_unknown();
        }
        Ok(())
    }

    fn unpack_options(&mut self, data: &mut dyn Read, name: &Path) -> Result<(), UnpackError> {
        let options = head(data, MAX_SETTINGS)?;
        if rowcast_kv::is_rocksdb_options(&options) {
            self.selection.give_up_database(name);
            self.discard_obsolete()?;
        }
        self.write(name, &options)
    }

    fn write(&self, name: &Path, content: &[u8]) -> Result<(), UnpackError> {
        self.create(name)?.write_all(content).map_err(UnpackError::Write)
    }

    fn create(&self, name: &Path) -> Result<File, UnpackError> {
        self.scratch.create_file(name).map_err(UnpackError::Write)
    }

    fn copy_exactly(
        &mut self,
        data: &mut dyn Read,
        file: &mut File,
        length: u64,
    ) -> Result<(), UnpackError> {
        if self.copy(&mut data.take(length), file)? < length { Err(cut().into()) } else { Ok(()) }
    }

    /// Unlike `io::copy`, it says which side has failed.
    fn copy(&mut self, data: &mut dyn Read, file: &mut File) -> Result<u64, UnpackError> {
        let mut copied = 0;
        while let length @ 1.. = data.read(&mut self.buffer)? {
            file.write_all(&self.buffer[..length]).map_err(UnpackError::Write)?;
            copied += length as u64;
        }
        Ok(copied)
    }
}

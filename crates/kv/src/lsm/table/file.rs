//! Reads blocks from table files, of which it keeps some open.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use super::block::{Handle, MAX_BLOCK};
use super::columnar::{self, Content};
use super::format::{BLOCK_TRAILER, Footer, Format, MAX_FOOTER, decompress};
use crate::Error;
use crate::cache::Cache;
use crate::lsm::coding::DecodeError;
use crate::lsm::run::TableMeta;
use crate::lsm::view::View;

pub(super) type OpenFiles = Cache<u64, Arc<File>>;

/// The file of one table. It is opened when it is first read.
pub(super) struct TableFile<'a> {
    pub(super) table: &'a TableMeta,
    pub(super) view: &'a View,
    pub(super) open: &'a mut OpenFiles,
}

impl TableFile<'_> {
    pub(super) fn footer(&mut self) -> Result<Footer, Error> {
        let length = self.table.size.min(MAX_FOOTER as u64);
        let end = self.read_at(self.table.size - length, length as usize)?;
        Footer::parse(&end).map_err(|error| error.into_error(&self.path(), "its footer"))
    }

    /// The block's content. With `columnar`, it is turned from such columns into rows.
    pub(super) fn block(
        &mut self,
        format: Format,
        Handle { offset, size }: Handle,
        columnar: Option<Content>,
    ) -> Result<Arc<Vec<u8>>, Error> {
        if size > MAX_BLOCK as u64 || offset.saturating_add(size) >= self.table.size {
            return Err(Error::damaged(&self.path(), "a block lies outside the file"));
        }
        let stored = self.read_at(offset, size as usize + BLOCK_TRAILER)?;
        let part = || format!("the block at byte {offset}");
        if !format.is_intact(&stored) {
            return Err(Error::damaged(&self.path(), format!("{} fails its checksum", part())));
        }
        let block = decompress(stored).and_then(|block| match columnar {
            Some(content) => Ok(columnar::to_rows(&block, content)?),
            None => Ok(block),
        });
        block.map(Arc::new).map_err(|error| error.into_error(&self.path(), &part()))
    }

    /// Asks the system to bring a part of the file into its cache, and does not wait.
    #[cfg(target_os = "linux")]
    pub(super) fn read_ahead(&mut self, offset: u64, length: u64) {
        let Ok(file) = self.file() else { return };
        // Linux cuts a longer request short.
        for offset in (offset..offset.saturating_add(length)).step_by(128 << 10) {
            let length = std::num::NonZero::new(128 << 10);
            let _ = rustix::fs::fadvise(&file, offset, length, rustix::fs::Advice::WillNeed);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn read_ahead(&mut self, _offset: u64, _length: u64) {}

    /// Names the file in the error of one of its blocks.
    pub(super) fn checked<T>(&self, result: Result<T, impl Into<DecodeError>>) -> Result<T, Error> {
        result.map_err(|error| error.into().into_error(&self.path(), "a block"))
    }

    fn read_at(&mut self, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; length];
        let read = self.file().and_then(|file| {
            (&*file).seek(SeekFrom::Start(offset))?;
            (&*file).read_exact(&mut bytes)
        });
        match read {
            Ok(()) => Ok(bytes),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                let problem = format!("it is cut short of its {} bytes", self.table.size);
                Err(Error::damaged(&self.path(), problem))
            }
            Err(error) => Err(Error::io(&self.path(), error)),
        }
    }

    fn file(&mut self) -> io::Result<Arc<File>> {
        if let Some(file) = self.open.get(&self.table.file) {
            return Ok(file);
        }
        let file = File::open(self.path())?;
        Ok(self.open.insert(self.table.file, Arc::new(file), 1))
    }

    fn path(&self) -> PathBuf {
        self.view.table_path(self.table.file)
    }
}

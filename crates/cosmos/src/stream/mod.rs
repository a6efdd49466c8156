//! A folder with files for each block: the SDK's streaming files (ADR-038), or the plugin's spool.

mod block;
mod early;
mod metadata;
mod paired;
pub(crate) mod spool;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

pub(crate) use block::{BlockInfo, Streamed, Transaction, Write, number, repeated, time};

use crate::{Error, ErrorKind};

/// Where a folder that holds a stream's folder may have it.
const SUBFOLDERS: [&str; 2] = ["file_streamer", "stream"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// `block-N-meta` and `block-N-data`.
    Paired,
    /// `block-N-begin`, `block-N-tx-I` and `block-N-end`.
    Early,
    Spool,
}

/// The names of one stream's files.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Files {
    form: Form,
    folder: PathBuf,
    prefix: String,
}

impl Files {
    fn of(folder: &Path, name: &str) -> Option<(Files, u64)> {
        let (prefix, rest) = name.rsplit_once("block-")?;
        let (digits, ending) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let form = match ending {
            "-meta" | "-data" => Form::Paired,
            "-begin" => Form::Early,
            spool::ENDING => Form::Spool,
            _ => return None,
        };
        let height =
            digits.parse::<i64>().ok().filter(|_| !digits.starts_with('0'))?.cast_unsigned();
        // A hidden file is a copy's temporary one, or an archiver's.
        let is_ours = (prefix.is_empty() || prefix.ends_with('-')) && !prefix.starts_with('.');
        is_ours
            .then(|| (Files { form, folder: folder.to_owned(), prefix: prefix.to_owned() }, height))
    }

    fn path(&self, height: u64, ending: &str) -> PathBuf {
        self.folder.join(format!("{}block-{height}{ending}", self.prefix))
    }
}

/// `None` if it is not there.
fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).map_err(|error| Error::io(path, &error)),
    }
}

enum Found {
    Whole(Box<Streamed>),
    Absent,
    Unfinished,
    /// Its files are finished, and lack its writes.
    Lost,
}

pub(crate) enum Next {
    Ready(Box<Streamed>),
    /// The stream has not got that far.
    Waiting,
    /// It has gone past, and goes on with this height.
    Missing(u64),
}

pub(crate) struct Stream {
    folder: PathBuf,
    files: Option<Files>,
    /// As of the last listing.
    heights: BTreeSet<u64>,
    /// Before this, a new listing would take too large a share of the time.
    next_listing: Instant,
    changed_at: Option<SystemTime>,
    /// The block whose files were there, but not finished, when they were last asked for.
    pub(crate) unfinished: Option<u64>,
    /// Of the last few meta files that were read.
    tails: BTreeMap<u64, metadata::Tail>,
}

impl Stream {
    /// The stream's folder, if `path` is one or holds one.
    pub(crate) fn find(path: &Path) -> Option<PathBuf> {
        let is_stream = |folder: &PathBuf| {
            let mut names =
                fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
            folder.join(spool::MARKER).is_file()
                || names.any(|name| Files::of(folder, &name.to_string_lossy()).is_some())
        };
        [path.to_owned()].into_iter().chain(SUBFOLDERS.map(|name| path.join(name))).find(is_stream)
    }

    pub(crate) fn open(folder: PathBuf) -> Result<Stream, Error> {
        let mut stream = Stream {
            folder,
            files: None,
            heights: BTreeSet::new(),
            next_listing: Instant::now(),
            changed_at: None,
            unfinished: None,
            tails: BTreeMap::new(),
        };
        stream.list()?;
        Ok(stream)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.folder).and_then(|about| about.modified()).ok()
    }

    pub(crate) fn has_news(&self) -> bool {
        self.unfinished.is_some() || self.modified() != self.changed_at
    }

    /// Begins a read.
    pub(crate) fn refresh(&mut self) -> Result<(), Error> {
        self.changed_at = self.modified();
        if self.files.is_none() || Instant::now() >= self.next_listing {
            self.list()
        } else {
            Ok(())
        }
    }

    fn list(&mut self) -> Result<(), Error> {
        let (began, mut kinds) = (Instant::now(), BTreeSet::new());
        self.heights.clear();
        for entry in fs::read_dir(&self.folder).map_err(|error| Error::io(&self.folder, &error))? {
            let name = entry.map_err(|error| Error::io(&self.folder, &error))?.file_name();
            if let Some((files, height)) = Files::of(&self.folder, &name.to_string_lossy()) {
                kinds.insert(files);
                self.heights.insert(height);
            }
        }
        self.next_listing = Instant::now() + 20 * began.elapsed();
        // Layouts change at an upgrade, so one folder can hold both; two prefixes are two nodes.
        if let Some((a, b)) =
            kinds.first().and_then(|a| Some((a, kinds.iter().find(|b| b.prefix != a.prefix)?)))
        {
            let message = format!(
                "{} has files of two streams, `{}block-*` and `{}block-*`; give each a folder",
                self.folder.display(),
                a.prefix,
                b.prefix
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.files = kinds.pop_first().or(self.files.take());
        Ok(())
    }

    /// The heights that have files, which need not be finished.
    pub(crate) fn heights(&self) -> &BTreeSet<u64> {
        &self.heights
    }

    fn read_block(&mut self, height: u64) -> Result<Found, Error> {
        let Some(files) = &self.files else { return Ok(Found::Absent) };
        let found = match files.form {
            Form::Spool => spool::read(&files.path(height, spool::ENDING), height)?,
            _ if files.path(height + 1, "-begin").exists() => early::read(files, height)?,
            _ => paired::read(files, height, &mut self.tails)?,
        };
        Ok(found)
    }

    /// The block, if it is there and whole.
    pub(crate) fn block(&mut self, height: u64) -> Result<Option<Box<Streamed>>, Error> {
        Ok(if let Found::Whole(block) = self.read_block(height)? { Some(block) } else { None })
    }

    pub(crate) fn next(&mut self, height: u64) -> Result<Next, Error> {
        // The listing is older than the reading, so what it shows to be later was so before.
        let found = self.read_block(height)?;
        let later = self.heights.range(height + 1..).next().copied();
        // The early layout has a block's writes among the next one's files.
        let is_delayed =
            self.files.as_ref().is_some_and(|files| files.path(height + 1, "-begin").exists());
        let is_overtaken =
            self.heights.last().is_some_and(|last| *last > height + u64::from(is_delayed));
        self.unfinished =
            matches!(found, Found::Unfinished).then_some(height).filter(|_| !is_overtaken);
        Ok(match (found, later) {
            (Found::Whole(block), _) => Next::Ready(block),
            (Found::Lost, _) => Next::Missing(height + 1),
            (_, Some(later)) if is_overtaken => Next::Missing(later),
            _ => Next::Waiting,
        })
    }

    /// The first height from `height` on that can be read, if the stream has one yet.
    pub(crate) fn first_whole(&mut self, mut height: u64) -> Result<Option<u64>, Error> {
        loop {
            match self.next(height)? {
                Next::Ready(_) => return Ok(Some(height)),
                Next::Missing(later) => height = later,
                Next::Waiting => return Ok(None),
            }
        }
    }

    /// Deletes a block from a spool, and from nothing else.
    pub(crate) fn consume(&mut self, height: u64) -> Result<(), Error> {
        let Some(files) = self.files.as_ref().filter(|files| files.form == Form::Spool) else {
            return Ok(());
        };
        let path = files.path(height, spool::ENDING);
        self.heights.remove(&height);
        fs::remove_file(&path).map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot delete {}: {error}", path.display()))
        })
    }
}

//! A folder, or a prefix in a bucket, behind calls that block.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode, WriteMultipart};
use tokio::runtime::Runtime;

use crate::{Credentials, Error, ErrorKind, Result, private, s3};

/// A larger file goes up in pieces of this size, two at a time.
const PIECE_BYTES: usize = 8 << 20;
const COPIES_AT_ONCE: usize = 16;

/// A folder, or `s3://BUCKET/PREFIX` as the `AWS_*` variables configure it.
///
/// Its calls block, and must not be made from an async task.
pub struct Store {
    objects: Box<dyn ObjectStore>,
    root: Path,
    /// `None` in a bucket.
    folder: Option<PathBuf>,
    location: String,
    runtime: Runtime,
}

/// The size of each file, by its path.
pub(crate) type Sizes = BTreeMap<String, u64>;

impl Store {
    /// The bucket and the key, if `location` is an `s3://` or `s3a://` URL.
    pub fn split_url(location: &str) -> Option<(&str, &str)> {
        let (scheme, rest) = location.split_once("://")?;
        let is_s3 = ["s3", "s3a"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        is_s3.then(|| rest.split_once('/').unwrap_or((rest, "")))
    }

    /// Like [`Store::open`], and makes the folder if it is not there.
    ///
    /// # Errors
    /// Also if it cannot be made.
    pub fn create(location: &str, credentials: Credentials) -> Result<Store> {
        if !is_like_url(location) {
            fs::create_dir_all(location).map_err(|error| Error::unusable(location, error))?;
        }
        Store::open(location, credentials)
    }

    /// Makes no request yet.
    ///
    /// # Errors
    /// If there is no such folder, the URL is wrong, or there are no credentials.
    pub fn open(location: &str, credentials: Credentials) -> Result<Store> {
        let unusable = |problem: &dyn fmt::Display| Error::unusable(location, problem);
        if let Some((bucket, prefix)) = Store::split_url(location) {
            let (client, _) = s3::client(location, bucket, credentials)?;
            let root = Path::parse(prefix).map_err(|error| unusable(&error))?;
            return Store::new(client, root, location);
        }
        if is_like_url(location) {
            return Err(unusable(&"give a folder, or s3://BUCKET/PREFIX"));
        }
        fs::read_dir(location).map_err(|error| unusable(&error))?;
        let folder =
            LocalFileSystem::new_with_prefix(location).map_err(|error| unusable(&error))?;
        Store::new(folder.with_fsync(true), Path::default(), location)
    }

    pub(crate) fn new(objects: impl ObjectStore, root: Path, location: &str) -> Result<Store> {
        let folder = (!is_like_url(location)).then(|| location.into());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::unusable(location, error))?;
        let location = location.trim_end_matches('/').to_owned();
        Ok(Store { objects: Box::new(objects), root, folder, location, runtime })
    }

    /// Restricts an export in a folder, and all that any process adds to it later, to its owner.
    /// Other files in the folder stay as they are. Who may read a bucket is up to its policy.
    ///
    /// # Errors
    /// If the permissions cannot be set.
    pub fn make_private(&self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        private::restrict_export(folder).map_err(|error| self.failed("make private", "", error))
    }

    /// Gives a new file, and its folder, the privacy of the export.
    fn keep_private(&self, path: &str) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        private::inherit(folder, path).map_err(|error| self.failed("make private", path, error))
    }

    pub(crate) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    fn path(&self, path: &str) -> Result<Path> {
        let whole =
            if self.root.as_ref().is_empty() { path } else { &format!("{}/{path}", self.root) };
        Path::parse(whole).map_err(|error| Error::unusable(&self.location, error))
    }

    pub(crate) fn failed(&self, verb: &str, path: &str, error: impl fmt::Display) -> Error {
        let place = format!("{self}/{path}");
        let message = format!("cannot {verb} {}: {error}", place.trim_end_matches('/'));
        Error::new(ErrorKind::Storage, message)
    }

    /// Lists the files under `folder` at any depth. Their paths start at the store's root.
    pub(crate) fn sizes(&self, folder: &str) -> Result<Sizes> {
        let listed = self.objects.list(Some(&self.path(folder)?)).map_ok(|meta| {
            let path = meta.location.as_ref().strip_prefix(self.root.as_ref()).unwrap_or_default();
            (path.trim_start_matches('/').to_owned(), meta.size)
        });
        self.block_on(listed.try_collect()).map_err(|error| self.failed("list", folder, error))
    }

    pub(crate) async fn download(
        &self,
        path: &str,
        etag: Option<String>,
        to: &mut File,
    ) -> Result<()> {
        let failed = |error| self.failed("read", path, error);
        let options = GetOptions { if_match: etag, ..GetOptions::default() };
        let found = self.objects.get_opts(&self.path(path)?, options).await.map_err(failed)?;
        let mut pieces = found.into_stream();
        while let Some(piece) = pieces.try_next().await.map_err(failed)? {
            to.write_all(&piece).map_err(Error::scratch)?;
        }
        Ok(())
    }

    /// Copies the file to a scratch file, which is deleted when it is closed.
    pub(crate) fn fetch(&self, path: &str) -> Result<File> {
        let mut file = tempfile::tempfile().map_err(Error::scratch)?;
        self.block_on(self.download(path, None, &mut file))?;
        file.rewind().map_err(Error::scratch)?;
        Ok(file)
    }

    pub(crate) fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let whole = self.path(path)?;
        match self.block_on(async { self.objects.get(&whole).await?.bytes().await }) {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", path, error)),
        }
    }

    /// Writes the file whole, unless it is there. Returns whether it was written.
    pub(crate) fn write_new(&self, path: &str, bytes: Vec<u8>) -> Result<bool> {
        let whole = self.path(path)?;
        match self.block_on(self.objects.put_opts(&whole, bytes.into(), PutMode::Create.into())) {
            Ok(_) => self.keep_private(path).map(|()| true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.failed("write", path, error)),
        }
    }

    /// Returns the size of `file`, which appears whole or not at all.
    pub(crate) fn upload(&self, mut file: File, path: &str) -> Result<u64> {
        let size = file.rewind().and_then(|()| file.metadata()).map_err(Error::scratch)?.len();
        let mut next_piece = || {
            let mut piece = Vec::with_capacity(size.min(PIECE_BYTES as u64) as usize);
            let read = (&mut file).take(PIECE_BYTES as u64).read_to_end(&mut piece);
            read.map(|_| piece).map_err(Error::scratch)
        };
        let whole = self.path(path)?;
        let failed = |error| self.failed("write", path, error);
        self.block_on(async {
            if size <= PIECE_BYTES as u64 {
                return self.objects.put(&whole, next_piece()?.into()).await.map_err(failed);
            }
            let begun = self.objects.put_multipart(&whole).await.map_err(failed)?;
            let mut upload = WriteMultipart::new_with_chunk_size(begun, PIECE_BYTES);
            for _ in 0..size.div_ceil(PIECE_BYTES as u64) {
                let ready = upload.wait_for_capacity(2).await.map_err(failed);
                match ready.and_then(|()| next_piece()) {
                    Ok(piece) => upload.put(piece.into()),
                    Err(error) => {
                        let _ = upload.abort().await;
                        return Err(error);
                    }
                }
            }
            upload.finish().await.map_err(failed)
        })?;
        self.keep_private(path)?;
        Ok(size)
    }

    /// Gives each file a second path, at which it appears whole or not at all. No byte passes through
    /// this process: a folder gets a hard link, and S3 copies by itself.
    pub(crate) fn copy(&self, moves: &[(String, String)]) -> Result<()> {
        let each = stream::iter(moves).map(|(from, to)| async move {
            let (source, target) = (self.path(from)?, self.path(to)?);
            let outcome = match self.folder {
                // A link that may overwrite would first get a temporary name in the table's folder.
                Some(_) => self.objects.copy_if_not_exists(&source, &target).await,
                None => self.objects.copy(&source, &target).await,
            };
            match outcome {
                Ok(()) | Err(object_store::Error::AlreadyExists { .. }) => self.keep_private(to),
                Err(error) => Err(self.failed("write", to, error)),
            }
        });
        self.block_on(each.buffer_unordered(COPIES_AT_ONCE).try_collect())
    }

    /// Tries to delete each, and returns the first failure.
    pub(crate) fn delete<'a>(&self, paths: impl Iterator<Item = &'a String>) -> Result<()> {
        let paths: Vec<_> = paths.filter_map(|path| self.path(path).ok()).map(Ok).collect();
        let deleted = self.objects.delete_stream(stream::iter(paths).boxed());
        let outcomes: Vec<_> = self.block_on(deleted.collect());
        let mut failures = outcomes.into_iter().filter_map(Result::err);
        match failures.find(|error| !matches!(error, object_store::Error::NotFound { .. })) {
            Some(error) => Err(self.failed("delete from", "", error)),
            None => Ok(()),
        }
    }

    /// Deletes files that no reader sees, so a failure does not matter.
    pub(crate) fn discard<'a>(&self, paths: impl Iterator<Item = &'a String>) {
        let _ = self.delete(paths);
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.location)
    }
}

fn is_like_url(location: &str) -> bool {
    location.contains("://") || location.to_ascii_lowercase().starts_with("s3:")
}

//! A bucket that sources are read from.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::path::Path as Key;

use crate::s3::{self, RawClient};
use crate::{Credentials, Error, Object, Result, Store};

const DOWNLOADS_AT_ONCE: usize = 8;

/// Reads the objects that other programs wrote to S3, whatever their keys are.
///
/// Its calls block, and must not be made from an async task.
pub struct Bucket {
    /// It reads ordinary keys, as it resumes a large download that breaks off.
    store: Store,
    raw: RawClient,
    credentials: AwsCredentialProvider,
}

impl Bucket {
    /// Makes no request yet.
    ///
    /// # Errors
    /// If the name or the `AWS_*` variables are wrong, or there are no credentials.
    pub fn open(name: &str, credentials: Credentials) -> Result<Bucket> {
        let url = format!("s3://{name}");
        let (client, address) = s3::client(&url, name, credentials)?;
        Ok(Bucket {
            credentials: Arc::clone(client.credentials()),
            store: Store::new(client, Key::default(), &url)?,
            raw: RawClient::new(address),
        })
    }

    /// A role's credentials expire, so each request asks for them anew.
    fn credential(&self) -> Result<Option<Arc<AwsCredential>>> {
        if self.raw.address.is_public {
            return Ok(None);
        }
        let found = self.store.block_on(self.credentials.get_credential());
        found.map(Some).map_err(|error| self.store.failed("get credentials for", "", error))
    }

    /// The objects under `key` at any depth, or else the one that has that key. Those that only
    /// stand for a folder are left out.
    ///
    /// # Errors
    /// If the server fails.
    pub fn list(&self, key: &str) -> Result<Vec<Object>> {
        let page = |prefix: &str, token: Option<&str>| {
            let page = self.raw.list(prefix, token, self.credential()?.as_deref());
            page.map_err(|error| self.store.failed("list", key, error))
        };
        let folder = if key.is_empty() { String::new() } else { format!("{key}/") };
        let (mut objects, mut token) = (Vec::new(), None);
        loop {
            let page = page(&folder, token.as_deref())?;
            objects.extend(page.objects);
            token = page.next;
            if token.is_none() {
                break;
            }
        }
        objects.retain(|it: &Object| it.bytes > 0 || !it.path.ends_with('/'));
        if objects.is_empty() && !key.is_empty() {
            objects.extend(page(key, None)?.objects.into_iter().filter(|it| it.path == key));
        }
        Ok(objects)
    }

    /// Copies each object to its file, several at a time.
    ///
    /// # Errors
    /// If the server or the disk fails, or an object has changed since it was listed.
    pub fn download(&self, wanted: &[(&Object, PathBuf)]) -> Result<()> {
        let is_ordinary = |key: &str| Key::parse(key).is_ok_and(|parsed| parsed.as_ref() == key);
        let (ordinary, odd): (Vec<_>, Vec<_>) =
            wanted.iter().partition(|(it, _)| is_ordinary(&it.path));
        let each = stream::iter(ordinary).map(|(object, path)| async move {
            self.store.download(&object.path, object.etag.clone(), &mut create(path)?).await
        });
        self.store.block_on(each.buffer_unordered(DOWNLOADS_AT_ONCE).try_collect::<()>())?;

        let download = |(object, path): &&(&Object, PathBuf)| {
            let done = self.raw.download(object, &mut create(path)?, self.credential()?.as_deref());
            done.map_err(|error| self.store.failed("read", &object.path, error))
        };
        thread::scope(|scope| {
            let shares = odd.chunks(odd.len().div_ceil(DOWNLOADS_AT_ONCE).max(1));
            let threads: Vec<_> =
                shares.map(|share| scope.spawn(|| share.iter().try_for_each(download))).collect();
            threads.into_iter().try_for_each(|it| {
                it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }
}

fn create(path: &Path) -> Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(Error::scratch)?;
    File::create(path).map_err(Error::scratch)
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.store.fmt(f)
    }
}

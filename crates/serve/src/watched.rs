//! Values that follow their files.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

use crate::Error;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A key's command may recover and a permission may be mended without any change to a file.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// A value that is replaced whole when its files change.
pub struct Watched<T>(Arc<RwLock<Arc<T>>>);

impl<T> Watched<T> {
    /// The last good value, which a request keeps to its end.
    pub fn get(&self) -> Arc<T> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The files that a value was loaded from, each with its time and size.
#[derive(Default)]
pub struct Files(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Files {
    /// Watches `path`. Call this before reading it, so that a change meanwhile is not missed.
    pub fn add<'a>(&mut self, path: &'a Path) -> &'a Path {
        self.0.push((path.to_owned(), stamp(path)));
        path
    }

    pub(crate) fn read_text(&mut self, path: &Path) -> Result<String, Error> {
        let bytes = std::fs::read(self.add(path)).map_err(|error| Error::file(path, error))?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.into_owned()),
            _ => Err(Error::file(path, "it is not UTF-8 text")),
        }
    }

    fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, before)| stamp(path) != *before)
    }
}

fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

/// Keeps [`Watched`] values up to date, and logs and counts their reloads.
///
/// Each value has a thread, which ends after the value is dropped and is never waited for. A key's
/// command may hang, and must delay neither the revoking of a token nor stopping.
#[derive(Clone, Default)]
pub struct Reloader {
    is_requested: Arc<AtomicBool>,
    requests: Arc<AtomicU64>,
    reloads: Counter,
    failures: Counter,
}

impl Reloader {
    /// A flag that a signal handler can set to reload every value, changed or not.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.is_requested)
    }

    /// Adds its counters to `registry`.
    pub fn register(&self, registry: &mut Registry) {
        let Reloader { reloads, failures, .. } = self.clone();
        registry.register("reloads", "Files and key sets that were read again", reloads);
        registry.register("reload_failures", "Those that could not be", failures);
    }

    /// Calls `load` now, and again whenever one of its files changes. `name` is for the log.
    ///
    /// # Errors
    /// If the first load fails. After a later failure the last good value stays.
    pub fn watch<T: Send + Sync + 'static, E: Display + From<Error>>(
        &self,
        name: String,
        load: impl FnMut(&mut Files) -> Result<T, E> + Send + 'static,
    ) -> Result<Watched<T>, E> {
        self.watch_or_refresh(name, || false, load)
    }

    /// Like [`Reloader::watch`], and also reloads whenever `is_due` says so.
    pub(crate) fn watch_or_refresh<T: Send + Sync + 'static, E: Display + From<Error>>(
        &self,
        name: String,
        mut is_due: impl FnMut() -> bool + Send + 'static,
        mut load: impl FnMut(&mut Files) -> Result<T, E> + Send + 'static,
    ) -> Result<Watched<T>, E> {
        let (mut files, mut requests) = (Files::default(), self.requests());
        let value = Arc::new(RwLock::new(Arc::new(load(&mut files)?)));
        let (reloader, weak) = (self.clone(), Arc::downgrade(&value));
        let follow = move || {
            let mut failure: Option<(Instant, String)> = None;
            loop {
                thread::sleep(POLL_INTERVAL);
                let Some(value) = weak.upgrade() else { return };
                let obeyed = std::mem::replace(&mut requests, reloader.requests());
                let is_stale = is_due() || obeyed != requests || files.have_changed();
                let is_retry = failure.as_ref().is_some_and(|it| it.0.elapsed() >= RETRY_INTERVAL);
                if !is_stale && !is_retry {
                    continue;
                }
                files.0.clear();
                match load(&mut files).map_err(|error| error.to_string()) {
                    Ok(loaded) => {
                        *value.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(loaded);
                        failure = None;
                        reloader.reloads.inc();
                        tracing::info!("reloaded {name}");
                    }
                    Err(error) => {
                        // A retry that fails in the same way is not reported again.
                        if is_stale || failure.is_none_or(|(_, earlier)| earlier != error) {
                            reloader.failures.inc();
                            tracing::warn!(
                                "not reloaded, so the last good content stays in use: {error}"
                            );
                        }
                        failure = Some((Instant::now(), error));
                    }
                }
            }
        };
        thread::Builder::new().spawn(follow).map_err(Error::Threads)?;
        Ok(Watched(value))
    }

    /// How often the flag has been set. A count lets every thread see each request once.
    fn requests(&self) -> u64 {
        let new = u64::from(self.is_requested.swap(false, Ordering::Relaxed));
        self.requests.fetch_add(new, Ordering::Relaxed) + new
    }
}

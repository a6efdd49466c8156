//! Values that follow their files. A request keeps the value that it began with.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant, SystemTime};

use crate::Error;

/// Makes the value. It calls its argument with each file before reading it, so that a change
/// during the reading is not missed.
type Load<T> = dyn Fn(&mut dyn FnMut(&Path)) -> Result<T, Error> + Send + Sync;

type Stamps = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

/// A key's command may fail for a moment, and a permission may be mended; no file changes then.
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct Watched<T> {
    name: String,
    load: Box<Load<T>>,
    /// The files at the last reading, and if that failed, when and why.
    last: Mutex<(Stamps, Option<(Instant, Error)>)>,
    value: RwLock<Arc<T>>,
}

pub(crate) trait Reload: Send + Sync {
    fn name(&self) -> &str;

    /// Reloads if a file has changed, if the last try failed, or if `forced`. `None` if there is
    /// nothing new to tell.
    fn reload(&self, forced: bool) -> Option<Result<(), Error>>;
}

fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

fn load_into<T>(load: &Load<T>, stamps: &mut Stamps) -> Result<Arc<T>, Error> {
    stamps.clear();
    load(&mut |path| stamps.push((path.to_owned(), stamp(path)))).map(Arc::new)
}

impl<T> Watched<T> {
    pub(crate) fn new(
        name: String,
        load: impl Fn(&mut dyn FnMut(&Path)) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Watched<T>, Error> {
        let mut stamps = Stamps::new();
        let value = RwLock::new(load_into(&load, &mut stamps)?);
        Ok(Watched { name, load: Box::new(load), last: Mutex::new((stamps, None)), value })
    }

    pub(crate) fn get(&self) -> Arc<T> {
        Arc::clone(&self.value.read().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T: Send + Sync> Reload for Watched<T> {
    fn name(&self) -> &str {
        &self.name
    }

    fn reload(&self, forced: bool) -> Option<Result<(), Error>> {
        let (stamps, failure) = &mut *self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let is_asked = forced || stamps.iter().any(|(path, before)| stamp(path) != *before);
        let is_retry = failure.as_ref().is_some_and(|(when, _)| when.elapsed() >= RETRY);
        match (is_asked || is_retry).then(|| load_into(&*self.load, stamps))? {
            Ok(value) => {
                *self.value.write().unwrap_or_else(PoisonError::into_inner) = value;
                *failure = None;
                Some(Ok(()))
            }
            Err(error) => {
                let earlier = failure.replace((Instant::now(), error.clone()));
                (is_asked || earlier.is_none_or(|(_, earlier)| earlier != error))
                    .then_some(Err(error))
            }
        }
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

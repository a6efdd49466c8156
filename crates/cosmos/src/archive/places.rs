//! Where in an archive a kind of state was found.

use std::path::{Path, PathBuf};

use super::error::UnpackError;

/// The distinct folders or files, of which two are enough to know.
#[derive(Default)]
pub(super) struct Places(Vec<PathBuf>);

impl Places {
    pub(super) fn add(&mut self, place: &Path) {
        if self.0.len() < 2 && !self.0.iter().any(|known| known == place) {
            self.0.push(place.to_owned());
        }
    }

    pub(super) fn remove_under(&mut self, folder: &Path) {
        self.0.retain(|place| !place.starts_with(folder));
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(PathBuf::as_path)
    }

    pub(super) fn first(&self) -> Option<&Path> {
        self.all().next()
    }

    pub(super) fn only(&self) -> Result<Option<&Path>, UnpackError> {
        match &self.0[..] {
            [a, b] => Err(UnpackError::Ambiguous([a.clone(), b.clone()])),
            _ => Ok(self.first()),
        }
    }
}

pub(super) fn are_siblings(a: &Path, b: &Path) -> bool {
    a != b && a.parent() == b.parent()
}

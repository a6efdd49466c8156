//! History files as a list, for sharing them out.

use std::io;
use std::path::{Path, PathBuf};

use super::walk::{self, Files, HistoryFile};
use super::{document, pieces};

impl HistoryFile {
    /// These files, and those in these folders, in the order in which they are read.
    ///
    /// # Errors
    /// If a folder cannot be listed.
    pub fn find(paths: &[PathBuf]) -> io::Result<Vec<HistoryFile>> {
        Files::new(paths).collect::<Result<_, _>>().map_err(|(folder, error)| {
            io::Error::new(error.kind(), format!("cannot read {}: {error}", folder.display()))
        })
    }

    /// What [`HistoryFile::find`] will give for `folder`, once it has the files at these relative `paths`.
    pub fn under(folder: &Path, mut paths: Vec<PathBuf>) -> Vec<HistoryFile> {
        paths.retain(|path| !path.ancestors().any(|step| walk::is_ignored(step, || step != path)));
        paths.sort_by(|a, b| match a.iter().zip(b).find(|(a, b)| a != b) {
            Some((a, b)) => walk::numbered(a.as_ref()).cmp(&walk::numbered(b.as_ref())),
            None => a.cmp(b),
        });
        paths.iter().map(|path| HistoryFile { path: folder.join(path), is_named: false }).collect()
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it may lie in the middle of a history, and so must be read along with the file before it.
    /// That is so for a later page, and for a file that is passed over.
    pub fn continues_another(&self) -> bool {
        let piece = pieces::Pieces::new(Files::listed([self.clone()].into_iter()), None).next();
        let Some((_, piece)) = piece else { return true };
        let fragments = piece.and_then(|piece| document::parse(&piece)).ok();
        fragments.is_some_and(|all| all.first().is_some_and(|first| first.events.first > 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_names_is_read_as_the_folder_would_be() {
        let names =
            ["b/part10", "b/part2", "a.json", ".run/1", ".git/x", ".DS_Store", "README.md", "b-c"];
        let folder = tempfile::tempdir().unwrap();
        for file in names.map(|name| folder.path().join(name)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let found = HistoryFile::find(&[folder.path().into()]).unwrap();
        assert_eq!(found.len(), 5);
        assert_eq!(HistoryFile::under(folder.path(), names.map(PathBuf::from).into()), found);
    }
}

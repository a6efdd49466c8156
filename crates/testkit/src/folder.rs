use std::fs;
use std::path::Path;

use tempfile::TempDir;

/// A copy of `folder`, which a test may change.
pub fn copy_of(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    copy_into(folder, copy.path());
    copy
}

fn copy_into(folder: &Path, target: &Path) {
    fs::create_dir_all(target).unwrap();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), target.join(entry.file_name()));
        if from.is_dir() {
            copy_into(&from, &to);
        } else {
            // `fs::copy` would keep a file read-only.
            fs::write(to, fs::read(from).unwrap()).unwrap();
        }
    }
}

use std::fs;
use std::path::Path;

use crate::Error;

pub(crate) fn file_names(dir: &Path) -> Result<Vec<String>, Error> {
    let names = fs::read_dir(dir).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    names.map_err(|error| Error::io(dir, error))
}

//! A path for the copy of each object.
//!
//! A key may be any text of up to 1,024 bytes, and an archive's keys contain workflow ids. Each gets
//! a path of its own inside the scratch folder, which keeps what names say of a history: its
//! namespace, its run id, its extension and the number of its page.

use std::collections::HashSet;
use std::fmt::Write;

use sha2::{Digest, Sha256};

/// File systems take 255, and a mark may be added.
const MAX_NAME_BYTES: usize = 240;
/// Of a longer name, at most so much of each end is kept.
const KEPT_BYTES: usize = 100;

/// The relative path for a key, or for the keys under it.
pub(super) fn of_key(key: &str) -> String {
    if key.is_empty() {
        String::new()
    } else {
        key.split('/').map(name).collect::<Vec<_>>().join("/")
    }
}

/// The paths for `keys`, which are `root` or are under it.
pub(super) fn of_keys(root: &str, keys: &[&str]) -> Vec<String> {
    let depth = if root.is_empty() { 0 } else { root.split('/').count() };
    let path = |key: &&str| {
        let mut names: Vec<String> = key.split('/').map(name).collect();
        // An archive's files are numbered. Its folders are ids, which must not pass for clutter.
        if names.last().is_some_and(|file| file.parse::<u64>().is_ok()) {
            for name in names.iter_mut().skip(depth) {
                if name == ".git" || name.eq_ignore_ascii_case("readme.md") {
                    name.insert_str(0, "%=");
                }
            }
        }
        names.join("/")
    };
    let paths: Vec<String> = keys.iter().map(path).collect();

    // A bucket can have both `a` and `a/b`, and a disk cannot.
    let files: HashSet<&str> = paths.iter().map(String::as_str).collect();
    let around_files = |path: &String| {
        let mut path = path.clone();
        let slashes: Vec<usize> = path.rmatch_indices('/').map(|(end, _)| end).collect();
        for end in slashes {
            if files.contains(&path[..end]) {
                // In front, so that the folder does not sort between two pages of a history.
                path.insert_str(path[..end].rfind('/').map_or(0, |slash| slash + 1), "%-");
            }
        }
        path
    };
    paths.iter().map(around_files).collect()
}

/// A different file name for each step of a key. Most stay as they are.
fn name(step: &str) -> String {
    if matches!(step, "" | "." | "..") {
        return format!("%{step}");
    }
    let mut name = String::new();
    for character in step.chars() {
        if character.is_ascii_control() || matches!(character, '%' | '\\') {
            let _ = write!(name, "%{:02X}", u32::from(character));
        } else {
            name.push(character);
        }
    }
    if name.len() <= MAX_NAME_BYTES {
        return name;
    }
    // The pages of one history differ only from their last number on, and must go on doing so.
    let through_number = name.trim_end_matches(|c: char| !c.is_ascii_digit());
    let number = through_number.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let mut cuts = [Some(number), name.rfind('.')].into_iter().flatten();
    let (stem, tail) =
        name.split_at(cuts.find(|cut| name.len() - cut <= KEPT_BYTES).unwrap_or(name.len()));
    let head = &stem[..stem.floor_char_boundary(KEPT_BYTES)];
    format!("{head}%~{}~{tail}", hex::encode(&Sha256::digest(stem)[..16]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_gets_a_file_of_its_own_inside_the_folder() {
        let (long, slashes) = ("é".repeat(150), "/".repeat(1000));
        let ids = [
            "a", "a/0", "a/", "/a", "a//b", "a/b", "a/%/b", ".", "..", "../..", "%2E", "\0", "%00",
        ];
        let longer = [format!("{long}a"), format!("{long}b"), "\n".repeat(900), slashes];
        let keys: Vec<String> = ids
            .into_iter()
            .chain(longer.iter().map(String::as_str))
            .map(|id| format!("in/{id}/0"))
            .collect();
        let paths = of_keys("in", &keys.iter().map(String::as_str).collect::<Vec<_>>());

        let folder = tempfile::tempdir().unwrap();
        for path in paths.iter().map(|path| folder.path().join(path)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::File::create_new(path).unwrap();
        }
        let found = rowcast_temporal::HistoryFile::find(&[folder.path().join("in")]).unwrap();
        assert_eq!(found.len(), keys.len());
        assert_eq!(paths[0], "in/a/0");
    }

    #[test]
    fn a_long_name_keeps_its_page_and_extension() {
        let long = "x".repeat(300);
        let [second, tenth, only] =
            ["-2.json", "-10.json", ".json"].map(|end| name(&format!("{long}{end}")));
        assert_eq!(second.strip_suffix("2.json").unwrap(), tenth.strip_suffix("10.json").unwrap());
        assert!(only.ends_with(".json") && only.len() < MAX_NAME_BYTES);
    }
}

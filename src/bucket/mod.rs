//! Sources in S3. They are read from copies in a scratch folder, whose paths follow their keys.

mod paths;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rowcast_change_log::ChangeLog;
use rowcast_lake::{Bucket, Credentials, Object, Store};
use rowcast_temporal::{HistoryFile, HistoryFiles};

use crate::{Error, Scratch, Settings};

pub(crate) struct Found {
    pub(crate) mirror: Mirror,
    /// History files, which are fetched later. Any other source is at the mirror's root already.
    pub(crate) histories: Option<Vec<HistoryFile>>,
}

pub(crate) struct Mirror {
    bucket: Bucket,
    /// The local folder that stands for the bucket.
    folder: Scratch,
    root: PathBuf,
    /// By the path of its copy.
    objects: BTreeMap<PathBuf, Object>,
}

pub(crate) fn credentials(settings: &Settings) -> Credentials {
    if settings.instance_credentials { Credentials::Instance } else { Credentials::Keys }
}

/// What is at `source`, if that is in a bucket. Of several snapshots, that of the settings' height or the newest.
pub(crate) fn open(source: &Path, settings: &Settings) -> Result<Option<Found>, Error> {
    let Some((name, key)) = source.to_str().and_then(Store::split_url) else { return Ok(None) };
    let (url, key) = (source.display(), key.trim_matches('/'));
    let bucket = Bucket::open(name, credentials(settings))?;
    let mut objects = bucket.list(key)?;
    // Some tools make an empty object for each folder, without a slash at its end.
    objects.retain(|object| object.bytes > 0 || Path::new(&object.path).extension().is_some());
    let is_database = |object: &Object| {
        Path::new(&object.path).parent().is_some_and(|folder| folder.ends_with("application.db"))
    };
    if objects.is_empty() {
        return Err(Error::settings(format!("there is nothing at {url}")));
    } else if objects.iter().any(is_database) {
        return Err(Error::settings(format!(
            "{url} has an application.db, which is read at random and so must be on a disk. Copy it to one, or give the snapshots beside it"
        )));
    }

    let folder = Scratch::new().map_err(Error::within("cannot make a scratch folder"))?;
    let keys: Vec<&str> = objects.iter().map(|object| &*object.path).collect();
    let paths = paths::of_keys(key, &keys).into_iter().map(|path| folder.path().join(path));
    let objects = paths.zip(objects).collect();
    let mirror = Mirror { bucket, root: folder.path().join(paths::of_key(key)), folder, objects };

    let first_chunk = mirror.paths().find(|path| number(path).is_some());
    mirror.fetch(first_chunk)?;
    let whole = match first_chunk {
        _ if mirror.objects.contains_key(&mirror.root) => vec![mirror.root()],
        // An archive's numbered files would pass for chunks.
        Some(chunk) if !HistoryFiles::begins_with_history(chunk) => {
            mirror.snapshot(settings.height)
        }
        _ => {
            let names = mirror.paths().filter_map(|path| path.strip_prefix(&mirror.root).ok());
            let histories = HistoryFile::under(&mirror.root, names.map(Path::to_owned).collect());
            return Ok(Some(Found { mirror, histories: Some(histories) }));
        }
    };
    tracing::info!("Fetching {url}");
    // The chunk that was fetched to recognise the source may be of another height.
    if let Some(chunk) = first_chunk.filter(|chunk| !whole.contains(chunk)) {
        mirror.remove(chunk)?;
    }
    mirror.fetch(whole)?;
    // One history is read as a listing too, so that messages name the object and not its copy.
    let is_one_history = mirror.root.is_file()
        && HistoryFiles::begins_with_history(&mirror.root)
        && !ChangeLog::recognises(&mirror.root);
    let root = [mirror.root.clone()];
    let histories = if is_one_history { Some(HistoryFile::find(&root)?) } else { None };
    Ok(Some(Found { mirror, histories }))
}

fn number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.parse().ok()
}

impl Mirror {
    /// The copy of what the user named.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.objects.keys().map(PathBuf::as_path)
    }

    pub(crate) fn object(&self, path: &Path) -> Option<&Object> {
        self.objects.get(path)
    }

    pub(crate) fn size(&self, path: &Path) -> u64 {
        self.object(path).map_or(0, |object| object.bytes)
    }

    /// Makes the copies that are not there yet.
    pub(crate) fn fetch<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> Result<(), Error> {
        let missing = paths.into_iter().filter(|path| !path.is_file());
        let wanted: Vec<_> =
            missing.filter_map(|path| Some((self.object(path)?, path.to_owned()))).collect();
        Ok(self.bucket.download(&wanted)?)
    }

    /// Removes a copy, and the folders that are then empty.
    pub(crate) fn remove(&self, path: &Path) -> std::io::Result<()> {
        std::fs::remove_file(path)?;
        let is_inside = |folder: &&Path| folder.starts_with(&self.root) && *folder != self.root;
        let mut folders = path.ancestors().skip(1).take_while(is_inside);
        let _ = folders.try_for_each(std::fs::remove_dir);
        Ok(())
    }

    /// One snapshot's files, among `<height>/<format>/<chunk>`, and the node's record of them.
    fn snapshot(&self, wanted: Option<u64>) -> Vec<&Path> {
        let height = |path: &Path| {
            number(path).and(number(path.parent()?)).and(number(path.ancestors().nth(2)?))
        };
        let heights = || self.paths().filter_map(height);
        let chosen = heights().find(|height| Some(*height) == wanted).or(heights().max());
        let is_record = |path: &Path| {
            path.ends_with("_snapshot")
                || path.parent().is_some_and(|it| it.ends_with("metadata.db"))
        };
        self.paths()
            .filter(|path| is_record(path) || number(path).is_some() && height(path) == chosen)
            .collect()
    }

    /// `text`, with the URL of each copy that it names.
    pub(crate) fn name_sources(&self, text: &str) -> String {
        let folder = self.folder.path().to_string_lossy();
        let (mut named, mut rest) = (String::new(), text);
        while let Some(start) = rest.find(&*folder) {
            named += &format!("{}{}", &rest[..start], self.bucket);
            rest = &rest[start..];
            let mut ends = (folder.len()..=rest.len()).rev();
            let copy = ends.find_map(|end| Some((end, self.object(rest.get(..end)?.as_ref())?)));
            rest = &rest[copy.map_or(folder.len(), |(end, _)| end)..];
            named.extend(copy.map(|(_, object)| format!("/{}", object.path)));
        }
        named + rest
    }
}

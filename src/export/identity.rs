//! Digests by which parts that never meet can tell that they belong together.

use std::fs::File;
use std::io::Read;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::Indexer;
use crate::index::listing::Listing;

/// The digest of files on a disk covers the first `SAMPLED_BYTES` of this many of them.
const SAMPLED_FILES: usize = 1000;
const SAMPLED_BYTES: u64 = 64 << 10;

#[derive(Default)]
struct Identity(Sha256);

impl Identity {
    fn add(&mut self, item: impl AsRef<[u8]>) {
        self.0.update((item.as_ref().len() as u64).to_le_bytes());
        self.0.update(item);
    }

    fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..16])
    }
}

/// A digest of all that decides which rows a source gives. No key goes into it.
pub(super) fn of_settings(indexer: &Indexer) -> String {
    let chain = &indexer.options;
    let runs = &indexer.decoding.histories;
    let mut only: Vec<String> =
        chain.only.iter().map(|store| store.trim().to_lowercase()).collect();
    only.sort();
    let settings = serde_json::json!([
        env!("CARGO_PKG_VERSION"),
        [only, indexer.decoding.key_ids.clone()],
        [
            chain.bech32_prefix.clone(),
            indexer.settings.namespace(),
            runs.values.as_ref().map(ToString::to_string)
        ],
        [chain.historical_info, runs.codec_endpoint.is_some()],
        chain.module_versions,
        runs.retention,
    ]);
    let mut identity = Identity::default();
    identity.add(settings.to_string());
    for decoder in &chain.decoders {
        identity.add(&decoder.name);
    }
    for layout in &chain.layouts {
        identity.add(layout.text());
    }
    for set in &chain.descriptors {
        identity.add(set.encode());
    }
    identity.finish()
}

/// A digest of the whole listing. Folders and times are left out, as each worker may have a copy of its own.
pub(super) fn of_files(listing: &Listing) -> String {
    let mut identity = Identity::default();
    let stride = listing.files.len().div_ceil(SAMPLED_FILES);
    for (position, path) in listing.files.iter().map(|file| file.path()).enumerate() {
        identity.add(path.file_name().unwrap_or_default().as_encoded_bytes());
        if let Some(object) = listing.mirror.as_ref().and_then(|mirror| mirror.object(path)) {
            identity.add(object.bytes.to_le_bytes());
            identity.add(object.etag.as_deref().unwrap_or_default());
            continue;
        }
        // A file that cannot be read is reported by the part that it falls to.
        identity.add(path.metadata().map_or(0, |about| about.len()).to_le_bytes());
        if position.is_multiple_of(stride) {
            let mut head = Vec::new();
            let _ =
                File::open(path).and_then(|file| file.take(SAMPLED_BYTES).read_to_end(&mut head));
            identity.add(head);
        }
    }
    identity.finish()
}

/// A digest of every byte of the files that this part reads. Those in a bucket are known by their ETags.
pub(super) fn of_own_files(listing: &Listing) -> Option<String> {
    if listing.mirror.is_some() {
        return None;
    }
    let mut identity = Identity::default();
    let mut piece = vec![0; 64 << 10];
    for file in &listing.files[listing.wanted.clone()] {
        let Ok(mut file) = File::open(file.path()) else { continue };
        while let Ok(length @ 1..) = file.read(&mut piece) {
            identity.0.update(&piece[..length]);
        }
    }
    Some(identity.finish())
}

/// A digest that equals no other, for a source that may give something else each time.
pub(super) fn unique() -> String {
    let mut identity = Identity::default();
    identity.add(format!("{:?} {}", SystemTime::now(), std::process::id()));
    identity.finish()
}

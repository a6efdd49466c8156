use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::proto::{Message, delimited};
use crate::tree::{Node, Store, app_hash};

const CHUNK_BYTES: usize = 10_000_000;

/// Writes `stores`, which are in name order, as `<snapshots>/<height>/3/`. Returns the app hash.
pub fn write_snapshot(snapshots: &Path, height: u64, stores: Vec<Store>) -> String {
    let folder = snapshots.join(height.to_string()).join("3");
    fs::create_dir_all(&folder).unwrap();
    let chunks = Chunks { folder, written: 0, file: None };
    let mut stream =
        BufWriter::with_capacity(1 << 16, ZlibEncoder::new(chunks, Compression::default()));
    let mut item = |kind: u64, body: Message| {
        stream.write_all(&delimited(&Message::new().bytes(kind, body).0)).unwrap()
    };

    let mut roots = Vec::new();
    for store in stores {
        item(1, Message::new().bytes(1, &store.name));
        let name = store.name.clone();
        let root = store.build(height, &mut |_, node| match node {
            Node::Leaf { key, value } => {
                item(2, Message::new().bytes(1, key).bytes(2, value).number(3, height))
            }
            Node::Inner { key, height: level, .. } => {
                item(2, Message::new().bytes(1, key).number(3, height).number(4, level))
            }
        });
        roots.push((name, root));
    }
    stream
        .into_inner()
        .map_err(io::IntoInnerError::into_error)
        .and_then(ZlibEncoder::finish)
        .unwrap();
    app_hash(&roots)
}

struct Chunks {
    folder: PathBuf,
    written: usize,
    file: Option<File>,
}

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let used = self.written % CHUNK_BYTES;
        let file = match &mut self.file {
            Some(file) if used > 0 => file,
            slot => slot
                .insert(File::create(self.folder.join((self.written / CHUNK_BYTES).to_string()))?),
        };
        let length = file.write(&bytes[..bytes.len().min(CHUNK_BYTES - used)])?;
        self.written += length;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

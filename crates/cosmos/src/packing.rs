//! How a file is compressed or packed, told by its first bytes, and what reading a tar takes.

use std::cell::Cell;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

/// The length of a tar header, and so all that is needed to tell a packing.
pub(crate) const TAR_BLOCK: usize = 512;
/// What may come between two members. The tar reader holds long names and extensions in memory.
pub(crate) const MAX_HEADERS: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Tar,
    Gzip,
    Lz4,
    /// What `lz4 -l` writes.
    Lz4Legacy,
    Zstd,
    /// A frame that lz4 and zstd both pass over. `pzstd` begins with one.
    Skippable,
    Xz,
    Bzip2,
    Zip,
}

impl Packing {
    pub(crate) fn of(head: &[u8]) -> Option<Packing> {
        let header = head.get(..TAR_BLOCK).map(tar::Header::from_byte_slice);
        let is_tar = header.is_some_and(|it| it.as_ustar().is_some() || it.as_gnu().is_some());
        Some(match head {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [0x04, 0x22, 0x4d, 0x18, ..] => Packing::Lz4,
            [0x02, 0x21, 0x4c, 0x18, ..] => Packing::Lz4Legacy,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Packing::Zstd,
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Packing::Skippable,
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Packing::Xz,
            [b'P', b'K', 3, 4, ..] => Packing::Zip,
            // A tar begins with a name, which may begin as bzip2 does.
            _ if is_tar => Packing::Tar,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Packing::Bzip2,
            _ => return None,
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Packing::Tar => "tar",
            Packing::Gzip => "gzip",
            Packing::Lz4 | Packing::Lz4Legacy => "lz4",
            Packing::Zstd | Packing::Skippable => "zstd",
            Packing::Xz => "xz",
            Packing::Bzip2 => "bzip2",
            Packing::Zip => "zip",
        }
    }

    /// A shell command that writes the content of `file`, or a tar of it.
    pub(crate) fn command(self, file: &Path) -> String {
        // A name that begins with a dash would be taken for options.
        let file =
            if file.to_string_lossy().starts_with('-') { &Path::new(".").join(file) } else { file };
        let file = shell_word(&file.to_string_lossy());
        match self {
            Packing::Tar => format!("cat {file}"),
            Packing::Zstd | Packing::Skippable => format!("zstd -dc --long=31 {file}"),
            Packing::Zip => format!("unzip -q {file} -d node && tar -cf - node"),
            _ => format!("{} -dc {file}", self.name()),
        }
    }
}

/// Whether it is the name of JSON, plain or gzipped.
pub(crate) fn is_named_json(name: &str) -> bool {
    name.to_ascii_lowercase().trim_end_matches(".gz").ends_with(".json")
}

/// The first `bytes` of `reader`, or all if it has fewer.
pub(crate) fn head(reader: impl Read, bytes: u64) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(bytes).read_to_end(&mut head).map(|_| head)
}

/// Up to `bytes` of a gzip's content. It may be cut short, so an error only ends it.
pub(crate) fn inflated(gzip: impl Read, bytes: u64) -> Vec<u8> {
    let mut content = Vec::new();
    let _ = MultiGzDecoder::new(gzip).take(bytes).read_to_end(&mut content);
    content
}

/// A reader that fails once it has given as many bytes as are left.
pub(crate) struct Limited<'a> {
    pub(crate) inner: Box<dyn Read + 'a>,
    pub(crate) left: &'a Cell<u64>,
}

impl Read for Limited<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(out)?;
        let Some(left) = self.left.get().checked_sub(length as u64) else {
            return Err(io::Error::new(
                io::ErrorKind::QuotaExceeded,
                "a member's headers take more than 1 MiB",
            ));
        };
        self.left.set(left);
        Ok(length)
    }
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

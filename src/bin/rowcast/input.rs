//! A file that a command is given, or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rowcast::Error;
use rowcast_table::document;

/// Well above the 64 MiB that payloads may unpack to, even in base64.
const MAX_BYTES: u64 = 256 << 20;

pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Input {
    /// No file, and `-`, mean standard input.
    pub(crate) fn read(file: Option<&Path>) -> Result<Input, Error> {
        let file = file.filter(|file| *file != Path::new("-"));
        let name = file.map_or("standard input".to_owned(), |file| file.display().to_string());
        let mut bytes = Vec::new();
        let mut fill = |input: &mut dyn Read| input.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        let read = match file {
            Some(file) => File::open(file).and_then(|mut file| fill(&mut file)),
            None => fill(&mut io::stdin()),
        };
        if read.map_err(Error::within(format!("cannot read {name}")))? as u64 > MAX_BYTES {
            return Err(Error::settings(format!("{name} is larger than {} MiB", MAX_BYTES >> 20)));
        }
        Ok(Input { name, bytes })
    }

    pub(crate) fn text(&self) -> Result<String, Error> {
        Ok(document::text(&self.name, &self.bytes)?)
    }
}

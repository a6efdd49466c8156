//! Reads the files that commands are given: input, layouts and protobuf definitions.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rowcast_cosmos::Definitions;
use rowcast_payload::MessageTypes;
use rowcast_table::{Descriptors, Layout, document};

use crate::progress;

/// Guards against folders that link to themselves.
const MAX_FOLDER_DEPTH: usize = 20;

/// Well above the 64 MiB that payloads may unpack to, even in base64.
const MAX_INPUT_BYTES: u64 = 256 << 20;

/// The whole of a file, or of standard input.
pub(crate) struct Input {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
}

impl Input {
    /// No file, and `-`, mean standard input.
    pub(crate) fn read(file: Option<&Path>) -> anyhow::Result<Input> {
        let file = file.filter(|file| *file != Path::new("-"));
        let name = file.map_or("standard input".to_owned(), |file| file.display().to_string());
        let mut bytes = Vec::new();
        let read = match file {
            Some(file) => fs::File::open(file)
                .and_then(|file| file.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)),
            None => io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes),
        };
        if read.with_context(|| format!("cannot read {name}"))? as u64 > MAX_INPUT_BYTES {
            bail!("{name} is larger than {} MiB", MAX_INPUT_BYTES >> 20);
        }
        Ok(Input { name, bytes })
    }
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

pub(crate) fn read_text(file: &Path) -> anyhow::Result<String> {
    Ok(document::text(&file.display().to_string(), &read(file)?)?)
}

pub(crate) fn layouts(path: &Path) -> anyhow::Result<Vec<Layout>> {
    let files = if path.is_dir() { files_in(path, "toml")? } else { vec![path.to_owned()] };
    let layouts = files
        .iter()
        .map(|file| Ok(Layout::parse_all(&file.display().to_string(), &read_text(file)?)?));
    Ok(layouts.collect::<anyhow::Result<Vec<_>>>()?.concat())
}

/// The URL of a node's gRPC port, if `text` is written as an address.
pub(crate) fn node_url(text: &str) -> Option<String> {
    let (scheme, address) = text.trim().split_once("://").unwrap_or(("", text.trim()));
    let has_port = address
        .rsplit_once(':')
        .is_some_and(|(host, port)| !host.contains(['/', '\\']) && port.parse::<u16>().is_ok());
    match scheme.to_ascii_lowercase().as_str() {
        "grpcs" | "https" => Some(format!("https://{address}")),
        "grpc" | "http" | "tcp" => Some(format!("http://{address}")),
        "" if has_port => Some(format!("http://{address}")),
        _ => None,
    }
}

fn definitions(path: &Path) -> anyhow::Result<Definitions> {
    if let Some(url) = path.to_str().and_then(node_url).filter(|_| !path.exists()) {
        return Ok(Definitions::from_node(&url)?);
    }
    let files = match path.is_dir() {
        true => files_in(path, "proto")?,
        false if has_extension(path, "proto") => vec![path.to_owned()],
        false => {
            return Definitions::from_bytes(&read(path)?)
                .with_context(|| path.display().to_string());
        }
    };
    let sources = files.iter().map(|file| {
        let name = file
            .strip_prefix(path)
            .ok()
            .filter(|name| name.file_name().is_some())
            .or(file.file_name().map(Path::new))
            .unwrap_or(file);
        Ok((name.with_extension("proto").to_string_lossy().replace('\\', "/"), read_text(file)?))
    });
    Definitions::from_sources(&sources.collect::<anyhow::Result<Vec<_>>>()?)
        .with_context(|| path.display().to_string())
}

pub(crate) fn all_descriptors(paths: &[PathBuf]) -> anyhow::Result<Vec<Descriptors>> {
    let load = |path: &PathBuf| {
        let Definitions { descriptors, lacking, .. } = definitions(path)?;
        if !lacking.is_empty() {
            let more = if lacking.len() > 5 {
                format!(" and {} more", lacking.len() - 5)
            } else {
                String::new()
            };
            let some = lacking[..lacking.len().min(5)].join(", ");
            progress::warn(&format!(
                "{} has no usable definition of {some}{more}; fields of such types stay undecoded",
                path.display()
            ));
        }
        Ok(descriptors)
    };
    paths.iter().map(load).collect()
}

pub(crate) fn message_types(paths: &[PathBuf]) -> anyhow::Result<MessageTypes> {
    as_message_types(&all_descriptors(paths)?)
}

pub(crate) fn as_message_types(sets: &[Descriptors]) -> anyhow::Result<MessageTypes> {
    Ok(sets.iter().try_fold(MessageTypes::new(), |types, set| types.with(&set.encode()))?)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// At any depth, in order. Hidden files are left out, such as the `._*` that macOS adds.
fn files_in(root: &Path, extension: &str) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut folders = vec![(root.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        for entry in
            fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?
        {
            let entry = entry?;
            match entry.path() {
                _ if entry.file_name().to_string_lossy().starts_with('.') => {}
                path if path.is_dir() && depth < MAX_FOLDER_DEPTH => {
                    folders.push((path, depth + 1))
                }
                path => files.extend(has_extension(&path, extension).then_some(path)),
            }
        }
    }
    if files.is_empty() {
        bail!("{} holds no .{extension} file", root.display());
    }
    files.sort();
    Ok(files)
}

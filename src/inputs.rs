//! Reads the files that settings name: layouts and protobuf definitions.

use std::fs;
use std::path::{Path, PathBuf};

use rowcast_cosmos::Definitions;
use rowcast_payload::MessageTypes;
use rowcast_table::{Descriptors, Layout, document};

use crate::Error;

/// Guards against folders that link to themselves.
const MAX_FOLDER_DEPTH: usize = 20;

fn unreadable(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    Error::within(format!("cannot read {}", path.display()))
}

fn read(file: &Path) -> Result<Vec<u8>, Error> {
    fs::read(file).map_err(unreadable(file))
}

pub(crate) fn read_text(file: &Path) -> Result<String, Error> {
    Ok(document::text(&file.display().to_string(), &read(file)?)?)
}

pub(crate) fn layouts(path: &Path) -> Result<Vec<Layout>, Error> {
    let files = if path.is_dir() { files_in(path, "toml")? } else { vec![path.to_owned()] };
    let mut layouts = Vec::new();
    for file in files {
        layouts.extend(rowcast_cosmos::parse_layouts(
            &file.display().to_string(),
            &read_text(&file)?,
        )?);
    }
    Ok(layouts)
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

fn definitions(path: &Path) -> Result<Definitions, Error> {
    if let Some(url) = path.to_str().and_then(node_url).filter(|_| !path.exists()) {
        return Ok(Definitions::from_node(&url)?);
    }
    let mut sources = Vec::new();
    if path.is_dir() {
        for file in files_in(path, "proto")? {
            sources.push(proto_source(file.strip_prefix(path).unwrap_or(&file), &file)?);
        }
    } else if has_extension(path, "proto") {
        sources.push(proto_source(path.file_name().unwrap_or_default().as_ref(), path)?);
    } else {
        return Definitions::from_bytes(&read(path)?).map_err(Error::within(path.display()));
    }
    Definitions::from_sources(&sources).map_err(Error::within(path.display()))
}

/// The name by which other files import it, and its text.
fn proto_source(name: &Path, file: &Path) -> Result<(String, String), Error> {
    Ok((name.with_extension("proto").to_string_lossy().replace('\\', "/"), read_text(file)?))
}

pub(crate) fn descriptors(paths: &[PathBuf]) -> Result<Vec<Descriptors>, Error> {
    let mut sets = Vec::new();
    for path in paths {
        let Definitions { descriptors, lacking, .. } = definitions(path)?;
        if !lacking.is_empty() {
            let (named, rest) = lacking.split_at(lacking.len().min(5));
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            tracing::warn!(
                "{} has no usable definition of {}{more}; fields of such types stay undecoded",
                path.display(),
                named.join(", ")
            );
        }
        sets.push(descriptors);
    }
    Ok(sets)
}

pub(crate) fn message_types(sets: &[Descriptors]) -> Result<MessageTypes, Error> {
    Ok(sets.iter().try_fold(MessageTypes::new(), |types, set| types.with(&set.encode()))?)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// At any depth, in order. Hidden files are left out, such as the `._*` that macOS adds.
fn files_in(root: &Path, extension: &str) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    let mut folders = vec![(root.to_owned(), 0)];
    while let Some((folder, depth)) = folders.pop() {
        for entry in fs::read_dir(&folder).map_err(unreadable(&folder))? {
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
        return Err(Error::settings(format!("{} holds no .{extension} file", root.display())));
    }
    files.sort();
    Ok(files)
}

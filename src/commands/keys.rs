//! `rowcast keys`.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;

use anyhow::bail;
use rowcast_payload::{Key, KeyringFile};
use rowcast_sql::Cell;

use crate::cli::{KeysCommand, KeysFlags, ReportFormat};
use crate::config::{Config, DEFAULT_KEYRING};
use crate::progress;
use crate::render::{Json, Printer, Table};

pub(crate) fn run(flags: KeysFlags, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let path = config.keyring(flags.keyring.as_deref())?.unwrap_or_else(|| DEFAULT_KEYRING.into());
    let place = path.display();
    // Only `new` starts a keyring: after a mistyped path, the others must not seem to have worked.
    let existing = || KeyringFile::read(&path).and_then(|_| KeyringFile::edit(&path));
    let (file, report) = match flags.command {
        KeysCommand::List { format } => {
            return list(&path, format.or(config.format()).unwrap_or_default(), out);
        }
        KeysCommand::New { id } => {
            let mut file = KeyringFile::edit(&path)?;
            let (is_first, id) = (file.is_empty(), add_fresh(&mut file, id)?);
            if is_first {
                file.activate(&id)?;
                (
                    file,
                    format!(
                        "Key {id} is active in {place}. Back the file up: nothing encrypted can be read without it."
                    ),
                )
            } else {
                (
                    file,
                    format!(
                        "Key {id} is in {place}, for reading. Once every reader has it, run `rowcast keys rotate {id}`."
                    ),
                )
            }
        }
        KeysCommand::Rotate { id: Some(id) } => {
            let mut file = existing()?;
            file.activate(&id)?;
            // A variable or a vault may be within the workers' reach and not ours.
            match file
                .keys()
                .into_iter()
                .find(|key| key.active)
                .and_then(|key| Some((key.source, key.problem?)))
            {
                Some(("base64", problem)) => bail!("that key cannot be used: {problem}"),
                Some((_, problem)) => {
                    progress::warn(&format!("that key cannot be had here: {problem}"))
                }
                None => {}
            }
            (file, format!("That key is now active in {place}; the others go on reading."))
        }
        KeysCommand::Rotate { id: None } => {
            let mut file = existing()?;
            let id = add_fresh(&mut file, None)?;
            file.activate(&id)?;
            (file, format!("Key {id} is new and active in {place}; the others go on reading."))
        }
        KeysCommand::Retire { id, force } => {
            let mut file = existing()?;
            file.remove(&id)?;
            if !force {
                bail!(
                    "whatever this key encrypted can never be read without it, and rowcast cannot see \
                     what still needs it: open runs, Schedules, and closed runs within retention. If \
                     nothing does, pass --force"
                );
            }
            (file, format!("That key is gone from {place}."))
        }
    };
    file.save()?;
    Ok(writeln!(out, "{report}")?)
}

/// Returns the key's id. The default is never one that a retired key had, whose payloads would then
/// look damaged.
fn add_fresh(file: &mut KeyringFile, id: Option<String>) -> anyhow::Result<String> {
    let now = jiff::Timestamp::now();
    let id = id.unwrap_or_else(|| {
        format!("{}-{:06x}", now.strftime("%F"), RandomState::new().hash_one(now) >> 40)
    });
    file.add(&id, &Key::generate()?)?;
    Ok(id)
}

fn list(path: &Path, format: ReportFormat, out: &mut dyn Write) -> anyhow::Result<()> {
    let keys = KeyringFile::read(path)?.keys();
    let mut printer: Box<dyn Printer> = match format {
        ReportFormat::Table => Box::new(Table::new(out)),
        ReportFormat::Json => Box::new(Json::new(out)),
    };
    printer
        .columns(["id", "active", "source", "fingerprint", "problem"].map(String::from).into())?;
    for key in keys {
        let problem = key.problem.map_or(Cell::Null, |problem| Cell::Text(problem.to_string()));
        printer.row(vec![
            Cell::Text(key.label),
            Cell::Bool(key.active),
            Cell::Text(key.source.into()),
            Cell::Text(key.fingerprint),
            problem,
        ])?;
    }
    Ok(printer.finish()?)
}

//! `rowcast keys`.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use rowcast_payload::{Codecs, Key, KeyringFile, Renderer};
use rowcast_sql::{Cell, Target};

use super::audit::Audit;
use super::report::print_json;
use crate::cli::{KeysCommand, KeysFlags, ReportFormat};
use crate::config::{Config, DEFAULT_KEYRING};
use crate::progress;
use crate::render::{Json, Printer, Table};

/// The exit status of `keys audit ID` for a key that cannot be retired.
const STILL_NEEDED: u8 = 3;

pub(crate) fn run(
    flags: KeysFlags,
    config: &Config,
    target: anyhow::Result<Target>,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let named = config.keyring(flags.keyring.as_deref())?;
    let path = named.clone().unwrap_or_else(|| DEFAULT_KEYRING.into());
    let place = path.display();
    // Only `new` starts a keyring: after a mistyped path, the others must not seem to have worked.
    let existing = || KeyringFile::read(&path).and_then(|_| KeyringFile::edit(&path));
    let (file, report) = match flags.command {
        KeysCommand::List { format } => {
            list(&path, format.or(config.format()).unwrap_or_default(), out)?;
            return Ok(ExitCode::SUCCESS);
        }
        KeysCommand::Audit { id, format } => {
            let keyring = named.map(KeyringFile::read).transpose()?;
            return audit(
                keyring.as_ref(),
                id.as_deref(),
                &target?,
                format.or(config.format()).unwrap_or_default(),
                out,
            );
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
            let fingerprint = file.fingerprint(&id)?;
            file.remove(&id)?;
            if !force {
                check_unneeded(&KeyringFile::read(&path)?, &fingerprint, target)?;
            }
            (file, format!("That key is gone from {place}."))
        }
    };
    file.save()?;
    writeln!(out, "{report}")?;
    Ok(ExitCode::SUCCESS)
}

fn audit(
    keyring: Option<&KeyringFile>,
    id: Option<&str>,
    target: &Target,
    format: ReportFormat,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let mut audit = audit_with(target, keyring)?;
    if let Some(id) = id {
        let fingerprint = keyring.and_then(|file| file.fingerprint(id).ok());
        audit.keys.retain(|key| key.fingerprint == fingerprint.as_deref().unwrap_or(id));
        ensure!(!audit.keys.is_empty(), "neither the keyring nor the index has that key");
    }
    match format {
        ReportFormat::Json => print_json(&audit, out)?,
        ReportFormat::Table => audit.print(out)?,
    }
    let is_needed = id.is_some() && audit.keys.iter().any(|key| !key.can_retire);
    Ok(if is_needed { STILL_NEEDED.into() } else { ExitCode::SUCCESS })
}

fn audit_with(target: &Target, keyring: Option<&KeyringFile>) -> anyhow::Result<Audit> {
    let keys = keyring.map(KeyringFile::resolve).transpose().unwrap_or_else(|error| {
        progress::warn(&format!(
            "the audit cannot look inside what the index did not decrypt: {error}"
        ));
        None
    });
    let renderer = Renderer::new(Codecs::new().decrypt(keys.unwrap_or_default()));
    Audit::of(target, &keyring.map(KeyringFile::keys).unwrap_or_default(), &renderer)
}

fn check_unneeded(
    keyring: &KeyringFile,
    fingerprint: &str,
    target: anyhow::Result<Target>,
) -> anyhow::Result<()> {
    let objections = match target.and_then(|target| audit_with(&target, Some(keyring))) {
        Ok(audit) => {
            audit
                .covers
                .iter()
                .for_each(|server| progress::note(&format!("The audit covers {server}")));
            audit.objections(fingerprint)
        }
        Err(error) => vec![format!("there is no index to audit: {error:#}")],
    };
    ensure!(
        objections.is_empty(),
        "whatever this key encrypted can never be read without it, and the audit does not clear it:\n  {}\n\
         `rowcast keys audit` shows more. If you know that nothing needs the key, pass --force",
        objections.join("\n  ")
    );
    Ok(())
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

//! `rowcast keys`.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use rowcast::audit::{Audit, KeyChange};
use rowcast::settings::DEFAULT_KEYRING;
use rowcast::{Error, Settings};
use rowcast_payload::{KeyInfo, KeyringFile, NewKey};
use rowcast_sql::Cell;

use super::report::{print_json, wants_json};
use super::shell_word;
use crate::advice::explain_all;
use crate::cli::{AuditedChange, KeySource, KeysCommand, ServerChoice};
use crate::render::{Json, Printer, Table};

/// The exit status of `keys audit ID` for a key that cannot be retired.
const STILL_NEEDED: u8 = 3;

pub(super) fn run(
    command: &KeysCommand,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<ExitCode, Error> {
    let named = settings.general_keyring()?;
    let path = named.clone().unwrap_or_else(|| DEFAULT_KEYRING.into());
    let report = match command {
        KeysCommand::List(_) => return list(&path, settings, out).map(|()| ExitCode::SUCCESS),
        KeysCommand::Audit { id, servers, .. } => {
            let keyring = named.map(KeyringFile::read).transpose()?;
            return audit(servers, keyring.as_ref(), id.as_deref(), settings, out);
        }
        KeysCommand::New { id, source } => add(&path, id.clone(), source)?,
        KeysCommand::Rotate { id } => rotate(&path, id.clone())?,
        KeysCommand::Retire(flags) => {
            let label = change_if_cleared(&path, KeyChange::Retire, flags, settings)?;
            format!(
                "Key {label} is retired: it stays in {}, unused. `rowcast keys restore {label}` brings it back, and `rowcast keys destroy {label}` removes it.",
                path.display()
            )
        }
        KeysCommand::Restore { id } => {
            let label = edit(&path, |file| Ok(file.restore(id).and_then(|()| file.label(id))?))?;
            format!("Key {label} reads again in {}.", path.display())
        }
        KeysCommand::Destroy(flags) => {
            let label = change_if_cleared(&path, KeyChange::Destroy, flags, settings)?;
            format!("Key {label} is gone from {}.", path.display())
        }
    };
    writeln!(out, "{report}")?;
    Ok(ExitCode::SUCCESS)
}

/// Only `new` starts a keyring: after a mistyped path, the others must not seem to have worked.
fn edit<T>(
    path: &Path,
    change: impl FnOnce(&mut KeyringFile) -> Result<T, Error>,
) -> Result<T, Error> {
    KeyringFile::read(path)?;
    let mut file = KeyringFile::edit(path)?;
    let result = change(&mut file)?;
    file.save()?;
    Ok(result)
}

fn add(path: &Path, id: Option<String>, source: &KeySource) -> Result<String, Error> {
    let key = match source {
        KeySource { env: Some(variable), .. } => NewKey::Env(variable),
        KeySource { file: Some(file), .. } => NewKey::File(file),
        KeySource { command: Some(line), .. } => NewKey::Command(line),
        KeySource { inline: true, .. } => NewKey::Base64,
        _ => NewKey::Generated,
    };
    let mut file = KeyringFile::edit(path)?;
    let (is_first, place) = (file.is_empty(), path.display());
    let id = add_key(&mut file, id, key)?;
    check_usable(&file, &id)?;
    let report = if is_first {
        file.activate(&id)?;
        format!(
            "Key {id} is active in {place}. Back it up: nothing encrypted can be read without it."
        )
    } else {
        format!(
            "Key {id} is in {place}, for reading. Once every reader has it, run `rowcast keys rotate {id}`."
        )
    };
    file.save()?;
    Ok(report)
}

/// Returns the key's id. The default is never one that a destroyed key had, whose payloads would then
/// look damaged.
fn add_key(file: &mut KeyringFile, id: Option<String>, key: NewKey<'_>) -> Result<String, Error> {
    let now = jiff::Timestamp::now();
    let id = id.unwrap_or_else(|| {
        format!("{}-{:06x}", now.strftime("%F"), RandomState::new().hash_one(now) >> 40)
    });
    match (file.add_new(&id, key), key, file.external_source()) {
        (Err(error), NewKey::Generated, Some(source)) => {
            return Err(Error::settings(format!(
                "{error}. Make a key where the others are, as with `openssl rand -base64 32`, and run \
             `rowcast keys new ID --{source} ...`; or `rowcast keys new --inline`, to write one all the same"
            )));
        }
        (added, ..) => added?,
    }
    Ok(id)
}

/// A variable or a vault may be within the workers' reach and not ours, so that is only a warning.
fn check_usable(file: &KeyringFile, id: &str) -> Result<(), Error> {
    let (key, label) = (file.key(id)?, file.label(id)?);
    match (key.problem, key.source) {
        (Some(problem), "base64") => {
            return Err(Error::settings(format!("key {label} cannot be used: {problem}")));
        }
        (Some(problem), _) => tracing::warn!("key {label} cannot be had here: {problem}"),
        (None, _) => {}
    }
    Ok(())
}

fn rotate(path: &Path, id: Option<String>) -> Result<String, Error> {
    let place = path.display();
    edit(path, |file| {
        let Some(id) = id else {
            let id = add_key(file, None, NewKey::Generated)?;
            file.activate(&id)?;
            return Ok(format!("Key {id} is new and active in {place}; the others go on reading."));
        };
        file.activate(&id)?;
        check_usable(file, &id)?;
        Ok(format!("Key {} is now active in {place}; the others go on reading.", file.label(&id)?))
    })
}

/// Returns the key's label.
fn change_if_cleared(
    path: &Path,
    change: KeyChange,
    flags: &AuditedChange,
    settings: &Settings,
) -> Result<String, Error> {
    let apply = |file: &mut KeyringFile| match change {
        KeyChange::Retire => file.retire(&flags.id),
        KeyChange::Destroy => file.destroy(&flags.id),
    };
    // A trial on a copy, so that a plain mistake does not cost a pass over the servers.
    let file = KeyringFile::read(path)?;
    let label = file.label(&flags.id)?;
    apply(&mut KeyringFile::read(path)?)?;
    if !flags.force {
        // An audit may take long, so the keyring is not locked meanwhile.
        let fingerprint = file.fingerprint(&flags.id)?;
        let audit = Audit::run(settings, urls(&flags.servers)?, Some(&file), Some(&fingerprint))?;
        audit.leaves_out.iter().for_each(|what| tracing::info!("The audit leaves out {what}"));
        let objections = explain_all(&audit.objections(change));
        if !objections.is_empty() {
            let outcome = if change == KeyChange::Retire { "retired" } else { "destroyed" };
            return Err(Error::settings(format!(
                "key {label} cannot be {outcome}:\n  {}\nFor details, run `{}`, with any other flags given here.\n--force skips the audit, but what the key encrypted cannot be read without it",
                objections.join("\n  "),
                audit_command(&label, path, &flags.servers)
            )));
        }
    }
    edit(path, |file| Ok(apply(file)?))?;
    Ok(label)
}

fn audit_command(label: &str, keyring: &Path, servers: &ServerChoice) -> String {
    let mut command = format!("rowcast keys audit {label}");
    for url in &servers.server {
        command += &format!(" --server {}", shell_word(url));
    }
    if keyring != Path::new(DEFAULT_KEYRING) {
        command += &format!(" --keyring {}", shell_word(&keyring.display().to_string()));
    }
    command
}

fn urls(servers: &ServerChoice) -> Result<&[String], Error> {
    match servers.connection.query {
        Some(_) => Err(Error::settings("an audit reads every run, and so takes no --query")),
        None => Ok(&servers.server),
    }
}

fn audit(
    servers: &ServerChoice,
    keyring: Option<&KeyringFile>,
    id: Option<&str>,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<ExitCode, Error> {
    let fingerprint = keyring.zip(id).and_then(|(file, id)| file.fingerprint(id).ok());
    let audit = Audit::run(settings, urls(servers)?, keyring, fingerprint.as_deref().or(id))?;
    if id.is_some() && audit.keys.is_empty() {
        return Err(Error::settings(
            "the keyring does not have that key, and nothing was found that needs it",
        ));
    } else if wants_json(settings) {
        let mut report = serde_json::to_value(&audit)?;
        report["gaps"] = explain_all(&audit.gaps).into();
        print_json(&report, out)?;
    } else {
        super::audit::print(&audit, out)?;
    }
    let is_needed = id.is_some() && audit.keys.iter().any(|key| !key.can_retire);
    Ok(if is_needed { STILL_NEEDED.into() } else { ExitCode::SUCCESS })
}

fn list(path: &Path, settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let row = |key: KeyInfo| {
        vec![
            Cell::Text(key.label),
            Cell::Bool(key.active),
            Cell::Bool(key.retired),
            Cell::Text(key.source.into()),
            Cell::Text(key.fingerprint),
            key.problem.map_or(Cell::Null, |problem| Cell::Text(problem.to_string())),
        ]
    };
    let rows = KeyringFile::read(path)?.keys().into_iter().map(row).collect();
    let printer: &mut dyn Printer =
        if wants_json(settings) { &mut Json::new(out) } else { &mut Table::new(out) };
    Ok(printer.print_all(&["id", "active", "retired", "source", "fingerprint", "problem"], rows)?)
}

//! `rowcast keys`.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use rowcast_payload::{KeyringFile, NewKey};
use rowcast_sql::{Cell, Target};

use super::audit::{Audit, Sources};
use super::report::print_json;
use crate::cli::{AuditedChange, KeySource, KeysCommand, KeysFlags, ReportFormat};
use crate::config::{Config, DEFAULT_KEYRING};
use crate::progress;
use crate::render::{Json, Printer, Table, printable};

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
    let report = match flags.command {
        KeysCommand::List { format } => {
            list(&path, format.or(config.format()).unwrap_or_default(), out)?;
            return Ok(ExitCode::SUCCESS);
        }
        KeysCommand::Audit { id, format, servers } => {
            let keyring = named.map(KeyringFile::read).transpose()?;
            let sources = Sources { servers: &servers, config, index: &target? };
            let format = format.or(config.format()).unwrap_or_default();
            return audit(&sources, keyring.as_ref(), id.as_deref(), format, out);
        }
        KeysCommand::New { id, source } => add(&path, id, &source)?,
        KeysCommand::Rotate { id } => rotate(&path, id)?,
        KeysCommand::Retire(change) => retire(&path, &change, config, target)?,
        KeysCommand::Restore { id } => {
            let label =
                edit(&path, |file| Ok(file.restore(&id).and_then(|()| file.label(&id))?))?;
            format!("Key {label} reads again in {}.", path.display())
        }
        KeysCommand::Destroy(change) => destroy(&path, &change, config, target)?,
    };
    writeln!(out, "{report}")?;
    Ok(ExitCode::SUCCESS)
}

/// Only `new` starts a keyring: after a mistyped path, the others must not seem to have worked.
fn edit<T>(
    path: &Path,
    change: impl FnOnce(&mut KeyringFile) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    KeyringFile::read(path)?;
    let mut file = KeyringFile::edit(path)?;
    let result = change(&mut file)?;
    file.save()?;
    Ok(result)
}

fn add(path: &Path, id: Option<String>, source: &KeySource) -> anyhow::Result<String> {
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
fn add_key(file: &mut KeyringFile, id: Option<String>, key: NewKey<'_>) -> anyhow::Result<String> {
    let now = jiff::Timestamp::now();
    let id = id.unwrap_or_else(|| {
        format!("{}-{:06x}", now.strftime("%F"), RandomState::new().hash_one(now) >> 40)
    });
    match (file.add_new(&id, key), key, file.external_source()) {
        (Err(error), NewKey::Generated, Some(source)) => bail!(
            "{error}. Make a key where the others are, as with `openssl rand -base64 32`, and run \
             `rowcast keys new ID --{source} ...`; or `rowcast keys new --inline`, to write one all the same"
        ),
        (added, ..) => added?,
    }
    Ok(id)
}

/// A variable or a vault may be within the workers' reach and not ours, so that is only a warning.
fn check_usable(file: &KeyringFile, id: &str) -> anyhow::Result<()> {
    let (key, label) = (file.key(id)?, file.label(id)?);
    match (key.problem, key.source) {
        (Some(problem), "base64") => bail!("key {label} cannot be used: {problem}"),
        (Some(problem), _) => progress::warn(&format!("key {label} cannot be had here: {problem}")),
        (None, _) => {}
    }
    Ok(())
}

fn rotate(path: &Path, id: Option<String>) -> anyhow::Result<String> {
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

fn retire(
    path: &Path,
    change: &AuditedChange,
    config: &Config,
    target: anyhow::Result<Target>,
) -> anyhow::Result<String> {
    // A trial on a copy, so that a plain mistake does not cost a pass over the servers.
    let mut trial = KeyringFile::read(path)?;
    let label = trial.label(&change.id)?;
    trial.retire(&change.id)?;
    if !change.force {
        let objections = audit_before(path, change, config, &target?)?.objections();
        refuse_unless_clear("retired", &label, &objections, path, change)?;
    }
    edit(path, |file| Ok(file.retire(&change.id)?))?;
    Ok(format!(
        "Key {label} is retired: it stays in {}, unused. `rowcast keys restore {label}` brings it back, and `rowcast keys destroy {label}` removes it.",
        path.display()
    ))
}

fn destroy(
    path: &Path,
    change: &AuditedChange,
    config: &Config,
    target: anyhow::Result<Target>,
) -> anyhow::Result<String> {
    let mut trial = KeyringFile::read(path)?;
    let label = trial.label(&change.id)?;
    trial.destroy(&change.id)?;
    if !change.force {
        let audit = audit_before(path, change, config, &target?)?;
        let mut objections = audit.objections();
        if let count @ 1.. = audit.past_runs() {
            objections.push(format!(
                "it is needed by runs that only the index still has, until `rowcast forget` or --retention deletes them: {count}"
            ));
        }
        refuse_unless_clear("destroyed", &label, &objections, path, change)?;
    }
    edit(path, |file| Ok(file.destroy(&change.id)?))?;
    Ok(format!("Key {label} is gone from {}.", path.display()))
}

/// It may take long, so the keyring is not locked meanwhile.
fn audit_before(
    path: &Path,
    change: &AuditedChange,
    config: &Config,
    index: &Target,
) -> anyhow::Result<Audit> {
    let (file, sources) =
        (KeyringFile::read(path)?, Sources { servers: &change.servers, config, index });
    let audit = Audit::run(&sources, Some(&file), Some(&file.fingerprint(&change.id)?))?;
    for what in &audit.leaves_out {
        progress::note(&format!("The audit leaves out {}", printable(what)));
    }
    Ok(audit)
}

fn refuse_unless_clear(
    outcome: &str,
    label: &str,
    objections: &[String],
    path: &Path,
    change: &AuditedChange,
) -> anyhow::Result<()> {
    if objections.is_empty() {
        return Ok(());
    }
    let mut audit = format!("rowcast keys audit {label}");
    let keyring = (path != Path::new(DEFAULT_KEYRING)).then(|| path.display().to_string());
    let servers = change.servers.server.iter().map(|url| ("--server", url));
    for (flag, value) in servers.chain(keyring.iter().map(|path| ("--keyring", path))) {
        audit.push_str(&format!(" {flag} {}", shell_word(value)));
    }
    bail!(
        "key {label} cannot be {outcome}:\n  {}\n\
         For details, run `{audit}`, with any other flags given here.\n\
         --force skips the audit, but what the key encrypted cannot be read without it",
        objections.join("\n  ")
    )
}

fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "-_./:%".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

fn audit(
    sources: &Sources<'_>,
    keyring: Option<&KeyringFile>,
    id: Option<&str>,
    format: ReportFormat,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    let fingerprint = keyring.zip(id).and_then(|(file, id)| file.fingerprint(id).ok());
    let audit = Audit::run(sources, keyring, fingerprint.as_deref().or(id))?;
    ensure!(
        id.is_none() || !audit.keys.is_empty(),
        "the keyring does not have that key, and nothing was found that needs it"
    );
    match format {
        ReportFormat::Json => print_json(&audit, out)?,
        ReportFormat::Table => audit.print(out)?,
    }
    let is_needed = id.is_some() && audit.keys.iter().any(|key| !key.can_retire);
    Ok(if is_needed { STILL_NEEDED.into() } else { ExitCode::SUCCESS })
}

fn list(path: &Path, format: ReportFormat, out: &mut dyn Write) -> anyhow::Result<()> {
    let keys = KeyringFile::read(path)?.keys();
    let mut printer: Box<dyn Printer> = match format {
        ReportFormat::Table => Box::new(Table::new(out)),
        ReportFormat::Json => Box::new(Json::new(out)),
    };
    printer.columns(
        ["id", "active", "retired", "source", "fingerprint", "problem"].map(String::from).into(),
    )?;
    for key in keys {
        let problem = key.problem.map_or(Cell::Null, |problem| Cell::Text(problem.to_string()));
        printer.row(vec![
            Cell::Text(key.label),
            Cell::Bool(key.active),
            Cell::Bool(key.retired),
            Cell::Text(key.source.into()),
            Cell::Text(key.fingerprint),
            problem,
        ])?;
    }
    Ok(printer.finish()?)
}

//! Each command calls the library, and prints what that returns.

mod audit;
mod blocks;
mod changed;
mod codec_server;
mod diff;
mod explore;
#[cfg(feature = "lake")]
mod export;
mod help;
mod histories;
mod index;
mod keys;
mod maintain;
mod payload;
mod reconciliation;
mod report;
mod schema;
mod sql;
mod status;
mod verify;

use std::io::Write;
use std::process::ExitCode;

use rowcast::{Error, Settings, Shutdown};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::cli::{Cli, Command, LayoutCommand};
use crate::{merge, progress};

pub(crate) fn run(cli: &Cli, settings: Settings, out: &mut dyn Write) -> Result<ExitCode, Error> {
    match &cli.command {
        Command::Index(flags) => return index::run(cli, flags, &settings, out),
        Command::Redecode(_) => {
            merge::note_unused_keys(&settings);
            let (entries, report) = rowcast::redecode(&settings, progress::show())?;
            return maintain::print(entries, &report, &settings, out);
        }
        Command::Forget(flags) => {
            let report = rowcast::forget(&settings, flags.workflow_ids.clone(), progress::show())?;
            return maintain::print(None, &report, &settings, out);
        }
        Command::Verify(_) => return verify::run(&settings, out),
        Command::Payload(flags) => return payload::run(&flags.command, &settings, out),
        Command::Keys(flags) => return keys::run(&flags.command, &settings, out),
        #[cfg(feature = "lake")]
        Command::Export(flags) => export::run(flags, &settings, out)?,
        #[cfg(not(feature = "lake"))]
        Command::Export(_) => {
            let error =
                Error::settings("`export` needs Parquet and S3, which this build leaves out");
            return Err(error.with(rowcast::Remedy::BuildWithLake));
        }
        Command::Diff(flags) => diff::run(flags, &settings, out)?,
        Command::Prune(flags) => maintain::prune(flags, &settings, out)?,
        #[cfg(unix)]
        Command::Plugin(_) => {
            let plugin = rowcast::Plugin::open(settings)?;
            crate::log::tag_for_node();
            // Unbuffered, as nobody reads what is left in a buffer once the node has gone.
            plugin.serve(&mut std::io::stdout(), &stop_on_signals()?, progress::show())?;
        }
        Command::Layout(LayoutCommand::Suggest { stores, store, .. }) => {
            let draft = rowcast::suggest_layout(&settings, &[&stores[..], store].concat())?;
            out.write_all(draft.as_bytes())?;
        }
        Command::Sql(flags) => sql::run(flags, &settings, out)?,
        Command::Explore(_) => explore::run(&settings, out)?,
        Command::Status(_) => status::run(&settings, out)?,
        Command::Schema(flags) => schema::run(flags, &settings, out)?,
        Command::CodecServer(_) => codec_server::run(&settings)?,
        Command::Completions { shell } => help::completions(*shell, out)?,
        Command::Man { folder } => help::man_pages(folder)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A shutdown that SIGINT and SIGTERM request.
fn stop_on_signals() -> Result<Shutdown, Error> {
    let shutdown = Shutdown::new();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, shutdown.flag())?;
    }
    Ok(shutdown)
}

fn exit_status(has_succeeded: bool) -> ExitCode {
    if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// `text` as one word for a shell.
fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "-_./:%@".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

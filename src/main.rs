//! The `rowcast` command. It parses, wires and prints; the work is done by the crates.

#[cfg_attr(not(feature = "lake"), path = "bucket/absent.rs")]
mod bucket;
mod cli;
mod commands;
mod config;
mod decoding;
mod inputs;
mod progress;
mod render;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use cli::{Cli, Command};
use config::Config;

/// Rows are allocated on one thread and freed on another, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A file-size limit then fails the write, like a full disk, and does not kill the process.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());

    match run(Cli::parse()) {
        Ok(status) => status,
        // The reader, such as `head`, has all that it wants.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            progress::fail(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let settings = Config::load(cli.config.as_deref())?;
    let config = &settings;
    // Only the commands that use the database fail if it is named wrongly.
    let target = config.target(cli.db.clone(), cli.schema.clone());
    let database_flags =
        target.as_ref().map(|target| cli.database_flags(target)).unwrap_or_default();
    let stdout: Box<dyn Write> = match io::stdout().lock() {
        stdout if stdout.is_terminal() => Box::new(render::Terminal::new(stdout)),
        // These may print without end, and stop with their reader.
        stdout if matches!(cli.command, Command::Sql(_) | Command::Diff(_)) => Box::new(stdout),
        stdout => Box::new(Unheeded(stdout)),
    };
    let out = &mut io::BufWriter::new(stdout);
    let mut status = ExitCode::SUCCESS;
    match cli.command {
        Command::Index(flags) => {
            status = commands::index::run(*flags, config, &target?, &database_flags, out)?
        }
        #[cfg(feature = "lake")]
        Command::Export(flags) => commands::export::run(*flags, settings, out)?,
        #[cfg(not(feature = "lake"))]
        Command::Export(_) => return Err(bucket::needs_feature("`export`")),
        Command::Redecode(flags) => {
            status = commands::redecode::run(&flags, config, &target?, out)?
        }
        Command::Forget(flags) => {
            status = commands::histories::forget(flags, config, &target?, out)?
        }
        Command::Verify(flags) => {
            status = commands::compare::verify::run(&flags, config, &target?, out)?
        }
        Command::Diff(flags) => commands::compare::diff::run(&flags, config, target, out)?,
        Command::Prune(flags) => commands::prune::run(&flags, config, &target?, out)?,
        // Nobody reads what is left in the buffer once the node has gone.
        #[cfg(unix)]
        Command::Plugin(flags) => {
            return commands::plugin::run(*flags, settings, target, out).map(|()| status);
        }
        Command::Layout(command) => commands::layout::run(command, config, &target?, out)?,
        Command::Sql(flags) => commands::sql::run(flags, config, &target?, out)?,
        Command::Explore(flags) => commands::explore::run(flags, config, target?, out)?,
        Command::Status(flags) => commands::status::run(&flags, config, &target?, out)?,
        Command::Schema(flags) => commands::schema::run(&flags, config, &target?, out)?,
        Command::Payload(command) => status = commands::payload::run(command, config, out)?,
        Command::Keys(flags) => status = commands::keys::run(flags, config, target, out)?,
        Command::CodecServer(flags) => {
            commands::codec_server::run(*flags, &settings.for_codec_server())?
        }
        Command::Completions { shell } => commands::help::completions(shell, out)?,
        Command::Man { folder } => commands::help::man_pages(&folder)?,
    }
    out.flush().context("cannot write the result")?;
    Ok(status)
}

/// Goes on when the reader has gone, so that the exit status is still the command's verdict.
struct Unheeded<W>(W);

impl<W: Write> Write for Unheeded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_broken(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_broken(self.0.flush(), ())
    }
}

fn unless_broken<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(instead) } else { Err(error) },
    )
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let broken = io::ErrorKind::BrokenPipe;
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == broken)
        || error.downcast_ref().is_some_and(|error: &rowcast_sql::Error| {
            error.kind() == rowcast_sql::ErrorKind::Output(broken)
        })
}

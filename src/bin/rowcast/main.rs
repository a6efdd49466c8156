//! The `rowcast` command. It parses the command line into settings, calls the library, and prints.

mod advice;
mod cli;
mod commands;
mod input;
mod log;
mod merge;
mod progress;
mod render;
mod signals;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use rowcast::Error;

use cli::{Cli, Command};

/// Rows are allocated on one thread and freed on another, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A file-size limit then fails the write, like a full disk, and does not kill the process.
    #[cfg(unix)]
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default());

    let mut cli = Cli::parse();
    log::start(cli.log_format);
    let mut out = BufWriter::new(Stdout {
        out: match io::stdout().lock() {
            terminal if terminal.is_terminal() => Box::new(render::Terminal::new(terminal)),
            other => Box::new(other),
        },
        stops_with_reader: matches!(cli.command, Command::Sql(_) | Command::Diff(_)),
        has_stopped: false,
    });
    let result = run(&mut cli, &mut out);
    // Asked before what is left gets flushed, so that a reader's leaving hides no earlier error.
    let has_stopped = out.get_ref().has_stopped;
    drop(out);
    match result {
        Ok(status) => status,
        // The reader, such as `head`, has all that it wants.
        Err(_) if has_stopped => ExitCode::SUCCESS,
        Err(error) => {
            log::fatal(&advice::explain(error.diagnostic()));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &mut Cli, out: &mut dyn Write) -> Result<ExitCode, Error> {
    let settings = merge::settings(cli)?;
    // `index` starts its own, as a follower takes a signal as the request to stop.
    if matches!(cli.command, Command::Export(_) | Command::Verify(_) | Command::Diff(_)) {
        signals::Watcher::start()?;
    }
    let status = commands::run(cli, settings, out)?;
    out.flush().map_err(Error::within("cannot write the result"))?;
    Ok(status)
}

/// Standard output, whose reader may leave early.
struct Stdout {
    out: Box<dyn Write>,
    /// True for commands that may print without end. The others go on, so that the exit status is
    /// still their verdict.
    stops_with_reader: bool,
    has_stopped: bool,
}

impl Stdout {
    fn unless_ignored<T>(&mut self, result: io::Result<T>, instead: T) -> io::Result<T> {
        let is_broken = result.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::BrokenPipe);
        self.has_stopped |= is_broken && self.stops_with_reader;
        if is_broken && !self.stops_with_reader { Ok(instead) } else { result }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.out.write(bytes);
        self.unless_ignored(result, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.out.flush();
        self.unless_ignored(result, ())
    }
}

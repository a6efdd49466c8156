//! Running a command that prints a key, within limits of time and output.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use zeroize::Zeroizing;

use crate::Error;
use crate::keyring::keyring_error;

/// A key takes 44 bytes, or twice that in UTF-16.
pub(super) const MAX_KEY_TEXT: usize = 4096;
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long the output may stay open after the command has ended. An agent that the command
/// started can keep it open for ever.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// Returns what the command prints. Its stderr, which may tell of an expired login, is inherited.
pub(super) fn run(
    program: &str,
    arguments: &[String],
    folder: &Path,
    timeout: Duration,
) -> Result<Zeroizing<Vec<u8>>, Error> {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped());
    // A group of its own lets us stop its children too, but would keep it from asking for a password.
    let has_own_group = cfg!(unix) && !io::stdin().is_terminal() && !io::stderr().is_terminal();
    #[cfg(unix)]
    if has_own_group {
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
    }
    let mut child = command.spawn().map_err(cannot_run)?;
    let output = collect_output(&mut child, timeout);
    if output.is_err() && matches!(child.try_wait(), Ok(None)) {
        if has_own_group {
            kill_group(&child);
        }
        let _ = child.kill().and_then(|()| child.wait());
    }
    output
}

fn cannot_run(error: io::Error) -> Error {
    keyring_error(format!("cannot run its command: {error}"))
}

fn collect_output(child: &mut Child, timeout: Duration) -> Result<Zeroizing<Vec<u8>>, Error> {
    let started = Instant::now();
    let chunks = read_in_background(child).map_err(cannot_run)?;
    let mut output = Zeroizing::new(Vec::with_capacity(MAX_KEY_TEXT));
    let mut ended_at: Option<Instant> = None;
    loop {
        let is_closed = match chunks.recv_timeout(POLL_INTERVAL) {
            Ok(chunk) if output.len() + chunk.len() > MAX_KEY_TEXT => {
                return Err(keyring_error(format!(
                    "its command printed more than {MAX_KEY_TEXT} bytes, which is not a key"
                )));
            }
            Ok(chunk) => {
                output.extend_from_slice(&chunk);
                continue;
            }
            Err(error) => error == mpsc::RecvTimeoutError::Disconnected,
        };
        match child.try_wait().map_err(cannot_run)? {
            Some(status) if !status.success() => {
                return Err(keyring_error(format!("its command failed, with {status}")));
            }
            Some(_) if is_closed => return Ok(output),
            Some(_) if ended_at.get_or_insert_with(Instant::now).elapsed() > DRAIN_TIME => {
                return Ok(output);
            }
            Some(_) => {}
            None if started.elapsed() > timeout => {
                return Err(keyring_error(format!(
                    "its command timed out after {} s; the keyring's `command_timeout` sets the limit",
                    timeout.as_secs()
                )));
            }
            None if is_closed => thread::sleep(POLL_INTERVAL),
            None => {}
        }
    }
}

/// The thread ends when the output closes, or at its next chunk once nobody receives.
fn read_in_background(child: &mut Child) -> io::Result<mpsc::Receiver<Zeroizing<Vec<u8>>>> {
    let mut stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::sync_channel(1);
    thread::Builder::new().spawn(move || {
        let mut buffer = Zeroizing::new([0; 512]);
        loop {
            match stdout.read(&mut *buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(length @ 1..) if sender.send(buffer[..length].to_vec().into()).is_ok() => {}
                _ => break,
            }
        }
    })?;
    Ok(receiver)
}

/// The standard library signals single processes only. The leader has not been waited for, so the
/// group's id is still its own.
fn kill_group(leader: &Child) {
    let line = format!("kill -s KILL -- -{}", leader.id());
    let _ = Command::new("sh").args(["-c", &line]).stderr(Stdio::null()).status();
}

//! Removes the scratch folders when a signal ends the command.

use rowcast::{Error, Scratch};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// The process still ends by the signal, so that a shell's loop stops too.
pub(crate) fn remove_scratch_before_ending() -> Result<(), Error> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in &mut signals {
            Scratch::remove_all_and(|| {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            });
        }
    })?;
    Ok(())
}

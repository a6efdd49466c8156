//! Removes the scratch folders when a signal ends the command.

#[cfg(not(unix))]
pub(crate) use other::Watcher;
#[cfg(unix)]
pub(crate) use unix::Watcher;

/// The status with which a follower's second signal ends it.
const INTERRUPTED: i32 = 130;

#[cfg(unix)]
mod unix {
    use std::io;
    use std::sync::{Arc, OnceLock};

    use rowcast::{Scratch, Shutdown};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::iterator::{Handle, Signals};
    use signal_hook::low_level;

    /// A thread that awaits signals until the process ends.
    pub(crate) struct Watcher {
        signals: Handle,
        follower: Arc<OnceLock<Shutdown>>,
    }

    impl Watcher {
        /// A signal that is ignored, as under `nohup` or in a script's background, stays so.
        pub(crate) fn start() -> io::Result<Watcher> {
            let ignored = ignored_signals();
            let is_heeded = |signal: &i32| ignored & bit(*signal) == 0;
            let mut signals =
                Signals::new([SIGHUP, SIGINT, SIGTERM].into_iter().filter(is_heeded))?;
            let watcher = Watcher { signals: signals.handle(), follower: Arc::default() };
            let follower = Arc::clone(&watcher.follower);
            std::thread::Builder::new().name("signals".into()).spawn(move || {
                for signal in &mut signals {
                    match follower.get().filter(|_| signal != SIGHUP) {
                        Some(shutdown) if !shutdown.is_stopped() => shutdown.stop(),
                        Some(_) => Scratch::remove_all_and(|| low_level::exit(super::INTERRUPTED)),
                        // The process still ends by the signal, so that a shell's loop stops too.
                        None => Scratch::remove_all_and(|| {
                            drop(low_level::emulate_default_handler(signal))
                        }),
                    }
                }
            })?;
            Ok(watcher)
        }

        /// From now on, the first SIGINT or SIGTERM only requests the shutdown that is returned.
        pub(crate) fn follow(self) -> io::Result<Shutdown> {
            let shutdown = self.follower.get_or_init(Shutdown::new).clone();
            self.signals.add_signal(SIGINT)?;
            self.signals.add_signal(SIGTERM)?;
            Ok(shutdown)
        }
    }

    fn bit(signal: i32) -> u64 {
        1 << (signal - 1)
    }

    /// Only Linux tells without unsafe code. Elsewhere SIGHUP is left alone, so that `nohup` works.
    fn ignored_signals() -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(bit(SIGHUP))
    }
}

/// No thread can await a signal here, so the next run removes the folders.
#[cfg(not(unix))]
mod other {
    use std::io;

    use rowcast::Shutdown;
    use signal_hook::consts::{SIGINT, SIGTERM};
    use signal_hook::flag;

    pub(crate) struct Watcher;

    impl Watcher {
        pub(crate) fn start() -> io::Result<Watcher> {
            Ok(Watcher)
        }

        pub(crate) fn follow(self) -> io::Result<Shutdown> {
            let shutdown = Shutdown::new();
            for signal in [SIGINT, SIGTERM] {
                flag::register_conditional_shutdown(signal, super::INTERRUPTED, shutdown.flag())?;
                flag::register(signal, shutdown.flag())?;
            }
            Ok(shutdown)
        }
    }
}

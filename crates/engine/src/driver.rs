//! The one loop that polls, retries and stops.
//!
//! It knows of a task only whether that may have news, and of an error only its [`RetryPolicy`].

use std::time::Duration;

use crate::Shutdown;

/// A follower makes a pass this often, even if no source reports news.
const PASS_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
const IMMEDIATE_RETRIES: u32 = 4;

/// What to do after an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryPolicy {
    /// The attempt lost a race, so even a single run tries again a few times.
    Immediately,
    /// Something is unavailable. A follower waits and tries again, and a single run fails.
    Later,
    /// Another writer is in the way. At the first attempt that is most likely a second follower,
    /// which must fail; after it, this is the same as [`RetryPolicy::Later`].
    LaterIfStarted,
    /// The attempt ended because of a [`Shutdown`].
    Stop,
    /// Someone has to change something.
    Never,
}

/// An error that says whether to try again.
pub trait Retryable {
    /// What to do after this error.
    fn retry_policy(&self) -> RetryPolicy;
}

/// Work that can be done again and again, each time going on from where it stood.
pub trait Task {
    /// How a pass fails.
    type Error: Retryable;

    /// Catches up with the present.
    ///
    /// # Errors
    /// If it could not.
    fn pass(&mut self) -> Result<(), Self::Error>;

    /// Whether the last pass left work for the next, so that other work could have its turn.
    fn is_behind(&self) -> bool {
        false
    }

    /// Whether a pass is worth making before its time.
    fn has_news(&mut self) -> bool {
        false
    }

    /// A follower will wait, and then try again after `error`.
    fn retrying(&mut self, _error: &Self::Error) {}

    /// A follower has caught up, for the first time or after an error.
    fn caught_up(&mut self) {}
}

/// How long to [`drive`] a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Until one pass succeeds.
    Once,
    /// Until a shutdown.
    Follow,
}

#[derive(Debug, PartialEq, Eq)]
enum Action {
    RetryNow,
    RetryAfter(Duration),
    End,
    Fail,
}

/// `failures` counts the errors in a row before this one.
fn decide(mode: Mode, policy: RetryPolicy, failures: u32, is_first_attempt: bool) -> Action {
    match (mode, policy) {
        (Mode::Once, RetryPolicy::Immediately) if failures < IMMEDIATE_RETRIES => Action::RetryNow,
        (Mode::Once, _) | (_, RetryPolicy::Never) => Action::Fail,
        (_, RetryPolicy::LaterIfStarted) if is_first_attempt => Action::Fail,
        (_, RetryPolicy::Stop) => Action::End,
        _ => Action::RetryAfter(MAX_BACKOFF.min(FIRST_BACKOFF * (1 << failures.min(8)))),
    }
}

/// Makes passes of `task` for as long as `mode` says.
///
/// # Errors
/// The first that is not to be retried.
pub fn drive<T: Task>(task: &mut T, mode: Mode, shutdown: &Shutdown) -> Result<(), T::Error> {
    let (mut is_first_attempt, mut is_announced, mut failures) = (true, false, 0);
    loop {
        // Read before the pass, so that a drain includes all that arrived before it was requested.
        let is_last = shutdown.is_requested();
        match task.pass() {
            Ok(()) if mode == Mode::Once => return Ok(()),
            Ok(()) if task.is_behind() => failures = 0,
            Ok(()) => {
                if !is_announced {
                    task.caught_up();
                }
                (is_announced, failures) = (true, 0);
                shutdown.wait(PASS_INTERVAL, || task.has_news());
            }
            Err(error) => {
                match decide(mode, error.retry_policy(), failures, is_first_attempt) {
                    Action::Fail => return Err(error),
                    Action::End => return Ok(()),
                    Action::RetryNow => {}
                    Action::RetryAfter(pause) => {
                        task.retrying(&error);
                        shutdown.wait(pause, || false);
                    }
                }
                (is_announced, failures) = (false, failures.saturating_add(1));
            }
        }
        is_first_attempt = false;
        if mode == Mode::Follow && (is_last || shutdown.is_stopped()) {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RetryPolicy::{Immediately, Later, LaterIfStarted, Never, Stop};
    use super::*;

    #[test]
    fn each_policy_has_its_action() {
        let after = |millis| Action::RetryAfter(Duration::from_millis(millis));
        for (mode, policy, failures, is_first, action) in [
            (Mode::Once, Immediately, 3, false, Action::RetryNow),
            (Mode::Once, Immediately, 4, false, Action::Fail),
            (Mode::Once, Later, 0, true, Action::Fail),
            (Mode::Once, Stop, 0, true, Action::Fail),
            (Mode::Follow, Immediately, 9, false, after(15_000)),
            (Mode::Follow, Later, 0, true, after(250)),
            (Mode::Follow, Later, 2, false, after(1000)),
            (Mode::Follow, Later, u32::MAX, false, after(15_000)),
            (Mode::Follow, LaterIfStarted, 0, true, Action::Fail),
            (Mode::Follow, LaterIfStarted, 0, false, after(250)),
            (Mode::Follow, Stop, 0, false, Action::End),
            (Mode::Follow, Never, 0, false, Action::Fail),
        ] {
            assert_eq!(decide(mode, policy, failures, is_first), action, "{mode:?} {policy:?}");
        }
    }

    impl Retryable for RetryPolicy {
        fn retry_policy(&self) -> RetryPolicy {
            *self
        }
    }

    /// Fails its second pass, and calls `end` in its third.
    struct Script(Vec<&'static str>, Box<dyn Fn()>);

    impl Task for Script {
        type Error = RetryPolicy;

        fn pass(&mut self) -> Result<(), RetryPolicy> {
            self.0.push("pass");
            match self.0.iter().filter(|call| **call == "pass").count() {
                2 => return Err(LaterIfStarted),
                3 => self.1(),
                _ => {}
            }
            Ok(())
        }

        fn has_news(&mut self) -> bool {
            true
        }

        fn retrying(&mut self, _: &RetryPolicy) {
            self.0.push("retrying");
        }

        fn caught_up(&mut self) {
            self.0.push("caught up");
        }
    }

    #[test]
    fn a_drain_makes_one_more_pass_and_a_stop_makes_none() {
        let calls = "pass, caught up, pass, retrying, pass, caught up";
        for (end, more) in [(Shutdown::stop as fn(&Shutdown), ""), (Shutdown::drain, ", pass")] {
            let shutdown = Shutdown::new();
            let requester = shutdown.clone();
            let mut script = Script(Vec::new(), Box::new(move || end(&requester)));
            assert_eq!(drive(&mut script, Mode::Follow, &shutdown), Ok(()));
            assert_eq!(script.0.join(", "), format!("{calls}{more}"));
        }
    }
}

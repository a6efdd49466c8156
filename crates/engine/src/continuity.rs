//! Blocks must follow one another. A gap that the user allows is recorded.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Consecutive heights whose blocks a source lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// The first of them.
    pub first: u64,
    /// The last of them.
    pub last: u64,
    /// The height of the whole state that has put the tables right since.
    pub repaired_at: Option<u64>,
}

impl Gap {
    /// The heights from `expected` up to the one before `found`, if there are any.
    pub fn before(expected: u64, found: u64) -> Option<Gap> {
        (expected < found).then(|| Gap { first: expected, last: found - 1, repaired_at: None })
    }

    /// The same gap, after a whole state of `height` was loaded.
    #[must_use]
    pub fn repaired(self, height: u64) -> Gap {
        Gap { repaired_at: self.repaired_at.or(Some(height)), ..self }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last {
            return write!(f, "block {}", self.first);
        }
        write!(f, "blocks {} to {}", self.first, self.last)
    }
}

/// Which gaps a source may pass. Each leaves tables that lack whatever its blocks changed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GapPolicy {
    /// Start in the middle of a stream, with no state to build on.
    pub allow_partial: bool,
    /// Go on after blocks that are missing.
    pub allow_gaps: bool,
}

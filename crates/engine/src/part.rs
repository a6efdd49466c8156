//! One of several shares of a job, which workers take without talking to each other.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

const MAX_PARTS: u32 = 99_999;

/// Part `I` of `N`, written `I/N`.
///
/// Parts count from 0, and `N/N` is another name for `0/N`, so counting from 1 covers all too.
///
/// ```
/// let part: rowcast_engine::Part = "1/3".parse()?;
/// assert_eq!(part.of(10), 4..7);
/// # Ok::<(), rowcast_engine::PartError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    count: u32,
    index: u32,
}

/// Text or numbers that name no [`Part`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected I/N, as in 3/8, with I from 0 to N - 1 and N from 1 to {MAX_PARTS}")]
#[non_exhaustive]
pub struct PartError;

impl Part {
    /// The only part of a job that is not split.
    pub const WHOLE: Part = Part { count: 1, index: 0 };

    /// Part `index` of `count`.
    ///
    /// # Errors
    /// If there is no such part, or there are too many.
    pub fn new(index: u32, count: u32) -> Result<Part, PartError> {
        let exists = (1..=MAX_PARTS).contains(&count) && index <= count;
        exists.then(|| Part { count, index: index % count }).ok_or(PartError)
    }

    /// Which it is, from 0.
    pub fn index(self) -> u32 {
        self.index
    }

    /// How many there are.
    pub fn count(self) -> u32 {
        self.count
    }

    /// Its share of `total` things in a row. Shares differ by at most one, and the first is empty
    /// only if all are.
    pub fn of(self, total: u64) -> Range<u64> {
        let edge =
            |index: u32| (u128::from(total) * u128::from(index)).div_ceil(self.count.into()) as u64;
        edge(self.index)..edge(self.index + 1)
    }
}

impl Default for Part {
    fn default() -> Part {
        Part::WHOLE
    }
}

impl FromStr for Part {
    type Err = PartError;

    fn from_str(text: &str) -> Result<Part, PartError> {
        let (index, count) = text.split_once('/').ok_or(PartError)?;
        let number = |text: &str| text.trim().parse().map_err(|_| PartError);
        Part::new(number(index)?, number(count)?)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_everything_once() {
        for (total, count) in [(0, 3), (1, 8), (7, 8), (100, 7), (u64::MAX, 999)] {
            let mut next = 0;
            for index in 0..count {
                let share = Part::new(index, count).unwrap().of(total);
                assert!(share.start == next && share.end - next <= total.div_ceil(count.into()));
                next = share.end;
            }
            assert_eq!(next, total);
        }
        assert_eq!(Part::new(0, 8).unwrap().of(1), 0..1);
    }

    #[test]
    fn the_last_from_one_is_the_first_from_zero() {
        assert_eq!("8/8".parse(), Part::new(0, 8));
        assert_eq!("1/1".parse(), Ok(Part::WHOLE));
        for text in ["9/8", "0/0", "-1/2", "3", "1/100000", "a/b"] {
            assert_eq!(text.parse::<Part>(), Err(PartError), "{text}");
        }
    }
}

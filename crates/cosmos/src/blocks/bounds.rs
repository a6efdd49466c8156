//! What to say when a source lacks blocks that are wanted. Blocks that were asked for must be there.

use crate::coverage::HeightSet;
use crate::{Options, Remedy, Result, Warning, Warnings, heights};

pub(super) struct Bounds<'a> {
    pub(super) options: &'a Options,
    pub(super) is_asked: bool,
    pub(super) place: String,
    pub(super) available: &'a HeightSet,
}

pub(super) fn describe(heights: &HeightSet) -> String {
    match heights.len() {
        0 => "no block".to_owned(),
        1 => format!("block {heights}"),
        _ => format!("blocks {heights}"),
    }
}

impl Bounds<'_> {
    fn has(&self) -> String {
        format!("{} has {}", self.place, describe(self.available))
    }

    /// The source no longer has `lost`, and the tables were pruned below `pruned_before`.
    pub(super) fn check_start(
        &self,
        lost: &HeightSet,
        pruned_before: u64,
        warnings: &mut Warnings,
    ) -> Result<()> {
        let options = self.options;
        if let (Some(from), Some(height)) = (options.from, options.height)
            && from > height
        {
            return Err(heights::from_after_last(from, height));
        }
        if options.from.is_some_and(|from| from.max(1) < pruned_before) {
            warnings.push(format!("the tables were pruned below height {pruned_before}, so no earlier block is read").into());
        }
        if lost.is_empty() {
            return Ok(());
        }
        let (place, lost) = (&self.place, describe(lost));
        if self.is_asked && !options.resync && !options.gap_policy.allow_gaps {
            let error = failure!(Gap, "{}, and no longer {lost}", self.has());
            return Err(error
                .with(Remedy::BeginAt(self.available.first().unwrap_or(1)))
                .with(Remedy::GiveArchive));
        }
        let warning =
            format!("the tables lack the transactions of {lost}, which {place} no longer has");
        warnings.push(Warning::new(warning).with(Remedy::GiveArchive));
        Ok(())
    }

    /// The tables have blocks up to `stored`, and should have them up to `last`. A follower waits for them.
    pub(super) fn check_end(
        &self,
        stored: Option<u64>,
        last: Option<u64>,
        warnings: &mut Warnings,
    ) -> Result<()> {
        if self.options.follow {
            return Ok(());
        }
        let (has, highest) = (self.has(), self.available.last().max(stored));
        let is_beyond = |height: &u64| highest < Some(*height);
        match (self.options.from.filter(is_beyond), last.filter(is_beyond)) {
            _ if self.is_asked && highest.is_none() => {
                Err(failure!(HeightUnavailable, "{has} that has run"))
            }
            (Some(from), _) if self.is_asked => {
                Err(failure!(HeightUnavailable, "{has}, and the first height is {from}")
                    .with(Remedy::CheckFrom))
            }
            (_, Some(last)) if self.is_asked && self.options.height.is_some() => {
                let error = failure!(HeightUnavailable, "{has}, and not {last}");
                Err(error.note("A block can be read once the chain has a hash of its results"))
            }
            (_, Some(last)) => {
                warnings.push(format!("{has} with a hash of their results, so those up to {last} are left for the next run").into());
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

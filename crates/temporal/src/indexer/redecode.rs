//! Work on what is stored already: decoding it again, and applying the policy to it.

use std::time::Instant;

use rowcast_engine::{Block, Condition, Diagnostic, Feed};

use super::Indexer;
use super::write::{Pending, Rule};
use crate::history::Id;
use crate::record::{Subject, state, store};
use crate::stored::{self, Pages, Stored};
use crate::tables::{HISTORIES, NamedRow};
use crate::{Remedy, Result, Values};

impl Indexer {
    /// Makes all rows again from their originals; or with `namespace`, those of its runs that gain
    /// values by it.
    pub(crate) fn redecode(&mut self, feed: &mut Feed, namespace: Option<&str>) -> Result<()> {
        let rule = match namespace {
            Some(_) => Rule::IfValuesAreGained,
            None => Rule::UnlessValuesAreLost,
        };
        for subject in Subject::ALL {
            let mut pages = Pages::of_originals(subject, namespace);
            while let Some(mut page) = pages.next(feed)? {
                page.retain(|(_, row)| namespace.is_none() || row.int("unreadable_payloads") > 0);
                for ids in stored::batches(&page) {
                    self.redecode_some(feed, subject, &ids, rule)?;
                }
            }
        }
        Ok(())
    }

    fn redecode_some(
        &mut self,
        feed: &mut Feed,
        subject: Subject,
        ids: &[Id],
        rule: Rule,
    ) -> Result<()> {
        self.step(feed, |indexer, feed| {
            let mut all = Vec::new();
            for (id, Stored { mut record, .. }) in stored::originals(feed, subject, ids)? {
                let old_values: Values = record.values.parse()?;
                record.lacks_values |= !old_values.covers(&indexer.policy.values);
                if record.lacks_values {
                    let warning = "values that were left out, and were not encrypted, come back only when their source is indexed again";
                    indexer.warn(warning.to_owned());
                }
                indexer.restore(feed, &id, &mut record)?;
                all.push(Pending { id, record, rule });
            }
            indexer.write(feed, all)
        })
    }

    /// Ends a source's read: retries what a codec server failed on, and applies the policy.
    pub(crate) fn finish(&mut self, feed: &mut Feed) -> Result<()> {
        self.refresh_policy(feed)?;
        let (now, unchanged) = (Instant::now(), self.summary.unchanged);
        for (subject, id) in self.retries.due(now) {
            self.redecode_some(feed, subject, std::slice::from_ref(&id), Rule::IfValuesAreGained)?;
        }
        self.retries.forget_due(now);
        self.summary.unchanged = unchanged;
        self.delete_expired(feed)?;
        if std::mem::take(&mut self.has_changed_values) && self.stores_more_than_policy(feed)? {
            let warning = "what was indexed before keeps the values that it stored";
            self.warn(Diagnostic::new(warning).with(Remedy::Redecode));
        }
        Ok(())
    }

    /// A block that deletes every row of these runs.
    pub(crate) fn deletion(&mut self, runs: &[(Id, NamedRow)]) -> Block {
        let mut block = Block::new();
        for (id, _) in runs {
            block.delete(store::RUN, &id.to_bytes());
        }
        self.summary.deleted += runs.len() as u64;
        block
    }

    fn delete_expired(&mut self, feed: &mut Feed) -> Result<()> {
        let Some(cutoff) = self.policy.cutoff() else { return Ok(()) };
        let is_old = Condition::Below(HISTORIES.column("last_event_time"), cutoff.into());
        let mut pages = Pages::new(&HISTORIES, HISTORIES.select(&["server_state"]).and(is_old));
        let mut delete_page = |indexer: &mut Indexer, feed: &mut Feed| {
            let Some(mut runs) = pages.next(feed)? else { return Ok(false) };
            runs.retain(|(_, row)| row.text("server_state") != Some(state::OPEN));
            let block = indexer.deletion(&runs);
            indexer.commit(feed, block).map(|()| true)
        };
        while self.step(feed, &mut delete_page)? {}
        Ok(())
    }

    fn stores_more_than_policy(&self, feed: &mut Feed) -> Result<bool> {
        for table in Subject::ALL.map(Subject::originals) {
            let mut pages = Pages::new(table, table.select(&["stored_values"]));
            while let Some(page) = pages.next(feed)? {
                let mut all =
                    page.iter().filter_map(|(_, row)| row.text("stored_values")?.parse().ok());
                if all.any(|stored| !self.policy.values.covers(&stored)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

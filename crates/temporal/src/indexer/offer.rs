//! Decides which of a source's copies replace the stored ones.

use std::collections::BTreeMap;

use rowcast_engine::{Diagnostic, Feed};
use rowcast_payload::key_id;

use super::Indexer;
use super::repair::may_have_concealed_ids;
use super::write::{Pending, Rule};
use crate::compare::{Verdict, compare};
use crate::decode::is_reduced;
use crate::history::{Id, event_count, events};
use crate::record::{Record, Subject, state};
use crate::secrets::{SecretIds, key_ids};
use crate::stored::{self, Stored};
use crate::{Remedy, Result};

/// A run or a Schedule as a source found it.
pub(crate) struct Candidate {
    pub(crate) id: Id,
    pub(crate) record: Record,
    /// Where it is from, for messages.
    pub(crate) origin: String,
}

impl Indexer {
    /// Indexes those of `copies` that are better than what is stored. They are of one subject.
    pub(crate) fn offer(&mut self, feed: &mut Feed, mut copies: Vec<Candidate>) -> Result<()> {
        let Some(subject) = copies.first().map(|it| it.record.subject()) else { return Ok(()) };
        self.step(feed, |indexer, feed| {
            if subject == Subject::Run {
                indexer.drop_unwanted(feed, &mut copies)?;
            }
            let stored = stored::originals(feed, subject, copies.iter().map(|copy| &copy.id))?;
            let winners = indexer.choose(feed, copies, stored)?;
            indexer.write(feed, winners)
        })
    }

    fn drop_unwanted(&mut self, feed: &mut Feed, copies: &mut Vec<Candidate>) -> Result<()> {
        let (count, cutoff) = (copies.len(), self.policy.cutoff());
        let forgotten = stored::forgotten(feed, copies.iter().map(|copy| &copy.id))?;
        let is_expired = |record: &Record| {
            let last = || events(&record.history).last()?.time;
            record.server_state.as_deref() != Some(state::OPEN)
                && cutoff.is_some_and(|cutoff| last().is_some_and(|last| last < cutoff))
        };
        copies.retain(|copy| !forgotten.contains(&copy.id) && !is_expired(&copy.record));
        self.summary.left_out += (count - copies.len()) as u64;
        Ok(())
    }

    /// The best copy of each run, where that is not the stored one.
    fn choose(
        &mut self,
        feed: &mut Feed,
        copies: Vec<Candidate>,
        mut best: BTreeMap<Id, Stored>,
    ) -> Result<Vec<Pending>> {
        // Learn from all copies first, as a later one may prove an id to be a key.
        if best.values().any(|known| may_have_concealed_ids(&known.record)) {
            for copy in &copies {
                self.learn_key_ids(&copy.id, &copy.record);
            }
        }
        let mut rules = BTreeMap::new();
        for mut copy in copies {
            copy.record.lacks_values |= is_reduced(&copy.record.history);
            let rule = match best.get_mut(&copy.id) {
                Some(known) => self.contest(feed, &mut copy, known)?,
                None => Some(Rule::New),
            };
            let Some(rule) = rule else { continue };
            let Candidate { id, record, origin } = copy;
            let rule = if record.is_stored { rule } else { Rule::New };
            // An earlier winner among these copies has now lost.
            self.summary.unchanged += u64::from(rules.insert(id.clone(), rule).is_some());
            let origin = Some(origin);
            best.insert(id, Stored { record, has_unreadable_payloads: false, origin });
        }
        let winner = |(id, rule)| Some(Pending { record: best.remove(&id)?.record, id, rule });
        Ok(rules.into_iter().filter_map(winner).collect())
    }

    /// The rule by which `copy` replaces `known`. If it does not, the summary says so.
    fn contest(
        &mut self,
        feed: &mut Feed,
        Candidate { id, record, origin }: &mut Candidate,
        known: &mut Stored,
    ) -> Result<Option<Rule>> {
        let is_restored = known.origin.is_none() && self.restore(feed, id, &mut known.record)?;
        let verdict = self.verdict(id, record, &known.record);
        let rule = self.rule(id, verdict, record, known);
        if let Verdict::Differs(event) = verdict {
            let other = known.origin.as_deref().unwrap_or("a history that is indexed already");
            let message = format!(
                "{origin}: it claims to be {id}, as does {other}, but their event {event} differs. It is not indexed"
            );
            self.problem(Diagnostic::new(message).with(Remedy::OtherNamespace));
        } else if rule.is_none() && !is_restored {
            self.summary.unchanged += 1;
        }
        self.summary.updated += u64::from(rule.is_none() && is_restored);
        Ok(rule)
    }

    fn verdict(&self, id: &Id, offered: &Record, known: &Record) -> Verdict {
        // After a failover, the same server may give other events for an open run, and they count.
        if offered.server.is_some() && offered.server == known.server {
            return Verdict::Better;
        }
        let mut verdict = compare(&offered.history, &known.history);
        if let Verdict::Differs(_) = verdict {
            // A key id that only one of the two conceals is no difference.
            let (known_ids, offered_ids) = (key_ids(known), key_ids(offered));
            let [ours, theirs] = [offered, known].map(|record| {
                let mut secrets = SecretIds::of(record, self.decoder.keyring(id));
                for name in offered_ids.keys().filter(|name| !key_id::is_concealed(name)) {
                    if known_ids.contains_key(key_id::concealed(name).as_bytes()) {
                        secrets.assume(name);
                    }
                }
                secrets.conceal(record).unwrap_or_else(|| record.clone())
            });
            verdict = compare(&ours.history, &theirs.history);
        }
        let has_only_less = offered.lacks_values
            && matches!(verdict, Verdict::Better | Verdict::Same)
            && event_count(&offered.history) == event_count(&known.history);
        if has_only_less { Verdict::Worse } else { verdict }
    }

    /// Whether `record` is to be written. It takes over what only the stored copy knows.
    fn rule(
        &self,
        id: &Id,
        verdict: Verdict,
        record: &mut Record,
        stored: &Stored,
    ) -> Option<Rule> {
        let (known, is_from_server) = (&stored.record, record.server.is_some());
        record.is_stored = known.is_stored;
        record.values.clone_from(&known.values);
        if !is_from_server {
            record.server.clone_from(&known.server);
            record.server_state.clone_from(&known.server_state);
        }
        match verdict {
            Verdict::Differs(_) => return None,
            // A file may be a decoded copy, and so hide the keys that the server's needs.
            Verdict::Shorter if is_from_server => {
                record.history.clone_from(&known.history);
                record.hidden_payloads = 1;
            }
            _ if is_from_server => {}
            Verdict::Better => record.hidden_payloads = known.server.is_some().into(),
            Verdict::Same if stored.origin.is_none() => {
                record.description.clone_from(&known.description);
                record.revision.clone_from(&known.revision);
                record.hidden_payloads = known.hidden_payloads;
                if known.values != self.policy.values.to_string()
                    || known.lacks_values
                    || self.decoder.needs_redaction(id, known)
                {
                    return Some(Rule::UnlessValuesAreLost);
                }
                let has_means = self.has_keys() || self.policy.values.has_paths();
                let may_gain = stored.has_unreadable_payloads && has_means;
                return may_gain.then_some(Rule::IfValuesAreGained);
            }
            Verdict::Same | Verdict::Worse | Verdict::Shorter => return None,
        }
        Some(Rule::Always(event_count(&known.history) as i64))
    }
}

//! Changes to the tables that need no source.

use rowcast_engine::{Checkpoint, Condition, Feed, Source};
use rowcast_table::Text;

use crate::decode::{Subject, store};
use crate::held::{Pages, recall, tombstone};
use crate::history::Id;
use crate::indexer::Indexer;
use crate::{Error, Options, Summary, tables};

/// The histories that one step reads back.
const STEP_BYTES: i64 = 4 << 20;

enum Task {
    Redecode,
    Forget { namespace: Option<String>, workflow_ids: Vec<String> },
}

/// A [`Source`] that works on what the sink holds. It can run beside other sources.
pub struct Upkeep {
    task: Task,
    indexer: Indexer,
}

impl Upkeep {
    /// Makes all rows again from the stored histories, with other keys, definitions or settings.
    /// A run that would lose values for want of a key is left as it is, and reported.
    pub fn redecode(options: Options) -> Upkeep {
        Upkeep { task: Task::Redecode, indexer: Indexer::new(options) }
    }

    /// Deletes every run of these workflow ids, in one namespace or in all, and keeps them from
    /// being indexed again.
    pub fn forget(namespace: Option<String>, workflow_ids: Vec<String>) -> Upkeep {
        Upkeep {
            task: Task::Forget { namespace, workflow_ids },
            indexer: Indexer::new(Options::default()),
        }
    }

    /// What was done since the last call.
    pub fn take_summary(&mut self) -> Summary {
        self.indexer.take_summary()
    }
}

impl Source for Upkeep {
    type Error = Error;

    fn stream(&self) -> &str {
        "temporal/upkeep"
    }

    fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        match &self.task {
            Task::Redecode => {
                for subject in [Subject::Run, Subject::Schedule] {
                    let mut pages =
                        Pages::new(subject.originals(), subject.originals().select(&["size"]));
                    while let Some(page) = pages.next(feed)? {
                        let (mut ids, mut bytes, count) = (Vec::new(), 0, page.len());
                        for (position, (id, row)) in (1..).zip(page) {
                            ids.push(id);
                            bytes += row.int("size");
                            if bytes >= STEP_BYTES || position == count {
                                self.indexer.redecode(feed, subject, &std::mem::take(&mut ids))?;
                                bytes = 0;
                            }
                        }
                    }
                }
                self.indexer.finish(feed)
            }
            Task::Forget { namespace, workflow_ids } => workflow_ids
                .iter()
                .try_for_each(|id| forget(&mut self.indexer, feed, namespace.as_deref(), id)),
        }
    }
}

fn forget(
    indexer: &mut Indexer,
    feed: &mut Feed,
    namespace: Option<&str>,
    workflow_id: &str,
) -> Result<(), Error> {
    let table = &tables::HISTORIES;
    let mut select = table
        .select(&["server_state"])
        .and(Condition::Equals(table.column("workflow_id"), workflow_id.into()));
    select
        .conditions
        .extend(namespace.map(|name| Condition::Equals(table.column("namespace"), name.into())));
    indexer.step(feed, |indexer, feed, block| {
        let runs = recall(feed, table, select)?;
        indexer.delete(block, &runs);
        // In a named namespace, an id can be forgotten before it is met.
        let named = namespace.and_then(|name| Id::new([name, workflow_id].map(Text::from)).ok());
        for run in runs.iter().map(|(id, _)| id).chain(&named) {
            block.set(store::FORGOTTEN, &tombstone(run).to_bytes(), &[]);
        }
        match (runs.is_empty(), namespace) {
            (true, None) => indexer
                .summary
                .problems
                .push(format!("no run of workflow `{workflow_id}` is indexed")),
            (true, Some(_)) => indexer
                .summary
                .warnings
                .push(format!("no run of workflow `{workflow_id}` is indexed, and none will be")),
            (false, _) => {}
        }
        Ok(())
    })
}

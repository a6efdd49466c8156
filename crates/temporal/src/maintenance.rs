//! Changes to the tables that need no source.

use rowcast_engine::{Checkpoint, Feed, Source};
use rowcast_table::{Text, Value};

use crate::decode::free_text;
use crate::history::Id;
use crate::indexer::Indexer;
use crate::policy::Policy;
use crate::record::store;
use crate::stored::{self, Pages, tombstone};
use crate::tables::{HISTORIES, PAYLOADS};
use crate::{Error, Options, Result, Summary, Values};

enum Task {
    Redecode { new_paths: Vec<Values> },
    Forget { namespace: Option<String>, workflow_ids: Vec<String> },
}

/// A [`Source`] that works on what the sink holds. It can run beside other sources.
pub struct Maintenance {
    task: Task,
    indexer: Indexer,
}

impl Maintenance {
    /// Makes all rows again from the stored histories, with other keys, definitions or settings.
    /// A run that would lose values for want of a key is left as it is, and reported.
    pub fn redecode(options: Options) -> Maintenance {
        let new_paths = options.values.iter().flat_map(Values::each_path).collect();
        Maintenance { task: Task::Redecode { new_paths }, indexer: Indexer::new(options) }
    }

    /// Deletes every run of these workflow ids, in one namespace or in all, and keeps them from
    /// being indexed again.
    pub fn forget(namespace: Option<String>, workflow_ids: Vec<String>) -> Maintenance {
        let task = Task::Forget { namespace, workflow_ids };
        Maintenance { task, indexer: Indexer::new(Options::default()) }
    }

    /// What was done since the last call.
    pub fn take_summary(&mut self) -> Summary {
        self.indexer.take_summary()
    }
}

impl Source for Maintenance {
    type Error = Error;

    fn stream(&self) -> &str {
        "temporal/upkeep"
    }

    fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        match &self.task {
            Task::Redecode { new_paths } => {
                check_paths(feed, new_paths)?;
                self.indexer.redecode(feed, None)?;
                self.indexer.finish(feed)
            }
            Task::Forget { namespace, workflow_ids } => {
                for id in workflow_ids {
                    self.indexer
                        .step(feed, |it, feed| forget(it, feed, namespace.as_deref(), id))?;
                }
                Ok(())
            }
        }
    }
}

fn forget(indexer: &mut Indexer, feed: &mut Feed, namespace: Option<&str>, id: &str) -> Result<()> {
    let mut select = HISTORIES.select(&[]).and(HISTORIES.equals("workflow_id", id));
    select.conditions.extend(namespace.map(|name| HISTORIES.equals("namespace", name)));
    let runs = stored::rows(feed, &HISTORIES, select)?;
    if runs.is_empty() && namespace.is_none() {
        indexer.problem(format!("no run of workflow `{id}` is indexed"));
        return Ok(());
    } else if runs.is_empty() {
        // In a named namespace, an id can be forgotten before it is met.
        indexer.warn(format!("no run of workflow `{id}` is indexed, and none will be"));
    }
    let mut block = indexer.deletion(&runs);
    let mark = tombstone(namespace.map(Text::from).as_ref(), Some(&id.into()));
    let mark = Id::new(mark.parts().to_vec()).map_err(Error::settings)?;
    block.set(store::FORGOTTEN, &mark.to_bytes(), &[]);
    indexer.commit(feed, block)
}

/// A mistyped path would erase what it was meant to keep, perhaps the last copy of it.
fn check_paths(feed: &mut Feed, paths: &[Values]) -> Result<()> {
    let stored = Policy::read(feed)?.values;
    let mut unseen: Vec<&Values> =
        paths.iter().filter(|path| stored.covers(path) && !path.covers(&stored)).collect();
    unseen.retain(|path| !path.begins_with_any(&free_text::FIELDS));
    let mut pages = Pages::new(&PAYLOADS, PAYLOADS.select(&["key_id", "value"]));
    while !unseen.is_empty()
        && let Some(page) = pages.next(feed)?
    {
        for (_, row) in page {
            match row.get("value") {
                Value::Json(json) => unseen.retain(|path| path.filter(json.to_string()).is_none()),
                // Any path may be in a payload that is still encrypted.
                _ if row.text("key_id").is_some() => return Ok(()),
                _ => {}
            }
        }
    }
    let Some(path) = unseen.first() else { return Ok(()) };
    Err(Error::settings(format!(
        "no stored value has `{path}`, so nothing was changed. A path starts inside one payload's value, as in `customer.country`"
    )))
}

//! Histories in files, folders and standard input.

mod dialect;
mod document;
mod listed;
mod pieces;
mod text;
mod walk;

use std::path::{Path, PathBuf};
use std::thread;

use rowcast_engine::{Checkpoint, Feed, Source, Stopped};
use rowcast_table::{DecodeError, Text};

use crate::api::marks::APPROXIMATE;
use crate::api::{self, DEFAULT_NAMESPACE, HISTORY, View};
use crate::history::{self, Id, events};
use crate::indexer::{Candidate, Indexer};
use crate::record::Record;
use crate::{Error, Options, Result, Summary, parallel};
use document::{Continuation, Fragment};
use pieces::{Piece, Place};
pub use walk::HistoryFile;

/// A [`Source`] of the histories in files, in any form that Temporal's tools write.
///
/// A file that cannot be read is among the [`Summary::problems`], and does not stop the others.
/// A shutdown ends the read between two histories, and those before it are committed.
pub struct HistoryFiles {
    files: walk::Files,
    pipe: Option<(PathBuf, text::Stream)>,
    namespace: Option<String>,
    indexer: Indexer,
}

/// The last history that was seen, which the next piece may continue.
type Unfinished = Option<(Place, Fragment)>;

struct Parsed {
    place: Place,
    fragments: Result<Vec<Fragment>, DecodeError>,
    is_approximate: bool,
}

impl HistoryFiles {
    /// Reads these files, and folders at any depth; `-` is standard input. Their runs are filed
    /// under `namespace`, or else the one that an export or archive names, or else `default`.
    pub fn new(paths: Vec<PathBuf>, namespace: Option<String>, options: Options) -> HistoryFiles {
        let files = walk::Files::new(&paths);
        HistoryFiles { files, pipe: None, namespace, indexer: Indexer::new(options) }
    }

    /// The same for some files of a list, in its order.
    pub fn of(files: &[HistoryFile], namespace: Option<String>, options: Options) -> HistoryFiles {
        let files = walk::Files::listed(files.iter().cloned());
        HistoryFiles { files, pipe: None, namespace, indexer: Indexer::new(options) }
    }

    /// Reads `pipe` in the place of one of its paths, which was opened to see what is in it.
    #[must_use]
    pub fn with_pipe(self, path: PathBuf, pipe: Box<dyn std::io::Read + Send>) -> HistoryFiles {
        HistoryFiles { pipe: Some((path, pipe)), ..self }
    }

    /// Whether `path`, or the first file under it, begins as a history does.
    pub fn begins_with_history(path: &Path) -> bool {
        let first = walk::Files::new(&[path.to_owned()]).flatten().next();
        first.is_some_and(|file| file.path.is_file() && pieces::begins_like_history(&file.path))
    }

    /// Whether `path` is, or holds, a file that was meant to be a history.
    pub fn recognises(path: &Path) -> bool {
        if path.is_dir() {
            let mut files = walk::Files::new(&[path.to_owned()]).flatten();
            files.any(|file| pieces::begins_like_history(&file.path))
        } else if path.is_file() {
            walk::is_named_like_history(path) && !path.to_string_lossy().contains(".tar")
                || pieces::begins_like_history(path)
        } else {
            // A pipe can be read only once.
            path == Path::new("-") || path.exists()
        }
    }

    /// Whether reading again gives the same histories, which a pipe does not.
    pub fn can_be_read_again(&self) -> bool {
        !self.files.has_pipe()
    }

    /// What was done since the last call.
    pub fn take_summary(&mut self) -> Summary {
        self.indexer.take_summary()
    }

    fn candidate(&self, place: &Place, fragment: Fragment) -> Result<Candidate, DecodeError> {
        if fragment.continuation == Continuation::Promised {
            let message = "it says that more events follow, and no file after it has them";
            return Err(DecodeError::new(message));
        }
        let [namespace, workflow_id, run_id] = fragment.ids.clone();
        let history = fragment.into_history()?;
        let run_id = run_id
            .or_else(|| history::run_id(&history))
            .or_else(|| walk::run_id_in_name(&place.file));
        let workflow_id = workflow_id
            .or_else(|| events(&history).next()?.attributes().text("workflow_id"))
            .or_else(|| Some(Text::from_stored(&format!("unknown-{}", run_id.as_ref()?))));
        let [workflow_id, run_id] =
            [workflow_id, run_id].map(|id| id.unwrap_or_else(|| history::made_up_id(&history)));
        let namespace = self.namespace.as_deref().map(Text::from).or(namespace);
        let namespace = namespace.or_else(|| walk::namespace_in_path(&place.file));
        let id = Id::new([namespace.unwrap_or(DEFAULT_NAMESPACE.into()), workflow_id, run_id])?;
        let record = Record { history, ..Record::default() };
        Ok(Candidate { id, record, origin: place.to_string() })
    }

    /// The histories that `batch` completes. One that may go on is left in `last`.
    fn assemble(&mut self, batch: Vec<Parsed>, last: &mut Unfinished) -> Vec<Candidate> {
        let mut copies = Vec::new();
        for Parsed { place, fragments, .. } in batch {
            if let Err(error) = &fragments {
                self.indexer.problem(format!("{place}: {error}"));
            }
            for fragment in fragments.unwrap_or_default() {
                if let Some((start, earlier)) = last
                    && earlier.is_continued_by(&fragment)
                    && walk::are_of_one_series(&start.file, &place.file)
                {
                    earlier.join(fragment);
                } else {
                    copies.extend(self.conclude(last.replace((place.clone(), fragment))));
                }
            }
        }
        let ended = last.take_if(|(_, last)| last.continuation == Continuation::None);
        copies.extend(self.conclude(ended));
        copies
    }

    fn conclude(&mut self, unfinished: Unfinished) -> Option<Candidate> {
        let (place, fragment) = unfinished?;
        let candidate = self.candidate(&place, fragment);
        candidate.map_err(|error| self.indexer.problem(format!("{place}: {error}"))).ok()
    }
}

impl Source for HistoryFiles {
    type Error = Error;

    fn stream(&self) -> &str {
        "temporal/files"
    }

    fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<()> {
        let threads = thread::available_parallelism().map_or(1, usize::from);
        let mut pieces = pieces::Pieces::new(self.files.clone(), self.pipe.take());
        let parse = |(place, piece): (Place, Result<Piece, DecodeError>)| {
            let is_json = matches!(piece, Ok(Piece::Json(..)));
            let fragments = piece.and_then(|piece| document::parse(&piece));
            let is_approximate = is_json && fragments.iter().flatten().any(is_approximate);
            Parsed { place, fragments, is_approximate }
        };
        let shutdown = feed.shutdown().clone();
        let until_stopped = pieces.by_ref().take_while(|_| !shutdown.is_stopped());
        let batches = parallel::batches(until_stopped, threads, parse, |parsed| {
            parsed.fragments.iter().flatten().map(|fragment| fragment.events.bytes.len()).sum()
        });
        let (mut last, mut first_approximate, has_pipe) = (None, None, self.files.has_pipe());
        let offer = |batch: Vec<Parsed>| {
            if let Some(parsed) = batch.iter().find(|parsed| parsed.is_approximate) {
                first_approximate.get_or_insert_with(|| parsed.place.clone());
            }
            let copies = self.assemble(batch, &mut last);
            self.indexer.offer(feed, copies)?;
            if has_pipe { feed.flush().map_err(Error::from) } else { Ok(()) }
        };
        // A pipe may fall silent, and a failure would then wait for a thread that reads ahead.
        if has_pipe {
            batches.into_iter().try_for_each(offer)?;
        } else {
            parallel::one_ahead(batches, offer)?;
        }
        // The rest of `last` may be in a file that was not reached.
        if shutdown.is_stopped() {
            return Err(Stopped.into());
        }
        let copies = Vec::from_iter(self.conclude(last));
        self.indexer.offer(feed, copies)?;

        if let Some(first) = first_approximate {
            self.indexer.warn(format!("{first} has payloads in a readable or shorthand form, in which large numbers may have lost digits. Such rows have is_exact false, until an exact copy is indexed"));
        }
        if let Some(first) = &pieces.first_skipped {
            let which = format!("{}, the first being {}", pieces.skipped, first.display());
            self.indexer.warn(format!("files that are not histories were passed over: {which}"));
        }
        self.indexer.finish(feed)
    }
}

fn is_approximate(fragment: &Fragment) -> bool {
    let mut found = false;
    let history = View::new(HISTORY, &fragment.events.bytes);
    api::each_payload(history, |payload| found |= payload.has_mark(APPROXIMATE));
    found
}

#[cfg(test)]
mod tests {
    use rowcast_engine::{Discard, Engine, Event, Shutdown};

    use super::*;

    #[test]
    fn a_shutdown_ends_the_read_and_keeps_what_was_fed() {
        const RUNS: u64 = 5000;
        let run = |id| {
            let start =
                format!(r#""workflowExecutionStartedEventAttributes":{{"workflowId":"{id}"}}"#);
            format!(
                r#"{{"events":[{{"eventId":1,"eventType":"WorkflowExecutionStarted",{start}}}]}}"#
            )
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, (0..RUNS).map(run).collect::<String>()).unwrap();

        let shutdown = Shutdown::new();
        let engine = Engine::new().shutdown(&shutdown).watch(|event| {
            if matches!(event, Event::Committed { .. }) {
                shutdown.stop();
            }
        });
        let mut files = HistoryFiles::new(vec![file.path().into()], None, Options::default());
        let error = engine.run(&mut files, &mut Discard).unwrap_err();
        assert_eq!(error.to_string(), Stopped.to_string());
        let summary = files.take_summary();
        assert!((1..RUNS).contains(&summary.added) && summary.problems.is_empty(), "{summary:?}");
    }
}

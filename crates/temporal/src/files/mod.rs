//! Histories in files, folders and standard input.

mod dialect;
mod document;
mod listed;
mod pieces;
mod text;
mod walk;

use std::path::{Path, PathBuf};
use std::thread;

use rowcast_engine::{Checkpoint, Feed, Source};
use rowcast_table::{DecodeError, Text};

use crate::api::APPROXIMATE;
use crate::decode::{Record, Subject};
use crate::history::{self, Id, events};
use crate::indexer::{Copy, Indexer};
use crate::{DEFAULT_NAMESPACE, Error, Options, Summary, api, parallel};
use document::{Fragment, Sequel};
pub use listed::HistoryFile;
use pieces::{Piece, Place};

/// A [`Source`] of the histories in files, in any form that Temporal's tools write.
///
/// A file that cannot be read is among the [`Summary::problems`], and does not stop the others.
pub struct HistoryFiles {
    files: walk::Files,
    namespace: Option<String>,
    indexer: Indexer,
}

struct Parsed {
    place: Place,
    fragments: Result<Vec<Fragment>, DecodeError>,
    is_approximate: bool,
}

impl HistoryFiles {
    /// Reads these files, and folders at any depth; `-` is standard input. Their runs are filed
    /// under `namespace`, or else the one that an export or archive names, or else `default`.
    pub fn new(paths: Vec<PathBuf>, namespace: Option<String>, options: Options) -> HistoryFiles {
        HistoryFiles { files: walk::Files::new(&paths), namespace, indexer: Indexer::new(options) }
    }

    /// The same for some files of a list, in its order.
    pub fn of(files: &[HistoryFile], namespace: Option<String>, options: Options) -> HistoryFiles {
        HistoryFiles { files: walk::Files::of(files), namespace, indexer: Indexer::new(options) }
    }

    /// Whether `path`, or the first file under it, begins as a history does.
    pub fn begins_with_history(path: &Path) -> bool {
        let first = walk::Files::new(&[path.to_owned()]).flatten().next();
        first.is_some_and(|(file, _)| file.is_file() && pieces::begins_like_history(&file))
    }

    /// Whether `path` is, or holds, a file that was meant to be a history.
    pub fn recognises(path: &Path) -> bool {
        match path.is_dir() {
            true => walk::Files::new(&[path.to_owned()])
                .flatten()
                .any(|(file, _)| pieces::begins_like_history(&file)),
            // A pipe can be read only once.
            false if !path.is_file() => path == Path::new("-") || path.exists(),
            false => {
                walk::is_named_like_history(path) && !path.to_string_lossy().contains(".tar")
                    || pieces::begins_like_history(path)
            }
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

    fn copy_of(&self, place: &Place, fragment: Fragment) -> Result<Copy, DecodeError> {
        if fragment.sequel == Sequel::Promised {
            return Err(DecodeError::new(
                "it says that more events follow, and no file after it has them",
            ));
        }
        let [namespace, workflow_id, run_id] = fragment.ids.clone();
        let history = fragment.into_history()?;
        let run_id = run_id
            .or_else(|| history::run_id(&history))
            .or_else(|| walk::run_id_in_name(&place.file));
        let workflow_id = workflow_id
            .or_else(|| events(&history).next()?.attributes().text("workflow_id"))
            .unwrap_or_else(|| history::made_up_id(&history, run_id.as_ref()));
        let run_id = run_id.unwrap_or_else(|| history::made_up_id(&history, None));
        let namespace = self
            .namespace
            .as_deref()
            .map(Text::from)
            .or(namespace)
            .or_else(|| walk::namespace_in_path(&place.file));
        let id = Id::new([namespace.unwrap_or(DEFAULT_NAMESPACE.into()), workflow_id, run_id])?;
        Ok(Copy { id, record: Record { history, ..Record::default() }, origin: place.to_string() })
    }

    /// The histories that `batch` completes. One that may go on is left in `last`.
    fn assemble(&mut self, batch: Vec<Parsed>, last: &mut Option<(Place, Fragment)>) -> Vec<Copy> {
        let mut copies = Vec::new();
        for Parsed { place, fragments, .. } in batch {
            let fragments = fragments.unwrap_or_else(|error| {
                self.indexer.summary.problems.push(format!("{place}: {error}"));
                Vec::new()
            });
            for fragment in fragments {
                match last {
                    Some((start, earlier))
                        if earlier.is_continued_by(&fragment)
                            && walk::are_of_one_series(&start.file, &place.file) =>
                    {
                        earlier.join(fragment);
                    }
                    _ => self.conclude(last.replace((place.clone(), fragment)), &mut copies),
                }
            }
        }
        self.conclude(last.take_if(|(_, last)| last.sequel == Sequel::None), &mut copies);
        copies
    }

    fn conclude(&mut self, unfinished: Option<(Place, Fragment)>, copies: &mut Vec<Copy>) {
        let Some((place, fragment)) = unfinished else { return };
        match self.copy_of(&place, fragment) {
            Ok(copy) => copies.push(copy),
            Err(error) => self.indexer.summary.problems.push(format!("{place}: {error}")),
        }
    }
}

impl Source for HistoryFiles {
    type Error = Error;

    fn stream(&self) -> &str {
        "temporal/files"
    }

    fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        let threads = thread::available_parallelism().map_or(1, usize::from);
        let mut pieces = pieces::Pieces::new(self.files.clone());
        let parse = |(place, piece): (Place, Result<Piece, DecodeError>)| {
            let fragments = piece.and_then(|piece| document::parse(&piece));
            let is_approximate = fragments.iter().flatten().any(is_approximate);
            Parsed { place, fragments, is_approximate }
        };
        let mut batches = std::iter::from_fn(|| {
            let batch = parallel::batch(&mut pieces, threads, parse, |parsed| {
                parsed.fragments.iter().flatten().map(|fragment| fragment.events.bytes.len()).sum()
            });
            (!batch.is_empty()).then_some(batch)
        });
        // The last history that was seen, which the next piece may continue.
        let mut last: Option<(Place, Fragment)> = None;
        let mut approximate: Option<String> = None;
        // A pipe may fall silent, and a failure would then wait for the thread that reads it.
        let reads_ahead = !self.files.has_pipe();
        let offer = |batch: Vec<Parsed>| {
            let first = batch.iter().find(|parsed| parsed.is_approximate);
            approximate = approximate.take().or(first.map(|parsed| parsed.place.to_string()));
            let copies = self.assemble(batch, &mut last);
            self.indexer.offer(feed, Subject::Run, copies)?;
            if !reads_ahead {
                feed.flush()?;
            }
            Ok::<_, Error>(())
        };
        match reads_ahead {
            true => parallel::one_ahead(batches, offer)?,
            false => batches.try_for_each(offer)?,
        }
        let mut copies = Vec::new();
        self.conclude(last, &mut copies);
        self.indexer.offer(feed, Subject::Run, copies)?;

        let warnings = &mut self.indexer.summary.warnings;
        warnings.extend(approximate.map(|first| {
            format!("{first} has payloads in a readable or shorthand form, in which large numbers may have lost digits. Such rows have is_exact false, until an exact copy is indexed")
        }));
        if let Some(first) = &pieces.first_passed_over {
            warnings.push(format!(
                "files that are not histories were passed over: {}, the first being {}",
                pieces.passed_over,
                first.display()
            ));
        }
        self.indexer.finish(feed)
    }
}

fn is_approximate(fragment: &Fragment) -> bool {
    let mut found = false;
    if fragment.is_json {
        let history = api::View::new(api::HISTORY, &fragment.events.bytes);
        api::visit(history, &mut String::new(), &mut |payload, _, _| {
            found |= payload.has_flag(APPROXIMATE)
        });
    }
    found
}

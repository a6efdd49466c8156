//! What one part reads, and how it will describe that to the others.

use std::ops::Range;
use std::path::PathBuf;

use rowcast_cosmos::Extent;
use rowcast_engine::Part;
use rowcast_lake::{Attempt, Content, Manifest, Origin, Store};
use rowcast_sql::Reader;
use rowcast_temporal::HistoryFile;

use super::identity;
use crate::index::listing::Listing;
use crate::index::sources::Sources;
use crate::{Error, ErrorKind, Indexer, stored};

pub(super) struct Plan {
    part: Part,
    origin: Origin,
    /// The part's units, if they and all of the origin are known before reading.
    span: Option<Range<u64>>,
    /// Whether a second reading would be known to be of the same source.
    is_recognisable: bool,
    input_digest: Option<String>,
}

impl Plan {
    /// Narrows `indexer` to `part`.
    pub(super) fn new(indexer: &mut Indexer, part: Part) -> Result<Plan, Error> {
        let settings_digest = Some(identity::of_settings(indexer));
        let has_runs = indexer.kinds().histories;
        let has_changes = indexer.options.history;
        let Sources { nodes, logs, table_stores, files, listings, servers, .. } =
            &mut indexer.sources;
        if nodes.len() + logs.len() + table_stores.len() + usize::from(has_runs) > 1 {
            return Err(Error::settings(
                "an export has one source: a chain, a change log, a table store, or Temporal's histories",
            ));
        } else if has_runs && has_changes {
            return Err(Error::settings(
                "changes by height are for sources with heights; Temporal's histories are kept whole anyway",
            ));
        }

        let content = if has_runs {
            Content::Workflows
        } else if has_changes {
            Content::Changes
        } else {
            Content::State
        };
        let mut origin = Origin::new(content, 1);
        origin.settings_digest = settings_digest;
        let mut plan = Plan { part, origin, span: None, is_recognisable: true, input_digest: None };

        // Standard input and pipes can be read only once.
        let is_on_disk =
            |path: &PathBuf| path.as_os_str() != "-" && (path.is_file() || path.is_dir());
        if !files.is_empty() && files.iter().all(is_on_disk) {
            listings.push(Listing::new(HistoryFile::find(&std::mem::take(files))?, None));
        }
        match (&mut nodes[..], &mut listings[..]) {
            ([node], _) => {
                if let Some(extent) = node.take_part(part)? {
                    plan.share_database(&extent);
                }
            }
            (_, [listing]) if files.is_empty() && servers.is_empty() => {
                plan.share_files(listing)?
            }
            _ if part != Part::WHOLE => {
                return Err(Error::settings(
                    "a part needs a node's database, a snapshot, or history files that are all on disk or under one prefix",
                ));
            }
            _ => plan.is_recognisable = false,
        }
        Ok(plan)
    }

    fn share_database(&mut self, extent: &Extent) {
        let (first, last) = extent.heights.clone().into_inner();
        let origin = &mut self.origin;
        origin.height = Some(last);
        origin.app_hash = Some(extent.app_hash.to_string());
        origin.verified = true;
        origin.units = extent.entries;
        if origin.content == Content::Changes {
            origin.first_height = Some(first);
            origin.units = last - first + 1;
        }
        self.span = Some(self.part.of(origin.units));
    }

    fn share_files(&mut self, listing: &mut Listing) -> Result<(), Error> {
        self.origin.source_digest = Some(identity::of_files(listing));
        self.origin.units = listing.files.len() as u64;
        let share = self.part.of(self.origin.units);
        listing.wanted =
            listing.boundary(share.start as usize)?..listing.boundary(share.end as usize)?;
        self.input_digest = identity::of_own_files(listing);
        self.span = Some(listing.wanted.start as u64..listing.wanted.end as u64);
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.origin.content != Content::State && self.span.as_ref().is_some_and(Range::is_empty)
    }

    /// Returns `None` if the store has this part already.
    pub(super) fn begin<'a>(&self, store: &'a Store) -> Result<Option<Attempt<'a>>, Error> {
        if !self.is_recognisable && Manifest::read(store)?.is_some() {
            return Err(Error::settings(format!(
                "{store} holds a finished export. Export to an empty place"
            )));
        }
        let attempt = Attempt::begin(store, self.part, self.input_digest.clone())?;
        let is_written = self.span.is_some() && attempt.is_written(&self.origin)?;
        Ok(if is_written { None } else { Some(attempt) })
    }

    /// Returns the origin and the part's units. `read` is the scratch database that has the part.
    pub(super) fn conclude(self, read: Option<&mut Reader>) -> Result<(Origin, Range<u64>), Error> {
        let Plan { part, mut origin, span, is_recognisable, .. } = self;
        let nothing = || Error::new(ErrorKind::Source, "the source holds nothing to export");
        if let Some(span) = span.clone()
            && (read.is_none() || origin.content == Content::Workflows)
        {
            return Ok((origin, span));
        }
        let reader = read.ok_or_else(nothing)?;
        let (_, stream) = reader.streams()?.pop_first().ok_or_else(nothing)?;
        let chain = stored::chain(reader)?;
        let since = reader.history()?.into_values().map(|recorded| recorded.since).min();
        let entries: u64 = stream.stores.values().map(|counts| counts.entries()).sum();

        if span.is_none() {
            origin.first_height = since;
            origin.height = stream.checkpoint.height;
            origin.app_hash = chain.as_ref().and_then(|chain| Some(chain.app_hash?.to_string()));
            origin.verified = chain.as_ref().is_some_and(|chain| chain.verified);
            if !is_recognisable || origin.app_hash.is_none() {
                origin.source_digest = Some(identity::unique());
            }
            origin.units = match (since, origin.height) {
                (Some(first), Some(last)) => last - first + 1,
                _ => chain.and_then(|chain| chain.entries_of_all_parts()).unwrap_or(entries),
            };
        }
        // The span comes from what was read, and not from the plan, so that publishing checks it.
        let share = part.of(origin.units);
        let span = match (origin.first_height, since, stream.checkpoint.height) {
            (Some(first), Some(since), Some(last)) => {
                since + u64::from(share.start > 0) - first..last + 1 - first
            }
            _ => share.start..share.start + entries,
        };
        Ok((origin, span))
    }
}

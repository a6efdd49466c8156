//! What one part reads, and how it will describe that to the others.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use rowcast_cosmos::{BlockPart, CHAIN_STREAM, Extent, NodeBlocks};
use rowcast_engine::{Part, ReadBack};
use rowcast_lake::{Attempt, Content, Manifest, Origin, Store};
use rowcast_sql::Reader;
use rowcast_temporal::HistoryFile;

use super::{blocks, identity};
use crate::index::listing::Listing;
use crate::index::sources::Sources;
use crate::runner::Runner;
use crate::{Error, ErrorKind, Indexer, Remedy, SourceKinds, stored};

pub(super) struct Plan {
    part: Part,
    origin: Origin,
    /// The part's units, if they and all of the origin are known before reading.
    span: Option<Range<u64>>,
    /// Whether a second reading would be known to be of the same source.
    is_recognisable: bool,
    input_digest: Option<String>,
    blocks: Option<BlockPart>,
    /// Blocks that end at a snapshot's height, which is known only once that is read.
    blocks_after_snapshot: Option<NodeBlocks>,
}

impl Plan {
    /// Narrows `indexer` to `part`.
    pub(super) fn new(indexer: &mut Indexer, part: Part) -> Result<Plan, Error> {
        let settings_digest = Some(identity::of_settings(indexer));
        let SourceKinds { chain: has_chain, state: has_state, histories: has_runs, .. } =
            indexer.kinds();
        check_heights_are_fixed(indexer, part)?;
        let has_changes = indexer.options.history;
        let Sources { nodes, blocks, logs, table_stores, files, listings, servers, .. } =
            &mut indexer.sources;
        let chains = nodes.len().max(has_chain.into());
        if chains + logs.len() + table_stores.len() + usize::from(has_runs) > 1 {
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
        } else if has_chain && !has_state {
            Content::Blocks
        } else if has_changes {
            Content::Changes
        } else {
            Content::State
        };
        let mut origin = Origin::new(content, 1);
        origin.settings_digest = settings_digest;
        let mut plan = Plan {
            part,
            origin,
            span: None,
            is_recognisable: true,
            input_digest: None,
            blocks: None,
            blocks_after_snapshot: None,
        };
        let wanted = match blocks.take() {
            Some(blocks) if blocks.is_wanted(&BTreeMap::new())? => Some(blocks),
            _ => None,
        };

        // Standard input and pipes can be read only once.
        let is_on_disk =
            |path: &PathBuf| path.as_os_str() != "-" && (path.is_file() || path.is_dir());
        if !files.is_empty() && files.iter().all(is_on_disk) {
            listings.push(Listing::new(HistoryFile::find(&std::mem::take(files))?, None));
        }
        match (&mut nodes[..], &mut listings[..], wanted) {
            ([node], _, wanted) => match node.take_part(part)? {
                Some(extent) => {
                    plan.share_database(&extent);
                    if let Some(wanted) = wanted {
                        plan.share_blocks(wanted, Some(extent.heights))?;
                    }
                }
                // A stream is never split. It brings blocks itself, and the indexer adds the others.
                None if node.can_grow() => *blocks = wanted,
                None => plan.blocks_after_snapshot = wanted,
            },
            (_, _, Some(wanted)) => plan.share_blocks(wanted, None)?,
            (_, [listing], _) if files.is_empty() && servers.is_empty() => {
                plan.share_files(listing)?
            }
            _ if part != Part::WHOLE => {
                return Err(Error::settings(
                    "a part needs a node's database, its blocks, a snapshot, or history files that are all on disk or under one prefix",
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

    /// `states` are the heights of the export's state, if it has one.
    fn share_blocks(
        &mut self,
        source: NodeBlocks,
        states: Option<RangeInclusive<u64>>,
    ) -> Result<(), Error> {
        let share = self.blocks.insert(source.take_part(self.part, states)?);
        let origin = &mut self.origin;
        origin.block_heights = share.whole().map(blocks::bounds);
        if let (Content::Blocks, Some([first, last])) = (origin.content, origin.block_heights) {
            (origin.first_height, origin.height) = (Some(first), Some(last));
            origin.source_digest = share.last_hash()?;
            origin.units = (last - first).saturating_add(1);
            self.span = Some(self.part.of(origin.units));
        }
        Ok(())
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
        // A part that has only blocks from before a history still reads a state, which says how to decode them.
        let has_blocks = self.blocks().is_some_and(|blocks| !blocks.heights().is_empty());
        let has_units = !self.span.as_ref().is_some_and(Range::is_empty);
        self.origin.content != Content::State && !has_units && !has_blocks
    }

    pub(super) fn blocks(&self) -> Option<&BlockPart> {
        self.blocks.as_ref()
    }

    /// Reads the part's blocks, once `runner` has read its state.
    pub(super) fn read_blocks(&mut self, runner: &mut Runner<'_>) -> Result<(), Error> {
        if let Some(source) = self.blocks_after_snapshot.take() {
            let state = runner.writer()?.checkpoints()?.remove(CHAIN_STREAM);
            let height = state.and_then(|state| state.height).ok_or_else(nothing)?;
            self.share_blocks(source, Some(height..=height))?;
        }
        self.blocks.as_mut().map_or(Ok(()), |part| blocks::read(part, runner))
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
    pub(super) fn conclude(
        &self,
        read: Option<&mut Reader>,
    ) -> Result<(Origin, Range<u64>), Error> {
        let Plan { part, span, is_recognisable, .. } = self;
        let mut origin = self.origin.clone();
        if let Some(span) = span.clone()
            && (read.is_none() || matches!(origin.content, Content::Workflows | Content::Blocks))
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
                let of_export = chain.as_ref().and_then(|chain| chain.export_digest());
                origin.source_digest = Some(of_export.map_or_else(identity::unique, str::to_owned));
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

fn nothing() -> Error {
    Error::new(ErrorKind::Source, "the source holds nothing to export")
}

/// An RPC's node runs and may prune. Its parts would disagree, which would show only after all their work.
fn check_heights_are_fixed(indexer: &Indexer, part: Part) -> Result<(), Error> {
    let options = &indexer.options;
    let is_fixed = options.from.is_some() && (options.height.is_some() || indexer.kinds().state);
    if part == Part::WHOLE || options.rpc.addresses.is_empty() || is_fixed {
        return Ok(());
    }
    let error = Error::settings(
        "a part of an RPC's blocks needs the first and the last height of all parts",
    );
    Err(error.with(Remedy::Lake(rowcast_lake::Remedy::FixHeights)))
}

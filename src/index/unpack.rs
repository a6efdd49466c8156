//! Unpacks an indexer's archives, once it is known that the database will take them.

use std::collections::BTreeMap;

use rowcast_cosmos::{CHAIN_STREAM, ErrorKind, Needs, NodeBlocks, NodeSource, Unpacked};
use rowcast_engine::{Checkpoint, ReadBack, Shutdown, Sink};

use super::Indexer;
use crate::archives::{self, Watch};
use crate::runner::Runner;
use crate::{Error, Remedy};

impl Indexer {
    pub(crate) fn has_archives(&self) -> bool {
        !self.sources.archives.is_empty()
    }

    /// A follower can begin with an archive, but needs a stream or an RPC to go on.
    pub(super) fn check_archives_are_not_followed(&self) -> Result<(), Error> {
        let (options, paths) = (&self.options, &self.sources.paths);
        let Some((_, archive)) = self.sources.archives.first() else { return Ok(()) };
        let has_stream = paths.iter().any(|path| NodeSource::is_stream(path, options));
        if !options.follow || has_stream || !options.rpc.addresses.is_empty() {
            return Ok(());
        }
        let error =
            Error::settings(format!("{} cannot grow, and so cannot be followed", archive.name()));
        Err(error.with(Remedy::Chain(rowcast_cosmos::Remedy::FollowNode)))
    }

    /// Unpacks for the runner's database. The result must be kept while the sources are read.
    pub(super) fn unpack_for(&mut self, runner: &mut Runner<'_>) -> Result<Vec<Unpacked>, Error> {
        if !self.has_archives() {
            return Ok(Vec::new());
        }
        // Unpacking may take hours, so the database is tried first. Filling in blocks can go on beside a follower.
        if self.options.from.is_some() {
            runner.claim(CHAIN_STREAM)?;
        } else {
            runner.writer()?.claim(CHAIN_STREAM)?;
        }
        let checkpoints = runner.writer()?.checkpoints()?;
        // A connection that is idle for so long may be dropped.
        runner.writer = None;
        let all = self.unpack(&checkpoints, &runner.shutdown, runner.watch)?;
        runner.report.has_unread_archive_blocks =
            self.sources.blocks.is_none() && all.iter().any(Unpacked::has_skipped_blocks);
        Ok(all)
    }

    /// Unpacks for a database that has these `checkpoints`, and opens the sources.
    pub(crate) fn unpack(
        &mut self,
        checkpoints: &BTreeMap<String, Checkpoint>,
        shutdown: &Shutdown,
        watch: Watch,
    ) -> Result<Vec<Unpacked>, Error> {
        let (is_among_histories, mut all) = (self.kinds().histories, Vec::new());
        let (sources, options) = (&mut self.sources, &mut self.options);
        let has_stream = sources.paths.iter().any(|path| NodeSource::is_stream(path, options));
        let mut needs = Needs::default();
        needs.blocks =
            NodeBlocks::is_store_wanted(options, checkpoints)? && sources.blocks.is_none();
        needs.height = options.height.filter(|_| !has_stream);

        for (position, archive) in std::mem::take(&mut sources.archives) {
            let path = &mut sources.paths[position];
            let unpacked =
                match archives::unpack(archive, needs, &mut options.aliases, shutdown, watch) {
                    // It is then reported as one more history that cannot be read.
                    Err(error)
                        if error.kind() == ErrorKind::Unrecognised
                            && is_among_histories
                            && path.is_file() =>
                    {
                        continue;
                    }
                    unpacked => unpacked?,
                };
            if let Some(mirror) = sources.mirrors.iter().find(|mirror| mirror.root() == path) {
                mirror.remove(path)?;
            }
            unpacked.path().clone_into(path);
            all.push(unpacked);
        }
        sources.open_paths(options).map_err(|error| archives::renamed(error, &options.aliases))?;
        if sources.nodes.is_empty()
            && !all.is_empty()
            && (options.app_hash.is_some() || !options.only.is_empty())
        {
            return Err(Error::settings(
                "an app hash or a selection of stores is for a chain's state, and the archive has only blocks",
            ));
        }
        Ok(all)
    }
}

//! The same tables as Parquet, whole or in parts.
//!
//! A part is indexed into a scratch database, which sorts it, and that is written out.

mod blocks;
mod identity;
mod plan;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;

use rowcast_cosmos::BlockPart;
use rowcast_engine::{History, Part, Shutdown};
use rowcast_lake::{Attempt, Choice, Copies, Manifest, Store};
use rowcast_sql::{Reader, Target, Writer};

use crate::index::sources;
use crate::runner::Runner;
use crate::{
    Error, ErrorKind, Indexer, Progress, Remedy, Settings, SourceKinds, archives, bucket,
    stored_blocks,
};
use plan::Plan;
use tables::{RUNS, Share};

/// What [`Exporter::write`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// The export's place.
    pub place: String,
    /// The part's rows; `None` if it was there already.
    pub rows: Option<u64>,
}

fn destination(settings: &Settings) -> Result<&str, Error> {
    let to = settings.to.as_deref().filter(|to| !to.is_empty());
    to.ok_or_else(|| Error::settings("say where to write").with(Remedy::GiveDestination))
}

fn create_store(settings: &Settings) -> Result<Store, Error> {
    Ok(Store::create(destination(settings)?, bucket::credentials(settings))?)
}

/// Writes a source to the settings' `to`. With `history` or `from`, that is every change of all
/// tables, and otherwise one state. Where a chain's blocks are asked for, `from` alone says only
/// where those begin.
pub struct Exporter(Indexer);

impl Exporter {
    /// Recognises the source.
    ///
    /// # Errors
    /// As for [`Indexer::open`], and if there is no place to write to.
    pub fn open(settings: &Settings) -> Result<Exporter, Error> {
        let to = destination(settings)?;
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let place = absolute(to.as_ref());
        let paths = sources::paths(settings);
        if let Some(source) = paths.iter().find(|it| place.starts_with(absolute(it))) {
            return Err(Error::settings(format!(
                "{to} is inside the source, {}; export to a place beside it",
                source.display()
            )));
        }
        let has_rpc = paths.len() < settings.source.len();
        let asks_for_blocks = has_rpc || settings.transactions == Some(true);
        // The settings may also serve an index, which follows and may pass over gaps.
        let mut settings = settings.clone();
        if settings.history.is_some() || settings.from.is_some() && !asks_for_blocks {
            settings.history = Some(History::All);
        }
        settings.follow = false;
        settings.resync = false;
        settings.allow_partial = false;
        settings.allow_gaps = false;
        settings.index.clear();
        settings.after_schema_change = None;
        Indexer::open_for_scratch(&settings).map(Exporter)
    }

    /// What it found.
    pub fn kinds(&self) -> SourceKinds {
        self.0.kinds()
    }

    /// Writes one part, which no reader sees before [`publish`].
    ///
    /// # Errors
    /// If the source cannot be read whole or split, or the place holds another export.
    pub fn write(self, part: Part, mut watch: impl FnMut(Progress<'_>)) -> Result<Written, Error> {
        let Exporter(mut indexer) = self;
        let _unpacked = if indexer.has_archives() {
            // Unpacking may take hours, so the place is tried first.
            Manifest::read(&create_store(&indexer.settings)?)?;
            indexer.unpack(&BTreeMap::new(), &Shutdown::new(), &mut watch)?
        } else {
            Vec::new()
        };
        let aliases = indexer.options.aliases.clone();
        Exporter::write_part(indexer, part, &mut watch)
            .map_err(|error| archives::renamed(error, &aliases))
    }

    fn write_part(
        mut indexer: Indexer,
        part: Part,
        watch: archives::Watch,
    ) -> Result<Written, Error> {
        let mut plan = Plan::new(&mut indexer, part)?;
        let store = create_store(&indexer.settings)?;
        let attempt = plan.begin(&store)?;
        if indexer.decoding.decrypts() {
            store.make_private()?;
        }
        let Some(mut attempt) = attempt else {
            tracing::info!("{store} has this already");
            return Ok(Written { place: store.to_string(), rows: None });
        };
        let mut reader =
            if plan.is_empty() { None } else { read(indexer, &mut plan, &mut attempt, watch)? };
        let (origin, span) = plan.conclude(reader.as_mut())?;
        if let Some(reader) = &mut reader {
            watch(Progress::Began(&format!("Writing to {store}")));
            let stored = stored_blocks(reader)?;
            let (start, has_blocks) = (span.start, stored.is_some());
            let blocks = plan.blocks().map(BlockPart::heights);
            Share { origin: &origin, start, blocks, has_blocks }.write(reader, &mut attempt)?;
            if let Some(stored) = stored {
                blocks::record(stored, plan.blocks(), &mut attempt);
            }
        }
        let rows = attempt.commit(origin, span)?;
        Ok(Written { place: store.to_string(), rows: Some(rows) })
    }
}

/// Checks that the parts cover the source exactly once, and makes them visible. Returns the place
/// and its manifest.
///
/// # Errors
/// If a part is missing, or the parts disagree.
pub fn publish(settings: &Settings) -> Result<(String, Manifest), Error> {
    let store = Store::open(destination(settings)?, bucket::credentials(settings))?;
    let skips = settings.skip_unreadable;
    let choose = move |run: &str, earlier: &[u8], later: &[u8]| choose(run, earlier, later, skips);
    let runs = Copies { table: RUNS, column: "history", choose: &choose };
    match rowcast_lake::finish(&store, Some(&runs)) {
        Ok(manifest) => Ok((store.to_string(), manifest)),
        Err(error) if error.kind() == rowcast_lake::ErrorKind::DifferingCopies => {
            Err(Error::from(error).with(Remedy::SkipUnreadable))
        }
        Err(error) => Err(error.into()),
    }
}

/// Indexes the part into a scratch database, which is `None` if the part has nothing. The source's
/// problems and warnings go to `attempt`.
fn read(
    indexer: Indexer,
    plan: &mut Plan,
    attempt: &mut Attempt<'_>,
    watch: &mut dyn FnMut(Progress<'_>),
) -> Result<Option<Reader>, Error> {
    let has_keys = indexer.decoding.decrypts();
    let settings = indexer.settings.clone();
    let skips = settings.skip_unreadable;
    let mut runner = Runner::new(&settings, Target::scratch(), watch);
    indexer.run_with(&mut runner).map_err(|error| match error.kind() {
        // Its remedies are left out, as they would all pass over the gap.
        ErrorKind::Gap => {
            Error::new(ErrorKind::Gap, format!("an export needs every block: {error}"))
        }
        _ => error,
    })?;
    plan.read_blocks(&mut runner)?;
    let runs = runner.report.histories.unwrap_or_default();
    let refuse = |reason: &str| {
        let message = format!("nothing was written, as {reason}");
        Err(Error::new(ErrorKind::Source, message).with(Remedy::SkipUnreadable))
    };
    if !skips && !runner.report.problems.is_empty() {
        return refuse("not all of the source can be read");
    } else if !skips && has_keys && runs.unreadable_payloads > 0 {
        // Unlike an index, an export cannot be decoded again.
        return refuse(&format!(
            "{} payloads cannot be read with these keys and definitions. An index of them shows why",
            runs.unreadable_payloads
        ));
    } else if runs.unreadable_payloads > 0 {
        attempt.warn("some payloads have no value, as they could not be read; `error` in temporal_payloads says why".into());
    }
    if runs.left_out > 0 {
        attempt.warn("runs that are past the retention period were left out".into());
    }
    for problem in runner.report.problems {
        attempt.skip(problem.message);
    }
    for warning in runner.report.warnings {
        attempt.warn(warning.message);
    }
    match runner.writer.map(Writer::into_reader).transpose() {
        Err(error) if error.kind() == rowcast_sql::ErrorKind::NotIndexed => Ok(None),
        reader => Ok(reader?),
    }
}

/// Of a run that is in several parts, keeps the copy that an index would.
fn choose(run: &str, earlier: &[u8], later: &[u8], skips: bool) -> Choice {
    let problem = || format!("two files claim to be run {run}, but their events differ");
    match rowcast_temporal::is_better_copy(later, earlier) {
        Some(true) => Choice::Later,
        Some(false) => Choice::Earlier,
        None if skips => Choice::Skip(format!("{}; the later is left out", problem())),
        None => Choice::Refuse(format!("{}. Remove one", problem())),
    }
}

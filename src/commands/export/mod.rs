//! `rowcast export`: indexes a part into a scratch database, which sorts it, and writes that as Parquet.

mod identity;
mod plan;
mod report;
mod tables;

use std::io::Write;

use anyhow::{Context, bail};
use rowcast_engine::Part;
use rowcast_lake::{Attempt, Choice, Copies, Manifest, Store};
use rowcast_sql::{ErrorKind, Target, Writer};

use super::index::{Ending, Job, Monitor};
use crate::cli::{ExportFlags, FollowFlags, IndexFlags};
use crate::config::Config;
use crate::{bucket, progress};
use plan::Plan;

/// The table that has each run once.
const RUNS: &str = "temporal_histories";

pub(crate) fn run(
    flags: ExportFlags,
    mut config: Config,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let ExportFlags { to, history, from, part, finish, skip_unreadable, source } = flags;
    let in_file = |to: &String| {
        if to.contains("://") { to.clone() } else { config.path(to).display().to_string() }
    };
    let to = to.or(config.to.as_ref().map(in_file)).filter(|to| !to.is_empty());
    let to = to.context("say where to write: --to FOLDER, or --to s3://BUCKET/PREFIX")?;
    let credentials =
        bucket::credentials(source.instance_credentials || config.instance_credentials);
    let format = source.format.or(config.format()).unwrap_or_default();
    let skips = skip_unreadable || config.skip_unreadable;
    if finish {
        let store = Store::open(&to, credentials)?;
        return report::whole(&store, &publish(&store, skips)?, format, out);
    }

    // The settings may be those of an index that follows, which an export does not.
    let has_history = history || from.or(config.from).is_some() || config.history.is_some();
    (config.history, config.after_schema_change) = (has_history.then(Vec::new), None);
    (config.follow, config.resync, config.allow_partial, config.allow_gaps) = Default::default();
    config.index.clear();
    let following = FollowFlags {
        from,
        history: (history || from.is_some()).then(String::new),
        ..FollowFlags::default()
    };
    let job = Job {
        flags: &IndexFlags { source, following },
        config: &config,
        target: &Target::scratch(),
        monitor: &Monitor::default(),
        ending: &Ending::default(),
    };

    let (own, mut task) = (part.unwrap_or_default(), job.task(None)?);
    let plan = Plan::new(&job, &mut task, own)?;
    let store = Store::create(&to, credentials)?;
    let mut attempt = Attempt::begin(&store, own)?;
    let tables = if plan.is_done(&store)? {
        progress::note(&format!("{store} has this already"));
        None
    } else {
        let (mut reader, mut skipped) = (None, Vec::new());
        if !plan.is_empty() {
            let done = job.read(task)?;
            skipped = done.outcome.summary.problems;
            reader = match done.writer.map(Writer::into_reader).transpose() {
                Err(error) if error.kind() == ErrorKind::NotIndexed => None,
                reader => reader?,
            };
        }
        if !skipped.is_empty() && !skips {
            bail!(
                "nothing was written, as not all of the source can be read. --skip-unreadable leaves that out, and lists it in the manifest"
            );
        }
        let (origin, span) = plan.conclude(reader.as_mut())?;
        if let Some(reader) = &mut reader {
            progress::note(&format!("Writing to {store}"));
            tables::write(reader, &origin, span.start, &mut attempt)?;
        }
        Some(attempt.commit(origin, span, skipped)?)
    };
    match part {
        Some(part) if part != Part::WHOLE => {
            report::part(&store, part, tables.as_ref(), format, out)
        }
        _ => report::whole(&store, &publish(&store, skips)?, format, out),
    }
}

fn publish(store: &Store, skips: bool) -> anyhow::Result<Manifest> {
    Ok(rowcast_lake::finish(store, Some(&mut Runs { skips }))?)
}

/// Keeps of each run the copy that an index would.
struct Runs {
    skips: bool,
}

impl Copies for Runs {
    fn table(&self) -> &str {
        RUNS
    }

    fn column(&self) -> &str {
        "history"
    }

    fn choose(&mut self, run: &str, earlier: &[u8], later: &[u8]) -> Result<Choice, String> {
        let problem = || format!("two files claim to be run {run}, but their events differ");
        match rowcast_temporal::is_better_copy(later, earlier) {
            Some(true) => Ok(Choice::Later),
            Some(false) => Ok(Choice::Earlier),
            None if self.skips => Ok(Choice::Skip(format!("{}; the later is left out", problem()))),
            None => Err(format!(
                "{}. Remove one, or finish with --skip-unreadable to keep the first",
                problem()
            )),
        }
    }
}

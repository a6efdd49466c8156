//! `rowcast export`: indexes a part into a scratch database, which sorts it, and writes that as Parquet.

mod identity;
mod plan;
mod report;
mod tables;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};
use rowcast_engine::Part;
use rowcast_lake::{Attempt, Choice, Copies, Manifest, Store};
use rowcast_sql::{ErrorKind, Reader, Target, Writer};
use rowcast_temporal::Summary;

use super::index::{Ending, Job, Monitor, Task, given_sources};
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

    let place = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    if let Some(source) = given_sources(&source.sources, &config)
        .iter()
        .find(|it| place(to.as_ref()).starts_with(place(it)))
    {
        bail!("{to} is inside the source, {}; export to a place beside it", source.display());
    }

    // The settings may be those of an index, which follows, and keeps or deletes the past.
    (config.history, config.from, config.retention, config.after_schema_change) =
        Default::default();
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
    let attempt = plan.begin(&store)?;
    if task.decoding.decrypts() {
        store.make_private()?;
    }
    let tables = if let Some(mut attempt) = attempt {
        let mut reader =
            if plan.is_empty() { None } else { read(&job, task, skips, &mut attempt)? };
        let (origin, span) = plan.conclude(reader.as_mut())?;
        if let Some(reader) = &mut reader {
            progress::note(&format!("Writing to {store}"));
            tables::write(reader, &origin, span.start, &mut attempt)?;
        }
        Some(attempt.commit(origin, span)?)
    } else {
        progress::note(&format!("{store} has this already"));
        None
    };
    match part {
        Some(part) if part != Part::WHOLE => {
            report::part(&store, part, tables.as_ref(), format, out)
        }
        _ => report::whole(&store, &publish(&store, skips)?, format, out),
    }
}

/// The scratch database, unless the part has nothing. What is wrong with the source goes to `attempt`.
fn read(
    job: &Job<'_>,
    task: Task,
    skips: bool,
    attempt: &mut Attempt<'_>,
) -> anyhow::Result<Option<Reader>> {
    let has_keys = task.decoding.decrypts();
    let done = job.read(task).map_err(|error| {
        match error.downcast_ref().map(rowcast_cosmos::Error::kind) {
            Some(rowcast_cosmos::ErrorKind::Gap) => error
                .context("an export needs every block, and has none of `index`'s flags for gaps"),
            _ => error,
        }
    })?;
    let Summary { problems, warnings, unreadable_payloads, left_out, .. } = done.outcome.summary;
    if !skips && !problems.is_empty() {
        bail!(
            "nothing was written, as not all of the source can be read. --skip-unreadable leaves that out, and lists it in the manifest"
        );
    } else if !skips && has_keys && unreadable_payloads > 0 {
        // Unlike an index, an export cannot be decoded again.
        bail!(
            "nothing was written, as {unreadable_payloads} payloads cannot be read with these keys and definitions. `rowcast index` shows why; --skip-unreadable exports them without their values"
        );
    } else if unreadable_payloads > 0 {
        attempt.warn("some payloads have no value, as they could not be read; `error` in temporal_payloads says why".into());
    }
    if left_out > 0 {
        attempt.warn("runs that are past --retention were left out".into());
    }
    problems.into_iter().for_each(|problem| attempt.skip(problem));
    warnings.into_iter().for_each(|warning| attempt.warn(warning));
    match done.writer.map(Writer::into_reader).transpose() {
        Err(error) if error.kind() == ErrorKind::NotIndexed => Ok(None),
        reader => Ok(reader?),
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

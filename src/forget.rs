//! Deleting a workflow's runs.

use rowcast_sql::{Reader, Target};
use rowcast_temporal::Maintenance;

use crate::runner::Runner;
use crate::stored::has_histories;
use crate::{Error, ErrorKind, Progress, Remedy, Report, Settings};

pub(crate) fn no_histories(target: &Target) -> Error {
    let message = format!("{target} holds no Temporal histories");
    Error::new(ErrorKind::Database, message).with(Remedy::IndexHistories)
}

/// Deletes the runs of these workflow ids, and keeps them from being indexed again. It does so in
/// the settings' namespace, or else in all.
///
/// # Errors
/// If the database holds no histories, or fails.
pub fn forget(
    settings: &Settings,
    workflow_ids: Vec<String>,
    mut watch: impl FnMut(Progress<'_>),
) -> Result<Report, Error> {
    let target = settings.target()?;
    if !has_histories(&mut Reader::open(&target)?)? {
        return Err(no_histories(&target));
    }
    let mut settings = settings.clone();
    settings.after_schema_change = None;
    let mut runner = Runner::new(&settings, target, &mut watch);
    runner.begin("Deleting");
    runner.maintain(Maintenance::forget(settings.namespace(), workflow_ids))?;
    Ok(runner.report)
}

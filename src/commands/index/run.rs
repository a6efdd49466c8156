use anyhow::Context;
use rowcast_engine::{Engine, Error, History, Report, Source};
use rowcast_sql::Writer;

use super::Monitor;
use crate::config::Config;
use crate::progress::Progress;
use crate::render::printable;

/// One run of the engine.
pub(crate) struct Run<'a> {
    pub(crate) config: &'a Config,
    /// Without one, no progress is shown.
    pub(crate) label: Option<String>,
    pub(crate) is_strict: bool,
    pub(crate) history: Option<History>,
    pub(crate) monitor: Option<&'a Monitor>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(config: &'a Config, label: Option<String>) -> Run<'a> {
        Run { config, label, is_strict: false, history: None, monitor: None }
    }

    pub(crate) fn start(
        self,
        source: &mut impl Source<Error: Sync + 'static>,
        writer: &mut Writer,
    ) -> anyhow::Result<Report> {
        let Run { config, label, is_strict, history, monitor } = self;
        let (mut progress, stream) = (
            label.map(|label| Progress::start(printable(&label).into_owned())),
            source.stream().to_owned(),
        );
        let names_tables = matches!(history, Some(History::Of(_)));
        let engine = Engine::new().strict(is_strict).history(history).watch(|event| {
            progress.iter_mut().for_each(|progress| progress.show(event));
            monitor.iter().for_each(|monitor| monitor.observe(&stream, event));
        });
        match config
            .index
            .iter()
            .fold(engine, |engine, index| engine.index(&index.table, &index.on))
            .run(source, writer)
        {
            Err(error @ Error::Schema(rowcast_table::SchemaError::NoSuchTable { .. }))
                if names_tables =>
            {
                Err(error).context("--history")
            }
            Err(error @ Error::Schema(_)) if !config.index.is_empty() => {
                Err(error).context(config.file.display().to_string())
            }
            Err(error @ Error::Undecodable(_)) => Err(error)
                .context("--strict allows nothing in raw_entries from a store that has a layout"),
            Err(Error::Source(error)) => Err(error.into()),
            Err(Error::Sink(error)) => Err(error.into()),
            result => Ok(result?),
        }
    }
}

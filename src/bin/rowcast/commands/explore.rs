//! `rowcast explore`.

use std::io::Write;

use rowcast::{Error, Settings};
use rowcast_explorer::{Error as Problem, Explorer};

use crate::advice::explain;

pub(super) fn run(settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let (own, target) = (&settings.explore, settings.target()?);
    let for_page = |problem| explain(advise(problem).diagnostic());
    let explorer = Explorer::bind(target.clone(), own, for_page).map_err(advise)?;
    let stop = super::stop_on_signals()?.flag();
    // The link works without the file, so a read-only disk is no reason to stop.
    let redirect = if own.allow_unauthenticated { None } else { explorer.redirect_file().ok() };
    writeln!(out, "Exploring {target} at {}", explorer.link())?;
    if let Some(file) = &redirect {
        let advice = "To keep the token out of process lists, paste that link, or click";
        writeln!(out, "{advice} file://{}", file.path().display())?;
    }
    out.flush()?;
    explorer.run(&stop);
    Ok(())
}

fn advise(problem: Problem) -> Error {
    let advice = match problem {
        Problem::Database(error) => return error.into(),
        Problem::Checkpoint(error) => return error.into(),
        Problem::Serve(rowcast_serve::Error::Listen(..)) => "give another --listen",
        Problem::CsvTooLarge(_) => "use `rowcast sql --format csv`",
        _ => return Error::settings(problem),
    };
    Error::settings(format!("{problem}; {advice}"))
}

//! The drafts of layouts that rowcast 0.1.0 wrote, which do not mark their entries as guesses.

use std::collections::BTreeSet;

use rowcast_sql::{ErrorKind, Reader};
use rowcast_table::Layout;

use crate::{Error, Settings};

const HEADING: &str = "# A GUESS, from the shapes of keys and values. Bytes that fit";

/// Makes guesses of the tables of such drafts, so that their entries keep their bytes. One that the
/// settings' database has filled without those stays as it is.
pub(crate) fn mark(layouts: &mut [Layout], settings: &Settings) -> Result<(), Error> {
    let mut drafts = layouts.iter_mut().filter(|it| it.text().contains(HEADING)).peekable();
    if drafts.peek().is_some() {
        let unmarked = unmarked_tables(settings)?;
        drafts.for_each(|draft| draft.guess_by_default(|table| !unmarked.contains(table)));
    }
    Ok(())
}

fn unmarked_tables(settings: &Settings) -> Result<BTreeSet<String>, Error> {
    let mut reader = match Reader::open(&settings.target()?) {
        Err(error) if error.kind() == ErrorKind::NotIndexed => return Ok(BTreeSet::new()),
        opened => opened?,
    };
    let (tables, guesses) = (reader.tables()?, reader.guesses()?);
    let names = tables.iter().map(|table| table.name().to_owned());
    Ok(names.chain(reader.unread()?.into_keys()).filter(|name| !guesses.contains(name)).collect())
}

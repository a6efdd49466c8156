//! `rowcast layout suggest`.

use std::io::{self, Write};

use anyhow::bail;
use rowcast_cosmos::{CHAIN_STREAM, ChainState, Options, Suggester};
use rowcast_sql::{Cell, Output, Reader, Target};

use crate::cli::LayoutCommand;
use crate::config::Config;
use crate::inputs;

struct Entries(Suggester);

impl Output for Entries {
    fn columns(&mut self, _: Vec<String>) -> io::Result<()> {
        Ok(())
    }

    fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        if let [Cell::Text(store), Cell::Bytes(key), Cell::Bytes(value)] = &cells[..] {
            self.0.add(store, key, value);
        }
        Ok(())
    }
}

pub(crate) fn run(
    command: LayoutCommand,
    config: &Config,
    target: &Target,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    let LayoutCommand::Suggest { mut stores, store, proto } = command;
    stores.extend(store);
    let mut reader = Reader::open(target)?;
    let chain = reader.streams()?.remove(CHAIN_STREAM);
    let chain = chain.map(|stream| ChainState::from_checkpoint(&stream.checkpoint)).transpose()?;
    let mut options = Options::default();
    options.descriptors = inputs::all_descriptors(&config.protos(&proto.proto))?;

    let quoted: Vec<String> =
        stores.iter().map(|store| format!("'{}'", store.trim().replace('\'', "''"))).collect();
    let only = if stores.is_empty() {
        String::new()
    } else {
        format!("where store in ({})", quoted.join(", "))
    };
    let mut entries = Entries(Suggester::new());
    reader.query(&format!("select store, coalesce(_long_key, key) as whole_key, value from raw_entries {only} order by store, key"), &mut entries)?;
    if entries.0.is_empty() {
        bail!(
            "raw_entries has nothing{}; `rowcast status` counts it by store",
            if stores.is_empty() { "" } else { " of that store" }
        );
    }
    Ok(out.write_all(entries.0.draft(chain.as_ref(), &options)?.as_bytes())?)
}

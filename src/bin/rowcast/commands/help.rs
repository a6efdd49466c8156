//! `rowcast completions` and `rowcast man`, from the declarations of the flags.

use std::io::{self, Write};
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use rowcast::Error;

use crate::cli::Cli;

pub(super) fn completions(shell: Shell, out: &mut dyn Write) -> io::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rowcast", &mut script);
    out.write_all(&script)
}

pub(super) fn man_pages(folder: &Path) -> Result<(), Error> {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map_err(Error::within(format!("cannot write to {}", folder.display())))
}

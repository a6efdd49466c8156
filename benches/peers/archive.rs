//! Indexing a provider's archive, beside unpacking it with the usual tools and indexing the folder.

use std::path::Path;
use std::process::Command;

use rowcast_testkit::TestDb;
use rowcast_testkit::chain::Chain;
use tempfile::TempDir;

use crate::Settings;
use crate::inputs::Input;
use crate::measure::{Costs, Ratio, output, seconds, timed};

fn pipeline(script: &str, paths: [&Path; 2]) {
    output(Command::new("bash").args(["-o", "pipefail", "-c", script, "bash"]).args(paths));
}

pub(crate) fn run(settings: &Settings) {
    let database = Input::database(Chain::mixed(settings.entries));
    // It has nothing that rowcast could leave packed, so both sides write the same files.
    let packed = Input::kept(&format!("archive-{}", settings.entries), |folder| {
        let paths = [&*database.path, &folder.join("node.tar.lz4")];
        pipeline(r#"tar -cf - -C "$1" application.db | lz4 -q > "$2""#, paths);
        database.app_hash.clone()
    });
    let archive = Input { path: packed.path.join("node.tar.lz4"), ..packed };

    let mut costs = Costs::default();
    for _ in 0..settings.runs {
        let (ours, theirs) = (TestDb::sqlite(), TestDb::sqlite());
        let ours = timed(|| _ = output(&mut archive.index(&ours)));
        let theirs = timed(|| {
            let folder = TempDir::new().unwrap();
            pipeline(r#"lz4 -dc "$1" | tar -xf - -C "$2""#, [&archive.path, folder.path()]);
            let unpacked = Input { path: folder.path().into(), app_hash: archive.app_hash.clone() };
            output(&mut unpacked.index(&theirs));
        });
        costs.add(ours, theirs);
    }
    costs.print("A `.tar.lz4` into SQLite", "`lz4` and `tar`, then `index`", seconds, Ratio::Time);
}

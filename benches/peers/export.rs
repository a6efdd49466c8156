//! An export by two workers, against the same by one. Each worker is pinned to a core.

use std::path::Path;
use std::process::Command;

use rowcast_testkit::chain::Chain;

use crate::Settings;
use crate::inputs::{Input, repository};
use crate::measure::{output, rowcast, seconds, timed, watched};
use crate::payloads::KEYRING;

pub(crate) fn run(settings: &Settings) {
    println!("\n| Export | One worker | Two workers | Speed-up |\n|---|---|---|---|");
    let sources = [
        ("`application.db`", Input::database(Chain::mixed(settings.entries)), "bank_balances"),
        (
            "History files",
            crate::histories::generated("binary", settings.entries / 500),
            "temporal_events",
        ),
    ];
    for (name, input, table) in sources {
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..settings.runs {
            let digests = [1, 2].map(|workers| {
                let folder = tempfile::tempdir().unwrap();
                runs[workers - 1].push(export(&input.path, folder.path(), workers));
                digest(&folder.path().join(table))
            });
            assert_eq!(digests[0], digests[1]);
        }
        let [one, two] = runs.map(|mut runs| {
            runs.sort_by(|a, b| a.0.total_cmp(&b.0));
            (runs[runs.len() / 2].0, runs.iter().map(|(_, peak)| *peak).max().unwrap())
        });
        let [alone, together] =
            [one, two].map(|(time, peak)| format!("{}, {peak} MiB", seconds(time)));
        println!("| {name} | {alone} | {together} | {:.2}x |", one.0 / two.0);
    }
}

/// The seconds until the manifest is there, and the most MiB that any process took.
fn export(source: &Path, to: &Path, workers: usize) -> (f64, u64) {
    let pinned = |core: usize| {
        let mut command = Command::new("taskset");
        command.args(["-c", &core.to_string()]).arg(rowcast().get_program());
        command.args(["export", "--keyring"]).arg(repository(KEYRING)).arg("--to").arg(to);
        command
    };
    let work = |core: usize| {
        watched(pinned(core).arg(source).args(["--part", &format!("{core}/{workers}")])).1
    };
    let mut peaks = Vec::new();
    let time = timed(|| {
        std::thread::scope(|scope| {
            let running: Vec<_> =
                (0..workers).map(|core| scope.spawn(move || work(core))).collect();
            peaks.extend(running.into_iter().map(|worker| worker.join().unwrap()));
        });
        peaks.extend((workers > 1).then(|| watched(pinned(0).arg("--finish")).1));
    });
    (time, peaks.into_iter().max().unwrap())
}

fn digest(table: &Path) -> String {
    let sql = format!("SELECT count(*), sum(hash(t)) FROM '{}/*.parquet' AS t", table.display());
    output(Command::new("duckdb").args(["-no-init", "-csv", "-c", &sql]))
}

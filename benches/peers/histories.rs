//! Temporal's history files to decoded rows.

use std::path::Path;
use std::process::Command;

use rowcast_engine::{Discard, Engine};
use rowcast_payload::{Codecs, Renderer};
use rowcast_temporal::{HistoryFiles, Options};
use rowcast_testkit::TestDb;
use serde_json::Value;

use crate::Settings;
use crate::inputs::{Input, repository};
use crate::measure::{Costs, Ratio, numbers, output, rate, rowcast, timed};
use crate::payloads::{KEYRING, keyring};

fn python(action: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg(repository("interop/temporal/python/bench.py")).arg(action);
    command
}

fn python_reads(folder: &Path) -> Command {
    let mut command = python("read");
    command.arg(repository(KEYRING)).arg(folder);
    command
}

pub(crate) fn generated(form: &str, count: u64) -> Input {
    Input::kept(&format!("histories-{form}-{count}"), |folder| {
        output(
            python("write")
                .arg(repository("examples/histories"))
                .arg(folder)
                .args([form, &count.to_string()]),
        )
    })
}

pub(crate) fn run(settings: &Settings) {
    for (form, count) in [("JSON", settings.entries / 2500), ("binary", settings.entries / 500)] {
        let (folder, mut costs) = (generated(form, count).path, Costs::default());
        for _ in 0..settings.runs {
            let mut options = Options::default();
            options.renderer = Renderer::new(Codecs::new().decrypt(keyring()));
            let mut files = HistoryFiles::new(vec![folder.clone()], None, options);
            let ours = timed(|| drop(Engine::new().run(&mut files, &mut Discard).unwrap()));
            let [theirs, events, _] = numbers(&mut python_reads(&folder));
            assert_eq!(files.take_summary().events as f64, events);
            costs.add(ours / events, theirs / events);
        }
        assert!(own_values(&folder) == sorted(output(python_reads(&folder).arg("show")).lines()));
        costs.print(&format!("Histories in {form}, events"), "the Python SDK", rate, Ratio::Speed);
    }
}

fn own_values(folder: &Path) -> Vec<String> {
    let db = TestDb::sqlite();
    output(
        rowcast()
            .args(["index", "--db", &db.address, "--keyring"])
            .arg(repository(KEYRING))
            .arg(folder),
    );
    sorted(
        output(Command::new("sqlite3").args([&db.address, "SELECT value FROM temporal_payloads"]))
            .lines(),
    )
}

fn sorted<'a>(documents: impl Iterator<Item = &'a str>) -> Vec<String> {
    let canonical = |text| {
        let mut value: Value = serde_json::from_str(text).unwrap();
        value.sort_all_objects();
        value.to_string()
    };
    let mut all: Vec<String> = documents.map(canonical).collect();
    all.sort();
    all
}

//! A genesis export into SQLite, against `jq` extracting its balances alone.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::Command;

use rowcast_testkit::TestDb;
use rowcast_testkit::genesis::Export;

use crate::Settings;
use crate::inputs::Input;
use crate::measure::{Costs, Ratio, output, rowcast, seconds, timed, watched};

const BALANCES: &str =
    ".app_state.bank.balances[] | .address as $a | .coins[] | [$a, .denom, .amount] | @tsv";

pub(crate) fn run(settings: &Settings) {
    // The default gives 2 GB, which jq holds whole.
    let export = Export { holders: settings.entries * 2 / 3, is_shuffled: false };
    let input = Input::kept(&format!("genesis-{}", export.holders), |folder| {
        let mut file = BufWriter::new(File::create(folder.join("export.json")).unwrap());
        export.write(&mut file).and_then(|()| file.flush()).map(|()| String::new()).unwrap()
    });
    let file = input.path.join("export.json");
    let size = file.metadata().unwrap().len();

    let (mut whole, mut bank, mut peak) = (Costs::default(), Costs::default(), 0);
    for _ in 0..settings.runs {
        let extracted = tempfile::NamedTempFile::new().unwrap();
        let mut jq = Command::new("jq");
        jq.args(["-r", BALANCES]).arg(&file).stdout(extracted.reopen().unwrap());
        let theirs = timed(|| assert!(jq.status().unwrap().success()));
        let lines = BufReader::new(extracted.as_file()).lines();
        let amounts =
            lines.map(|line| line.unwrap().rsplit('\t').next().unwrap().parse::<u128>().unwrap());
        let (count, sum) =
            amounts.fold((0_u64, 0), |(count, sum), amount| (count + 1, sum + amount));

        for (costs, flags) in [(&mut whole, &[][..]), (&mut bank, &["--only", "bank"])] {
            let db = TestDb::sqlite();
            let (ours, memory) =
                watched(rowcast().arg("index").arg(&file).args(["--db", &db.address]).args(flags));
            costs.add(ours, theirs);
            peak = peak.max(memory);
            let sql = "select count(*), sum(amount) from bank_balances";
            let indexed =
                output(rowcast().args(["sql", "--format", "csv", "--db", &db.address, sql]));
            assert_eq!(indexed.lines().last(), Some(&*format!("{count},{sum}")));
        }
    }
    let work =
        format!("A genesis export of {:.2} GB into SQLite, in {peak} MiB", size as f64 / 1e9);
    let peer = "`jq`, the balances alone";
    whole.print(&work, peer, seconds, Ratio::Speed);
    bank.print("The same, with `--only bank`", peer, seconds, Ratio::Speed);
}

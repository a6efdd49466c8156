//! Running things, timing them, and printing a comparison.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Which way round a comparison is given.
#[derive(Clone, Copy)]
pub(crate) enum Ratio {
    Speed,
    Time,
}

/// The costs of one piece of work, such as its seconds, run by run.
#[derive(Default)]
pub(crate) struct Costs {
    ours: Vec<f64>,
    theirs: Vec<f64>,
}

impl Costs {
    pub(crate) fn add(&mut self, ours: f64, theirs: f64) {
        self.ours.push(ours);
        self.theirs.push(theirs);
    }

    /// Prints a line of the table, with each median as `show` gives it.
    pub(crate) fn print(mut self, work: &str, peer: &str, show: fn(f64) -> String, ratio: Ratio) {
        let all =
            |costs: &[f64]| costs.iter().map(|cost| show(*cost)).collect::<Vec<_>>().join(", ");
        eprintln!("{work}: {} against {}", all(&self.ours), all(&self.theirs));
        let [ours, theirs] = [&mut self.ours, &mut self.theirs].map(|costs| {
            costs.sort_by(f64::total_cmp);
            costs[costs.len() / 2]
        });
        let ratio = match ratio {
            Ratio::Speed => format!("{:.1}x the speed", theirs / ours),
            Ratio::Time => format!("{:.2}x the time", ours / theirs),
        };
        println!("| {work} | {} | {peer} | {} | {ratio} |", show(ours), show(theirs));
    }
}

pub(crate) fn seconds(cost: f64) -> String {
    match cost {
        ..1e-3 => format!("{:.1} µs", cost * 1e6),
        ..1.0 => format!("{:.2} ms", cost * 1e3),
        _ => format!("{cost:.1} s"),
    }
}

/// Of the seconds for one item.
pub(crate) fn rate(cost: f64) -> String {
    format!("{:.1}k/s", 1e-3 / cost)
}

pub(crate) fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The seconds that all threads of this process spend on `work`.
pub(crate) fn cpu_timed(work: impl FnOnce()) -> f64 {
    let now = || {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
    };
    let started = now();
    work();
    now() - started
}

pub(crate) fn rowcast() -> Command {
    Command::new(env!("CARGO_BIN_EXE_rowcast"))
}

pub(crate) fn peer(name: &str) -> Command {
    let folder = std::env::var_os("ROWCAST_BENCH_PEERS").expect("run this as scripts/bench");
    Command::new(Path::new(&folder).join(name))
}

pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn numbers<const N: usize>(command: &mut Command) -> [f64; N] {
    let numbers: Vec<f64> =
        output(command).split_whitespace().map(|word| word.parse().unwrap()).collect();
    numbers.try_into().unwrap()
}

/// Its seconds, and the peak of its resident memory in MiB.
pub(crate) fn watched(command: &mut Command) -> (f64, u64) {
    let (started, mut peak) = (Instant::now(), 0);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        // The kernel keeps the peak itself, so polling can miss only the last few milliseconds.
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.map_or(peak, |line| line.trim().trim_end_matches(" kB").parse().unwrap());
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(child.wait().unwrap().success() && peak > 0, "{:?} failed", command.get_program());
    (started.elapsed().as_secs_f64(), peak / 1024)
}

//! rowcast beside its peers, on the same generated data. Run it as `scripts/bench`, on Linux.
//!
//! Each comparison checks that both sides gave the same result. `docs/performance.md` has the method.

mod archive;
mod blocks;
mod export;
mod genesis;
mod histories;
mod inputs;
mod loads;
mod measure;
mod payloads;
mod postgres;
mod reading;
mod server;
mod transactions;

use clap::Parser;

/// The binary's own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Part = fn(&Settings);

const PARTS: [(&str, Part); 14] = [
    ("postgres", loads::postgres),
    ("sqlite", loads::sqlite),
    ("blocks", blocks::run),
    ("trees", reading::trees),
    ("pebble", reading::pebble),
    ("snapshot", reading::snapshot),
    ("genesis", genesis::run),
    ("archive", archive::run),
    ("histories", histories::run),
    ("payloads", payloads::run),
    ("server", server::run),
    ("transactions", transactions::run),
    ("memory", loads::memory),
    ("export", export::run),
];

#[derive(Parser)]
struct Settings {
    /// The parts to run [default: all]
    #[arg(value_parser = PARTS.map(|(name, _)| name))]
    parts: Vec<String>,
    /// The entries of a loaded state; the other sizes follow from it
    #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u64).range(50_000..))]
    entries: u64,
    /// How often each side runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Cargo passes this, unless it only runs every target as a test.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let settings = Settings::parse();
    println!("| Work | rowcast | Peer | Its figure | Ratio |\n|---|---|---|---|---|");
    for (name, run) in PARTS {
        if settings.parts.is_empty() || settings.parts.iter().any(|part| part == name) {
            run(&settings);
        }
    }
}

//! libFuzzer on the target that `ROWCAST_FUZZ_TARGET` names, after writing its seeds to the folder
//! `ROWCAST_FUZZ_SEEDS`. Without a target, it lists them.

#![no_main]

#[path = "../tests/fuzz/targets/mod.rs"]
mod targets;

use std::sync::LazyLock;
use std::{env, fs, process};

use targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("ROWCAST_FUZZ_TARGET").ok();
    TARGETS.iter().find(|target| Some(target.name) == name.as_deref()).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(name.is_some().into())
    })
});

fn write_seeds() {
    let seeds = (TARGET.seeds)();
    if let Ok(folder) = env::var("ROWCAST_FUZZ_SEEDS") {
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(format!("{folder}/seed-{number}"), seed).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});

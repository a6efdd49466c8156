//! Each target on its seeds, on the same mutations of those in every run, and on the kept inputs.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use crate::targets::{TARGETS, Target};
use rowcast_testkit::Random;

fn mutate(input: &mut Vec<u8>, random: &mut Random) {
    const EDGES: [&[u8]; 7] =
        [b"\0", b"\x01", b"\x7f", b"\x80", b"\xff", b"\xff\xff\xff\xff\x0f", &[0xff; 9]];
    let start = random.below(input.len() as u64 + 1) as usize;
    let end = input.len().min(start + 1 + random.below(12) as usize);
    let edge = EDGES[random.below(EDGES.len() as u64) as usize];
    match random.below(6) {
        0 => drop(input.drain(start..end)),
        1 => drop(input.splice(start..start, input[start..end].to_vec())),
        2 | 3 => input[start..].iter_mut().zip(edge).for_each(|(byte, new)| *byte = *new),
        _ => input[start..].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.below(8)),
    }
}

fn run(target: &Target, input: &[u8]) -> bool {
    catch_unwind(|| (target.run)(input))
        .unwrap_or_else(|_| panic!("{} fails on b\"{}\"", target.name, input.escape_ascii()))
}

#[test]
fn seeds_are_accepted_and_their_mutations_break_nothing() {
    let mut refused = Vec::new();
    for target in &TARGETS {
        let (seeds, mut random) = ((target.seeds)(), Random(1));
        let numbers = (0..seeds.len()).filter(|number| !run(target, &seeds[*number]));
        refused.extend(numbers.map(|number| (target.name, number)));
        // A source of blocks compiles every built-in layout.
        let has_blocks = ["stream-files", "spool", "block-store"].contains(&target.name);
        let rounds = if has_blocks { 12 } else { 100 };
        for mut input in seeds.into_iter().cycle().take(rounds) {
            (0..=random.below(3)).for_each(|_| mutate(&mut input, &mut random));
            run(target, &input);
        }
    }
    assert_eq!(refused, []);
}

#[test]
fn inputs_that_once_failed_no_longer_do() {
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("kept"))
        .unwrap()
        .map(Result::unwrap)
    {
        let target = TARGETS.iter().find(|target| folder.file_name() == target.name).unwrap();
        for file in fs::read_dir(folder.path()).unwrap() {
            run(target, &fs::read(file.unwrap().path()).unwrap());
        }
    }
}

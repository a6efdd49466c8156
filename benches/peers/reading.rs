//! Reading, verifying and decoding a state, with the rows discarded.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};

use rowcast_cosmos::{NodeSource, Options};
use rowcast_engine::{Discard, Engine};
use rowcast_proto::wire::{self, Wire};
use rowcast_testkit::chain::Chain;
use rustix::fs::Advice;
use sha2::{Digest, Sha256};

use crate::Settings;
use crate::inputs::{HEIGHT, Input};
use crate::measure::{Costs, Ratio, cpu_timed, numbers, peer, seconds, timed};

/// Returns the number of entries.
fn read(input: &Input) -> u64 {
    let mut options = Options::default();
    options.app_hash = Some(input.app_hash.parse().unwrap());
    let report = Engine::new()
        .run(&mut NodeSource::open(&input.path, options).unwrap(), &mut Discard)
        .unwrap();
    assert!(report.failures.is_empty());
    report.stores.values().map(|counts| counts.decoded + counts.skipped + counts.raw).sum()
}

pub(crate) fn trees(settings: &Settings) {
    let input = Input::database(Chain::mixed(settings.entries));
    let costs = beside_one_iteration(settings, &input, "goleveldb");
    costs.print("Pruned `application.db`, cold", "goleveldb iterating once", seconds, Ratio::Time);
}

pub(crate) fn pebble(settings: &Settings) {
    let input = Input::database_of("pebble", Chain::mixed(settings.entries));
    let costs = beside_one_iteration(settings, &input, "pebble");
    let work = "Pruned `application.db` on Pebble, cold";
    costs.print(work, "Pebble iterating once", seconds, Ratio::Time);
}

/// `backend` is the peer that wrote the database.
fn beside_one_iteration(settings: &Settings, input: &Input, backend: &str) -> Costs {
    let folder = input.path.join("application.db");
    let cold = |work: &mut dyn FnMut()| {
        for file in fs::read_dir(&folder).unwrap() {
            let file = File::open(file.unwrap().path()).unwrap();
            rustix::fs::fadvise(file, 0, None, Advice::DontNeed).unwrap();
        }
        timed(work)
    };
    let (mut costs, mut entries, mut leaves) = (Costs::default(), 0, 0.0);
    for _ in 0..settings.runs {
        let ours = cold(&mut || entries = read(input));
        costs
            .add(ours, cold(&mut || [_, leaves] = numbers(peer(backend).arg("scan").arg(&folder))));
        assert_eq!(entries as f64, leaves);
    }
    costs
}

pub(crate) fn snapshot(settings: &Settings) {
    let (input, mut costs) = (Input::snapshot(Chain::mixed(settings.entries)), Costs::default());
    for _ in 0..settings.runs {
        let ours = cpu_timed(|| _ = read(&input));
        costs.add(ours, cpu_timed(|| assert_eq!(inflate_and_hash(&input), input.app_hash)));
    }
    costs.print("Snapshot, CPU time", "inflating and hashing it", seconds, Ratio::Time);
}

fn put_varint(out: &mut Vec<u8>, number: u64) {
    prost::encoding::encode_varint(number, out);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The least that verifying a snapshot takes, with the same libraries. Returns the app hash.
fn inflate_and_hash(input: &Input) -> String {
    let chunks =
        (0..).map_while(|chunk| File::open(input.path.join(format!("{HEIGHT}/3/{chunk}"))).ok());
    let whole = chunks.fold(Box::new(io::empty()) as Box<dyn Read>, |before, chunk| {
        Box::new(before.chain(chunk))
    });
    let mut inflated = flate2::bufread::ZlibDecoder::new(BufReader::with_capacity(1 << 17, whole));
    let (mut window, mut filled, mut text) = (vec![0; 1 << 18], 0, Vec::new());
    // Each store's root is left on the stack.
    let (mut stores, mut stack) = (Vec::new(), Vec::<([u8; 32], u64)>::new());
    while let length @ 1.. = inflated.read(&mut window[filled..]).unwrap() {
        let (mut rest, mut next) = (&window[..filled + length], &window[..filled + length]);
        while let Some(item) = wire::take_delimited(&mut next) {
            rest = next;
            let body = wire::take_delimited(&mut &item[1..]).unwrap();
            let (mut bytes, mut numbers) = ([&[][..]; 5], [0; 5]);
            for field in wire::fields(body) {
                match field.unwrap() {
                    (field, Wire::Bytes(value)) => bytes[field as usize] = value,
                    (field, Wire::Varint(value)) => numbers[field as usize] = value,
                    _ => unreachable!(),
                }
            }
            if item[0] >> 3 == 1 {
                stores.push(bytes[1].to_vec());
                continue;
            }
            let children = (numbers[4] > 0).then(|| [stack.pop().unwrap(), stack.pop().unwrap()]);
            let size = children.map_or(1, |[right, left]| left.1 + right.1);
            text.clear();
            for number in [numbers[4], size, numbers[3]] {
                put_varint(&mut text, 2 * number);
            }
            if let Some([right, left]) = children {
                put_bytes(&mut text, &left.0);
                put_bytes(&mut text, &right.0);
            } else {
                put_bytes(&mut text, bytes[1]);
                put_bytes(&mut text, &Sha256::digest(bytes[2]));
            }
            stack.push((Sha256::digest(&text).into(), size));
        }
        let unused = filled + length - rest.len()..filled + length;
        filled = unused.len();
        window.copy_within(unused, 0);
    }
    let roots = stores
        .into_iter()
        .zip(stack)
        .map(|(name, (root, _))| (String::from_utf8(name).unwrap(), root));
    rowcast_testkit::app_hash(&roots.collect::<Vec<_>>())
}

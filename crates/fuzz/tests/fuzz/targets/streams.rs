//! The SDK's streaming files and the plugin's spool, through the built-in modules to rows.

use std::fs::File;
use std::time::SystemTime;

use rowcast_cosmos::{NodeSource, Options};
use rowcast_testkit::chain::{Chain, PREFIX};
use rowcast_testkit::ledger::{Form, Ledger};

use super::rows::Rows;
use super::{Scratch, Target, join, split};

fn ledger() -> Ledger {
    Ledger::generated(Chain { holders: 1, accounts: 1 }, 3, 1)
}

fn follow(scratch: &Scratch) -> bool {
    let mut options = Options::default();
    options.bech32_prefix = Some(PREFIX.to_owned());
    (options.gap_policy.allow_gaps, options.gap_policy.allow_partial) = (true, true);
    let source = NodeSource::open_stream(&scratch.path(), &[], options);
    source.ok().and_then(|mut source| Rows::of(&mut source)).is_some()
}

/// Each part is a file, after a byte that chooses its height and ending. An odd mode adds sizes.
pub(crate) const FILES: Target = Target { name: "stream-files", run: files, seeds: files_seeds };

const ENDINGS: [&str; 6] = ["meta", "data", "begin", "tx-0", "tx-1", "end"];

fn file_name(choice: u8) -> String {
    format!("block-{}-{}", 1 + choice / 6 % 4, ENDINGS[usize::from(choice % 6)])
}

fn files(input: &[u8]) -> bool {
    let ((mode, parts), scratch) = (split(input), Scratch::new());
    for (choice, body) in parts.iter().filter_map(|part| part.split_first()) {
        let size = (body.len() as u64).to_be_bytes();
        let path =
            scratch.write(&file_name(*choice), [&size[..8 * usize::from(mode % 2)], body].concat());
        // The reader waits for a new file to be left alone.
        let file = File::options().write(true).open(path);
        file.and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH)).unwrap();
    }
    follow(&scratch)
}

fn files_seeds() -> Vec<Vec<u8>> {
    let ledger = ledger();
    let seed = |form: Form, heights: [u64; 2]| {
        let is_sized = matches!(form, Form::Sized(_));
        let files = heights.into_iter().flat_map(|height| ledger.files(form, height));
        let parts = files.map(|(name, bytes)| {
            let choice = (0..24).find(|choice| file_name(*choice) == name).unwrap();
            [&[choice], &bytes[8 * usize::from(is_sized)..]].concat()
        });
        join(is_sized.into(), &parts.collect::<Vec<_>>())
    };
    let mut seeds =
        Vec::from([Form::Sized(1), Form::Varint, Form::Early].map(|form| seed(form, [2, 3])));
    seeds.push(seed(Form::Sized(1), [1, 2]));
    seeds
}

/// The two requests of each block from height 1. In an odd mode each part is a whole file but for
/// its checksum.
pub(crate) const SPOOL: Target = Target { name: "spool", run: spool, seeds: spool_seeds };

fn spool_body(requests: &[&[u8]]) -> Vec<u8> {
    let framed = requests
        .iter()
        .flat_map(|request| [&(request.len() as u64).to_be_bytes(), *request].concat());
    b"rowcast spool 1\n".iter().copied().chain(framed).collect()
}

fn spool(input: &[u8]) -> bool {
    let ((mode, parts), scratch) = (split(input), Scratch::new());
    let bodies: Vec<Vec<u8>> = match mode % 2 {
        0 => parts.chunks(2).map(spool_body).collect(),
        _ => parts.iter().map(|part| part.to_vec()).collect(),
    };
    for (height, body) in (1..=3).zip(bodies) {
        let sum = crc32c::crc32c(&body).to_be_bytes();
        scratch.write(&format!("block-{height}.spool"), [&body[..], &sum].concat());
    }
    follow(&scratch)
}

fn spool_seeds() -> Vec<Vec<u8>> {
    let ledger = ledger();
    let [first, second] = [1, 2].map(|height| ledger.calls(height));
    let whole = spool_body(&[&first[0], &first[1]]);
    vec![join(0, &[first, second].concat()), join(1, &[whole])]
}

//! Catching up on streamed blocks, in PostgreSQL. Each run takes the next blocks of one chain.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use rowcast_testkit::chain::{Chain, PREFIX, balance_entry, bech32};
use rowcast_testkit::proto::{Message, delimited};
use rowcast_testkit::{Random, TestDb};
use tempfile::TempDir;

use crate::Settings;
use crate::inputs::{HEIGHT, Input};
use crate::measure::{Costs, Ratio, output, rate, rowcast, seconds, timed};
use crate::postgres::{self, digest, psql, sdk_pattern, settle};

const CHANGES: u64 = 1000;
const BLOCKS_PER_RUN: usize = 200;
/// The SDK's pattern gets so many in each run.
const SAMPLE: usize = 10;
const BLOCKS_PER_BARE_COMMIT: usize = 100;

/// New amounts, or deletions, by holder and denom.
type Block = BTreeMap<(u64, &'static str), Option<u64>>;

/// A height, and the new amount.
type Write = (u64, Option<u64>);

struct Blocks {
    chain: Chain,
    blocks: Vec<Block>,
    files: TempDir,
}

impl Blocks {
    /// Of the changes to the first `holders`, eight in ten are updates, one inserts and one deletes.
    fn new(chain: Chain, holders: u64, count: usize) -> Blocks {
        let (mut random, files) = (Random(holders), tempfile::tempdir().unwrap());
        let mut block = || {
            let mut block = Block::new();
            while (block.len() as u64) < CHANGES {
                let (holder, kind, amount) =
                    (random.below(holders), random.below(10), 1 + random.below(1 << 40));
                block.insert(
                    (holder, if kind == 0 { "unew" } else { "usample" }),
                    (kind != 1).then_some(amount),
                );
            }
            block
        };
        let blocks: Vec<Block> = (0..count).map(|_| block()).collect();
        for (height, block) in (HEIGHT + 1..).zip(&blocks) {
            let pairs = block.iter().flat_map(|(&(holder, denom), amount)| {
                let (key, value) =
                    balance_entry(&chain.address(holder), denom, amount.unwrap_or(0));
                let pair = Message::new()
                    .bytes(1, "bank")
                    .number(2, amount.is_none().into())
                    .bytes(3, key);
                delimited(&if amount.is_some() { pair.bytes(4, value) } else { pair }.0)
            });
            let pairs: Vec<u8> = pairs.collect();
            let file = files.path().join(format!("block-{height}-data"));
            fs::write(file, [&(pairs.len() as u64).to_be_bytes(), &pairs[..]].concat()).unwrap();
        }
        Blocks { chain, blocks, files }
    }

    fn base(&self, flags: &[&str]) -> TestDb {
        let db = postgres::new();
        output(Input::snapshot(self.chain).index(&db).args(flags));
        db
    }

    /// Returns the seconds.
    fn catch_up(&self, db: &TestDb, blocks: &Range<usize>) -> f64 {
        let mut command = rowcast();
        command.args([
            "index",
            "--db",
            &db.address,
            "--height",
            &(HEIGHT + blocks.end as u64).to_string(),
        ]);
        settle(db);
        timed(|| drop(output(command.arg(self.files.path()))))
    }

    fn key(&self, (holder, denom): (u64, &str)) -> String {
        format!("{}\t{denom}", bech32(PREFIX, &self.chain.address(holder)))
    }

    fn for_the_sdk_pattern(&self, blocks: Range<usize>) -> String {
        let line = |(key, amount): (&(u64, &str), &Option<u64>)| match amount {
            Some(amount) => format!("set\tbank_balances\t{}\t{amount}\n", self.key(*key)),
            None => format!("delete\tbank_balances\t{}\n", self.key(*key)),
        };
        self.blocks[blocks]
            .iter()
            .map(|block| block.iter().map(line).collect::<String>() + "\n")
            .collect()
    }

    /// The rows come folded and sorted, with their versions worked out, and without a look at what is stored.
    fn as_bare_sql(&self, blocks: Range<usize>, has_history: bool) -> String {
        let mut script = String::new();
        for first in blocks.step_by(BLOCKS_PER_BARE_COMMIT) {
            let mut changes: BTreeMap<String, Vec<Write>> = BTreeMap::new();
            for (height, block) in
                (HEIGHT + 1..).zip(&self.blocks).skip(first).take(BLOCKS_PER_BARE_COMMIT)
            {
                block.iter().for_each(|(key, amount)| {
                    changes.entry(self.key(*key)).or_default().push((height, *amount))
                });
            }
            let given = |value: fn(&[Write]) -> Option<u64>| {
                let rows: Vec<String> = changes
                    .iter()
                    .filter_map(|(key, all)| Some(format!("{key}\t{}", value(all)?)))
                    .collect();
                let array = |at| {
                    rows.iter()
                        .map(|row| row.split('\t').nth(at).unwrap())
                        .collect::<Vec<_>>()
                        .join(",")
                };
                format!(
                    "unnest('{{{}}}'::text[], '{{{}}}'::text[], '{{{}}}'::int8[]) AS g(address, denom, n)",
                    array(0),
                    array(1),
                    array(2)
                )
            };
            let same_key = "t.address = g.address AND t.denom = g.denom";
            script += &format!(
                "BEGIN;\nDELETE FROM bank_balances t USING {} WHERE {same_key};\nINSERT INTO bank_balances SELECT * FROM {} ON CONFLICT (address, denom) DO UPDATE SET amount = excluded.amount;\n",
                given(|all| all[all.len() - 1].1.is_none().then_some(0)),
                given(|all| all[all.len() - 1].1)
            );
            if has_history {
                script += &format!(
                    "UPDATE bank_balances_history t SET _to = n FROM {} WHERE {same_key} AND _to IS NULL;\nCOPY bank_balances_history FROM STDIN;\n",
                    given(|all| Some(all[0].0))
                );
                for (key, all) in &changes {
                    let ends =
                        all.iter().skip(1).map(|next| next.0.to_string()).chain(["\\N".to_owned()]);
                    script.extend(all.iter().zip(ends).filter_map(|((from, amount), to)| {
                        Some(format!("{key}\t{from}\t{}\t{to}\n", (*amount)?))
                    }));
                }
                script += "\\.\n";
            }
            script += "COMMIT;\n";
        }
        script
    }
}

pub(crate) fn run(settings: &Settings) {
    let chain = Chain { holders: settings.entries * 4 / 25, accounts: 1000 };
    let runs: Vec<Range<usize>> = (0..settings.runs as usize)
        .map(|run| run * BLOCKS_PER_RUN..(run + 1) * BLOCKS_PER_RUN)
        .collect();
    let (all, scratch) = (
        Blocks::new(chain, chain.holders, runs.len() * BLOCKS_PER_RUN),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let (patterned, mut against_pattern) = (all.base(&[]), Costs::default());
    for (work, flags) in [("Catching up", &[][..]), ("Catching up with history", &["--history"])] {
        let (ours, bare, mut against_bare) = (all.base(flags), all.base(flags), Costs::default());
        for (run, blocks) in runs.iter().enumerate() {
            let own_time = all.catch_up(&ours, blocks);
            fs::write(&scratch, all.as_bare_sql(blocks.clone(), !flags.is_empty())).unwrap();
            settle(&bare);
            let mut script = psql(
                &bare,
                &[
                    "SET jit = off; SET enable_seqscan = off; SET enable_mergejoin = off; SET enable_hashjoin = off",
                ],
            );
            against_bare
                .add(own_time, timed(|| drop(output(script.arg("-f").arg(scratch.path())))));
            if flags.is_empty() {
                fs::write(&scratch, all.for_the_sdk_pattern(run * SAMPLE..(run + 1) * SAMPLE))
                    .unwrap();
                let per_change =
                    |seconds: f64, blocks: usize| seconds / (blocks as u64 * CHANGES) as f64;
                against_pattern.add(
                    per_change(own_time, BLOCKS_PER_RUN),
                    per_change(sdk_pattern(&patterned, scratch.path()), SAMPLE),
                );
            }
        }
        assert_eq!(digest(&ours, "bank_balances"), digest(&bare, "bank_balances"));
        if !flags.is_empty() {
            assert_eq!(
                digest(&ours, "bank_balances_history"),
                digest(&bare, "bank_balances_history")
            );
            let then = format!("bank_balances_at({})", HEIGHT + (runs.len() * SAMPLE) as u64);
            assert_eq!(digest(&ours, &then), digest(&patterned, "bank_balances"));
        }
        against_bare.print(work, "bare SQL", seconds, Ratio::Time);
    }
    against_pattern.print("Catching up, rows", "the SDK indexer's pattern", rate, Ratio::Speed);
    as_history_grows(chain);
}

/// The same few rows change in every block, so each gathers hundreds of versions.
fn as_history_grows(chain: Chain) {
    let (hot, mut costs) = (Blocks::new(chain, 2 * CHANGES, 6 * BLOCKS_PER_RUN), Costs::default());
    let (young, old) = (hot.base(&["--history"]), hot.base(&["--history"]));
    hot.catch_up(&old, &(0..3 * BLOCKS_PER_RUN));
    let time =
        |db, run: usize| hot.catch_up(db, &(run * BLOCKS_PER_RUN..(run + 1) * BLOCKS_PER_RUN));
    (0..3).for_each(|run| costs.add(time(&old, run + 3), time(&young, run)));
    costs.print(
        "Busy rows with history, blocks 601 to 1,200",
        "its own first 600",
        seconds,
        Ratio::Time,
    );
}

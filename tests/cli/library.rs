//! The library, as a program embeds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowcast::engine::{Block, Checkpoint, Feed, RetryPolicy, Retryable, Source};
use rowcast::table::{Layout, TableDecoder, Types};
use rowcast::{Error, ErrorKind, Indexer, Progress, Remedy, Settings, Shutdown};
use rowcast_testkit::TestDb;

use crate::follow::{Node, wait_until};
use crate::follow_node::follow;
use crate::harness::{Outcome, files, index, reader, repository, rowcast, rows, sample, write};

fn height(db: &TestDb) -> Option<u64> {
    reader(db).ok()?.streams().ok()?.remove("chain")?.checkpoint.height
}

#[test]
fn the_example_follows_a_node_with_its_own_decoder() {
    for db in TestDb::each() {
        let (node, shutdown) = (Node::generated(30), Shutdown::new());
        let home = node.database(1..=10);
        std::thread::scope(|scope| {
            let follower =
                scope.spawn(|| follow(home.to_str().unwrap(), &db.address, &shutdown).unwrap());
            wait_until(|| height(&db) == Some(10) || follower.is_finished());
            node.database(1..=30);
            wait_until(|| height(&db) == Some(30) || follower.is_finished());
            shutdown.stop();
        });

        // A layout for the same keys is the independent decoding.
        let (other, guestbook) = (TestDb::sqlite(), repository("examples/guestbook"));
        let guestbook = guestbook.to_str().unwrap();
        index(&other, &home, &["--layout", guestbook, "--proto", guestbook]).succeeds();
        let notes = rows(&db, "select text from notes");
        assert!(notes.len() > 3 && notes.contains(&"Grüße".to_owned()));
        assert_eq!(notes, rows(&other, "select text from guestbook_notes"));
        let balances = "select * from bank_balances";
        assert_eq!(rows(&db, balances), rows(&other, balances));
    }
}

#[test]
fn a_run_without_the_decoder_does_not_leave_its_table_stale() {
    let (node, db, shutdown) = (Node::generated(30), TestDb::sqlite(), Shutdown::new());
    let home = node.database(1..=10);
    shutdown.drain();
    follow(home.to_str().unwrap(), &db.address, &shutdown).unwrap();
    assert_eq!(height(&db), Some(10));

    let stream = node.stream(rowcast_testkit::ledger::Form::Sized(1), 11..=30);
    index(&db, &stream, &[]).fails(&["table notes would go stale"]);
    assert_eq!(height(&db), Some(10));
}

/// Counts up, and is unavailable before each block.
struct Flaky {
    decoder: Arc<dyn TableDecoder>,
    policy: RetryPolicy,
    reads: u64,
}

impl Flaky {
    fn new(policy: RetryPolicy) -> Flaky {
        let layout = "store = 's'\nentry = [{ table = 'ticks', key = 'n:text', value = 'empty' }]";
        let decoder = Layout::parse("t", layout).unwrap().decoder(&Types::default(), None).unwrap();
        Flaky { decoder: Arc::new(decoder), policy, reads: 0 }
    }
}

impl Source for Flaky {
    type Error = Error;

    fn stream(&self) -> &str {
        "flaky"
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Error> {
        self.reads += 1;
        if self.reads % 2 == 1 {
            return Err(Error::new(ErrorKind::Source, "away").retry(self.policy));
        }
        let next = resume.and_then(|checkpoint| checkpoint.height).unwrap_or(0) + 1;
        let mut block = Block::new();
        block.set("s", next.to_string().as_bytes(), b"");
        Ok(feed.block(&self.decoder, block, Checkpoint::at(next))?)
    }

    fn has_news(&mut self) -> bool {
        true
    }
}

#[test]
fn a_programs_own_source_is_retried_as_its_errors_say() {
    let db = TestDb::sqlite();
    let run = |settings: &Settings, policy| {
        let (shutdown, mut retries) = (Shutdown::new(), 0);
        let indexer = Indexer::with_source(settings, Flaky::new(policy)).unwrap();
        let result = indexer.run(&shutdown, |progress| {
            retries += u32::from(matches!(progress, Progress::Retrying(_)));
            if retries == 3 {
                shutdown.stop();
            }
        });
        (result.err().map(|error| error.retry_policy()), retries)
    };
    let once = Settings::new(&db.address);
    let following = once.clone().follow();
    assert_eq!(run(&once, RetryPolicy::Later), (Some(RetryPolicy::Later), 0));
    assert_eq!(run(&following, RetryPolicy::Never), (Some(RetryPolicy::Never), 0));
    assert_eq!(run(&once, RetryPolicy::Immediately), (None, 0));
    assert_eq!(run(&following, RetryPolicy::Later), (None, 3));
    assert_eq!(rows(&db, "select n from ticks"), ["1", "2", "3"]);
}

#[test]
fn an_error_has_typed_remedies_and_only_the_command_names_flags() {
    let (db, folder) = (TestDb::sqlite(), tempfile::tempdir().unwrap());
    let log = folder.path().join("log.jsonl");
    let header = r#"{"format": "rowcast-changes", "version": 1, "stream": "s"}"#;
    write(&log, format!("{header}\n{}\n", r#"{"height": 5, "changes": []}"#));
    let indexer = Indexer::open(&Settings::new(&db.address).source(&log)).unwrap();
    let error = indexer.run(&Shutdown::new(), |_| {}).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Gap);
    assert_eq!(error.remedies(), [Remedy::AllowPartial]);
    assert!(!error.to_string().contains("--"), "{error}");
    index(&db, &log, &[]).fails(&[&error.to_string(), "--allow-partial"]);
}

#[test]
fn no_library_names_a_flag() {
    let completions = rowcast(&["completions", "bash"]).succeeds();
    let words = completions.split([' ', '"', ')', '\n']);
    let flags: BTreeSet<_> = words.filter(|it| it.len() > 3 && it.starts_with("--")).collect();
    let (mut checked, mut named) = (0, Vec::new());
    for (path, (bytes, _)) in ["src", "crates"].into_iter().flat_map(|it| files(&repository(it))) {
        let name = path.strip_prefix(repository("")).unwrap().to_str().unwrap();
        let exempt = ["src/bin/", "/tests", "/examples/", "testkit/"];
        if name.ends_with(".rs") && !exempt.iter().any(|it| name.contains(it)) {
            let text = String::from_utf8(bytes).unwrap();
            named.extend(
                flags.iter().filter(|it| text.contains(*it)).map(|it| format!("{name}: {it}")),
            );
            checked += 1;
        }
    }
    assert!(flags.contains("--allow-gaps") && checked > 200);
    assert!(named.is_empty(), "{named:#?}");
}

#[test]
fn the_log_is_text_or_json_at_the_level_of_rust_log() {
    let stderr = |source: &std::path::Path, flags: &[&str], level: &str| {
        let output =
            index(&TestDb::sqlite(), source, flags).env("RUST_LOG", level).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    };
    for level in ["", "info", "other_program=trace", "rowcast=nonsense"] {
        let log = stderr(&sample(), &[], level);
        assert!(log.contains("Reading ") && !log.contains("Committed"), "{level}: {log}");
    }
    assert_eq!(stderr(&sample(), &[], "warn"), "");
    assert!(stderr("absent".as_ref(), &[], "off").starts_with("error: "));

    let records = |log: String| -> Vec<serde_json::Value> {
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let log = records(stderr(&sample(), &["--log-format", "json"], "debug"));
    assert!(log[0]["level"] == "INFO" && log[0]["timestamp"].is_string());
    assert!(log.iter().any(|record| record["message"] == "Committed" && record["height"] == 1000));
    let log = records(stderr("a\u{1b}\nb".as_ref(), &["--log-format", "JSON"], ""));
    assert!(log.len() == 1 && log[0]["level"] == "ERROR");
    assert!(log[0]["message"].as_str().unwrap().contains("a\u{1b}\nb"));
}

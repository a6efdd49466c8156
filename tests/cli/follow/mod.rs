//! Following a chain, and its history.

mod comparing;
mod doubts;
mod history;
mod kills;
mod logs;
mod service;
mod sink_failures;
mod streams;
mod upgrades;

use std::io::{BufRead, BufReader, Read, Seek};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rowcast_testkit::TestDb;
use rowcast_testkit::chain::Chain;
use rowcast_testkit::ledger::{Form, Ledger};
use tempfile::TempDir;

use crate::harness::{Dump, Outcome, index, reader, state};

/// A ledger, and a folder for what is written of it.
pub(crate) struct Node {
    pub(crate) ledger: Ledger,
    folder: TempDir,
}

impl Node {
    pub(crate) fn new(ledger: Ledger) -> Node {
        Node { ledger, folder: TempDir::new().unwrap() }
    }

    pub(crate) fn generated(blocks: u64) -> Node {
        Node::new(Ledger::generated(Chain { holders: 10, accounts: 6 }, blocks, 1))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn database(&self, retained: RangeInclusive<u64>) -> PathBuf {
        self.ledger.write_database(&self.path("home/data/application.db"), retained);
        self.path("home")
    }

    pub(crate) fn snapshot(&self, height: u64) -> PathBuf {
        let folder = self.path(&format!("snapshots-of-{height}"));
        self.ledger.write_snapshot(&folder, height);
        folder
    }

    pub(crate) fn stream(&self, form: Form, heights: impl IntoIterator<Item = u64>) -> PathBuf {
        self.ledger.write_stream(&self.path("files"), form, heights);
        self.path("files")
    }

    /// The tables of a direct load.
    pub(crate) fn tables_at(&self, height: u64, flags: &[&str]) -> Dump {
        let db = TestDb::sqlite();
        index(&db, &self.snapshot(height), flags).succeeds();
        state(&db, None)
    }
}

/// It fails only if it would otherwise hang.
#[track_caller]
pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < Duration::from_secs(180));
        std::thread::sleep(Duration::from_millis(30));
    }
}

fn height(db: &TestDb) -> Option<u64> {
    let streams = reader(db).ok()?.streams().ok()?;
    streams.into_values().find_map(|stream| stream.checkpoint.height)
}

/// A command in the background. It is killed when it is dropped.
pub(crate) struct Running {
    child: Child,
    log: std::fs::File,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Running {
        let log = tempfile::NamedTempFile::new().unwrap();
        let child = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        Running { child, log: log.into_file() }
    }

    pub(crate) fn stdout(&mut self) -> &mut impl Read {
        self.child.stdout.as_mut().unwrap()
    }

    fn log(&mut self) -> String {
        let mut text = String::new();
        self.log.rewind().and_then(|()| self.log.read_to_string(&mut text)).unwrap();
        text
    }

    #[track_caller]
    pub(crate) fn reaches(&mut self, db: &TestDb, wanted: u64) {
        wait_until(|| {
            assert!(self.child.try_wait().unwrap().is_none(), "{}", self.log());
            height(db) == Some(wanted)
        });
    }

    #[track_caller]
    pub(crate) fn says(&mut self, phrase: &str) {
        wait_until(|| {
            let (has_ended, log) = (self.child.try_wait().unwrap().is_some(), self.log());
            assert!(!has_ended || log.contains(phrase), "{log}");
            log.contains(phrase)
        });
    }

    pub(crate) fn terminate(mut self) {
        Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]).succeeds();
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Starts the plugin. The real host is under `interop/node`; this one can be killed at any moment.
pub(crate) fn launch(db: &TestDb, spool: &Path, flags: &[&str]) -> (Running, PathBuf) {
    let mut command = crate::harness::rowcast(&["plugin", "--db", &db.address, "--spool"]);
    command.arg(spool).args(flags).env("TMPDIR", spool.parent().unwrap());
    let (mut plugin, mut line) = (
        Running::start(command.env("ABCI_LISTENER_PLUGIN", "ef78114d-7bdf-411c-868f-347c99a78345")),
        String::new(),
    );
    BufReader::new(plugin.stdout()).read_line(&mut line).unwrap();
    let socket = line.strip_prefix("1|1|unix|").and_then(|rest| rest.strip_suffix("|grpc\n"));
    (plugin, socket.unwrap().into())
}

/// Makes a block's two calls. Returns whether both were answered with success.
pub(crate) fn deliver(socket: &Path, ledger: &Ledger, height: u64) -> bool {
    let calls = async {
        let stream = TokioIo::new(tokio::net::UnixStream::connect(socket).await.ok()?);
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.ok()?;
        tokio::spawn(connection);
        for (method, message) in
            ["ListenFinalizeBlock", "ListenCommit"].into_iter().zip(ledger.calls(height))
        {
            let body =
                Bytes::from([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat());
            let request = hyper::Request::post(format!(
                "http://unused/cosmos.store.streaming.abci.ABCIListenerService/{method}"
            ));
            let answer = sender
                .send_request(request.body(Full::new(body)).ok()?)
                .await
                .ok()?
                .collect()
                .await
                .ok()?;
            (answer.trailers()?["grpc-status"] == "0").then_some(())?;
        }
        Some(())
    };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(calls)
        .is_some()
}

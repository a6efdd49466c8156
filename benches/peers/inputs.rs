//! The generated states. They are kept under `target/tmp` for the next run.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rowcast_testkit::chain::Chain;
use rowcast_testkit::proto::delimited;
use rowcast_testkit::{TestDb, aged_records, write_snapshot};

use crate::measure::{peer, rowcast};

pub(crate) const HEIGHT: u64 = 100_000;

pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) app_hash: String,
}

pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Input {
    /// `write` fills a folder, and returns its app hash if it has one.
    pub(crate) fn kept(name: &str, write: impl FnOnce(&Path) -> String) -> Input {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench").join(name);
        let done = path.with_extension("done");
        if !done.exists() {
            eprintln!("Generating {name}");
            let _ = fs::remove_dir_all(&path);
            fs::create_dir_all(&path).unwrap();
            fs::write(&done, write(&path)).unwrap();
            rustix::fs::sync();
        }
        Input { path, app_hash: fs::read_to_string(done).unwrap() }
    }

    pub(crate) fn snapshot(chain: Chain) -> Input {
        let name = format!("snapshot-{}-{}", chain.holders, chain.accounts);
        Input::kept(&name, |folder| write_snapshot(folder, HEIGHT, chain.stores()))
    }

    /// A data folder, whose `application.db` goleveldb has written.
    pub(crate) fn database(chain: Chain) -> Input {
        Input::database_of("goleveldb", chain)
    }

    /// The same, written by the peer `backend`.
    pub(crate) fn database_of(backend: &str, chain: Chain) -> Input {
        Input::kept(&format!("{backend}-{}-{}", chain.holders, chain.accounts), |folder| {
            let (records, app_hash) = aged_records(chain.stores(), HEIGHT);
            let mut command = peer(backend);
            command.arg("write").arg(folder.join("application.db")).stdin(Stdio::piped());
            let mut writer = command.spawn().unwrap();
            let mut pipe = BufWriter::new(writer.stdin.take().unwrap());
            for part in records.into_iter().flat_map(<[_; 2]>::from) {
                pipe.write_all(&delimited(&part)).unwrap();
            }
            drop(pipe);
            assert!(writer.wait().unwrap().success());
            app_hash
        })
    }

    /// It fails unless the state has its hash.
    pub(crate) fn index(&self, db: &TestDb) -> Command {
        let mut command = rowcast();
        command.arg("index").arg(&self.path).args([
            "--app-hash",
            &self.app_hash,
            "--db",
            &db.address,
        ]);
        command
    }
}

//! A PostgreSQL server of one test's own, which it may stop and start.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

use crate::environment::variable;

/// It listens on loopback, and is stopped when it is dropped.
pub struct OwnServer {
    programs: PathBuf,
    folder: TempDir,
    url: String,
}

impl OwnServer {
    /// Starts one, if PostgreSQL is at hand.
    pub fn new() -> Option<OwnServer> {
        let programs = variable("ROWCAST_TEST_POSTGRES_BIN", "PostgreSQL's programs")?.into();
        let port = free_port()?;
        let (folder, password) = (
            TempDir::new().unwrap(),
            hex::encode(crate::tree::sha256(
                format!("{:?}", std::time::SystemTime::now()).as_bytes(),
            )),
        );
        fs::write(folder.path().join("password"), &password).unwrap();
        if is_root() {
            assert!(
                Command::new("chown")
                    .args(["-R", "nobody"])
                    .arg(folder.path())
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let server = OwnServer {
            programs,
            folder,
            url: format!("postgres://rowcast:{password}@127.0.0.1:{port}/postgres"),
        };
        assert!(server.run(
            "initdb",
            &[
                "-U",
                "rowcast",
                "--pwfile",
                "password",
                "-A",
                "password",
                "-E",
                "UTF8",
                "--locale",
                "C",
                "--no-sync"
            ]
        ));
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nfsync = off\n"
        );
        fs::write(server.folder.path().join("data/postgresql.conf"), settings).unwrap();
        server.start();
        Some(server)
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Starts it, and waits until it has recovered.
    pub fn start(&self) {
        // After a crash, it refuses to start until the old processes are gone.
        let try_once = |attempt: u64| {
            std::thread::sleep(std::time::Duration::from_millis(200 * attempt));
            self.run("pg_ctl", &["start", "-w", "-l", "log"])
        };
        assert!((0..20).any(try_once), "{:?}", fs::read_to_string(self.folder.path().join("log")));
    }

    /// Stops it as a crash would.
    pub fn crash(&self) {
        assert!(self.run("pg_ctl", &["stop", "-m", "immediate"]));
    }

    /// Restarts it as a standby, which is what the old primary is after a failover.
    pub fn demote(&self) {
        assert!(self.run("pg_ctl", &["stop", "-m", "fast"]));
        let signal = self.folder.path().join("data/standby.signal");
        fs::write(&signal, "").unwrap();
        // The server opens it for writing, and may run as another user.
        fs::set_permissions(signal, fs::Permissions::from_mode(0o666)).unwrap();
        self.start();
    }

    /// Makes a standby the primary.
    pub fn promote(&self) {
        assert!(self.run("pg_ctl", &["promote", "-w"]));
    }

    fn run(&self, program: &str, arguments: &[&str]) -> bool {
        // PostgreSQL refuses to run as root.
        let mut command = Command::new(if is_root() { "runuser" } else { "env" });
        command
            .args(if is_root() { &["-u", "nobody", "--"][..] } else { &[] })
            .arg(self.programs.join(program));
        command
            .args(arguments)
            .args(["-D", "data"])
            .current_dir(&self.folder)
            .stdout(Stdio::null());
        command.status().unwrap().success()
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        if self.folder.path().join("data/postmaster.pid").exists() {
            self.run("pg_ctl", &["stop", "-m", "immediate"]);
        }
    }
}

/// Below the range that outgoing connections take their ports from, so that it stays free.
pub(crate) fn free_port() -> Option<u16> {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let start = 30_000 + (std::process::id() % 1000) as u16;
    let next = || start + TAKEN.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
}

pub(crate) fn is_root() -> bool {
    Command::new("id").arg("-u").output().unwrap().stdout == b"0\n"
}

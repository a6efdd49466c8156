//! A real PgBouncer in front of the tests' PostgreSQL.

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::environment::{postgres_url, variable};
use crate::server::{free_port, is_root};

/// It listens on loopback, and is stopped when it is dropped.
pub struct Pooler {
    process: Child,
    url: String,
    _folder: TempDir,
}

impl Pooler {
    /// Starts one with this `pool_mode` and so many sessions, if PgBouncer is at hand.
    pub fn start(mode: &str, sessions: usize) -> Option<Pooler> {
        let (program, server) = (variable("ROWCAST_TEST_PGBOUNCER", "PgBouncer")?, postgres_url()?);
        let parts: Vec<&str> = server.split([':', '@', '/']).collect();
        let (user, password, server_port, port) = (parts[3], parts[4], parts[6], free_port()?);
        let folder = TempDir::new().unwrap();
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={server_port}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = md5\nauth_file = users\npool_mode = {mode}\ndefault_pool_size = {sessions}\n"
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        fs::write(folder.path().join("users"), format!("\"{user}\" \"{password}\"\n")).unwrap();

        let mut command = Command::new(program);
        // PgBouncer refuses to run as root.
        command.args(if is_root() { &["-u", "nobody"][..] } else { &[] }).arg("pgbouncer.ini");
        let mut process = command.current_dir(&folder).stderr(Stdio::null()).spawn().unwrap();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(process.try_wait().unwrap().is_none(), "PgBouncer did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        let url = format!("postgres://{user}:{password}@127.0.0.1:{port}/postgres");
        Some(Pooler { process, url, _folder: folder })
    }

    /// Its URL.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

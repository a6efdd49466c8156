//! `rowcast codec-server`, over real connections on loopback.

mod access;
mod protocol;
mod running;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rowcast_payload::{Codec, Codecs, Keyring, Payload, Payloads};
use tempfile::TempDir;

use crate::harness::{Outcome, isolated, rowcast};

const UI: &str = "http://127.0.0.1:18233";

struct Server {
    child: Child,
    url: String,
    log: mpsc::Receiver<String>,
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

/// A folder with the keyrings `a.toml` and `b.toml`, whose keys are `a1` and `b1`.
fn keyrings() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["a", "b"] {
        keys(folder.path(), &format!("new {name}1 --keyring {name}.toml"));
    }
    folder
}

fn keys(folder: &Path, arguments: &str) {
    rowcast(&["keys"]).args(arguments.split(' ')).current_dir(folder).succeeds();
}

fn plain() -> Payloads {
    vec![
        Payload::new("json/plain", format!("\"{}\"", "plaintext ".repeat(30))),
        Payload::new("binary/null", ""),
    ]
    .into()
}

fn encrypted(keyring: &Path) -> Payloads {
    Codecs::new().encrypt(Keyring::load(keyring).unwrap()).encode_all(plain()).unwrap()
}

fn send(address: &str, request_line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    let mut stream = TcpStream::connect(address).unwrap();
    let length = body.len().to_string();
    let defaults = [("Host", address), ("Content-Length", &length)];
    let missing =
        defaults.iter().filter(|(name, _)| !headers.iter().any(|(given, _)| given == name));
    let head: String =
        headers.iter().chain(missing).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(format!("{request_line} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).unwrap();
    receive(&stream)
}

fn receive(stream: &TcpStream) -> Reply {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).unwrap(), 0, "{head}");
    }
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .map_or(0, |length| length.parse().unwrap());
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).unwrap();
    Reply { status: head[9..12].parse().unwrap(), head, body }
}

impl Server {
    fn start(folder: &Path, flags: &str) -> Server {
        let mut command = rowcast(&["codec-server", "--listen", "127.0.0.1:0"]);
        let mut child = command
            .args(flags.split_whitespace())
            .current_dir(folder)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, log) = mpsc::channel();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut server = Server { child, url: String::new(), log };
        let line = server.logs("Listening on ");
        server.url = line.split(' ').find(|word| word.starts_with("http")).unwrap().to_owned();
        server
    }

    /// The next line of the log that has `phrase`. No line on the way has a value.
    fn logs(&self, phrase: &str) -> String {
        loop {
            let line = self
                .log
                .recv_timeout(Duration::from_secs(60))
                .unwrap_or_else(|_| panic!("no `{phrase}` in the log"));
            assert!(!line.contains("plaintext") && !line.contains("s3cret"), "{line}");
            if line.contains(phrase) {
                return line;
            }
        }
    }

    fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    fn post(&self, path: &str, headers: &[(&str, &str)], payloads: &Payloads) -> Reply {
        send(self.address(), &format!("POST {path}"), headers, &payloads.to_json())
    }

    fn signal(&self, name: &str) {
        isolated("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).succeeds();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Reply {
    fn payloads(&self) -> Payloads {
        assert_eq!(self.status, 200, "{}", self.body);
        Payloads::from_json(self.body.as_bytes()).unwrap()
    }

    fn key(&self) -> String {
        self.payloads().payloads[0].text("encryption-key-id").unwrap().to_owned()
    }
}

//! A codec server's `/decode`, under clients on loopback that keep their connections.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rowcast_payload::{DataConverter, Payloads};
use tempfile::NamedTempFile;

use crate::Settings;
use crate::inputs::repository;
use crate::measure::{Costs, Ratio, peer, rate, rowcast, seconds};
use crate::payloads::{KEYRING, Order, converter};

const CLIENTS: usize = 8;
const DURATION: Duration = Duration::from_secs(2);

struct Server {
    child: Child,
    address: String,
    _log: NamedTempFile,
}

impl Server {
    fn start(command: &mut Command) -> Server {
        let log = NamedTempFile::new().unwrap();
        let mut child =
            command.arg(repository(KEYRING)).stderr(log.reopen().unwrap()).spawn().unwrap();
        loop {
            thread::sleep(Duration::from_millis(50));
            let text = fs::read_to_string(&log).unwrap();
            assert!(child.try_wait().unwrap().is_none(), "{text}");
            if let Some(address) =
                text.split_whitespace().find_map(|word| word.strip_prefix("http://"))
            {
                return Server { child, address: address.to_owned(), _log: log };
            }
        }
    }

    /// The seconds for each request at full load, and the 99th percentile of latency.
    fn load(&self, body: &str, expected: &Payloads) -> [f64; 2] {
        let request = format!(
            "POST /decode HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            self.address,
            body.len()
        );
        let client = || {
            let mut stream = BufReader::new(TcpStream::connect(&self.address).unwrap());
            let (started, mut latencies, mut reply) = (Instant::now(), Vec::new(), Vec::new());
            while started.elapsed() < DURATION {
                let sent = Instant::now();
                stream.get_mut().write_all(request.as_bytes()).unwrap();
                read_reply(&mut stream, &mut reply);
                latencies.push(sent.elapsed());
            }
            assert_eq!(Payloads::from_json(&reply).unwrap(), *expected);
            latencies
        };
        let mut latencies = thread::scope(|scope| {
            [(); CLIENTS].map(|()| scope.spawn(client)).map(|it| it.join().unwrap())
        })
        .concat();
        latencies.sort();
        [
            DURATION.as_secs_f64() / latencies.len() as f64,
            latencies[latencies.len() * 99 / 100].as_secs_f64(),
        ]
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Just enough HTTP, as the clients share the cores with the server.
fn read_reply(stream: &mut BufReader<TcpStream>, body: &mut Vec<u8>) {
    let line = |stream: &mut BufReader<TcpStream>| stream.lines().next().unwrap().unwrap();
    assert!(line(stream).starts_with("HTTP/1.1 200"));
    let mut length = None;
    while let Some((name, value)) = line(stream).split_once(": ") {
        length =
            length.or(name.eq_ignore_ascii_case("content-length").then(|| value.parse().unwrap()));
    }
    body.clear();
    loop {
        let part = length.unwrap_or_else(|| u64::from_str_radix(&line(stream), 16).unwrap());
        stream.take(part).read_to_end(body).unwrap();
        if length.is_some() || line(stream).is_empty() && part == 0 {
            return;
        }
    }
}

pub(crate) fn run(settings: &Settings) {
    let order = (Order::of(4 << 10),);
    let body = converter().encode_arguments(&order).unwrap().to_json();
    let expected = DataConverter::new().encode_arguments(&order).unwrap();
    let ours =
        Server::start(rowcast().args(["codec-server", "--listen", "127.0.0.1:0", "--keyring"]));
    let theirs = Server::start(peer("go-sdk").arg("serve"));
    let (mut requests, mut latency) = (Costs::default(), Costs::default());
    for _ in 0..settings.runs {
        let [ours, theirs] = [&ours, &theirs].map(|server| server.load(&body, &expected));
        requests.add(ours[0], theirs[0]);
        latency.add(ours[1], theirs[1]);
    }
    requests.print("`/decode` of 4 KiB, requests", "the Go SDK's handler", rate, Ratio::Speed);
    latency.print("`/decode` of 4 KiB, p99", "the Go SDK's handler", seconds, Ratio::Time);
}

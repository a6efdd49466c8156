//! A node's JSON-RPC on loopback, as each version of CometBFT words it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_testkit::blocks::{BlockId, Blocks, Event, Transaction};
use serde_json::{Value, json};

pub(crate) struct Request {
    /// How many came before it.
    pub(crate) number: usize,
    /// How many connections came before its own.
    pub(crate) connection: usize,
    /// The path and the query.
    pub(crate) target: String,
    pub(crate) headers: BTreeMap<String, String>,
    /// A call, or a batch.
    pub(crate) body: Value,
}

impl Request {
    pub(crate) fn calls(&self) -> &[Value] {
        self.body.as_array().map_or(std::slice::from_ref(&self.body), Vec::as_slice)
    }

    pub(crate) fn asks(&self, method: &str, height: u64) -> bool {
        self.calls().iter().any(|call| call["method"] == method && height_of(call) == height)
    }

    /// Replies to each call with what `respond` gives.
    pub(crate) fn each(&self, respond: impl FnMut(&Value) -> Value) -> Reply {
        let mut responses = Vec::from_iter(self.calls().iter().map(respond));
        let json = if responses.len() == 1 { responses.remove(0) } else { responses.into() };
        Reply::new(200, json)
    }
}

pub(crate) fn height_of(call: &Value) -> u64 {
    call["params"]["height"].as_str().map_or(0, |text| text.parse().unwrap())
}

/// The response of a node whose method has failed.
pub(crate) fn failure(call: &Value, data: &str) -> Value {
    let error = json!({ "code": -32603, "message": "Internal error", "data": data });
    json!({ "jsonrpc": "2.0", "id": call["id"], "error": error })
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<String>,
    pub(crate) body: Vec<u8>,
    /// Whether the connection ends in the middle of the body.
    pub(crate) is_cut: bool,
}

impl Reply {
    pub(crate) fn new(status: u16, body: impl ToString) -> Reply {
        Reply { status, headers: Vec::new(), body: body.to_string().into(), is_cut: false }
    }

    pub(crate) fn with(mut self, header: &str) -> Reply {
        self.headers.push(format!("{header}\r\n"));
        self
    }
}

/// It stops listening when it is dropped.
pub(crate) struct Server {
    url: PathBuf,
    requests: Arc<Mutex<Vec<Arc<Request>>>>,
    is_stopped: Arc<AtomicBool>,
}

impl Server {
    pub(crate) fn start(reply: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).into();
        let server = Server { url, requests: Arc::default(), is_stopped: Arc::default() };
        let (requests, is_stopped) = (Arc::clone(&server.requests), Arc::clone(&server.is_stopped));
        let reply = Arc::new(reply);
        thread::spawn(move || {
            let streams = listener.incoming().take_while(|_| !is_stopped.load(Ordering::Relaxed));
            for (connection, stream) in streams.enumerate() {
                let (requests, reply) = (Arc::clone(&requests), Arc::clone(&reply));
                thread::spawn(move || converse(&stream?, connection, &requests, &*reply));
            }
        });
        server
    }

    pub(crate) fn url(&self) -> &Path {
        &self.url
    }

    pub(crate) fn address(&self) -> &str {
        self.url.to_str().unwrap()
    }

    pub(crate) fn requests(&self) -> Vec<Arc<Request>> {
        self.requests.lock().unwrap().clone()
    }

    /// The heights that `method` was called with, sorted.
    pub(crate) fn calls(&self, method: &str) -> Vec<u64> {
        let requests = self.requests();
        let calls = requests.iter().flat_map(|request| request.calls());
        let mut heights = Vec::from_iter(calls.filter(|it| it["method"] == method).map(height_of));
        heights.sort_unstable();
        heights
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        // The listener looks at the flag when a connection comes.
        drop(TcpStream::connect(self.address().trim_start_matches("http://")));
    }
}

fn converse(
    mut stream: &TcpStream,
    connection: usize,
    requests: &Mutex<Vec<Arc<Request>>>,
    reply: &dyn Fn(&Request) -> Reply,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let mut lines =
            reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let Some(first) = lines.next() else { return Ok(()) };
        let header =
            |line: String| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.into()));
        let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let (target, body) =
            (first.split(' ').nth(1).unwrap().into(), serde_json::from_slice(&body)?);
        let mut all = requests.lock().unwrap();
        let request = Arc::new(Request { number: all.len(), connection, target, headers, body });
        all.push(Arc::clone(&request));
        drop(all);

        let Reply { status, headers, body, is_cut } = reply(&request);
        let (headers, length) = (headers.concat(), body.len());
        let head = format!("HTTP/1.1 {status} Status\r\n{headers}content-length: {length}\r\n\r\n");
        stream.write_all(
            &[head.as_bytes(), &body[..if is_cut { length / 2 } else { length }]].concat(),
        )?;
        if is_cut {
            return Ok(());
        }
    }
}

/// A node that has stored and run `heights`.
#[derive(Clone)]
pub(crate) struct RpcNode {
    blocks: Arc<Blocks>,
    /// It decides the form of the JSON.
    version: &'static str,
    pub(crate) stated_version: &'static str,
    pub(crate) heights: RangeInclusive<u64>,
    pub(crate) discards_results: bool,
}

fn id(id: &BlockId) -> Value {
    let parts = json!({ "total": id.parts, "hash": hex::encode_upper(&id.parts_hash) });
    json!({ "hash": hex::encode_upper(&id.hash), "parts": parts })
}

/// Go writes an empty list as `null`.
fn list(items: impl Iterator<Item = Value>) -> Value {
    Some(Vec::from_iter(items)).filter(|all| !all.is_empty()).into()
}

impl RpcNode {
    pub(crate) fn new(
        blocks: &Blocks,
        version: &'static str,
        heights: RangeInclusive<u64>,
    ) -> RpcNode {
        let blocks = Arc::new(blocks.clone());
        RpcNode { blocks, version, stated_version: version, heights, discards_results: false }
    }

    pub(crate) fn serve(self) -> Server {
        Server::start(move |request| self.reply(request))
    }

    pub(crate) fn reply(&self, request: &Request) -> Reply {
        request.each(|call| self.respond(call))
    }

    pub(crate) fn respond(&self, call: &Value) -> Value {
        match self.result(call["method"].as_str().unwrap(), height_of(call)) {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }),
            Err(data) => failure(call, &data),
        }
    }

    fn result(&self, method: &str, height: u64) -> Result<Value, String> {
        let (lowest, latest) = self.heights.clone().into_inner();
        match method {
            "status" => Ok(json!({
                "node_info": { "network": self.blocks.at(1).header.chain_id, "version": self.stated_version },
                "sync_info": {
                    "earliest_block_height": lowest.to_string(),
                    "latest_block_height": latest.to_string(),
                },
            })),
            _ if height > latest => Err(format!(
                "height {height} must be less than or equal to the current blockchain height {latest}"
            )),
            _ if height < lowest => {
                Err(format!("height {height} is not available, lowest height is {lowest}"))
            }
            "block" => Ok(self.block(height)),
            _ if self.discards_results => {
                Err("node is not persisting finalize block responses".into())
            }
            "block_results" => Ok(self.results(height)),
            _ => panic!("{method} is not among the methods that every provider has"),
        }
    }

    fn block(&self, height: u64) -> Value {
        let linked = self.blocks.at(height);
        let header = &linked.header;
        let header = json!({
            "version": { "block": "11" },
            "chain_id": header.chain_id,
            "height": height.to_string(),
            "time": jiff::Timestamp::from_second(header.seconds.cast_signed()).unwrap().to_string(),
            "last_block_id": id(&header.last_block_id),
            "last_commit_hash": "",
            "data_hash": hex::encode_upper(&header.data_hash),
            "validators_hash": hex::encode_upper(&header.validators_hash),
            "next_validators_hash": "",
            "consensus_hash": "",
            "app_hash": hex::encode_upper(&header.app_hash),
            "last_results_hash": hex::encode_upper(&header.last_results_hash),
            "evidence_hash": "",
            "proposer_address": hex::encode_upper(&header.proposer_address),
        });
        let txs =
            Vec::from_iter(linked.block.transactions.iter().map(|it| STANDARD.encode(&it.bytes)));
        json!({ "block_id": id(&linked.id), "block": { "header": header, "data": { "txs": txs } } })
    }

    fn event(&self, Event(kind, attributes): &Event) -> Value {
        let text = |text: &String| match self.version.starts_with("0.34") {
            true if text.is_empty() => Value::Null,
            true => STANDARD.encode(text).into(),
            false => text.clone().into(),
        };
        let pair =
            |(key, value): &_| json!({ "key": text(key), "value": text(value), "index": true });
        json!({ "type": kind, "attributes": list(attributes.iter().map(pair)) })
    }

    fn results(&self, height: u64) -> Value {
        let block = &self.blocks.at(height).block;
        let result = |Transaction { code, events, .. }: &Transaction| {
            let events = Vec::from_iter(events.iter().map(|event| self.event(event)));
            json!({
                "code": code, "data": null, "log": "", "info": "", "gas_wanted": "9", "gas_used": "7",
                "events": events, "codespace": "",
            })
        };
        let mut results = json!({
            "height": height.to_string(),
            "txs_results": list(block.transactions.iter().map(result)),
            "validator_updates": null,
        });
        if ["0.34", "0.37"].iter().any(|old| self.version.starts_with(old)) {
            let last = ("mode".to_owned(), "EndBlock".to_owned());
            for (name, is_last) in [("begin_block_events", false), ("end_block_events", true)] {
                let events = block.events.iter().filter(|event| event.1.contains(&last) == is_last);
                results[name] = list(events.map(|event| self.event(event)));
            }
        } else {
            results["finalize_block_events"] = list(block.events.iter().map(|it| self.event(it)));
            results["app_hash"] = STANDARD.encode(block.app_hash).into();
        }
        results
    }
}

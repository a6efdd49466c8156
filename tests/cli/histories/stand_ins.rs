//! Servers that a test can make fail at will. The real ones are under `interop/temporal`.

use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rowcast_proto::wire::bytes_field;
use rowcast_sql::Cell;
use rowcast_testkit::proto::Message;
use serde_json::Value;
use tokio::sync::oneshot;

use super::{Desk, history};
use crate::harness::Outcome;

/// An HTTP server on loopback, which ends when this is dropped.
pub(crate) struct Server {
    pub(crate) address: String,
    _alive: oneshot::Sender<()>,
}

impl Server {
    /// `answer` makes a status and a body of a path and a body.
    pub(crate) fn start(
        is_grpc: bool,
        answer: impl Fn(&str, &[u8]) -> (u16, Vec<u8>) + Send + Sync + 'static,
    ) -> Server {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, answer) = (listener.local_addr().unwrap().to_string(), Arc::new(answer));
        let respond = move |request: Request<Incoming>| {
            let answer = Arc::clone(&answer);
            async move {
                let path = request.uri().path().to_owned();
                let (status, body) = answer(&path, &request.collect().await?.to_bytes());
                let mut trailers = HeaderMap::new();
                trailers.insert("grpc-status", 0.into());
                let trailers = ready(is_grpc.then_some(Ok::<_, Infallible>(trailers)));
                let body = Full::new(Bytes::from(body)).with_trailers(trailers);
                Ok::<_, hyper::Error>(Response::builder().status(status).body(body).unwrap())
            }
        };
        let (alive, dropped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (stream, service) = (TokioIo::new(stream), service_fn(respond.clone()));
                if is_grpc {
                    tokio::spawn(
                        http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service),
                    );
                } else {
                    tokio::spawn(http1::Builder::new().serve_connection(stream, service));
                }
            }
        });
        std::thread::spawn(move || runtime.block_on(dropped));
        Server { address, _alive: alive }
    }
}

/// A workflow id and a binary history.
type Run = (String, Vec<u8>);

/// As much of Temporal's frontend as lists closed runs and gives their histories.
pub(crate) struct Frontend {
    pub(crate) url: String,
    runs: Arc<Mutex<Vec<Run>>>,
    _server: Server,
}

impl Frontend {
    pub(crate) fn start(first: &[(&str, Vec<Value>)]) -> Frontend {
        let runs: Arc<Mutex<Vec<Run>>> = Arc::default();
        let served = Arc::clone(&runs);
        let server = Server::start(true, move |path, request| {
            let runs = served.lock().unwrap();
            let reply = match path.rsplit('/').next().unwrap() {
                "ListWorkflowExecutions" => runs.iter().fold(Message::new(), |reply, (id, _)| {
                    let execution = Message::new().bytes(1, id).bytes(2, format!("run-of-{id}"));
                    let close_time = Message::new().number(1, 1_704_067_205);
                    reply.bytes(1, Message::new().bytes(1, execution).bytes(4, close_time))
                }),
                "GetWorkflowExecutionHistory" => {
                    let id = bytes_field(bytes_field(&request[5..], 2).unwrap(), 1).unwrap();
                    Message::new()
                        .bytes(1, &runs.iter().find(|run| run.0.as_bytes() == id).unwrap().1)
                }
                _ => Message::new(),
            };
            (200, [&[0][..], &(reply.0.len() as u32).to_be_bytes(), &reply.0].concat())
        });
        let url = format!("temporal://{}/default", server.address);
        let frontend = Frontend { url, runs, _server: server };
        first.iter().for_each(|(id, events)| frontend.add(id, events));
        frontend
    }

    pub(crate) fn add(&self, workflow_id: &str, events: &[Value]) {
        let desk = Desk::new();
        desk.run("index").arg(desk.save("a.json", history(events))).succeeds();
        let Cell::Bytes(binary) =
            desk.rows("select history from temporal_histories").remove(0).remove(0)
        else {
            panic!("no history")
        };
        self.runs.lock().unwrap().push((workflow_id.to_owned(), binary));
    }
}

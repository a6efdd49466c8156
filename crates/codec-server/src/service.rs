//! One request, from its head to its reply and its line in the log.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use rowcast_payload::{Codecs, KeyringFile};

use crate::access::{self, Authenticator};
use crate::job::{Job, Outcome, Runner};
use crate::memory::{Bodies, Outbox};
use crate::metrics::{self, Metrics};
use crate::refusal::Refusal;
use crate::route::{Operation, route};
use crate::watched::{Reload, Watched};
use crate::{Audit, Error, Event, Settings};

/// A client that is still sending would see a reset, and not the refusal, if we hung up at once.
const LINGER: Duration = Duration::from_secs(2);
const TEXT: &str = "text/plain; charset=utf-8";

type Reply = Response<Full<Bytes>>;
pub(crate) type Log = dyn Fn(Event<'_>) + Send + Sync;

pub(crate) struct Service {
    settings: Settings,
    /// Under `None`, those for any other namespace.
    codecs: BTreeMap<Option<String>, Watched<Codecs>>,
    authenticator: Authenticator,
    metrics: Metrics,
    bodies: Bodies,
    runner: Runner,
    log: Box<Log>,
}

impl Service {
    pub(crate) fn new(settings: Settings, log: Box<Log>) -> Result<Service, Error> {
        let plain = Codecs::new().compress(settings.compression);
        let own = settings
            .namespace_keyrings
            .iter()
            .map(|(namespace, path)| (Some(namespace.clone()), path.clone()));
        let mut codecs = BTreeMap::new();
        for (namespace, path) in
            settings.keyring.clone().map(|path| (None, path)).into_iter().chain(own)
        {
            codecs.insert(namespace, watch_keyring(path, plain.clone())?);
        }
        // Only a server with no keyring at all writes plaintext.
        if codecs.is_empty() {
            codecs.insert(None, Watched::new("the settings".into(), move |_| Ok(plain.clone()))?);
        }
        Ok(Service {
            authenticator: Authenticator::new(&settings)?,
            settings,
            codecs,
            metrics: Metrics::new(),
            bodies: Bodies::new(),
            runner: Runner::new()?,
            log,
        })
    }

    pub(crate) fn reloadable(&self) -> impl Iterator<Item = &dyn Reload> {
        self.codecs.values().map(|codecs| codecs as _).chain(self.authenticator.reloadable())
    }

    pub(crate) fn record(&self, event: Event<'_>) {
        self.metrics.count(event);
        (self.log)(event);
    }

    pub(crate) async fn answer(
        &self,
        request: Request<Incoming>,
        peer: SocketAddr,
        outbox: &Outbox,
    ) -> Reply {
        let started = Instant::now();
        let mut audit = Audit {
            time: format!("{:.3}", jiff::Timestamp::now()),
            peer,
            principal: None,
            operation: "other",
            namespace: None,
            payloads: 0,
            keys: Default::default(),
            status: 0,
            error: None,
            microseconds: 0,
        };
        let (head, mut body) = request.into_parts();
        let (origin, outcome) = match access::check_origin(&head.headers, &self.settings) {
            Ok(origin) => (origin, self.serve(&head, &mut body, outbox, &mut audit).await),
            Err(refusal) => (None, Err(refusal)),
        };
        let mut reply = outcome.unwrap_or_else(|Refusal { status, message }| {
            tokio::spawn(tokio::time::timeout(LINGER, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
            reply(status, TEXT, format!("{}\n", audit.error.insert(message)))
        });
        add_common_headers(&mut reply, origin);
        (audit.status, audit.microseconds) =
            (reply.status().as_u16(), started.elapsed().as_micros());
        self.record(Event::Request(&audit));
        reply
    }

    async fn serve(
        &self,
        head: &Parts,
        body: &mut Incoming,
        outbox: &Outbox,
        audit: &mut Audit,
    ) -> Result<Reply, Refusal> {
        access::check_host(&head.headers, &self.settings)?;
        if head.method == Method::OPTIONS {
            audit.operation = "preflight";
            return Ok(preflight());
        }
        let header = head
            .headers
            .get("x-namespace")
            .map(|namespace| String::from_utf8_lossy(namespace.as_bytes()));
        let (operation, namespace) = route(head.uri.path(), header.as_deref(), &self.settings)?;
        (audit.operation, audit.namespace) = (operation.name(), namespace.clone());
        match (operation, &head.method) {
            (Operation::Health, &Method::GET | &Method::HEAD) => {
                return Ok(reply(StatusCode::OK, TEXT, "ok\n"));
            }
            (Operation::Metrics, &Method::GET) => {
                return Ok(reply(StatusCode::OK, metrics::CONTENT_TYPE, self.metrics.text()));
            }
            (Operation::Encode | Operation::Decode | Operation::Display, &Method::POST) => {}
            _ => {
                return Err(Refusal::new(
                    StatusCode::NOT_FOUND,
                    "the route does not take this method",
                ));
            }
        }

        let principal = self.authenticator.authenticate(&head.headers)?;
        audit.principal.clone_from(&principal.name);
        principal.check_claims()?;
        principal.check_namespace(namespace.as_deref(), &self.settings)?;
        let codecs = self.codecs.get(&namespace).or(self.codecs.get(&None));
        let codecs = codecs.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "there is no keyring for this namespace")
        })?;

        let body = self.bodies.read(body, self.settings.max_body_bytes).await?;
        let (codecs, types) = (codecs.get(), self.settings.types.clone());
        let job = Job { operation, codecs, types, body: body.bytes.clone() };
        let Outcome { json, seen, share } = self.runner.run(job).await?;
        (audit.payloads, audit.keys) = (seen.payloads, seen.keys);
        Ok(reply(StatusCode::OK, "application/json", outbox.send(json?, share)))
    }
}

fn watch_keyring(path: PathBuf, plain: Codecs) -> Result<Watched<Codecs>, Error> {
    Watched::new(path.display().to_string(), move |watch| {
        watch(&path);
        let file = KeyringFile::read(&path).map_err(Error::new)?;
        file.files().iter().for_each(|file| watch(file));
        Ok(plain.clone().encrypt(file.resolve().map_err(Error::new)?))
    })
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()));
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

/// Browsers send it without a token.
fn preflight() -> Reply {
    let mut reply = reply(StatusCode::OK, TEXT, String::new());
    for (name, value) in [
        ("access-control-allow-methods", "POST, OPTIONS"),
        (
            "access-control-allow-headers",
            "content-type, x-namespace, authorization, authorization-extras",
        ),
        ("access-control-allow-private-network", "true"),
        ("access-control-max-age", "600"),
    ] {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}

/// On refusals too, or a page could not tell one from a server that is down.
fn add_common_headers(reply: &mut Reply, origin: Option<HeaderValue>) {
    let is_unauthenticated = reply.status() == StatusCode::UNAUTHORIZED;
    let headers = reply.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::VARY, HeaderValue::from_static("Origin"));
    if is_unauthenticated {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    }
}

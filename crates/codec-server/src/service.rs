//! One request, from its head to its reply and its line in the log.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::registry::Registry;
use rowcast_payload::{Codecs, Compression, KeyringFile, MessageTypes};
use rowcast_serve::{Authenticator, BodyBudget, Connection, Refusal, Reloader, Watched};

use crate::audit::{Audit, Auditor};
use crate::job::{Job, Runner};
use crate::route::{Operation, route};
use crate::settings::is_loopback;
use crate::{Error, Settings, reply};

const DEFAULT_MAX_BODY: usize = 16 << 20;

pub(crate) struct Service {
    pub(crate) settings: Settings,
    is_on_loopback: bool,
    /// By namespace, and under `None` for all others.
    codecs: BTreeMap<Option<String>, Watched<Codecs>>,
    types: MessageTypes,
    authenticator: Authenticator,
    auditor: Auditor,
    registry: Registry,
    bodies: BodyBudget,
    runner: Runner,
}

pub(crate) async fn answer(
    State(service): State<Arc<Service>>,
    Extension(connection): Extension<Connection>,
    request: Request,
) -> Response {
    let started = Instant::now();
    let mut audit = Audit::begin(connection.peer);
    let (head, mut body) = request.into_parts();
    let (origin, outcome) = match service.check_origin(&head.headers) {
        Ok(origin) => (origin, service.serve(&head, &mut body, &connection, &mut audit).await),
        Err(refusal) => (None, Err(refusal)),
    };
    let mut reply = outcome.unwrap_or_else(|Refusal { status, message }| {
        rowcast_serve::discard(body);
        (status, format!("{}\n", audit.error.insert(message))).into_response()
    });
    reply::add_common_headers(&mut reply, origin);
    audit.status = reply.status().as_u16();
    audit.microseconds = started.elapsed().as_micros();
    service.auditor.record(&audit);
    reply
}

impl Service {
    pub(crate) fn new(
        settings: Settings,
        address: SocketAddr,
        compression: Compression,
        types: MessageTypes,
        reloader: &Reloader,
    ) -> Result<Service, Error> {
        let mut registry = Registry::with_prefix("rowcast_codec");
        let auditor = Auditor::new(&mut registry);
        reloader.register(&mut registry);
        let token_file = settings.token_file.clone();
        Ok(Service {
            authenticator: Authenticator::new(token_file, settings.jwt()?, reloader)?,
            codecs: watch_keyrings(&settings, compression, reloader)?,
            runner: Runner::new().map_err(rowcast_serve::Error::Threads)?,
            bodies: BodyBudget::default(),
            is_on_loopback: is_loopback(address),
            settings,
            types,
            auditor,
            registry,
        })
    }

    /// Returns the request's origin, if it comes from a page.
    fn check_origin(&self, headers: &HeaderMap) -> Result<Option<HeaderValue>, Refusal> {
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(None) };
        if self.settings.allow_origin.iter().any(|allowed| allowed == origin) {
            return Ok(Some(origin.clone()));
        }
        let origin = String::from_utf8_lossy(origin.as_bytes());
        let message = format!("the origin {origin:.200} is not allowed; add it to `allow_origin`");
        Err(Refusal::forbidden(message))
    }

    async fn serve(
        &self,
        head: &Parts,
        body: &mut Body,
        connection: &Connection,
        audit: &mut Audit,
    ) -> Result<Response, Refusal> {
        let Settings { allow_host, allow_namespace, max_body, .. } = &self.settings;
        if self.is_on_loopback && !rowcast_serve::is_loopback_or_named(&head.headers, allow_host) {
            let message = "the Host header is not a loopback name; add another to `allow_host`";
            return Err(Refusal::forbidden(message));
        }
        // Browsers send a preflight without a token.
        if head.method == Method::OPTIONS {
            audit.operation = "preflight";
            return Ok(reply::preflight());
        }
        let header = head.headers.get("x-namespace").map(|it| String::from_utf8_lossy(it.as_ref()));
        let (operation, namespace) = route(head.uri.path(), header.as_deref(), &self.settings)?;
        audit.operation = operation.name();
        audit.namespace = namespace;
        let not_found = |message| Refusal::new(StatusCode::NOT_FOUND, message);
        match (operation, &head.method) {
            (Operation::Health, &Method::GET | &Method::HEAD) => return Ok("ok\n".into_response()),
            (Operation::Metrics, &Method::GET) => {
                return Ok(rowcast_serve::metrics(&self.registry));
            }
            (Operation::Encode | Operation::Decode | Operation::Display, &Method::POST) => {}
            _ => return Err(not_found("the route does not take this method")),
        }

        let principal = self.authenticator.authenticate(&head.headers)?;
        audit.principal.clone_from(&principal.name);
        principal.authorize(audit.namespace.as_deref(), allow_namespace)?;
        let codecs = self.codecs.get(&audit.namespace).or(self.codecs.get(&None));
        let codecs = codecs.ok_or_else(|| not_found("there is no keyring for this namespace"))?;

        let body = self.bodies.read(body, max_body.unwrap_or(DEFAULT_MAX_BODY)).await?;
        let (codecs, types) = (codecs.get(), self.types.clone());
        let job = Job { operation, codecs, types, body: body.bytes.clone() };
        let outcome = self.runner.run(job).await?;
        audit.payloads = outcome.seen.payloads;
        audit.keys = outcome.seen.keys;
        Ok(reply::json(outcome.json?, outcome.reservation, connection))
    }
}

fn watch_keyrings(
    settings: &Settings,
    compression: Compression,
    reloader: &Reloader,
) -> Result<BTreeMap<Option<String>, Watched<Codecs>>, Error> {
    let plain = move || Codecs::new().compress(compression);
    let mut codecs = BTreeMap::new();
    for (namespace, path) in settings.keyring.clone() {
        let watched = reloader.watch(path.display().to_string(), move |files| {
            let keyring = KeyringFile::read(files.add(&path))?;
            for key_file in keyring.files().iter() {
                files.add(key_file);
            }
            Ok::<_, Error>(plain().encrypt(keyring.resolve()?))
        });
        codecs.insert(namespace, watched?);
    }
    // Only a server with no keyring at all writes plaintext.
    if codecs.is_empty() {
        codecs
            .insert(None, reloader.watch("the settings".into(), move |_| Ok::<_, Error>(plain()))?);
    }
    Ok(codecs)
}

//! The page's files, and the routes that its script calls.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};

use super::access::Access;
use super::answers::{Database, Question};

/// More wait their turn.
const QUERIES_AT_ONCE: usize = 4;
const MAX_REQUEST_BYTES: usize = 1 << 20;
const REQUEST_TIME: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Should a value ever get into the page as markup, it could neither run nor call out.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: [(&str, &str); 15] = files![
    "index.html",
    "style.css",
    "icon.svg",
    "api.js",
    "browser.js",
    "chart.js",
    "console.js",
    "dom.js",
    "main.js",
    "overview.js",
    "row.js",
    "search.js",
    "sql.js",
    "values.js",
    "workflows.js"
];

type Refusal = (StatusCode, String);

struct Explorer {
    access: Access,
    database: Database,
}

/// Until `stop` is set. Queries only read, so those under way are not waited for.
pub fn serve(
    listener: std::net::TcpListener,
    access: Access,
    database: Database,
    stop: &AtomicBool,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(QUERIES_AT_ONCE)
        .enable_all()
        .build()?;
    let explorer = Arc::new(Explorer { access, database });
    listener.set_nonblocking(true)?;
    let served = runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        while !stop.load(Ordering::Relaxed) {
            let socket = match tokio::time::timeout(POLL_INTERVAL, listener.accept()).await {
                Ok(Ok((socket, _))) => socket,
                Ok(Err(_)) => {
                    tokio::time::sleep(POLL_INTERVAL).await;
                    continue;
                }
                Err(_) => continue,
            };
            let explorer = Arc::clone(&explorer);
            let respond =
                hyper::service::service_fn(move |request| Arc::clone(&explorer).respond(request));
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(socket), respond),
            );
        }
        Ok(())
    });
    runtime.shutdown_background();
    served
}

impl Explorer {
    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let (status, (content_type, body)) = match self.route(request).await {
            Ok(content) => (StatusCode::OK, content),
            Err((status, message)) => (status, ("text/plain; charset=utf-8", message.into())),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        for (name, value) in [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "strict-origin"),
        ] {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Ok(response)
    }

    async fn route(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<(&'static str, Bytes), Refusal> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let is_for_data = path.starts_with("/api/");
        self.access
            .check(&head.headers, is_for_data)
            .map_err(|why| (StatusCode::FORBIDDEN, why.into()))?;
        if is_for_data && self.access.token.as_ref().is_some_and(|token| !token.is_in(&head)) {
            let advice = "Open the link that `rowcast explore` printed. It has the token, which is new for each run.";
            return Err((StatusCode::UNAUTHORIZED, advice.into()));
        }
        match (&head.method, path) {
            (&Method::GET, "/api/token") => Ok(("text/plain; charset=utf-8", "ok".into())),
            (&Method::GET, "/api/catalog") => {
                Ok(("application/json", self.ask(Database::catalog).await?))
            }
            (&Method::POST, "/api/rows") => {
                let question = question(body).await?;
                Ok(("application/json", self.ask(move |database| database.rows(&question)).await?))
            }
            (&Method::POST, "/api/csv") => {
                let question = question(body).await?;
                Ok((
                    "text/csv; charset=utf-8",
                    self.ask(move |database| database.csv(&question)).await?,
                ))
            }
            (&Method::GET | &Method::HEAD, _) => {
                file(path).ok_or((StatusCode::NOT_FOUND, "there is no such page".into()))
            }
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, "the explorer only reads".into())),
        }
    }

    async fn ask(
        self: Arc<Self>,
        work: impl FnOnce(&Database) -> anyhow::Result<Vec<u8>> + Send + 'static,
    ) -> Result<Bytes, Refusal> {
        // A question that the page has given up on by its turn is not asked.
        let (sender, answer) = tokio::sync::oneshot::channel();
        tokio::task::spawn_blocking(move || {
            if !sender.is_closed() {
                let _ = sender.send(work(&self.database));
            }
        });
        match answer.await {
            Ok(Ok(bytes)) => Ok(bytes.into()),
            Ok(Err(error)) => Err((StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}"))),
            Err(_) => {
                Err((StatusCode::INTERNAL_SERVER_ERROR, "the query failed unexpectedly".into()))
            }
        }
    }
}

async fn question(body: Incoming) -> Result<Question, Refusal> {
    let bad = |problem: String| {
        (StatusCode::BAD_REQUEST, format!("the request cannot be read: {problem}"))
    };
    let body =
        tokio::time::timeout(REQUEST_TIME, Limited::new(body, MAX_REQUEST_BYTES).collect()).await;
    let body =
        body.map_err(|error| bad(error.to_string()))?.map_err(|error| bad(error.to_string()))?;
    serde_json::from_slice(&body.to_bytes()).map_err(|error| bad(error.to_string()))
}

fn file(path: &str) -> Option<(&'static str, Bytes)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((content_type, Bytes::from_static(text.as_bytes())))
}

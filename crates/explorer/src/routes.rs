//! The page's files, and the routes that its script calls.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{map_request_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::any};
use rowcast_serve::Refusal;

use crate::Error;
use crate::access::{Access, guard};
use crate::answers::{Database, Question};

const MAX_REQUEST_BYTES: usize = 1 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";
const CSV: &str = "text/csv; charset=utf-8";
/// Should a value ever get into the page as markup, it could neither run nor call out.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const HEADERS: [(header::HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "strict-origin"),
];

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "style.css" "icon.svg" "api.js" "browser.js" "chart.js" "console.js" "dom.js"
    "main.js" "overview.js" "row.js" "search.js" "sql.js" "values.js" "workflows.js"
};

type Reply = Result<Response, Refusal>;

pub(crate) fn router(access: Access, database: Database) -> Router {
    // A method that a route does not take is answered as at any other path.
    Router::new()
        .route("/api/token", any(file).get("ok").head(file))
        .route("/api/catalog", any(file).get(catalog).head(file))
        .route("/api/rows", any(file).post(rows))
        .route("/api/csv", any(file).post(csv))
        .fallback(file)
        .layer(map_request_with_state(Arc::new(access), guard))
        .layer(map_response(async |response: Response| (HEADERS, response)))
        .with_state(Arc::new(database))
}

async fn catalog(State(database): State<Arc<Database>>) -> Reply {
    ask(database, JSON, Database::catalog).await
}

async fn rows(State(database): State<Arc<Database>>, body: Body) -> Reply {
    let question = question(body).await?;
    ask(database, JSON, move |database| database.rows(&question)).await
}

async fn csv(State(database): State<Arc<Database>>, body: Body) -> Reply {
    let question = question(body).await?;
    ask(database, CSV, move |database| database.csv(&question)).await
}

async fn ask(
    database: Arc<Database>,
    content_type: &'static str,
    work: impl FnOnce(&Database) -> Result<Vec<u8>, Error> + Send + 'static,
) -> Reply {
    let (sender, answer) = tokio::sync::oneshot::channel();
    tokio::task::spawn_blocking(move || {
        // The page may have given up while the question waited for a thread.
        if !sender.is_closed() {
            let _ = sender.send(work(&database).map_err(database.explain));
        }
    });
    match answer.await {
        Ok(Ok(bytes)) => Ok(([(header::CONTENT_TYPE, content_type)], bytes).into_response()),
        Ok(Err(message)) => Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, message)),
        Err(_) => {
            Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the query failed unexpectedly"))
        }
    }
}

async fn question(body: Body) -> Result<Question, Refusal> {
    fn bad(problem: impl std::fmt::Display) -> Refusal {
        Refusal::new(StatusCode::BAD_REQUEST, format!("the request cannot be read: {problem}"))
    }
    let read = tokio::time::timeout(REQUEST_TIMEOUT, to_bytes(body, MAX_REQUEST_BYTES));
    serde_json::from_slice(&read.await.map_err(bad)?.map_err(bad)?).map_err(bad)
}

async fn file(method: Method, uri: Uri) -> Reply {
    if method != Method::GET && method != Method::HEAD {
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "the explorer only reads"));
    }
    let wanted = if uri.path() == "/" { Some("index.html") } else { uri.path().strip_prefix('/') };
    let Some((name, text)) = FILES.iter().find(|(name, _)| Some(*name) == wanted) else {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "there is no such page"));
    };
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, content_type)], *text).into_response())
}

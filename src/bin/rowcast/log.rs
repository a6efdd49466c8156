//! The log on standard error, as text or JSON.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::cli::LogFormat;
use crate::render::{Terminal, printable};

/// The target of the error that ends the command. Only that may span lines, and it is always shown.
const FATAL: &str = "rowcast::fatal";
/// The target of a server's line for each request, whose message is a JSON object.
const AUDIT: &str = "rowcast::request";

static IS_JSON: AtomicBool = AtomicBool::new(false);
static IS_PLUGIN: AtomicBool = AtomicBool::new(false);

pub(crate) fn start(format: LogFormat) {
    IS_JSON.store(matches!(format, LogFormat::Json), Ordering::Relaxed);
    let variable = std::env::var("RUST_LOG").unwrap_or_default();
    let parsed = variable.trim().parse::<Targets>();
    let mut targets = parsed.as_ref().cloned().unwrap_or_default();
    // A variable that is meant for another program does not silence this one.
    if variable.trim().is_empty() || targets.default_level().is_none() {
        targets = targets.with_default(Level::INFO);
    }
    // Nor does a general level end the audit trail.
    if !variable.contains(AUDIT) {
        targets = targets.with_target(AUDIT, Level::INFO);
    }
    // The libraries below rowcast are left out, as their events may hold headers and values.
    let is_shown = move |event: &Metadata<'_>| {
        let target = event.target();
        target == FATAL
            || target.starts_with("rowcast") && targets.would_enable(target, event.level())
    };
    let layer = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .with_writer(|| Terminal::new(io::stderr()))
        .json()
        .flatten_event(true)
        .map_event_format(Lines);
    let _ = tracing_subscriber::registry().with(layer.with_filter(filter_fn(is_shown))).try_init();
    if let Err(error) = parsed {
        tracing::warn!("RUST_LOG is not used: {error}");
    }
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

pub(crate) fn fatal(message: &str) {
    tracing::error!(target: FATAL, "{message}");
}

/// Has every line of text begin with its level, without which a node does not log its plugin's.
#[cfg(unix)]
pub(crate) fn tag_for_node() {
    IS_PLUGIN.store(true, Ordering::Relaxed);
}

/// Writes audit lines as they are. Other events are in the JSON format `F`, or else are their
/// message after `warning:` or `error:`.
struct Lines<F>(F);

impl<S, N, F> FormatEvent<S, N> for Lines<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let target = event.metadata().target();
        if is_json() && target != AUDIT {
            return self.0.format_event(context, out, event);
        }
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                message = format!("{value:?}");
            }
        });
        match *event.metadata().level() {
            _ if target == AUDIT => return writeln!(out, "{message}"),
            level if IS_PLUGIN.load(Ordering::Relaxed) => write!(out, "[{level}] rowcast: ")?,
            Level::ERROR => write!(out, "error: ")?,
            Level::WARN => write!(out, "warning: ")?,
            _ => {}
        }
        if target == FATAL {
            return message.lines().try_for_each(|line| writeln!(out, "{}", printable(line)));
        }
        writeln!(out, "{}", printable(&message))
    }
}

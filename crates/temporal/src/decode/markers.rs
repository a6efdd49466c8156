//! Local activities, which each family of SDKs records in a marker of its own shape.

use rowcast_table::{Text, Timestamp};
use serde_json::Value;

use super::failures;
use super::payloads::Contents;
use crate::api::View;
use crate::tables::NamedRow;

/// The details in which SDKs describe a local activity, as opposed to its input and result.
const BOOKKEEPING: [&str; 5] = ["data", "activityId", "type", "time", "meta"];

pub(super) fn is_local_activity(marker: View<'_>) -> bool {
    matches!(marker.bytes_at("marker_name"), b"LocalActivity" | b"core_local_activity")
}

pub(super) fn is_bookkeeping(attributes: View<'_>, path: &str) -> bool {
    let key = path.strip_prefix("details.").and_then(|rest| rest.strip_suffix("[0]"));
    key.is_some_and(|key| BOOKKEEPING.contains(&key) && key != result_key(attributes))
        && is_local_activity(attributes)
}

fn detail<'a>(marker: View<'a>, key: &str) -> Option<View<'a>> {
    marker.entries("details").find(|entry| entry.0 == key.as_bytes()).map(|entry| entry.1)
}

/// The detail that holds the result. Java once kept the result in `data`.
fn result_key(marker: View<'_>) -> &'static str {
    let is_java = detail(marker, "activityId").or(detail(marker, "type")).is_some();
    if is_java && detail(marker, "result").is_none() { "data" } else { "result" }
}

pub(super) fn describe(contents: &Contents<'_>, marker: View<'_>, row: &mut NamedRow) {
    let detail = |key: &str| detail(marker, key);
    let parsed = |key: &str| -> Value {
        let json = contents.result(detail(key));
        json.and_then(|json| serde_json::from_str(json.as_str()).ok()).unwrap_or_default()
    };
    let data = if result_key(marker) == "data" { Value::Null } else { parsed("data") };
    let meta = parsed("meta");
    // In the order Core (Python, TypeScript, .NET, Rust), Go, Java.
    let first = |values: [&Value; 3]| {
        values.into_iter().find(|value| !value.is_null()).cloned().unwrap_or_default()
    };
    let id = first([&data["activity_id"], &data["ActivityID"], &parsed("activityId")]);
    let name = first([&data["activity_type"], &data["ActivityType"], &parsed("type")]);
    let attempt = first([&data["attempt"], &data["Attempt"], &meta["atpt"]]);
    let backoff = first([&data["backoff"], &data["Backoff"], &meta["backoff"]]);

    let failure = marker.get("failure");
    // Java wraps the outcome in a failure that names the activity.
    let outcome = failure.map(|failure| {
        failure.get("activity_failure_info").and(failure.get("cause")).unwrap_or(failure)
    });
    let kind = outcome.map(|failure| failures::info(failure).map(|it| it.0).unwrap_or_default());
    let status = match kind.as_deref() {
        None => "COMPLETED",
        Some("CANCELED") => "CANCELED",
        Some("TIMEOUT") => "TIMED_OUT",
        Some(_) => "FAILED",
    };
    let will_retry =
        failure.is_some() && !backoff.is_null() && backoff.as_i64().is_none_or(|wait| wait > 0);
    contents.summarise(outcome, row);
    row.set("is_local", true)
        .set("status", status)
        .set("activity_id", id.as_str().map(Text::from_stored))
        .set("activity_type", name.as_str().map(Text::from_stored))
        // Go once counted from 0, and its markers do not say so.
        .set("attempt", attempt.as_i64().filter(|attempt| *attempt > 0))
        .set("retry_state", will_retry.then_some("IN_PROGRESS"))
        .set("scheduled_time", scheduled_time(&data["original_schedule_time"], &meta["firstSkd"]))
        .set("input", detail("input").and_then(|input| contents.arguments(Some(input))))
        .set("result", contents.result(detail(result_key(marker))));
}

fn scheduled_time(core: &Value, java_millis: &Value) -> Option<Timestamp> {
    let (seconds, nanos) = match java_millis.as_i64() {
        Some(..=0) => return None,
        Some(millis) => (millis / 1000, millis % 1000 * 1_000_000),
        None => (core["seconds"].as_i64()?, core["nanos"].as_i64().unwrap_or(0)),
    };
    Timestamp::from_unix(seconds, nanos.try_into().ok()?).ok()
}

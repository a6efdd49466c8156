//! Failures, with the text that an SDK moved into a payload put back.

use rowcast_table::Text;

use super::payloads::Contents;
use crate::api::{Member, View};
use crate::tables::NamedRow;

/// What stands in the clear in place of an encoded failure's message.
pub(crate) const PLACEHOLDER: &str = "Encoded failure";

/// Its kind, such as `APPLICATION`, and the message that describes that kind.
pub(super) fn info(failure: View<'_>) -> Option<(String, View<'_>)> {
    failure.members().find_map(|member| match member {
        Member::Known(field, _) => {
            let kind = field.name.strip_suffix("_failure_info")?;
            Some((kind.to_ascii_uppercase(), member.message()?))
        }
        _ => None,
    })
}

/// The application's name for the error, or which time-out it was.
fn failure_type(failure: View<'_>) -> Option<Text> {
    let (_, info) = info(failure)?;
    info.text("type").or_else(|| Some((*info.variant("timeout_type")?).into()))
}

impl Contents<'_> {
    /// Its `message` or `stack_trace`; `None` if that is encoded and unreadable.
    pub(super) fn failure_text(&self, failure: View<'_>, part: &str) -> Option<Text> {
        let Some(encoded) = failure.get("encoded_attributes") else { return failure.text(part) };
        let restored = self.value(encoded).ok().and_then(|json| {
            let attributes: serde_json::Value = serde_json::from_str(json.as_str()).ok()?;
            attributes.get(part)?.as_str().filter(|text| !text.is_empty()).map(Text::from_stored)
        });
        restored.or_else(|| failure.text(part).filter(|text| text.as_str() != PLACEHOLDER))
    }

    /// Sets the two columns that sum a failure up in other tables.
    pub(super) fn summarise(&self, failure: Option<View<'_>>, row: &mut NamedRow) {
        row.set("failure_type", failure.and_then(failure_type));
        row.set("failure_message", self.failure_message(failure));
    }

    pub(super) fn failure_message(&self, failure: Option<View<'_>>) -> Option<Text> {
        self.failure_text(failure?, "message")
    }

    pub(super) fn describe_failure(&self, failure: View<'_>, path: &str, row: &mut NamedRow) {
        let (kind, info) = info(failure).unzip();
        let with_flag = info.filter(|info| info.ty.by_name("non_retryable").is_some());
        let details = info.and_then(|it| it.get("details").or(it.get("last_heartbeat_details")));
        row.set("depth", path.rsplit('.').take_while(|step| *step == "cause").count() as i64)
            .set("is_root_cause", failure.get("cause").is_none())
            .set("kind", kind.as_deref())
            .set("failure_type", failure_type(failure))
            .set("is_retryable", with_flag.map(|info| info.int("non_retryable") == 0))
            .set("is_encoded", failure.get("encoded_attributes").is_some())
            .set("source", failure.text("source"))
            .set("message", self.failure_text(failure, "message"))
            .set("stack_trace", self.failure_text(failure, "stack_trace"))
            .set("details", details.and_then(|details| self.arguments(Some(details))));
    }
}

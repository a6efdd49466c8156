//! The rows of one Schedule.

use rowcast_table::Updates;

use super::Record;
use super::json::{PayloadMap, written};
use super::payloads::Contents;
use super::run::locate;
use crate::api::{self, Role, SCHEDULE_DESCRIPTION, View};
use crate::history::Id;
use crate::tables::{self, Draft};

pub(super) fn decode(
    id: &Id,
    record: &Record,
    contents: &mut Contents<'_>,
    row: &mut Draft,
    out: &mut Updates,
) {
    let description = View::new(SCHEDULE_DESCRIPTION, &record.description);
    api::visit(description, &mut String::new(), &mut |found, path, is_search_attribute| {
        if found.ty.role == Role::Payload {
            let mut row = tables::SCHEDULE_PAYLOADS.draft(id);
            locate(
                &mut row,
                "SCHEDULE",
                path.strip_prefix("schedule.").unwrap_or(path),
                is_search_attribute,
            );
            contents.open(found, false, &mut row);
            row.finish(out);
        }
    });
    let action = description.get("schedule.action.start_workflow").unwrap_or(View::empty());
    let stored = contents.storable(description);
    let is_paused = description.flag("schedule.state.paused");
    row.set("workflow_type", action.text("workflow_type.name"))
        .set("workflow_id", action.text("workflow_id"))
        .set("task_queue", action.text("task_queue.name"))
        .set("is_paused", is_paused)
        .set("notes", description.text("schedule.state.notes"))
        .set("action_count", description.int("info.action_count"))
        .set("create_time", description.time("info.create_time"))
        .set("update_time", description.time("info.update_time"))
        .set(
            "next_action_time",
            description.time("info.future_action_times").filter(|_| !is_paused),
        )
        .set("input", contents.arguments(action.get("input")))
        .set("memo", contents.map(&PayloadMap::of(description.get("memo"))))
        .set(
            "search_attributes",
            contents.map(&PayloadMap::of(description.get("search_attributes"))),
        )
        .set(
            "definition",
            description
                .get("schedule")
                .map(|schedule| written(|json| contents.message(schedule, json))),
        )
        .set("size", stored.len() as i64)
        .set("description", stored);
}

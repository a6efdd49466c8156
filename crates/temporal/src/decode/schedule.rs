//! The rows of one Schedule.

use rowcast_table::Updates;

use super::json::PayloadMap;
use super::payloads::{Contents, written};
use super::run::locate;
use crate::api::{self, Role, SCHEDULE_DESCRIPTION, View};
use crate::history::Id;
use crate::record::Record;
use crate::tables::{self, NamedRow};

pub(super) fn decode(
    id: &Id,
    record: &Record,
    contents: &mut Contents<'_>,
    row: &mut NamedRow,
    out: &mut Updates,
) {
    let description = View::new(SCHEDULE_DESCRIPTION, &record.description);
    api::visit(description, "", |found, path, is_search_attribute| {
        if found.ty.role == Role::Payload {
            let mut row = tables::SCHEDULE_PAYLOADS.row(id);
            let path = path.strip_prefix("schedule.").unwrap_or(path);
            locate(&mut row, "SCHEDULE", path, is_search_attribute);
            contents.open(found, false, &mut row);
            row.finish(out);
        }
    });
    let action = description.get("schedule.action.start_workflow").unwrap_or(View::empty());
    let stored = contents.storable(description);
    let is_paused = description.int("schedule.state.paused") != 0;
    let next_time = if is_paused { None } else { description.time("info.future_action_times") };
    let definition =
        description.get("schedule").map(|it| written(|json| contents.message(it, json)));
    let map = |name| contents.map(&PayloadMap::of(description.get(name)));
    row.set("workflow_type", action.text("workflow_type.name"))
        .set("workflow_id", action.text("workflow_id"))
        .set("task_queue", action.text("task_queue.name"))
        .set("is_paused", is_paused)
        .set("notes", description.text("schedule.state.notes"))
        .set("action_count", description.int("info.action_count"))
        .set("create_time", description.time("info.create_time"))
        .set("update_time", description.time("info.update_time"))
        .set("next_action_time", next_time)
        .set("input", contents.arguments(action.get("input")))
        .set("memo", map("memo"))
        .set("search_attributes", map("search_attributes"))
        .set("definition", definition)
        .set("size", stored.len() as i64)
        .set("description", stored);
}

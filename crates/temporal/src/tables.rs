//! The tables, and rows of them under construction.

use std::sync::LazyLock;

use rowcast_engine::Select;
use rowcast_table::ColumnType::{self, Bool, Bytes, Float, Int64, Json, Text, Time};
use rowcast_table::{Column, ColumnId, Key, Row, TableId, TableInfo, TableSchema, Updates, Value};

use crate::history::Id;

type Columns = &'static [(&'static str, ColumnType)];

pub(crate) struct Table {
    name: &'static str,
    /// The id of the run or Schedule that a row belongs to. It leads the key.
    pub(crate) owner: Columns,
    key: Columns,
    values: &'static [Columns],
    indexes: &'static [&'static [&'static str]],
}

pub(crate) const RUN: Columns = &[("namespace", Text), ("workflow_id", Text), ("run_id", Text)];
pub(crate) const SCHEDULE: Columns = &[("namespace", Text), ("schedule_id", Text)];
const EVENT: Columns = &[("event_id", Int64)];
const PLACE: Columns = &[("event_id", Int64), ("path", Text)];

/// What a workflow asks for and waits on.
#[rustfmt::skip]
const OPERATION: Columns = &[
    ("status", Text), ("scheduled_time", Time), ("start_time", Time), ("close_time", Time),
    ("close_event_id", Int64), ("duration_seconds", Float), ("failure_type", Text),
    ("failure_message", Text), ("input", Json), ("result", Json),
];

#[rustfmt::skip]
const PAYLOAD: Columns = &[
    ("encoding", Text), ("layers", Json), ("key_id", Text), ("key_fingerprints", Text), ("size", Int64),
    ("field", Text), ("is_search_attribute", Bool), ("is_clear", Bool), ("is_exact", Bool),
    ("message_type", Text), ("kind", Text), ("error", Text), ("value", Json),
];

/// What sources read back, with the large columns last.
#[rustfmt::skip]
const ORIGINAL: Columns = &[
    ("format", Int64), ("server", Text), ("server_state", Text), ("revision", Text),
    ("stored_values", Text), ("lacks_values", Bool), ("unreadable_payloads", Int64),
    ("hidden_payloads", Int64), ("size", Int64),
];

#[rustfmt::skip]
pub(crate) static WORKFLOWS: Table = Table {
    name: "temporal_workflows",
    owner: RUN,
    key: &[],
    values: &[&[
        ("workflow_type", Text), ("status", Text), ("task_queue", Text), ("start_time", Time),
        ("close_time", Time), ("duration_seconds", Float), ("attempt", Int64), ("event_count", Int64),
        ("is_paused", Bool), ("pending_task_attempt", Int64), ("parent_namespace", Text),
        ("parent_workflow_id", Text), ("parent_run_id", Text), ("first_run_id", Text),
        ("previous_run_id", Text), ("next_run_id", Text), ("reset_from_run_id", Text),
        ("reset_event_id", Int64), ("termination_reason", Text), ("failure_type", Text),
        ("failure_message", Text), ("search_attributes", Json), ("memo", Json), ("input", Json),
        ("result", Json),
    ]],
    indexes: &[&["workflow_type", "start_time"], &["status", "close_time"]],
};

#[rustfmt::skip]
pub(crate) static EVENTS: Table = Table {
    name: "temporal_events",
    owner: RUN,
    key: EVENT,
    values: &[&[
        ("event_type", Text), ("event_time", Time), ("version", Int64), ("task_id", Int64),
        ("attributes", Json), ("other_fields", Json),
    ]],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static ACTIVITIES: Table = Table {
    name: "temporal_activities",
    owner: RUN,
    key: EVENT,
    values: &[
        &[
            ("activity_id", Text), ("activity_type", Text), ("is_local", Bool), ("task_queue", Text),
            ("attempt", Int64), ("retry_state", Text), ("worker", Text), ("last_attempt_seconds", Float),
            ("last_failure_message", Text), ("next_attempt_time", Time), ("last_heartbeat_time", Time),
            ("heartbeat_details", Json),
        ],
        OPERATION,
    ],
    indexes: &[&["activity_type", "status", "close_time"]],
};

#[rustfmt::skip]
pub(crate) static TIMERS: Table = Table {
    name: "temporal_timers",
    owner: RUN,
    key: EVENT,
    values: &[&[
        ("timer_id", Text), ("status", Text), ("timeout_seconds", Float), ("start_time", Time),
        ("close_time", Time), ("close_event_id", Int64), ("duration_seconds", Float),
    ]],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static SIGNALS: Table = Table {
    name: "temporal_signals",
    owner: RUN,
    key: EVENT,
    values: &[&[
        ("signal_name", Text), ("event_time", Time), ("identity", Text), ("sender_workflow_id", Text),
        ("sender_run_id", Text), ("input", Json),
    ]],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static UPDATES: Table = Table {
    name: "temporal_updates",
    owner: RUN,
    key: EVENT,
    values: &[&[("update_id", Text), ("update_name", Text), ("identity", Text)], OPERATION],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static CHILDREN: Table = Table {
    name: "temporal_child_workflows",
    owner: RUN,
    key: EVENT,
    values: &[
        &[
            ("child_namespace", Text), ("child_workflow_id", Text), ("child_run_id", Text),
            ("workflow_type", Text), ("task_queue", Text),
        ],
        OPERATION,
    ],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static NEXUS_OPERATIONS: Table = Table {
    name: "temporal_nexus_operations",
    owner: RUN,
    key: EVENT,
    values: &[
        &[("endpoint", Text), ("service", Text), ("operation", Text), ("pending_attempt", Int64), ("last_failure_message", Text)],
        OPERATION,
    ],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static FAILURES: Table = Table {
    name: "temporal_failures",
    owner: RUN,
    key: PLACE,
    values: &[&[
        ("event_type", Text), ("event_time", Time), ("depth", Int64), ("is_root_cause", Bool),
        ("kind", Text), ("failure_type", Text), ("is_retryable", Bool), ("is_encoded", Bool),
        ("source", Text), ("message", Text), ("stack_trace", Text), ("details", Json),
    ]],
    indexes: &[],
};

pub(crate) static PAYLOADS: Table =
    Table { name: "temporal_payloads", owner: RUN, key: PLACE, values: &[PAYLOAD], indexes: &[] };

#[rustfmt::skip]
pub(crate) static HISTORIES: Table = Table {
    name: "temporal_histories",
    owner: RUN,
    key: &[],
    values: &[ORIGINAL, &[("last_event_time", Time), ("description", Bytes), ("history", Bytes)]],
    indexes: &[&["server", "server_state", "namespace", "workflow_id", "run_id"], &["last_event_time"]],
};

#[rustfmt::skip]
pub(crate) static SCHEDULES: Table = Table {
    name: "temporal_schedules",
    owner: SCHEDULE,
    key: &[],
    values: &[
        &[
            ("workflow_type", Text), ("workflow_id", Text), ("task_queue", Text), ("is_paused", Bool),
            ("notes", Text), ("action_count", Int64), ("create_time", Time), ("update_time", Time),
            ("next_action_time", Time),
        ],
        ORIGINAL,
        &[("input", Json), ("memo", Json), ("search_attributes", Json), ("definition", Json), ("description", Bytes)],
    ],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static SCHEDULE_PAYLOADS: Table = Table {
    name: "temporal_schedule_payloads",
    owner: SCHEDULE,
    key: &[("path", Text)],
    values: &[PAYLOAD],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static FORGOTTEN: Table = Table {
    name: "temporal_forgotten",
    owner: &[],
    key: &[("namespace", Text), ("workflow_id_sha256", Text)],
    values: &[],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static SETTINGS: Table = Table {
    name: "temporal_settings",
    owner: &[],
    key: &[("name", Text)],
    values: &[&[("value", Text)]],
    indexes: &[],
};

#[rustfmt::skip]
pub(crate) static ALL: [&Table; 15] = [
    &WORKFLOWS, &EVENTS, &ACTIVITIES, &TIMERS, &SIGNALS, &UPDATES, &CHILDREN, &NEXUS_OPERATIONS,
    &FAILURES, &PAYLOADS, &HISTORIES, &SCHEDULES, &SCHEDULE_PAYLOADS, &FORGOTTEN, &SETTINGS,
];

pub(crate) static SCHEMA: LazyLock<TableSchema> = LazyLock::new(|| {
    let column = |&(name, ty): &(&str, ColumnType)| Column::new(name, ty);
    let mut schema = TableSchema::new();
    for table in ALL {
        let key = table.owner.iter().chain(table.key).map(column);
        let values = table.values.iter().copied().flatten().map(column);
        TableInfo::new(table.name, key, values)
            .and_then(|info| schema.add(info))
            .and_then(|_| {
                table.indexes.iter().try_for_each(|parts| schema.add_index(table.name, parts))
            })
            .expect("the tables above are valid");
    }
    schema
});

impl Table {
    pub(crate) fn id(&self) -> TableId {
        let position = ALL.iter().position(|table| std::ptr::eq(*table, self));
        SCHEMA.iter().nth(position.expect("every table is in ALL")).expect("and so in the schema").0
    }

    pub(crate) fn column(&self, name: &str) -> ColumnId {
        SCHEMA[self.id()].column(name).expect("columns are named only by this crate")
    }

    pub(crate) fn select(&self, columns: &[&str]) -> Select {
        Select::new(
            SCHEMA[self.id()].clone(),
            columns.iter().map(|name| self.column(name)).collect(),
        )
    }

    /// A row of `owner` whose other columns are null.
    pub(crate) fn draft(&self, owner: &Id) -> Draft {
        let table = self.id();
        let columns = SCHEMA[table].columns();
        let mut cells = Vec::with_capacity(columns.len());
        cells.extend(owner.parts().iter().cloned().map(Value::Text));
        cells.resize_with(columns.len(), Value::default);
        Draft { table, columns, cells, last: 0 }
    }

    /// A row as [`Table::select`] gave it back.
    pub(crate) fn recall(&self, select: &Select, row: Row) -> (Id, Draft) {
        let owner = Id::of_key(&row[..self.owner.len()]);
        let mut draft = self.draft(&owner);
        let positions = (0..self.owner.len() + self.key.len())
            .chain(select.columns.iter().map(|column| column.index()));
        positions.zip(row).for_each(|(position, cell)| draft.cells[position] = cell);
        (owner, draft)
    }
}

/// A row whose cells go by name.
pub(crate) struct Draft {
    table: TableId,
    columns: &'static [Column],
    cells: Row,
    /// The last that was set. Cells are mostly set in order.
    last: usize,
}

impl Draft {
    #[inline(always)]
    fn position(&self, name: &str) -> usize {
        let mut positions = (self.last..self.columns.len()).chain(0..self.last);
        let position = positions.find(|position| self.columns[*position].name == name);
        position.expect("columns are named only by this crate")
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, name: &str, value: impl Into<Value>) -> &mut Draft {
        self.last = self.position(name);
        self.cells[self.last] = value.into();
        self
    }

    pub(crate) fn get(&self, name: &str) -> &Value {
        &self.cells[self.position(name)]
    }

    pub(crate) fn key(&self) -> Key {
        Key(self.cells[..SCHEMA[self.table].key_columns().len()].to_vec())
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        if let Value::Text(text) = self.get(name) { Some(text.as_str()) } else { None }
    }

    pub(crate) fn int(&self, name: &str) -> i64 {
        if let Value::Int(number) = self.get(name) { *number } else { 0 }
    }

    pub(crate) fn take_bytes(&mut self, name: &str) -> Vec<u8> {
        let position = self.position(name);
        if let Value::Bytes(bytes) = std::mem::take(&mut self.cells[position]) {
            bytes
        } else {
            Vec::new()
        }
    }

    pub(crate) fn finish(self, out: &mut Updates) {
        out.replace(self.table, self.cells);
    }
}

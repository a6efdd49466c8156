//! The tables and their columns.

use rowcast_table::ColumnType::{self, Bool, Bytes, Float, Int64, Json, Text, Time};

type Columns = &'static [(&'static str, ColumnType)];

pub(crate) struct Table {
    pub(super) name: &'static str,
    /// The id of the run or Schedule that a row belongs to. It leads the key.
    pub(crate) owner: Columns,
    pub(super) key: Columns,
    pub(super) values: &'static [Columns],
    pub(super) indexes: &'static [&'static [&'static str]],
}

const RUN: Columns = &[("namespace", Text), ("workflow_id", Text), ("run_id", Text)];
const SCHEDULE: Columns = &[("namespace", Text), ("schedule_id", Text)];
const PLACE: Columns = &[("event_id", Int64), ("path", Text)];

/// Most tables have a row for some of a run's events.
const PER_EVENT: Table =
    Table { name: "", owner: RUN, key: &[("event_id", Int64)], values: &[], indexes: &[] };

/// What a workflow asks for and waits on.
const OPERATION: Columns = &[
    ("status", Text), ("scheduled_time", Time), ("start_time", Time), ("close_time", Time),
    ("close_event_id", Int64), ("duration_seconds", Float), ("failure_type", Text),
    ("failure_message", Text), ("input", Json), ("result", Json),
];

const PAYLOAD: Columns = &[
    ("encoding", Text), ("layers", Json), ("key_id", Text), ("key_fingerprints", Text), ("size", Int64),
    ("field", Text), ("is_search_attribute", Bool), ("is_clear", Bool), ("is_exact", Bool),
    ("message_type", Text), ("kind", Text), ("error", Text), ("value", Json),
];

/// What sources read back, with the large columns last.
const ORIGINAL: Columns = &[
    ("format", Int64), ("server", Text), ("server_state", Text), ("revision", Text),
    ("stored_values", Text), ("lacks_values", Bool), ("unreadable_payloads", Int64),
    ("hidden_payloads", Int64), ("size", Int64),
];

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

pub(crate) static EVENTS: Table = Table {
    name: "temporal_events",
    values: &[&[
        ("event_type", Text), ("event_time", Time), ("version", Int64), ("task_id", Int64),
        ("attributes", Json), ("other_fields", Json),
    ]],
    ..PER_EVENT
};

pub(crate) static ACTIVITIES: Table = Table {
    name: "temporal_activities",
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
    ..PER_EVENT
};

pub(crate) static TIMERS: Table = Table {
    name: "temporal_timers",
    values: &[&[
        ("timer_id", Text), ("status", Text), ("timeout_seconds", Float), ("start_time", Time),
        ("close_time", Time), ("close_event_id", Int64), ("duration_seconds", Float),
    ]],
    ..PER_EVENT
};

pub(crate) static SIGNALS: Table = Table {
    name: "temporal_signals",
    values: &[&[
        ("signal_name", Text), ("event_time", Time), ("identity", Text), ("sender_workflow_id", Text),
        ("sender_run_id", Text), ("input", Json),
    ]],
    ..PER_EVENT
};

pub(crate) static UPDATES: Table = Table {
    name: "temporal_updates",
    values: &[&[("update_id", Text), ("update_name", Text), ("identity", Text)], OPERATION],
    ..PER_EVENT
};

pub(crate) static CHILDREN: Table = Table {
    name: "temporal_child_workflows",
    values: &[
        &[
            ("child_namespace", Text), ("child_workflow_id", Text), ("child_run_id", Text),
            ("workflow_type", Text), ("task_queue", Text),
        ],
        OPERATION,
    ],
    ..PER_EVENT
};

pub(crate) static NEXUS_OPERATIONS: Table = Table {
    name: "temporal_nexus_operations",
    values: &[
        &[("endpoint", Text), ("service", Text), ("operation", Text), ("pending_attempt", Int64), ("last_failure_message", Text)],
        OPERATION,
    ],
    ..PER_EVENT
};

pub(crate) static FAILURES: Table = Table {
    name: "temporal_failures",
    key: PLACE,
    values: &[&[
        ("event_type", Text), ("event_time", Time), ("depth", Int64), ("is_root_cause", Bool),
        ("kind", Text), ("failure_type", Text), ("is_retryable", Bool), ("is_encoded", Bool),
        ("source", Text), ("message", Text), ("stack_trace", Text), ("details", Json),
    ]],
    ..PER_EVENT
};

pub(crate) static PAYLOADS: Table =
    Table { name: "temporal_payloads", key: PLACE, values: &[PAYLOAD], ..PER_EVENT };

pub(crate) static HISTORIES: Table = Table {
    name: "temporal_histories",
    owner: RUN,
    key: &[],
    values: &[ORIGINAL, &[("last_event_time", Time), ("description", Bytes), ("history", Bytes)]],
    indexes: &[&["server", "server_state", "namespace", "workflow_id", "run_id"], &["last_event_time"]],
};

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

pub(crate) static SCHEDULE_PAYLOADS: Table = Table {
    name: "temporal_schedule_payloads",
    owner: SCHEDULE,
    key: &[("path", Text)],
    values: &[PAYLOAD],
    indexes: &[],
};

pub(crate) static FORGOTTEN: Table = Table {
    name: "temporal_forgotten",
    owner: &[],
    key: &[("namespace", Text), ("workflow_id_sha256", Text)],
    values: &[],
    indexes: &[],
};

pub(crate) static SETTINGS: Table = Table {
    name: "temporal_settings",
    owner: &[],
    key: &[("name", Text)],
    values: &[&[("value", Text)]],
    indexes: &[],
};

pub(crate) static ALL: [&Table; 15] = [
    &WORKFLOWS, &EVENTS, &ACTIVITIES, &TIMERS, &SIGNALS, &UPDATES, &CHILDREN, &NEXUS_OPERATIONS,
    &FAILURES, &PAYLOADS, &HISTORIES, &SCHEDULES, &SCHEDULE_PAYLOADS, &FORGOTTEN, &SETTINGS,
];

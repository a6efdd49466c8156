//! Turns the descriptors of Temporal's API into the static tables of `schema.rs`, so that a newer
//! `temporalio-protos` brings its new events and fields with it, and start-up parses nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use prost_reflect::{DescriptorPool, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};

const ROOTS: [(&str, &str); 7] = [
    ("HISTORY", "temporal.api.history.v1.History"),
    ("EVENT", "temporal.api.history.v1.HistoryEvent"),
    ("PAYLOAD", "temporal.api.common.v1.Payload"),
    ("RUN_DESCRIPTION", "temporal.api.workflowservice.v1.DescribeWorkflowExecutionResponse"),
    ("SCHEDULE_DESCRIPTION", "temporal.api.workflowservice.v1.DescribeScheduleResponse"),
    ("NEXUS_ENDPOINT", "temporal.api.nexus.v1.Endpoint"),
    ("EMPTY", "google.protobuf.Empty"),
];

fn main() -> Result<(), Box<dyn Error>> {
    let descriptors = env::var("DEP_TEMPORALIO_PROTOS_DESCRIPTOR_PATH")?;
    println!("cargo:rerun-if-changed={descriptors}");
    let pool = DescriptorPool::decode(&fs::read(descriptors)?[..])?;

    let (mut code, mut messages, mut enums) = (String::new(), BTreeMap::new(), BTreeMap::new());
    for (alias, name) in ROOTS {
        messages.extend(reachable(pool.get_message_by_name(name).ok_or(name)?));
        writeln!(code, "/// `{name}`.\npub static {alias}: &Message = &{};", identifier(name))?;
    }
    for (name, message) in &messages {
        let mut fields: Vec<FieldDescriptor> = message.fields().collect();
        fields.sort_by_key(FieldDescriptor::number);
        let kinds = fields.iter().filter_map(|field| field.kind().as_enum().cloned());
        enums.extend(kinds.map(|kind| (kind.full_name().to_owned(), kind)));
        writeln!(
            code,
            "static {}: Message = Message {{ role: Role::{}, has_payloads: {}, fields: &[{}] }};",
            identifier(name),
            role(name),
            reachable(message.clone()).keys().any(|name| role(name) == "Payload"),
            fields.iter().filter_map(field).collect::<String>()
        )?;
    }
    for (name, kind) in &enums {
        writeln!(code, "static {}: Enum = {};", identifier(name), enumeration(kind))?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("api.rs"), code)?)
}

fn reachable(root: MessageDescriptor) -> BTreeMap<String, MessageDescriptor> {
    let (mut found, mut waiting) = (BTreeMap::new(), vec![root]);
    while let Some(message) = waiting.pop() {
        if found.insert(message.full_name().to_owned(), message.clone()).is_none() {
            waiting.extend(message.fields().filter_map(|field| field.kind().as_message().cloned()));
        }
    }
    found
}

fn identifier(full_name: &str) -> String {
    full_name.replace('.', "_").to_uppercase()
}

fn role(full_name: &str) -> &'static str {
    match full_name.strip_prefix("temporal.api.").unwrap_or(full_name) {
        "common.v1.Payload" => "Payload",
        "common.v1.Payloads" => "Payloads",
        "common.v1.Header" | "common.v1.Memo" => "PayloadMap",
        "common.v1.SearchAttributes" => "SearchAttributes",
        "failure.v1.Failure" => "Failure",
        "google.protobuf.Timestamp" => "Timestamp",
        "google.protobuf.Duration" => "Duration",
        _ => "Plain",
    }
}

/// A field of a kind that the API does not use today is left out, and so is kept as unknown.
fn field(field: &FieldDescriptor) -> Option<String> {
    let has_text_key =
        |entry: &MessageDescriptor| entry.map_entry_key_field().kind() == Kind::String;
    let kind = match field.kind() {
        Kind::Bool => "Bool".to_owned(),
        Kind::Int32 | Kind::Int64 => "Int".to_owned(),
        Kind::Uint32 | Kind::Uint64 => "Uint".to_owned(),
        Kind::Float => "Float".to_owned(),
        Kind::Double => "Double".to_owned(),
        Kind::String => "Text".to_owned(),
        Kind::Bytes => "Bytes".to_owned(),
        Kind::Enum(kind) => format!("Enum(&{})", identifier(kind.full_name())),
        Kind::Message(entry) if field.is_map() && !has_text_key(&entry) => return None,
        Kind::Message(kind) => format!("Message(&{})", identifier(kind.full_name())),
        _ => return None,
    };
    let shape = match (field.is_map(), field.is_list(), field.supports_presence()) {
        (true, _, _) => "Map",
        (_, true, _) => "List",
        (_, _, true) => "Optional",
        _ => "Implicit",
    };
    Some(format!(
        "Field {{ name: {:?}, json_name: {:?}, number: {}, kind: Kind::{kind}, shape: Shape::{shape} }},",
        field.name(),
        field.json_name(),
        field.number()
    ))
}

/// The prefix is what the zero value has before `UNSPECIFIED`.
fn enumeration(kind: &EnumDescriptor) -> String {
    let zero = kind.default_value();
    let prefix = zero.name().strip_suffix("UNSPECIFIED").unwrap_or_default();
    let short = |name: &str| name.strip_prefix(prefix).unwrap_or(name).to_owned();
    let values: BTreeSet<_> = kind.values().map(|it| (it.number(), short(it.name()))).collect();
    format!("Enum {{ prefix: {prefix:?}, values: &{:?} }}", Vec::from_iter(values))
}

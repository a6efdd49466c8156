//! Temporal's history files, in JSON and binary.

use rowcast_payload::Renderer;
use rowcast_table::Value;
use rowcast_temporal::{HistoryFiles, Options};
use rowcast_testkit::proto::Message;

use super::payloads::CODECS;
use super::rows::Rows;
use super::{Scratch, Target, gzip, join};

/// A file, which mode 1 gzips.
pub(crate) const HISTORY: Target = Target { name: "history", run: history, seeds };

/// The canonical histories that indexing the file stores.
fn stored(file: &[u8]) -> Vec<Vec<u8>> {
    let (scratch, mut options) = (Scratch::new(), Options::default());
    options.renderer = Renderer::new(CODECS.clone());
    let mut files = HistoryFiles::new(vec![scratch.write("run", file)], None, options);
    let (rows, _) = Rows::of(&mut files).expect("a bad file must not stop the others");
    let bytes = rows.table("temporal_histories").flatten().filter_map(|value| match value {
        Value::Bytes(bytes) if !bytes.is_empty() => Some(bytes.clone()),
        _ => None,
    });
    bytes.collect()
}

fn history(input: &[u8]) -> bool {
    let histories = match input {
        [1, file @ ..] => stored(&gzip(file)),
        _ => stored(input.get(1..).unwrap_or_default()),
    };
    // `redecode` starts from the canonical form, so reading that must change nothing.
    histories.first().inspect(|history| assert_eq!(stored(history), [&history[..]])).is_some()
}

fn seeds() -> Vec<Vec<u8>> {
    let samples = [
        include_str!("../../../../../examples/histories/order-1001-shipment.json"),
        include_str!("../../../../../examples/histories/order-1002.json"),
        include_str!("../../../../../examples/histories/order-1003.json"),
    ];
    let mut files = Vec::new();
    for sample in samples.map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap()) {
        // Short ones run fastest: the first event, and one other of each kind.
        let (events, mut kinds) = (sample["events"].as_array().unwrap(), Vec::new());
        for mut event in events[1..].iter().cloned() {
            if !kinds.contains(&event["eventType"]) {
                kinds.push(event["eventType"].clone());
                event["eventId"] = 2.into();
                files.push(
                    format!(r#"[{{"eventId":1,"eventType":"WorkflowExecutionStarted"}},{event}]"#)
                        .into(),
                );
            }
        }
        let header = r#"{"namespace":"n","workflowId":"w","runId":"r","isLast":true}"#;
        files.push(
            format!(r#"{{"header":{header},"body":[{{"history":{{"events":[{}]}}}}]}}"#, events[0])
                .into(),
        );
        let binary = stored(sample.to_string().as_bytes()).remove(0);
        files.extend([
            sample.to_string().into(),
            Message::new().bytes(1, Message::new().bytes(1, &binary)).0,
            binary,
        ]);
    }
    let wide =
        str::from_utf8(&files[0]).unwrap().encode_utf16().flat_map(u16::to_le_bytes).collect();
    files.push(wide);
    files.iter().map(|file: &Vec<u8>| join(0, &[file])).chain([join(1, &files[..1])]).collect()
}

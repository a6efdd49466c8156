//! Payloads that unpack to far more than their size.

use std::process::Stdio;

use rowcast_payload::{Codec, Codecs, Compression, Payload};
use serde_json::Value;

use super::{Desk, history, plain, run_of};
use crate::harness::Outcome;

fn packed(letters: usize) -> Payload {
    let value = plain(&format!("\"{}\"", "a".repeat(letters)));
    Codecs::new().compress(Compression::Zstd).encode(value).unwrap()
}

fn start(workflow_id: &str, input: &[Payload]) -> Vec<Value> {
    run_of(workflow_id, input)[..1].to_vec()
}

#[test]
fn every_value_is_stored_whatever_it_unpacks_to() {
    let desk = Desk::new();
    for (name, letters) in [("a", 100), ("b", 1 << 20), ("c", 5 << 20), ("d", 17 << 20)] {
        desk.save(&format!("all/{name}.json"), history(&start(name, &[packed(letters)])));
    }
    let lengths = "select length(value) - 2, error, length(input) > length(value)
        from temporal_payloads join temporal_workflows using (workflow_id) order by workflow_id";
    for (command, count) in [("index all", "added"), ("redecode", "updated")] {
        let report = desk.run(&format!("{command} --format json")).json();
        assert_eq!([&report["runs"][count], &report["unreadable_payloads"]], [4, 0]);
        assert_eq!(
            desk.text(lengths),
            "100|NULL|true; 1048576|NULL|true; 5242880|NULL|true; 17825792|NULL|false"
        );
    }
    let input = desk.text("select input from temporal_workflows where workflow_id = 'd'");
    assert!(input.starts_with(r#"[{"_unavailable":"too large to repeat"#), "{input}");
}

#[cfg_attr(not(target_os = "linux"), ignore = "it reads /proc")]
#[test]
fn memory_does_not_grow_with_the_number_of_such_histories() {
    let (desk, input) = (Desk::new(), [packed(2 << 20)]);
    let runs: String =
        (0..48).map(|number| history(&start(&format!("w{number}"), &input))).collect();
    desk.save("a.json", runs);
    let mut child =
        desk.run("index a.json").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (status, mut peak_kib) = (format!("/proc/{}/status", child.id()), 0);
    while child.try_wait().unwrap().is_none() {
        let text = std::fs::read_to_string(&status).unwrap_or_default();
        let peak = text.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        peak_kib = peak.map_or(peak_kib, |kib| kib.parse().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(desk.text("select count(value) from temporal_payloads"), "48");
    // Their rows take 288 MiB.
    assert!((1..224 << 10).contains(&peak_kib), "{peak_kib} KiB");
}

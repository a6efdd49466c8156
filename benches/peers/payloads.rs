//! A value to a payload and back, through JSON, zlib and AES-GCM.

use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use rowcast_payload::{Codecs, Compression, DataConverter, Keyring, KeyringFile, Payload};
use rowcast_testkit::Random;
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::inputs::repository;
use crate::measure::{Costs, Ratio, numbers, peer, seconds};

pub(crate) const KEYRING: &str = "examples/sample-keyring.toml";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    id: String,
    customer: String,
    items: Vec<Item>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    sku: String,
    name: String,
    quantity: u32,
    cents: u64,
}

impl Order {
    /// One whose JSON has about this many bytes.
    pub(crate) fn of(bytes: usize) -> Order {
        const WORDS: [&str; 8] =
            ["red", "oak", "steel", "small", "lamp", "chair", "kettle", "shelf"];
        let mut random = Random(1);
        let mut item = || Item {
            sku: format!("{:012x}", random.number() >> 16),
            name: [(); 3].map(|()| WORDS[random.below(8) as usize]).join(" "),
            quantity: 1 + random.below(9) as u32,
            cents: random.below(100_000),
        };
        Order {
            id: "order-1001".into(),
            customer: "Ada".into(),
            items: (0..bytes / 75).map(|_| item()).collect(),
        }
    }
}

pub(crate) fn keyring() -> Keyring {
    KeyringFile::read(repository(KEYRING)).unwrap().resolve().unwrap()
}

pub(crate) fn converter() -> DataConverter {
    DataConverter::new().codecs(Codecs::new().compress(Compression::Zlib).encrypt(keyring()))
}

fn seconds_each<T>(work: impl Fn() -> T) -> f64 {
    let (started, mut count) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_millis(300) {
        black_box(work());
        count += 1;
    }
    started.elapsed().as_secs_f64() / f64::from(count)
}

pub(crate) fn run(settings: &Settings) {
    let (converter, files) = (converter(), tempfile::tempdir().unwrap());
    let [order_file, payload_file] = ["order.json", "payload"].map(|name| files.path().join(name));
    for (bytes, size) in [(200, "200 B"), (4 << 10, "4 KiB"), (256 << 10, "256 KiB")] {
        let (order, mut encoding, mut decoding) =
            (Order::of(bytes), Costs::default(), Costs::default());
        let payload = converter.encode(&order).unwrap();
        fs::write(&order_file, serde_json::to_vec(&order).unwrap()).unwrap();
        for _ in 0..settings.runs {
            fs::write(&payload_file, payload.to_bytes()).unwrap();
            let [encodes, decodes] = numbers(peer("go-sdk").arg("time").args([
                &repository(KEYRING),
                &order_file,
                &payload_file,
            ]));
            encoding.add(seconds_each(|| converter.encode(&order).unwrap()), encodes);
            decoding.add(seconds_each(|| converter.decode::<Order>(&payload).unwrap()), decodes);
        }
        let theirs = Payload::from_bytes(&fs::read(&payload_file).unwrap()).unwrap();
        assert!(theirs != payload && converter.decode::<Order>(&theirs).unwrap() == order);
        eprintln!(
            "{size} take {} bytes, and with the Go SDK {}",
            payload.data.len(),
            theirs.data.len()
        );
        encoding.print(&format!("Encoding {size}"), "the Go SDK", seconds, Ratio::Speed);
        decoding.print(&format!("Decoding {size}"), "the Go SDK", seconds, Ratio::Speed);
    }
}

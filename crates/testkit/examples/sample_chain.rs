//! Writes `examples/sample-chain/data/application.db` anew.

use std::path::Path;

use rowcast_testkit::chain::SAMPLE;

fn main() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../examples/sample-chain/data/application.db");
    let (chain, height) = SAMPLE;
    println!(
        "app hash {}",
        rowcast_testkit::write_database(&folder, height, chain.stores(), |_, _| {})
    );
}

//! The entries of missed blocks, and whether an export has their indexes right.

use std::collections::BTreeSet;

use rowcast_proto::JsonNode;
use rowcast_proto::wire::Wire;

use super::convert::KeyPart::Address;
use super::convert::{Converted, Converter, Role, flag, list, number};

/// From SDK 0.50, one entry has a bitmap of so many blocks.
const CHUNK_BITS: u64 = 1024;

/// From SDK 0.50, an export numbers the bits through the bitmaps that exist. A validator that has
/// missed no block of a chunk has none for it, so its later indexes are too low.
#[derive(Default)]
pub(super) struct MissedChunks {
    window: Option<u64>,
    /// The chunk of each validator's last missed block.
    last_chunks: BTreeSet<u64>,
}

impl MissedChunks {
    pub(super) fn note_params(&mut self, json: JsonNode) {
        self.window = json.get("signed_blocks_window").and_then(|it| it.integer().ok());
    }

    pub(super) fn note_validator(&mut self, json: JsonNode) {
        let blocks = list(json, "missed_blocks").into_iter().flatten();
        let last = blocks.filter_map(|block| number(block, "index").ok()).max();
        self.last_chunks.extend(last.map(|index| index / CHUNK_BITS));
    }

    /// Whether no validator can lack a bitmap, as each has a block in the window's last chunk.
    pub(super) fn are_contiguous(&self) -> bool {
        let last = self.window.map(|window| window.saturating_sub(1) / CHUNK_BITS);
        self.last_chunks.iter().all(|chunk| Some(*chunk) == last)
    }
}

pub(super) fn missed_blocks(to: &mut Converter, json: JsonNode) -> Converted {
    to.expect_only(json, &["address", "missed_blocks"])?;
    let mut indexes = BTreeSet::new();
    for block in list(json, "missed_blocks")? {
        to.expect_only(block, &["index", "missed"])?;
        if flag(block, "missed")? {
            indexes.insert(number(block, "index")?.to_le_bytes());
        }
    }
    for index in indexes {
        to.key(0x02, json, &[Address(Role::Consensus, "address")])?
            .append(&index)
            .wrapper(Wire::Varint(1));
    }
    Ok(())
}

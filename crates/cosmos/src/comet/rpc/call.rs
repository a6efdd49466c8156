//! The three methods that are called, and what they give.

use bytes::Bytes;

use crate::block::Results;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Call {
    Status,
    Block(u64),
    Results(u64),
}

impl Call {
    pub(super) fn height(self) -> Option<u64> {
        match self {
            Call::Status => None,
            Call::Block(height) | Call::Results(height) => Some(height),
        }
    }

    /// Whether its answer names the chain. Results do not.
    pub(super) fn names_chain(self) -> bool {
        !matches!(self, Call::Results(_))
    }

    pub(super) fn to_json(self, id: usize) -> serde_json::Value {
        let method = match self {
            Call::Status => "status",
            Call::Block(_) => "block",
            Call::Results(_) => "block_results",
        };
        let height = self.height().map(|height| ("height".to_owned(), height.to_string().into()));
        let params = serde_json::Map::from_iter(height);
        serde_json::json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    }
}

pub(super) struct Status {
    pub(super) chain_id: String,
    pub(super) version: String,
    pub(super) earliest: u64,
    pub(super) latest: u64,
}

pub(super) struct Block {
    /// A serialized header, which has the height that was asked for and the hash that came with it.
    pub(super) header: Bytes,
    pub(super) transactions: Vec<Bytes>,
}

pub(super) enum Answer {
    Status(Status),
    Block(Block),
    Results(Results),
}

impl Answer {
    /// About the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        let sum = |items: &Vec<Bytes>| {
            items.iter().map(|it| it.len() + size_of::<Bytes>()).sum::<usize>()
        };
        match self {
            Answer::Status(_) => 0,
            Answer::Block(block) => block.header.len() + sum(&block.transactions),
            Answer::Results(Results { transactions, events: [begun, ended], .. }) => {
                [transactions, begun, ended].into_iter().map(sum).sum()
            }
        }
    }
}

//! A tree node, from the bytes that either format stores.

use std::fmt;
use std::ops::Range;

use rowcast_table::wire;

use crate::hash::{self, Hash};

/// How a node is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NodeId {
    Legacy(Hash),
    V1 { version: u64, nonce: u32 },
}

impl NodeId {
    /// The node's key after the store's prefix.
    pub(super) fn append_key(self, out: &mut Vec<u8>) {
        match self {
            NodeId::Legacy(hash) => out.extend([b'n'].iter().chain(&hash)),
            NodeId::V1 { version, nonce } => {
                out.push(b's');
                out.extend_from_slice(&version.to_be_bytes());
                out.extend_from_slice(&nonce.to_be_bytes());
            }
        }
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NodeId::Legacy(hash) => write!(f, "node {}", hex::encode(hash)),
            NodeId::V1 { version, nonce } => write!(f, "node {nonce} of version {version}"),
        }
    }
}

pub(super) struct Node {
    pub(super) id: NodeId,
    pub(super) height: u64,
    /// The leaves below it.
    pub(super) size: u64,
    version: u64,
    /// For a leaf, computed. For an inner node, only claimed until [`Node::has_children`] holds.
    hash: Hash,
    bytes: Vec<u8>,
    key: Range<usize>,
    value: Range<usize>,
    pub(super) children: Option<[NodeId; 2]>,
}

/// What a node's bytes say.
pub(super) struct Fields {
    height: u64,
    pub(super) size: u64,
    version: u64,
    /// A leaf stores none.
    hash: Option<Hash>,
    key: Range<usize>,
    value: Range<usize>,
    pub(super) children: Option<[NodeId; 2]>,
}

impl Fields {
    #[inline]
    pub(super) fn parse(id: NodeId, bytes: &[u8]) -> Option<Fields> {
        let input = &mut &*bytes;
        let take_range = |input: &mut &[u8]| {
            let length = wire::take_delimited(input)?.len();
            let end = bytes.len() - input.len();
            Some(end - length..end)
        };
        let (height, size) =
            (take_number(input).filter(|&height| height < 128)?, take_number(input)?);
        let version = match id {
            NodeId::Legacy(_) => take_number(input)?,
            NodeId::V1 { version, .. } => version,
        };
        let key = take_range(input)?;
        let (hash, legacy) = match id {
            _ if height == 0 => {
                let value = take_range(input).filter(|_| size == 1)?;
                return Some(Fields {
                    height,
                    size,
                    version,
                    hash: None,
                    key,
                    value,
                    children: None,
                });
            }
            NodeId::Legacy(hash) => (Some(hash), 3),
            NodeId::V1 { .. } => (Some(take_hash(input)?), take_number(input)?),
        };
        let children =
            Some([take_child(input, legacy & 1 != 0)?, take_child(input, legacy & 2 != 0)?]);
        Some(Fields { height, size, version, hash, key, value: 0..0, children })
    }
}

impl Node {
    pub(super) fn parse(id: NodeId, bytes: Vec<u8>) -> Option<Node> {
        let Fields { height, size, version, hash, key, value, children } =
            Fields::parse(id, &bytes)?;
        let hash =
            hash.unwrap_or_else(|| hash::leaf(version, &bytes[key.clone()], &bytes[value.clone()]));
        Some(Node { id, height, size, version, hash, bytes, key, value, children })
    }

    pub(super) fn key(&self) -> &[u8] {
        &self.bytes[self.key.clone()]
    }

    pub(super) fn value(&self) -> &[u8] {
        &self.bytes[self.value.clone()]
    }

    /// The versions that the node may have been hashed with.
    ///
    /// iavl 1.0.0 to 1.1.2 keys the first nodes of a tree that starts above height 1 under their
    /// real version, yet hashes them with version 1. Either way the hash must lead to the recorded
    /// root, so trying both proves no less.
    fn versions(&self) -> impl Iterator<Item = u64> {
        let may_be_first = matches!(self.id, NodeId::V1 { .. }) && self.version != 1;
        [self.version].into_iter().chain(may_be_first.then_some(1))
    }

    /// The hashes that its parent may know the node by, the likely one first.
    pub(super) fn hashes(&self) -> impl Iterator<Item = Hash> {
        let others = self.versions().skip(1).filter(|_| self.children.is_none());
        [self.hash]
            .into_iter()
            .chain(others.map(|version| hash::leaf(version, self.key(), self.value())))
    }

    /// Whether this inner node's hash commits to these children.
    pub(super) fn has_children(&self, left: &Node, right: &Node) -> bool {
        self.height > left.height.max(right.height)
            && left.hashes().any(|left| {
                right.hashes().any(|right| {
                    self.versions().any(|version| {
                        hash::inner(self.height, self.size, version, &left, &right) == self.hash
                    })
                })
            })
    }
}

fn take_number(input: &mut &[u8]) -> Option<u64> {
    wire::unzigzag(wire::take_varint(input)?).try_into().ok()
}

fn take_hash(input: &mut &[u8]) -> Option<Hash> {
    wire::take_delimited(input)?.try_into().ok()
}

fn take_child(input: &mut &[u8], is_legacy: bool) -> Option<NodeId> {
    Some(match is_legacy {
        true => NodeId::Legacy(take_hash(input)?),
        false => {
            NodeId::V1 { version: take_number(input)?, nonce: take_number(input)?.try_into().ok()? }
        }
    })
}

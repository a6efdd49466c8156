//! A tree node, from the bytes that either format stores.

use std::fmt;
use std::ops::Range;

use rowcast_proto::wire;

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

/// It is kept small, as a walk moves each node several times.
pub(super) struct Node {
    bytes: Box<[u8]>,
    /// For a leaf, computed. For an inner node, only claimed until [`Node::has_children`] holds.
    hash: Hash,
    pub(super) shape: Shape,
}

/// What a node's bytes say, apart from its hash.
pub(super) struct Shape {
    /// The leaves below it.
    pub(super) size: u64,
    pub(super) version: u64,
    /// A legacy node has none.
    pub(super) nonce: Option<u32>,
    key: Range<u32>,
    /// Where its value or its children begin.
    rest: u32,
    pub(super) height: u8,
}

impl Shape {
    #[inline]
    pub(super) fn parse(id: NodeId, bytes: &[u8]) -> Option<Shape> {
        let input = &mut &*bytes;
        let position = |input: &[u8]| u32::try_from(bytes.len() - input.len()).ok();
        let height = take_number(input).filter(|&height| height < 128)? as u8;
        let size =
            take_number(input).filter(|&size| if height == 0 { size == 1 } else { size > 1 })?;
        let (version, nonce) = match id {
            NodeId::Legacy(_) => (take_number(input)?, None),
            NodeId::V1 { version, nonce } => (version, Some(nonce)),
        };
        let key_length = wire::take_delimited(input)?.len();
        let rest = position(input)?;
        Some(Shape { size, version, nonce, key: rest - key_length as u32..rest, rest, height })
    }

    /// `None` for a leaf, and for a malformed node. `bytes` are those that it was parsed from.
    #[inline]
    pub(super) fn children(&self, bytes: &[u8]) -> Option<[NodeId; 2]> {
        let input = &mut &bytes[self.rest as usize..];
        let legacy = match self.nonce {
            _ if self.height == 0 => return None,
            Some(_) => wire::take_delimited(input).and_then(|_hash| take_number(input))?,
            None => 3,
        };
        Some([take_child(input, legacy & 1 != 0)?, take_child(input, legacy & 2 != 0)?])
    }
}

impl Node {
    #[inline]
    pub(super) fn parse(id: NodeId, bytes: Box<[u8]>) -> Option<Node> {
        let shape = Shape::parse(id, &bytes)?;
        let rest = &mut &bytes[shape.rest as usize..];
        let hash = match id {
            _ if shape.height == 0 => {
                let key = &bytes[shape.key.start as usize..shape.key.end as usize];
                hash::leaf(shape.version, key, wire::take_delimited(rest)?)
            }
            NodeId::Legacy(hash) => hash,
            NodeId::V1 { .. } => take_hash(rest)?,
        };
        Some(Node { bytes, hash, shape })
    }

    pub(super) fn id(&self) -> NodeId {
        let Shape { version, nonce, .. } = self.shape;
        nonce.map_or(NodeId::Legacy(self.hash), |nonce| NodeId::V1 { version, nonce })
    }

    pub(super) fn is_leaf(&self) -> bool {
        self.shape.height == 0
    }

    /// `None` for a leaf, and for a malformed node.
    #[inline]
    pub(super) fn children(&self) -> Option<[NodeId; 2]> {
        self.shape.children(&self.bytes)
    }

    pub(super) fn key(&self) -> &[u8] {
        &self.bytes[self.shape.key.start as usize..self.shape.key.end as usize]
    }

    /// A leaf's value.
    pub(super) fn value(&self) -> &[u8] {
        wire::take_delimited(&mut &self.bytes[self.shape.rest as usize..]).unwrap_or_default()
    }

    /// The versions that the node may have been hashed with.
    ///
    /// iavl 1.0.0 to 1.1.2 keys the first nodes of a tree that starts above height 1 under their
    /// real version, yet hashes them with version 1. Either way the hash must lead to the recorded
    /// root, so trying both proves no less.
    fn versions(&self) -> impl Iterator<Item = u64> {
        let may_be_first = self.shape.nonce.is_some() && self.shape.version != 1;
        [self.shape.version].into_iter().chain(may_be_first.then_some(1))
    }

    /// The hashes that its parent may know the node by, the likely one first.
    pub(super) fn hashes(&self) -> impl Iterator<Item = Hash> {
        let others = self.versions().skip(1).filter(|_| self.is_leaf());
        [self.hash]
            .into_iter()
            .chain(others.map(|version| hash::leaf(version, self.key(), self.value())))
    }

    /// Whether this inner node's hash commits to these children.
    pub(super) fn has_children(&self, left: &Node, right: &Node) -> bool {
        let Shape { height, size, .. } = self.shape;
        let commits_to = |version: u64, left: &Hash, right: &Hash| {
            hash::inner(height.into(), size, version, left, right) == self.hash
        };
        let as_first_nodes = || {
            left.hashes().any(|left| {
                right.hashes().any(|right| self.versions().any(|it| commits_to(it, &left, &right)))
            })
        };
        height > left.shape.height.max(right.shape.height)
            && left.shape.size.checked_add(right.shape.size) == Some(size)
            && (commits_to(self.shape.version, &left.hash, &right.hash) || as_first_nodes())
    }
}

#[inline]
fn take_number(input: &mut &[u8]) -> Option<u64> {
    wire::unzigzag(wire::take_varint(input)?).try_into().ok()
}

fn take_hash(input: &mut &[u8]) -> Option<Hash> {
    wire::take_delimited(input)?.try_into().ok()
}

#[inline(always)]
fn take_child(input: &mut &[u8], is_legacy: bool) -> Option<NodeId> {
    if is_legacy {
        return take_hash(input).map(NodeId::Legacy);
    }
    Some(NodeId::V1 { version: take_number(input)?, nonce: take_number(input)?.try_into().ok()? })
}

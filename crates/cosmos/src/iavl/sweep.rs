//! A subtree's nodes, read in the order of the database and handed out in that of a walk.
//!
//! Nodes are stored by version, so a walk through an old tree jumps to another block at every leaf. No
//! node is older than its children, though. One sweep from the newest version down therefore meets
//! each parent first, learns from the sizes where a walk will want its children, and stores them there.
//!
//! Nothing here is trusted. The walk proves what it is given, and looks up whatever is missing or wrong.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rowcast_kv::{BulkReader, KvReader};

use super::node::{Node, NodeId, Shape};
use super::spill::{SpillReader, SpillWriter};

/// This bounds the memory for the nodes that are waited for. A larger tree is swept part by part.
pub(super) const MAX_LEAVES: u64 = 1 << 23;
/// For fewer, a second thread is not worth starting.
const MANY_LEAVES: u64 = 10_000;
const BUCKETS: u32 = 1024;
const PENDING_PER_PAGE: usize = 256;

/// The children of each inner node of a subtree, in pre-order.
pub(super) struct Sweep {
    nodes: SpillReader,
    next: u32,
}

/// A node that is yet to be read. The greatest is the next in the sweep.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    version: u32,
    nonce: Reverse<u32>,
    /// Twice its parent's rank among the inner nodes, and one more for a right child.
    slot: u32,
    /// Its parent's leaves.
    parent_size: u32,
}

/// A priority queue whose heap stays in the processor's cache: only the current bucket is in order.
struct Frontier {
    /// In pages, as vectors that double would hold twice the memory.
    older: Vec<Vec<Vec<Pending>>>,
    current: BinaryHeap<Pending>,
    versions_per_bucket: u32,
}

impl Frontier {
    fn push(&mut self, pending: Pending) {
        match self.older.get_mut((pending.version / self.versions_per_bucket) as usize) {
            Some(bucket) => match bucket.last_mut().filter(|page| page.len() < PENDING_PER_PAGE) {
                Some(page) => page.push(pending),
                None => bucket.push_mut(Vec::with_capacity(PENDING_PER_PAGE)).push(pending),
            },
            None => self.current.push(pending),
        }
    }

    fn pop(&mut self) -> Option<Pending> {
        while self.current.is_empty() {
            self.current = self.older.pop()?.concat().into();
        }
        self.current.pop()
    }
}

/// The children of the inner node of this rank, the right one first. Legacy nodes are left to the walk.
#[inline]
fn pending([left, right]: &[NodeId; 2], rank: u32, size: u32) -> [Option<Pending>; 2] {
    [(right, 1), (left, 0)].map(|(id, side)| {
        let &NodeId::V1 { version, nonce } = id else { return None };
        let version = version.try_into().ok()?;
        Some(Pending { version, nonce: Reverse(nonce), slot: 2 * rank + side, parent_size: size })
    })
}

impl Sweep {
    /// Sweeps below two siblings at once. `prefix` is the store's.
    pub(super) fn below_both(
        [left, right]: &[Node; 2],
        db: &dyn KvReader,
        prefix: &[u8],
    ) -> [Option<Sweep>; 2] {
        let (reader, other) = (db.bulk_reader(), db.bulk_reader());
        if right.shape.size < MANY_LEAVES {
            return [Sweep::below(left, reader, prefix), Sweep::below(right, other, prefix)];
        }
        std::thread::scope(|scope| {
            let second = scope.spawn(|| Sweep::below(right, other, prefix));
            let first = Sweep::below(left, reader, prefix);
            [first, second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))]
        })
    }

    /// `None` if there is too much below `top`, or it is of the legacy format.
    fn below(top: &Node, mut reader: Box<dyn BulkReader>, prefix: &[u8]) -> Option<Sweep> {
        let NodeId::V1 { version, .. } = top.id() else { return None };
        let size = Some(top.shape.size).filter(|size| (2..=MAX_LEAVES).contains(size))? as u32;
        let mut frontier = Frontier {
            older: vec![Vec::new(); BUCKETS as usize],
            current: BinaryHeap::new(),
            versions_per_bucket: u32::try_from(version).ok()? / BUCKETS + 1,
        };
        for child in pending(&top.children()?, 0, size).into_iter().flatten() {
            frontier.push(child);
        }

        let mut key = prefix.to_vec();
        let (mut spill, mut same_version) = (SpillWriter::default(), Vec::new());
        // No sound tree has more nodes.
        for _ in 0..2 * size {
            let Some(next) = same_version.pop().or_else(|| frontier.pop()) else { break };
            let id = NodeId::V1 { version: next.version.into(), nonce: next.nonce.0 };
            key.truncate(prefix.len());
            id.append_key(&mut key);
            let bytes = match reader.get(&key) {
                Ok(Some(bytes)) => bytes,
                Ok(None) if next.nonce.0 == 1 => {
                    // Pruning has moved a root that is still in use.
                    same_version.push(Pending { nonce: Reverse(0), ..next });
                    continue;
                }
                Ok(None) => continue,
                Err(_) => break,
            };
            let shape = Shape::parse(id, bytes).filter(|it| it.size < next.parent_size.into());
            let Some(shape) = shape else { continue };
            if spill.put(next.slot, bytes).is_err() {
                break;
            }
            let (Some(children), size) = (shape.children(bytes), shape.size as u32) else {
                continue;
            };
            let before = if next.slot % 2 == 0 { 1 } else { next.parent_size - size };
            for child in pending(&children, next.slot / 2 + before, size).into_iter().flatten() {
                if child.version == next.version {
                    same_version.push(child);
                } else {
                    frontier.push(child);
                }
            }
        }
        Some(Sweep { nodes: spill.finish(), next: 0 })
    }

    /// The children of the walk's next inner node, if they were found and match its hash.
    #[inline]
    pub(super) fn children(&mut self, node: &Node) -> Option<[Node; 2]> {
        let ([left, right], slot) = (node.children()?, 2 * self.next);
        self.next += 1;
        let left = Node::parse(left, self.nodes.get(slot)?.into())?;
        let right = Node::parse(right, self.nodes.get(slot + 1)?.into())?;
        node.has_children(&left, &right).then_some([left, right])
    }
}

#[cfg(test)]
mod tests {
    use rowcast_testkit::chain::Chain;
    use rowcast_testkit::{aged_records, write_records};

    use super::*;

    /// The walk would hide a sweep that finds nothing, and only be slow.
    #[test]
    fn finds_every_node_of_an_old_tree() {
        let (folder, chain) =
            (tempfile::tempdir().unwrap(), Chain { holders: 15_000, accounts: 0 });
        write_records(folder.path(), aged_records(chain.stores(), 5000).0);
        let mut db = rowcast_kv::open(folder.path()).unwrap();
        let (id, mut key) = (NodeId::V1 { version: 5000, nonce: 1 }, b"s/k:bank/".to_vec());
        id.append_key(&mut key);
        let root = Node::parse(id, db.get(&key).unwrap().unwrap().into()).unwrap();

        let mut sweep = Sweep::below(&root, db.bulk_reader(), b"s/k:bank/").unwrap();
        let (mut stack, mut leaves) = (vec![root], 0);
        while let Some(node) = stack.pop() {
            match node.children() {
                Some(_) => stack.extend(sweep.children(&node).unwrap().into_iter().rev()),
                None => leaves += 1,
            }
        }
        assert_eq!(leaves, chain.balance_count() + 2);
    }
}

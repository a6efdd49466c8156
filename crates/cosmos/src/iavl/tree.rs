//! One store's trees: finding a version's root, and walking it against its hash.

use std::cmp::Ordering;
use std::ops::Range;

use rowcast_kv::KvReader;

use super::node::{Node, NodeId};
use super::sweep::{MAX_LEAVES, Sweep};
use crate::hash::{self, Hash};
use crate::heights::{Heights, first_where};
use crate::{Error, Result};

/// How often one look-up follows a running node through a compaction.
const MAX_REFRESHES: usize = 5;

/// So many legacy versions in a row mean an archive, whose millions need not be listed.
const ARCHIVE_RUN: u64 = 500_000;

pub(crate) struct Tree<'a> {
    db: &'a mut dyn KvReader,
    store: &'a str,
    /// The store's prefix, and after it the last key looked up.
    key: Vec<u8>,
    prefix_len: usize,
}

/// A version of a tree, as the node recorded it.
pub(crate) struct Root {
    /// Usually the height. A store that an upgrade added may count from 1.
    pub(crate) version: u64,
    pub(crate) hash: Hash,
}

/// Receives a key with its value, and returns whether to go on.
pub(crate) type LeafVisit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;
/// Receives a key with its old and its new value, and returns whether to go on.
pub(crate) type DiffVisit<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>, Option<&[u8]>) -> bool;

pub(crate) enum WalkError {
    /// The version has no root.
    Pruned,
    /// The version lacks this node, as when pruning is under way.
    Incomplete(String),
    Other(Error),
}

pub(crate) type Walked<T = ()> = Result<T, WalkError>;

impl<E: Into<Error>> From<E> for WalkError {
    fn from(error: E) -> WalkError {
        WalkError::Other(error.into())
    }
}

/// Does `work`, also when a running node has compacted a table that it needs. What a tree refers
/// to never changes, so the newer files serve as well.
fn despite_compaction<T>(
    db: &mut dyn KvReader,
    work: impl Fn(&mut dyn KvReader) -> rowcast_kv::Result<T>,
) -> Result<T> {
    for _ in 0..MAX_REFRESHES {
        match work(db) {
            Err(rowcast_kv::Error::Missing { .. }) => db.refresh()?,
            other => return Ok(other?),
        }
    }
    Ok(work(db)?)
}

pub(crate) fn get(db: &mut dyn KvReader, key: &[u8]) -> Result<Option<Vec<u8>>> {
    despite_compaction(db, |db| db.get(key))
}

/// The versions up to `latest` that have a key under `roots`, in order.
fn legacy_versions(
    db: &mut dyn KvReader,
    roots: &[u8],
    latest: u64,
) -> rowcast_kv::Result<Heights> {
    let mut ranges: Heights = Vec::new();
    for entry in db.scan(roots)? {
        let (key, _) = entry?;
        let version = key.strip_prefix(roots).and_then(|rest| rest.try_into().ok());
        let version = version.map(u64::from_be_bytes).filter(|&version| version <= latest);
        let Some(version) = version else { break };
        match ranges.last_mut().filter(|last| version == last.end() + 1) {
            Some(last) if version - last.start() == ARCHIVE_RUN => {
                *last = *last.start()..=latest;
                break;
            }
            Some(last) => *last = *last.start()..=version,
            None => ranges.push(version..=version),
        }
    }
    Ok(ranges)
}

impl<'a> Tree<'a> {
    pub(crate) fn new(db: &'a mut dyn KvReader, store: &'a str) -> Tree<'a> {
        let key = format!("s/k:{store}/").into_bytes();
        Tree { db, store, prefix_len: key.len(), key }
    }

    /// The number of leaves.
    pub(crate) fn size(&mut self, root: &Root) -> Walked<u64> {
        Ok(self.sized_root(root)?.map_or(0, |root| root.shape.size))
    }

    /// An inner node only claims its hash and its size, until it is hashed with its children. Below
    /// the root, a node that is passed over has its size proven by its parent's and its sibling's.
    fn sized_root(&mut self, root: &Root) -> Walked<Option<Node>> {
        let Some(root) = self.verified_root(root)? else { return Ok(None) };
        self.children(&root)?;
        Ok(Some(root))
    }

    /// Visits the leaves from `start` on, in order and while `visit` is true. Each is proven against
    /// the root's hash before it is visited.
    pub(crate) fn walk(&mut self, root: &Root, start: &[u8], visit: LeafVisit) -> Walked {
        let Some(root) = self.verified_root(root)? else { return Ok(()) };
        self.descend(root, start, None, &mut None, &mut |key, value| Ok(visit(key, value)))
    }

    /// The same for the leaves whose ranks are in `ranks`, and much faster for many.
    pub(crate) fn walk_ranks(
        &mut self,
        root: &Root,
        ranks: Range<u64>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Walked {
        let visit = &mut |key: &[u8], value: &[u8]| visit(key, value).map(|()| true);
        let Some(root) = self.sized_root(root)? else { return Ok(()) };
        let mut stack = vec![(root, 0)];
        let previous = &mut None;
        while let Some((node, first)) = stack.pop() {
            let end = first + node.shape.size;
            if end <= ranks.start || ranks.end <= first {
                continue;
            }
            let Some(both) = self.children(&node)? else {
                self.descend(node, &[], None, previous, visit)?;
                continue;
            };
            if ranks.start <= first && end <= ranks.end && node.shape.size <= MAX_LEAVES {
                let sweeps = Sweep::below_both(&both, self.db, &self.key[..self.prefix_len]);
                for (child, sweep) in both.into_iter().zip(sweeps) {
                    self.descend(child, &[], sweep, previous, visit)?;
                }
            } else {
                let (middle, [left, right]) = (first + both[0].shape.size, both);
                stack.extend([(right, middle), (left, first)]);
            }
        }
        Ok(())
    }

    /// `previous` is the last leaf that was met.
    fn descend(
        &mut self,
        top: Node,
        start: &[u8],
        mut sweep: Option<Sweep>,
        previous: &mut Option<Node>,
        visit: &mut impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Walked {
        // Keys of inner nodes are not hashed, so only a leaf at or before `start` proves that what
        // they led past is before it.
        let (mut stack, mut passed) = (vec![top], Vec::new());
        while let Some(node) = stack.pop() {
            if let Some([left, right]) = sweep.as_mut().and_then(|sweep| sweep.children(&node)) {
                stack.push(right);
                stack.push(left);
            } else if let Some([left, right]) = self.children(&node)? {
                stack.push(right);
                let is_before = !start.is_empty() && previous.is_none() && start >= node.key();
                if is_before { &mut passed } else { &mut stack }.push(left);
            } else if let Some(left) = passed.pop_if(|_| previous.is_none() && node.key() > start) {
                stack.extend([node, left]);
            } else if previous.as_ref().is_some_and(|previous| previous.key() >= node.key()) {
                return Err(self.damaged(format!("{} is out of order", node.id())));
            } else if (start.is_empty() || node.key() >= start) && !visit(node.key(), node.value())?
            {
                break;
            } else {
                *previous = Some(node);
            }
        }
        Ok(())
    }

    /// Visits, in order and while `visit` is true, each key whose leaves differ between two versions,
    /// with its old and its new value. Those are equal if it was only written again. The old version
    /// is in `other`, if that is given. Equal subtrees are not entered.
    pub(crate) fn diff(
        &mut self,
        mut other: Option<&mut Tree<'a>>,
        [old, new]: [&Root; 2],
        visit: DiffVisit,
    ) -> Walked {
        let old_tree = other.as_deref_mut().unwrap_or(self);
        let mut old = Vec::from_iter(old_tree.verified_root(old)?);
        let mut new = Vec::from_iter(self.verified_root(new)?);
        loop {
            let heights = [&old, &new].map(|stack| stack.last().map(|node| node.shape.height));
            let order = match (old.last(), new.last()) {
                (None, None) => return Ok(()),
                (Some(a), Some(b)) if a.hashes().next() == b.hashes().next() => {
                    old.pop();
                    new.pop();
                    continue;
                }
                _ if heights[0].max(heights[1]) > Some(0) => {
                    let (tree, taller) = if heights[0] > heights[1] {
                        (other.as_deref_mut().unwrap_or(self), &mut old)
                    } else {
                        (&mut *self, &mut new)
                    };
                    if let Some(node) = taller.pop() {
                        taller.extend(tree.children(&node)?.into_iter().flatten().rev());
                    }
                    continue;
                }
                (Some(a), Some(b)) => a.key().cmp(b.key()),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let leaves = [old.pop_if(|_| order.is_le()), new.pop_if(|_| order.is_ge())];
            let [before, after] = leaves.each_ref().map(|leaf| leaf.as_ref().map(Node::value));
            if leaves.iter().flatten().next().is_some_and(|leaf| !visit(leaf.key(), before, after))
            {
                return Ok(());
            }
        }
    }

    /// The children of an inner node, proven against its hash.
    fn children(&mut self, node: &Node) -> Walked<Option<[Node; 2]>> {
        if node.is_leaf() {
            return Ok(None);
        }
        let malformed = || self.damaged(format!("{} is malformed", node.id()));
        let [left, right] = node.children().ok_or_else(malformed)?;
        let (left, right) = (self.node(left)?, self.node(right)?);
        if !node.has_children(&left, &right) {
            let problem = format!("{} does not match the hash of its children", node.id());
            return Err(self.damaged(problem));
        }
        Ok(Some([left, right]))
    }

    /// The versions up to `latest` that still have a root, in order.
    pub(crate) fn versions(&mut self, latest: u64) -> Result<Heights> {
        let roots = [&self.key[..self.prefix_len], b"r"].concat();
        let mut ranges = despite_compaction(self.db, |db| legacy_versions(db, &roots, latest))?;
        if ranges.last().is_some_and(|last| *last.end() == latest) {
            return Ok(ranges);
        }
        // v1 prunes from the oldest version up, but a lone old root can live on inside newer trees.
        let after_legacy = ranges.last().map_or(1, |last| last.end() + 1);
        let first = first_where(after_legacy..=latest, |version| {
            Ok(self.has_v1_root(version)?
                && (version == latest || self.has_v1_root(version + 1)?))
        })?;
        match (first, ranges.last_mut()) {
            (Some(first), Some(last)) if first == after_legacy => *last = *last.start()..=latest,
            (first, _) => ranges.extend(first.map(|first| first..=latest)),
        }
        Ok(ranges)
    }

    fn has_v1_root(&mut self, version: u64) -> Result<bool> {
        Ok(self.stored(NodeId::V1 { version, nonce: 1 })?.is_some())
    }

    /// `None` for an empty tree.
    fn verified_root(&mut self, &Root { version, hash }: &Root) -> Walked<Option<Node>> {
        if hash == hash::empty_tree() {
            return Ok(None);
        }
        match self.root(version)? {
            Some(root) if root.hashes().any(|own| own == hash) => Ok(Some(root)),
            _ => Err(self
                .damaged(format!("the root of version {version} does not have its recorded hash"))),
        }
    }

    fn root(&mut self, version: u64) -> Walked<Option<Node>> {
        let id = NodeId::V1 { version, nonce: 1 };
        let Some(bytes) = self.stored(id)? else { return self.legacy_or_moved_root(version) };
        let Some(reference) = bytes.strip_prefix(b"s") else {
            return if bytes.is_empty() { Ok(None) } else { self.parse(id, bytes).map(Some) };
        };
        // An unchanged store refers to an older root. iavl 1.0 leaves the nonce out.
        let id = reference.split_first_chunk().and_then(|(version, nonce)| {
            let nonce =
                if nonce.is_empty() { 1 } else { u32::from_be_bytes(nonce.try_into().ok()?) };
            Some(NodeId::V1 { version: u64::from_be_bytes(*version), nonce })
        });
        let id =
            id.ok_or_else(|| self.damaged(format!("the root of version {version} is malformed")))?;
        self.node(id).map(Some)
    }

    fn legacy_or_moved_root(&mut self, version: u64) -> Walked<Option<Node>> {
        self.key.truncate(self.prefix_len);
        self.key.extend([b'r'].into_iter().chain(version.to_be_bytes()));
        match get(self.db, &self.key)?.map(Hash::try_from) {
            Some(Ok(hash)) => self.node(NodeId::Legacy(hash)).map(Some),
            Some(Err(_)) => Ok(None),
            None => {
                let id = NodeId::V1 { version, nonce: 0 };
                let bytes = self.stored(id)?.ok_or(WalkError::Pruned)?;
                self.parse(id, bytes).map(Some)
            }
        }
    }

    fn node(&mut self, id: NodeId) -> Walked<Node> {
        let bytes = match (self.stored(id)?, id) {
            // Pruning moves a root that is still in use to nonce 0, and leaves pointers as they are.
            (None, NodeId::V1 { version, nonce: 1 }) => {
                self.stored(NodeId::V1 { version, nonce: 0 })?
            }
            (bytes, _) => bytes,
        };
        self.parse(id, bytes.ok_or_else(|| WalkError::Incomplete(id.to_string()))?)
    }

    fn parse(&self, id: NodeId, bytes: Vec<u8>) -> Walked<Node> {
        Node::parse(id, bytes.into()).ok_or_else(|| self.damaged(format!("{id} is malformed")))
    }

    fn stored(&mut self, id: NodeId) -> Result<Option<Vec<u8>>> {
        self.key.truncate(self.prefix_len);
        id.append_key(&mut self.key);
        get(self.db, &self.key)
    }

    fn damaged(&self, problem: String) -> WalkError {
        Error::damaged(self.db.path().display(), format!("in store `{}`, {problem}", self.store))
            .into()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rowcast_testkit::{copy_of, interop, write_records};

    use super::*;

    #[test]
    fn lists_versions_after_the_tables_that_it_knew_are_gone() {
        let Some(with_tables) = interop("leveldb/levels/db") else { return };
        let folder = copy_of(&with_tables);
        let mut db = rowcast_kv::open(folder.path()).unwrap();

        fs::remove_dir_all(folder.path()).unwrap();
        let root = |version: u64| ([&b"s/k:bank/r"[..], &version.to_be_bytes()].concat(), vec![1]);
        write_records(folder.path(), [2, 5, 6].map(root).into());
        assert_eq!(Tree::new(&mut *db, "bank").versions(6).unwrap(), [2..=2, 5..=6]);
    }
}

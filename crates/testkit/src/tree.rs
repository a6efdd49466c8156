//! Balanced IAVL trees over sorted entries, built in constant memory.

use sha2::{Digest, Sha256};

use crate::proto::{delimited, varint};

pub(crate) type Hash = [u8; 32];
type Pair = (Vec<u8>, Vec<u8>);

/// A store's entries, in key order, produced as they are written.
pub struct Store {
    /// Its name.
    pub name: String,
    pub(crate) count: u64,
    pub(crate) entries: Box<dyn Iterator<Item = Pair>>,
}

pub(crate) enum Node<'a> {
    Leaf {
        key: &'a [u8],
        value: &'a [u8],
    },
    /// Nodes are numbered from 1 in pre-order; the left child is the next.
    Inner {
        key: &'a [u8],
        height: u64,
        size: u64,
        hash: Hash,
        right: u32,
    },
}

struct Subtree {
    hash: Hash,
    height: u64,
    first_key: Vec<u8>,
}

pub(crate) fn sha256(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

pub(crate) fn zigzag(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| varint(2 * number)).collect()
}

impl Store {
    /// A store of these entries, in any order.
    pub fn new(name: &str, entries: impl IntoIterator<Item = Pair>) -> Store {
        let mut entries: Vec<Pair> = entries.into_iter().collect();
        entries.sort();
        Store::streamed(name, entries.len() as u64, entries.into_iter())
    }

    pub(crate) fn streamed(
        name: &str,
        count: u64,
        entries: impl Iterator<Item = Pair> + 'static,
    ) -> Store {
        Store { name: name.to_owned(), count, entries: Box::new(entries) }
    }

    /// Emits each node with its number, in post-order, and returns the root hash.
    pub(crate) fn build(self, version: u64, emit: &mut dyn FnMut(u32, Node<'_>)) -> Hash {
        self.build_aged(&|_| version, emit)
    }

    /// The same, where each node has the version that `versions` gives for its number.
    pub(crate) fn build_aged(
        mut self,
        versions: &dyn Fn(u32) -> u64,
        emit: &mut dyn FnMut(u32, Node<'_>),
    ) -> Hash {
        let root = if self.count == 0 {
            sha256(&[])
        } else {
            self.subtree(self.count, 1, versions, emit).hash
        };
        assert!(
            self.entries.next().is_none(),
            "store {} has more entries than it declared",
            self.name
        );
        root
    }

    fn subtree(
        &mut self,
        size: u64,
        number: u32,
        versions: &dyn Fn(u32) -> u64,
        emit: &mut dyn FnMut(u32, Node<'_>),
    ) -> Subtree {
        let version = versions(number);
        if size == 1 {
            let (key, value) = self.entries.next().expect("as many entries as declared");
            emit(number, Node::Leaf { key: &key, value: &value });
            let hash = sha256(
                &[zigzag(&[0, 1, version]), delimited(&key), delimited(&sha256(&value))].concat(),
            );
            return Subtree { hash, height: 0, first_key: key };
        }
        let left_size = size.div_ceil(2);
        let right_number = number + 2 * left_size as u32;
        let left = self.subtree(left_size, number + 1, versions, emit);
        let right = self.subtree(size - left_size, right_number, versions, emit);
        let height = left.height + 1;
        let hash = sha256(
            &[zigzag(&[height, size, version]), delimited(&left.hash), delimited(&right.hash)]
                .concat(),
        );
        emit(
            number,
            Node::Inner { key: &right.first_key, height, size, hash, right: right_number },
        );
        Subtree { hash, height, first_key: left.first_key }
    }
}

/// The app hash of stores in name order, as lower-case hex.
pub fn app_hash(roots: &[(String, Hash)]) -> String {
    fn merkle(roots: &[(String, Hash)]) -> Hash {
        if let [(name, root)] = roots {
            return sha256(
                &[vec![0], delimited(name.as_bytes()), delimited(&sha256(root))].concat(),
            );
        }
        let (left, right) = roots.split_at(1 << (roots.len() - 1).ilog2());
        sha256(&[&[1][..], &merkle(left), &merkle(right)].concat())
    }
    hex::encode(merkle(roots))
}

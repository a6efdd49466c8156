//! What is left of a database after many versions and their pruning, without running them.

use crate::Random;
use crate::database::{Records, commit_records, node_record};
use crate::proto::delimited;
use crate::tree::{Node, Store, app_hash, zigzag};

/// The records of an `application.db` at `height`, in key order, and its app hash. Each entry was last
/// written at a random height, so neighbours in a tree lie far apart. The fast index is there too.
pub fn aged_records(stores: Vec<Store>, height: u64) -> (Records, String) {
    let (mut records, mut roots) = (Vec::new(), Vec::new());
    for store in stores {
        let (name, mut versions) = (store.name.clone(), vec![0]);
        age(store.count, height, &mut Random(store.count), &mut versions);
        versions[1] = height;
        // A version numbers its new nodes in pre-order.
        let mut counts = vec![0; height as usize + 1];
        let next_nonce = |version: &u64| {
            counts[*version as usize] += 1;
            counts[*version as usize]
        };
        let nonces: Vec<u32> = versions.iter().map(next_nonce).collect();
        let id = |number: u32| (versions[number as usize], nonces[number as usize]);
        let root = store.build_aged(&|number| id(number).0, &mut |number, node| {
            records.push(node_record(&name, number, &node, id));
            if let Node::Leaf { key, value } = node {
                let fast = [zigzag(&[id(number).0]), delimited(value)].concat();
                records.push(([b"s/k:", name.as_bytes(), b"/f", key].concat(), fast));
            }
        });
        roots.push((name, root));
    }
    records.extend(commit_records(height, &roots));
    records.sort_unstable();
    (records, app_hash(&roots))
}

/// Appends the versions of a subtree's nodes in pre-order. An inner node has that of its newest leaf.
fn age(size: u64, height: u64, random: &mut Random, versions: &mut Vec<u64>) -> u64 {
    let own = versions.len();
    versions.push(1 + random.below(height));
    if size > 1 {
        let left = age(size.div_ceil(2), height, random, versions);
        versions[own] = left.max(age(size / 2, height, random, versions));
    }
    versions[own]
}

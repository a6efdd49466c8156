//! Rebuilds each store's root hash from its nodes, which come in post-order.

use super::items::Item;
use crate::hash::{self, Hash, StoreRoots};

/// A tree is at most 127 high, and the stack holds one subtree per level.
const MAX_STACK: usize = 128;

#[derive(Default)]
pub(super) struct Rehasher {
    roots: StoreRoots,
    store: Option<String>,
    stack: Vec<Subtree>,
    last_key: Vec<u8>,
}

struct Subtree {
    hash: Hash,
    size: u64,
    height: u64,
}

impl Rehasher {
    pub(super) fn add(&mut self, item: Item<'_>) -> Result<(), String> {
        match item {
            Item::Store(name) => {
                self.end_store()?;
                if self.roots.contains_key(name) {
                    return Err(format!("store `{name}` comes twice"));
                }
                self.store = Some(name.to_owned());
            }
            Item::Extension => self.end_store()?,
            _ if self.store.is_none() => return Err("a tree node is outside any store".into()),
            Item::Leaf { key, value, version } => {
                if self.stack.len() == MAX_STACK
                    || (!self.stack.is_empty() && *key <= *self.last_key)
                {
                    return Err(self.not_a_tree());
                }
                key.clone_into(&mut self.last_key);
                let hash = hash::leaf(version, key, value);
                self.stack.push(Subtree { hash, size: 1, height: 0 });
            }
            Item::Inner { height, version } => {
                let (right, left) = match (self.stack.pop(), self.stack.pop()) {
                    (Some(right), Some(left)) if height > left.height.max(right.height) => {
                        (right, left)
                    }
                    _ => return Err(self.not_a_tree()),
                };
                let size = left.size + right.size;
                let hash = hash::inner(height, size, version, &left.hash, &right.hash);
                self.stack.push(Subtree { hash, size, height });
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<StoreRoots, String> {
        self.end_store()?;
        Ok(self.roots)
    }

    fn end_store(&mut self) -> Result<(), String> {
        if self.stack.len() > 1 {
            return Err(self.not_a_tree());
        }
        let root = self.stack.pop().map_or_else(hash::empty_tree, |root| root.hash);
        self.roots.extend(self.store.take().map(|store| (store, root.to_vec())));
        Ok(())
    }

    fn not_a_tree(&self) -> String {
        let store = self.store.as_deref().unwrap_or_default();
        format!("the nodes of store `{store}` do not form a sorted tree")
    }
}

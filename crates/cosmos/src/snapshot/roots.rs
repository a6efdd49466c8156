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
                self.stack.push(Subtree {
                    hash: hash::leaf(version, key, value),
                    size: 1,
                    height: 0,
                });
            }
            Item::Inner { height, version } => {
                let children = self.stack.pop().zip(self.stack.pop());
                let children =
                    children.filter(|(right, left)| height > left.height.max(right.height));
                let (right, left) = children.ok_or_else(|| self.not_a_tree())?;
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
        format!(
            "the nodes of store `{}` do not form a sorted tree",
            self.store.as_deref().unwrap_or_default()
        )
    }
}

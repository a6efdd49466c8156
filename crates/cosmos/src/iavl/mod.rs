//! IAVL trees in a node's database: the legacy format, v1, and v1 over legacy subtrees.

mod node;
mod spill;
mod sweep;
mod tree;

pub(crate) use tree::{DiffVisit, LeafVisit, Root, Tree, WalkError, Walked, get};

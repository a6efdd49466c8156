//! Entries in one buffer.

/// An entry is written by appending its key, ending that, appending its value, and ending that.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) bytes: Vec<u8>,
    /// For each entry, where its key begins, where its value begins, and where that ends.
    bounds: Vec<[usize; 3]>,
    value_start: usize,
}

impl Batch {
    pub(super) fn end_key(&mut self) {
        self.value_start = self.bytes.len();
    }

    pub(super) fn end_value(&mut self) {
        let start = self.bounds.last().map_or(0, |[.., end]| *end);
        self.bounds.push([start, self.value_start, self.bytes.len()]);
    }

    pub(super) fn push(&mut self, key: &[&[u8]], value: &[u8]) {
        key.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.end_key();
        self.bytes.extend_from_slice(value);
        self.end_value();
    }

    /// Takes the last entry back.
    pub(super) fn pop(&mut self) {
        if let Some([start, ..]) = self.bounds.pop() {
            self.bytes.truncate(start);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.bounds
            .iter()
            .map(|&[key, value, end]| (&self.bytes[key..value], &self.bytes[value..end]))
    }

    /// Sorts the entries by key. No more can be written until it is cleared.
    pub(super) fn sort(&mut self) {
        let key = |&[key, value, _]: &[usize; 3]| &self.bytes[key..value];
        self.bounds.sort_unstable_by(|a, b| key(a).cmp(key(b)));
    }

    /// The memory that the entries take.
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.bounds[..])
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bounds.clear();
    }
}

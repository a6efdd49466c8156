//! Where a stream stands.

/// A place in a stream, committed together with the rows up to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The height, for sources that number their blocks.
    pub height: Option<u64>,
    /// Whatever else the source needs in order to go on. Sinks do not look inside.
    pub cursor: Vec<u8>,
}

impl Checkpoint {
    /// A checkpoint with a cursor.
    pub fn new(height: Option<u64>, cursor: Vec<u8>) -> Checkpoint {
        Checkpoint { height, cursor }
    }

    /// A checkpoint that is just a height.
    pub fn at(height: u64) -> Checkpoint {
        Checkpoint::new(Some(height), Vec::new())
    }
}

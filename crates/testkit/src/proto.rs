//! Just enough of a protobuf encoder.

/// Unsigned LEB128.
pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// `bytes` after their length.
pub fn delimited(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u64), bytes].concat()
}

/// A message, built field by field.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Message(pub Vec<u8>);

impl Message {
    /// An empty message.
    pub fn new() -> Message {
        Message::default()
    }

    /// A `google.protobuf.Any` around `value`.
    pub fn any(type_url: &str, value: impl AsRef<[u8]>) -> Message {
        Message::new().bytes(1, type_url).bytes(2, value)
    }

    /// Adds a string, bytes or message field.
    pub fn bytes(mut self, field: u64, value: impl AsRef<[u8]>) -> Message {
        self.0.extend(varint(field << 3 | 2).into_iter().chain(delimited(value.as_ref())));
        self
    }

    /// Adds a varint field, unless it is zero.
    pub fn number(mut self, field: u64, value: u64) -> Message {
        if value != 0 {
            self.0.extend(varint(field << 3).into_iter().chain(varint(value)));
        }
        self
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

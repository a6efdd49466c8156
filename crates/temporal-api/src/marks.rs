//! Private fields, for what protobuf has no place for. Other readers skip them. They are stored.

/// In any message: a JSON member that the descriptors lack, as its name (1) and its text (2).
pub(crate) const UNKNOWN_MEMBER: u32 = 500_001;
/// In a payload: its data is only what the settings keep, and this describes the original.
pub const REDUCED: u32 = 500_002;
/// In a payload: its data was rebuilt from a readable form, and may have lost digits. In an
/// event: it was rebuilt from a form that has only whole seconds, and not every field.
pub const APPROXIMATE: u32 = 500_003;
/// In a payload: it could not be parsed, and its data is what stood in its place.
pub const DAMAGED: u32 = 500_004;

/// Stands in for free text that the settings do not keep, such as a failure's message.
pub const LEFT_OUT_TEXT: &[u8] = b"(left out by rowcast)";

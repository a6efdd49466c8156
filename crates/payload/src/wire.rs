//! The protobuf wire format, for looking at bytes whose type is unknown or not yet trusted.

#[derive(Clone, Copy)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    /// Four or eight bytes, little-endian.
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

/// Each field with its number. `None` is a malformed one, and is the last.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = Option<(u64, Wire<'_>)>> {
    std::iter::from_fn(move || {
        let field = (!message.is_empty()).then(|| take_field(&mut message))?;
        if field.is_none() {
            message = &[];
        }
        Some(field)
    })
}

fn take_field<'a>(input: &mut &'a [u8]) -> Option<(u64, Wire<'a>)> {
    let varint = |input: &mut &[u8]| prost::encoding::decode_varint(input).ok();
    let tag = varint(input).filter(|tag| (1..1 << 29).contains(&(tag >> 3)))?;
    let value = match tag & 7 {
        0 => Wire::Varint(varint(input)?),
        1 => Wire::Fixed(input.split_off(..8)?),
        2 => {
            let length = varint(input)?.try_into().ok()?;
            Wire::Bytes(input.split_off(..length)?)
        }
        5 => Wire::Fixed(input.split_off(..4)?),
        _ => return None,
    };
    Some((tag >> 3, value))
}

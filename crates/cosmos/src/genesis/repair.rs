//! Makes JSON of what only Go takes for it.
//!
//! wasmd writes a user's message to a contract into the export as it is, and Go allows it any bytes in
//! a string, and 10,000 levels. Anyone could otherwise make a chain's exports unreadable.

/// The levels that are kept. It leaves room for those that a row's JSON adds.
const MAX_DEPTH: usize = 64;

/// The length of the value that `bytes` begin with, and its text with U+FFFD for what is not UTF-8 and
/// a string for what nests too deep. `None` if they end before it does.
pub(super) fn repair(bytes: &[u8]) -> Option<(usize, String)> {
    let (mut text, mut copied) = (String::new(), 0);
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    let mut take = |end| String::from_utf8_lossy(&bytes[std::mem::replace(&mut copied, end)..end]);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if is_quoted => is_escaped = true,
            b'"' => is_quoted = !is_quoted,
            b'[' | b'{' if !is_quoted => {
                if depth == MAX_DEPTH {
                    text += &take(at);
                }
                depth += 1;
            }
            b']' | b'}' if !is_quoted => {
                depth = depth.saturating_sub(1);
                if depth == MAX_DEPTH {
                    text += &serde_json::Value::from(take(at + 1)).to_string();
                }
            }
            _ => {}
        }
        if depth == 0 && !is_quoted {
            text += &take(at + 1);
            return Some((at + 1, text));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_bytes_and_quotes_what_is_too_deep() {
        let value = b"{\"a\":\"]\\\"\xff\"}";
        let repaired = (value.len(), "{\"a\":\"]\\\"\u{fffd}\"}".to_owned());
        assert_eq!(repair(&[&value[..], b",1"].concat()), Some(repaired));
        assert_eq!(repair(&value[..value.len() - 1]), None);
        let nested = |inner| format!("{}{inner}{}", "[".repeat(64), "]".repeat(64));
        let (_, text) = repair(nested(r#"[["x"]],2"#).as_bytes()).unwrap();
        assert_eq!(text, nested(r#""[[\"x\"]]",2"#));
    }
}

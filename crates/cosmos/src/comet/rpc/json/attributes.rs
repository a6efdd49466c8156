//! Whether a reply's attributes are base64, as they are before CometBFT 0.37.
//!
//! That depends on the node that answered, and not on the block's age. No hash covers events, so a
//! wrong choice would be stored. But the nodes behind one address may differ, and forks report any
//! version. So the version is held against the whole reply, and a reply that belies it is not used.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    Text,
    Base64,
}

/// What a node of `version` sends, if that is known.
fn of_version(version: &str, has_finalize_block: bool) -> Option<Encoding> {
    // A fork may put its own version first, as in `v1.40.0-tm-v0.34.29`.
    let mut numbers = version.split(|sign: char| !sign.is_ascii_digit() && sign != '.');
    let upstream =
        numbers.find_map(|number| match number.strip_prefix("0.")?.split('.').next()? {
            "34" => Some(Encoding::Base64),
            "37" | "38" | "39" | "40" => Some(Encoding::Text),
            _ => None,
        });
    let is_v1 = has_finalize_block && version.trim_start_matches('v').starts_with("1.");
    upstream.or(is_v1.then_some(Encoding::Text))
}

/// The encoding of a reply with these keys and values. `None` if they contradict the `version`.
pub(super) fn encoding<T: AsRef<str>>(
    attributes: impl Iterator<Item = (T, T)>,
    version: &str,
    has_finalize_block: bool,
) -> Option<Encoding> {
    let stated = of_version(version, has_finalize_block);
    let (mut readable, mut unreadable, mut has_plain, mut decoded) = (0, 0, false, Vec::new());
    for (key, value) in attributes {
        let is_base64 = [value, key].iter().all(|text| {
            decoded.clear();
            STANDARD.decode_vec(text.as_ref(), &mut decoded).is_ok()
        });
        // A node that encodes attributes encodes all. To overrule its version, the others must agree.
        if !is_base64 && stated != Some(Encoding::Base64) {
            return Some(Encoding::Text);
        } else if !is_base64 {
            (has_plain, unreadable) = (true, unreadable + 1);
            continue;
        }
        match str::from_utf8(&decoded) {
            Ok("") => {}
            Ok(key) if !key.contains(char::is_control) => readable += 1,
            _ => unreadable += 1,
        }
    }
    // Words such as `mode` and `receiver` are valid base64, but not that of text.
    let apparent = if readable > unreadable { Encoding::Base64 } else { Encoding::Text };
    match stated {
        _ if has_plain => Some(apparent).filter(|it| *it == Encoding::Text),
        Some(stated) if readable + unreadable == 0 => Some(stated),
        Some(stated) if stated != apparent => None,
        _ => Some(apparent),
    }
}

#[cfg(test)]
mod tests {
    use super::Encoding::{Base64, Text};
    use super::*;

    #[test]
    fn a_reply_is_read_by_its_version_unless_it_belies_that() {
        let encoded = &[("c3BlbmRlcg==", "YQ=="), ("YW1vdW50", ""), ("/w==", "")][..];
        let plain = &[("receiver", "abcd"), ("amount", "1stake")][..];
        let lookalike = &[("receiver", "abcd"), ("mode", "EndBlock")][..];
        for (version, has_finalize_block, expected) in [
            ("0.34.35", false, [Some(Base64), None]),
            ("v0.34.27", false, [Some(Base64), None]),
            ("v1.40.0-tm-v0.34.29", false, [Some(Base64), None]),
            ("0.37.0-alpha", false, [None, Some(Text)]),
            ("0.38.21", true, [None, Some(Text)]),
            ("1.0.1", true, [None, Some(Text)]),
            ("1.40.0", false, [Some(Base64), Some(Text)]),
            ("0.35.0-unreleased", true, [Some(Base64), Some(Text)]),
            ("unreleased-main-0340", false, [Some(Base64), Some(Text)]),
            ("", false, [Some(Base64), Some(Text)]),
        ] {
            let of =
                |all: &[(&str, &str)]| encoding(all.iter().copied(), version, has_finalize_block);
            assert_eq!([of(encoded), of(lookalike)], expected, "{version}");
            assert_eq!(of(plain), Some(Text), "{version}");
            assert!(of(&[]).is_some());
        }
        let mixed = [("YW1vdW50", "1stake"), encoded[0], encoded[1]];
        assert_eq!(encoding(mixed.into_iter(), "0.34.35", false), None);
    }
}

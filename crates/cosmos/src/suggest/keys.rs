//! The parts that a group of keys seems to have.

use rowcast_table::Timestamp;

use super::Sample;

const MAX_PARTS: usize = 8;

/// Leading words, as in `Post/value/`, or else the first byte.
pub(super) fn prefix(key: &[u8]) -> &[u8] {
    let is_letter = |byte: &&u8| byte.is_ascii_alphabetic() || b"_-".contains(byte);
    let word = |from: usize| from + key[from..].iter().take(40).take_while(is_letter).count();
    let first = word(0);
    match key.get(first) {
        _ if first < 3 => &key[..key.len().min(1)],
        Some(b'/')
            if key.get(word(first + 1)) == Some(&b'/') && word(first + 1) + 1 < key.len() =>
        {
            &key[..=word(first + 1)]
        }
        Some(b'/') => &key[..=first],
        _ => &key[..first],
    }
}

pub(super) fn noun(prefix: &[u8]) -> String {
    if prefix.len() > 1 {
        String::from_utf8_lossy(prefix).into_owned()
    } else {
        format!("x{}", hex::encode(prefix))
    }
}

pub(super) fn pattern(prefix: &[u8], parts: &[&str], names: &[Option<String>]) -> String {
    let start = match prefix {
        [] => None,
        [byte] => Some(format!("0x{byte:02x}")),
        words => Some(format!("'{}'", String::from_utf8_lossy(words))),
    };
    let parts = parts.iter().enumerate().map(|(position, ty)| match names.get(position) {
        Some(Some(name)) => format!("{name}:{ty}"),
        _ => format!("key{}:{ty}", position + 1),
    });
    start.into_iter().chain(parts).collect::<Vec<_>>().join(" ")
}

pub(super) fn is_text(bytes: &[u8]) -> bool {
    !bytes.is_empty() && str::from_utf8(bytes).is_ok_and(|text| !text.contains(char::is_control))
}

/// A part's type, and how many bytes of the rest of a key it would take.
type Candidate = (&'static str, fn(&[u8]) -> Option<usize>);

/// The more telling come first.
const CANDIDATES: [Candidate; 13] = [
    ("time", |rest| {
        format!("{}Z", str::from_utf8(rest.get(..29)?).ok()?).parse::<Timestamp>().ok().map(|_| 29)
    }),
    ("account(lp)", |rest| {
        let end = 1 + usize::from(*rest.first()?);
        ([21, 33].contains(&end) && !is_text(rest.get(1..end)?)).then_some(end)
    }),
    ("u64", |rest| (rest.len() >= 8 && rest.starts_with(&[0, 0])).then_some(8)),
    ("i64", |rest| (rest.len() >= 8 && rest.starts_with(&[0x80, 0, 0])).then_some(8)),
    ("text(/) '/'", |rest| {
        let end = memchr::memchr(b'/', rest)?;
        (is_text(&rest[..end]) && (rest.ends_with(b"/") || !is_text(rest))).then_some(end + 1)
    }),
    ("text", |rest| is_text(rest).then_some(rest.len())),
    ("text(nul)", |rest| {
        let end = memchr::memchr(0, rest)?;
        (end > 1 && is_text(&rest[..end])).then_some(end + 1)
    }),
    ("text(lp)", |rest| {
        let end = 1 + usize::from(*rest.first()?);
        (end > 2 && is_text(rest.get(1..end)?)).then_some(end)
    }),
    ("account", |rest| (rest.len() == 20).then_some(20)),
    ("hex", |rest| (rest.len() == 32).then_some(32)),
    ("u32", |rest| (rest.len() == 4).then_some(4)),
    ("u8", |rest| (rest.len() == 1).then_some(1)),
    ("account(20)", |rest| {
        let after = rest.get(20..)?;
        let is_number = after.len() == 8 && after.starts_with(&[0, 0]);
        (is_number || after.len() > 2 && is_text(after)).then_some(20)
    }),
];

/// The types of the parts after `prefix`.
pub(super) fn parts(prefix: &[u8], samples: &[Sample]) -> Vec<&'static str> {
    let mut rests: Vec<&[u8]> = samples.iter().map(|(key, _)| &key[prefix.len()..]).collect();
    let mut parts = Vec::new();
    while rests.iter().any(|rest| !rest.is_empty()) {
        let mut candidates = CANDIDATES.iter().filter(|_| parts.len() < MAX_PARTS);
        let fitting = candidates.find_map(|(ty, length)| {
            let after = rests.iter().map(|rest| Some(&rest[length(rest)?..]));
            Some((*ty, after.collect::<Option<Vec<_>>>()?))
        });
        let (ty, after) = fitting.unwrap_or(("bytes", Vec::new()));
        parts.push(ty);
        rests = after;
    }
    parts
}

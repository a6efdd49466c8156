//! What a request asks for. As in Temporal's own servers, a route is known by how its path ends.

use axum::http::StatusCode;
use percent_encoding::percent_decode_str;
use rowcast_serve::Refusal;

use crate::Settings;

/// Temporal's own limit on a name.
const MAX_NAMESPACE_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Encode,
    Decode,
    /// Decode, for a viewer.
    Display,
    Health,
    Metrics,
}

impl Operation {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Operation::Encode => "encode",
            Operation::Decode => "decode",
            Operation::Display => "display",
            Operation::Health => "health",
            Operation::Metrics => "metrics",
        }
    }
}

/// Returns the operation and the namespace. `header` is the value of `X-Namespace`.
pub(crate) fn route(
    path: &str,
    header: Option<&str>,
    settings: &Settings,
) -> Result<(Operation, Option<String>), Refusal> {
    let refuse = |status, message| Err(Refusal::new(status, message));
    // An endpoint that ends in a slash makes the CLI double it.
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(|segment| percent_decode_str(segment).decode_utf8_lossy())
        .collect();
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    let header = header.filter(|namespace| !namespace.is_empty());
    let (is_display, rest) = match &segments[..] {
        ["health" | "healthz"] => return Ok((Operation::Health, None)),
        ["metrics"] => return Ok((Operation::Metrics, None)),
        // A namespace that is named like the prefix must still get true bytes.
        [first, _] if Some(*first) == header => (false, &segments[..]),
        [first, rest @ ..] if *first == settings.display_prefix() => (true, rest),
        all => (false, all),
    };
    let (operation, before) = match rest {
        [before @ .., "encode"] => (Operation::Encode, before),
        [before @ .., "decode"] if is_display => (Operation::Display, before),
        [before @ .., "decode"] => (Operation::Decode, before),
        _ => return refuse(StatusCode::NOT_FOUND, "the routes end in /encode and /decode"),
    };
    let in_path = before.last().copied();
    // A segment may be a mere prefix, so the header wins, unless that would take other keys.
    if let (Some(in_path), Some(header)) = (in_path, header)
        && in_path != header
        && settings.keyring.keys().flatten().any(|namespace| namespace == in_path)
    {
        let message = "the path and X-Namespace name different namespaces";
        return refuse(StatusCode::BAD_REQUEST, message);
    }
    let namespace = header.or(in_path);
    if namespace.is_some_and(|namespace| namespace.len() > MAX_NAMESPACE_BYTES) {
        return refuse(StatusCode::BAD_REQUEST, "the namespace's name is too long");
    }
    Ok((operation, namespace.map(str::to_owned)))
}

#[cfg(test)]
mod tests {
    use super::Operation::{Decode, Display, Encode};
    use super::*;

    #[test]
    fn paths_and_headers() {
        let settings = Settings {
            keyring: [(Some("own".into()), "own.toml".into())].into(),
            ..Settings::default()
        };
        for (path, header, expected) in [
            ("/decode", None, Ok((Decode, None))),
            ("/x//decode", None, Ok((Decode, Some("x")))),
            ("/ui/decode", Some("default"), Ok((Decode, Some("default")))),
            ("/codec/a%20b/encode", Some(""), Ok((Encode, Some("a b")))),
            ("/display/decode", Some("own"), Ok((Display, Some("own")))),
            ("/display/own/decode", None, Ok((Display, Some("own")))),
            ("/display/encode", None, Ok((Encode, None))),
            ("/display/decode", Some("display"), Ok((Decode, Some("display")))),
            ("/own/decode", Some("other"), Err(400)),
            ("/download", None, Err(404)),
            ("/", None, Err(404)),
        ] {
            let found = route(path, header, &settings).map_err(|refusal| refusal.status.as_u16());
            assert_eq!(
                found,
                expected.map(|(operation, namespace)| (operation, namespace.map(String::from))),
                "{path}"
            );
        }
    }
}

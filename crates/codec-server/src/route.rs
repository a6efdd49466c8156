//! What a request asks for. As in Temporal's own servers, a route is known by how its path ends.

use hyper::StatusCode;
use percent_encoding::percent_decode_str;

use crate::Settings;
use crate::refusal::Refusal;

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

/// The operation and the namespace. `header` is that of `X-Namespace`.
pub(crate) fn route(
    path: &str,
    header: Option<&str>,
    settings: &Settings,
) -> Result<(Operation, Option<String>), Refusal> {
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
        [first, rest @ ..] if *first == settings.display_prefix => (true, rest),
        all => (false, all),
    };
    let (operation, in_path) = match rest {
        [before @ .., "encode"] => (Operation::Encode, before.last().copied()),
        [before @ .., "decode"] => (
            if is_display { Operation::Display } else { Operation::Decode },
            before.last().copied(),
        ),
        _ => {
            return Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "the routes end in /encode and /decode",
            ));
        }
    };
    // A segment may be a mere prefix, so the header wins, unless that would take other keys.
    if in_path.zip(header).is_some_and(|(in_path, header)| {
        in_path != header && settings.namespace_keyrings.contains_key(in_path)
    }) {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "the path and X-Namespace name different namespaces",
        ));
    }
    match header.or(in_path) {
        Some(namespace) if namespace.len() > MAX_NAMESPACE_BYTES => {
            Err(Refusal::new(StatusCode::BAD_REQUEST, "the namespace's name is too long"))
        }
        namespace => Ok((operation, namespace.map(str::to_owned))),
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::{Decode, Display, Encode};
    use super::*;

    #[test]
    fn paths_and_headers() {
        let settings = Settings {
            namespace_keyrings: [("own".into(), "own.toml".into())].into(),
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

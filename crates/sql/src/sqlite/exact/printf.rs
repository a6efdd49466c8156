//! The arguments of `printf`, which makes a float of whatever it writes with decimals.

use super::typed::Typed;

/// What one argument is used for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Conversion {
    /// `%d`, `%s` and the like, and a `*` for a width.
    Exact,
    /// `%f`, with so many decimals.
    Fixed(u16),
    /// Any other, or one that is not known before the query runs.
    Float,
}

fn conversions(format: &str) -> Vec<Conversion> {
    let (mut found, mut rest) = (Vec::new(), format);
    while let Some((_, after)) = rest.split_once('%') {
        let Some(end) = after.find(|c: char| c == '%' || c.is_ascii_alphabetic() && c != 'l')
        else {
            break;
        };
        let (options, letter) = (&after[..end], after.as_bytes()[end]);
        found.extend(options.matches('*').map(|_| Conversion::Exact));
        let decimals = options.split_once('.').map_or(Some(6), |(_, digits)| digits.parse().ok());
        found.extend(match letter {
            b'%' => None,
            b'f' => Some(decimals.map_or(Conversion::Float, Conversion::Fixed)),
            b'e' | b'E' | b'g' | b'G' => Some(Conversion::Float),
            _ => Some(Conversion::Exact),
        });
        rest = &after[end + 1..];
    }
    found
}

/// Each in a form that is written with its true digits, or else fails.
pub(super) fn arguments(all: &[Typed]) -> Vec<String> {
    let format = all.first().and_then(|format| format.sql.strip_prefix('\'')?.strip_suffix('\''));
    let mut conversions = format.map(conversions).unwrap_or_default().into_iter();
    let form = |(position, argument): (usize, &Typed)| {
        let conversion = if position == 0 { Some(Conversion::Exact) } else { conversions.next() };
        match conversion.unwrap_or(Conversion::Float) {
            _ if !argument.kind.is_numeric() => argument.native(),
            Conversion::Exact => argument.native(),
            Conversion::Fixed(decimals) => format!("decimal_short({}, {decimals})", argument.sql),
            Conversion::Float => format!("decimal_short({}, NULL)", argument.sql),
        }
    };
    all.iter().enumerate().map(form).collect()
}

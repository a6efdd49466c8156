//! SQLite has no `f(a) WITHIN GROUP (ORDER BY b)`, so it is respelled `f(a ORDER BY b)` before it is parsed.

use super::syntax::tokens;
use crate::tokens::are_at;

/// Takes the place of `) WITHIN GROUP (`, and marks the spot in the name of a column.
const MARK: &str = " /*within group*/ ";

pub(super) fn respell(written: &str) -> String {
    let tokens = tokens(written);
    let (mut sql, mut copied) = (String::new(), 0);
    for first in 0..tokens.len() {
        if are_at(&tokens, first, &[")", "within", "group", "(", "order"]) {
            sql.extend([&written[copied..tokens[first].span.start], MARK]);
            copied = tokens[first + 3].span.end;
        }
    }
    sql + &written[copied..]
}

/// SQLite names a column after its text.
pub(super) fn restore(name: &str) -> String {
    name.replace(MARK, ") within group (")
}

//! A batch's writes to one table, in the order of their keys.

use rowcast_table::{Change, Key, TableInfo, Value};

/// The key that `change` is to, or the start of the keys that it deletes.
pub(crate) fn key_of<'a>(table: &TableInfo, change: &'a Change) -> &'a [Value] {
    match change {
        Change::Replace(row) => &row[..table.key_columns().len()],
        Change::Patch { key, .. } | Change::Delete(key) | Change::DeletePrefix(key) => &key.0,
    }
}

/// The positions of `keys` in ascending order, and in their own where keys are equal.
///
/// Following two pointers for each comparison would take most of the time, so the first bytes in which
/// the keys differ are compared first.
pub(crate) fn ascending(keys: &[&[Value]]) -> Vec<usize> {
    fn leading(key: &[Value]) -> &[u8] {
        match key.first() {
            Some(Value::Text(text)) => text.as_str().as_bytes(),
            Some(Value::Bytes(bytes)) => bytes,
            _ => &[],
        }
    }
    let first = keys.first().map_or(&[][..], |key| leading(key));
    let shared = keys.iter().fold(first.len(), |shared, key| {
        first[..shared].iter().zip(leading(key)).take_while(|(a, b)| a == b).count()
    });
    let abbreviated = |key: &[Value]| {
        let bytes = leading(key)[shared..].iter().copied().chain([0; 8]).take(8);
        bytes.fold(0_u64, |number, byte| number << 8 | u64::from(byte))
    };
    let mut order: Vec<(u64, usize)> = keys.iter().map(|key| abbreviated(key)).zip(0..).collect();
    order.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| Key::compare(keys[a.1], keys[b.1])));
    order.into_iter().map(|(_, position)| position).collect()
}

/// Those of `deletions`, which are in ascending order of their prefixes, that cover `key`.
pub(crate) fn covering<'a, T>(
    deletions: &'a [T],
    prefix_of: impl Fn(&T) -> &[Value] + Copy,
    key: &[Value],
) -> impl Iterator<Item = &'a T> {
    (0..=key.len()).map(|length| &key[..length]).flat_map(move |prefix| {
        let first = deletions.partition_point(|it| Key::compare(prefix_of(it), prefix).is_lt());
        deletions[first..].iter().take_while(move |it| prefix_of(it) == prefix)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorts_as_keys_compare() {
        let texts = ["ab12345678z", "ab", "ab12345678", "ab9", "ab12345678a", "ab", "ab1"];
        let of_text = texts.iter().zip([2, 1].into_iter().cycle());
        let of_text: Vec<_> =
            of_text.map(|(text, n)| vec![(*text).into(), Value::Int(n)]).collect();
        let of_bytes = [&[1, 0][..], &[1], &[1, 0, 0], &[], &[1]].map(|it| vec![it.into()]);
        let of_numbers = [3, -1, 3, 0].map(|number| vec![Value::Int(number)]);
        for keys in [&of_text[..], &of_bytes, &of_numbers, &[]] {
            let mut expected: Vec<usize> = (0..keys.len()).collect();
            expected.sort_by_key(|position| Key(keys[*position].clone()));
            assert_eq!(ascending(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>()), expected);
        }
    }
}

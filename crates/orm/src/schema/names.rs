//! The SQL names of tables: `<module>_<plural noun>`.

use super::definition::TableDefinition;

pub(crate) fn sql_name(module: &str, table: &TableDefinition) -> String {
    let noun = snake_case(table.message.rsplit('.').next().unwrap_or_default());
    format!("{module}_{}", if table.is_singleton { noun } else { plural(&noun) })
}

/// Whether `short` is the full name, or its end from a dot on.
pub(crate) fn is_short_for(short: &str, full: &str) -> bool {
    full.strip_suffix(short).is_some_and(|start| start.is_empty() || start.ends_with('.'))
}

fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| letters[at]).filter(|before| *before != '_');
        let starts_word = before.is_some_and(|before| {
            !before.is_uppercase() || letters.get(at + 1).is_some_and(|next| next.is_lowercase())
        });
        if letter.is_uppercase() && starts_word {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

fn plural(noun: &str) -> String {
    match noun.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["ss", "us", "x", "ch", "sh"].iter().any(|end| noun.ends_with(end)) => {
            format!("{noun}es")
        }
        _ if noun.ends_with('s') => noun.to_owned(),
        _ => format!("{noun}s"),
    }
}

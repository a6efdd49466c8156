//! Which of a payload's plaintext may be stored.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde_json::value::RawValue;

use crate::Error;

/// How much of each payload's value is stored.
///
/// It is written `all`, `none`, or as paths: `id, customer.country, items.sku`. A path names
/// members of objects, with `*` for any, and passes through arrays.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(Kept);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Kept {
    #[default]
    All,
    Paths(Vec<Vec<String>>),
}

impl Values {
    pub(crate) fn is_all(&self) -> bool {
        self.0 == Kept::All
    }

    pub(crate) fn is_none(&self) -> bool {
        self.0 == Kept::Paths(Vec::new())
    }

    pub(crate) fn has_paths(&self) -> bool {
        !self.is_all() && !self.is_none()
    }

    /// Each path by itself.
    pub(crate) fn each_path(&self) -> Vec<Values> {
        match &self.0 {
            Kept::All => Vec::new(),
            Kept::Paths(paths) => {
                paths.iter().map(|path| Values(Kept::Paths(vec![path.clone()]))).collect()
            }
        }
    }

    /// Whether it keeps all that `other` does.
    pub(crate) fn covers(&self, other: &Values) -> bool {
        let leads_to = |ours: &Vec<String>, theirs: &Vec<String>| {
            ours.len() <= theirs.len()
                && ours.iter().zip(theirs).all(|(ours, theirs)| ours == theirs || ours == "*")
        };
        match (&self.0, &other.0) {
            (Kept::All, _) => true,
            (Kept::Paths(_), Kept::All) => false,
            (Kept::Paths(ours), Kept::Paths(theirs)) => {
                theirs.iter().all(|theirs| ours.iter().any(|ours| leads_to(ours, theirs)))
            }
        }
    }

    /// Whether it keeps all of the member at `path`. Headers' names have no case.
    pub(crate) fn keeps(&self, path: &[&str]) -> bool {
        let Kept::Paths(paths) = &self.0 else { return true };
        let is_same =
            |(ours, step): (&String, &&str)| ours == "*" || ours.eq_ignore_ascii_case(step);
        paths.iter().any(|ours| ours.len() <= path.len() && ours.iter().zip(path).all(is_same))
    }

    /// Whether one of its paths begins with one of `names`.
    pub(crate) fn begins_with_any(&self, names: &[&str]) -> bool {
        let Kept::Paths(paths) = &self.0 else { return false };
        paths.iter().filter_map(|path| path.first()).any(|first| names.contains(&first.as_str()))
    }

    /// What may be stored of `json`.
    pub(crate) fn filter(&self, json: String) -> Option<String> {
        match &self.0 {
            Kept::All => Some(json),
            Kept::Paths(paths) if paths.is_empty() => None,
            Kept::Paths(paths) => {
                keep(&json, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(), 0)
            }
        }
    }
}

fn keep(json: &str, paths: &[&[String]], depth: usize) -> Option<String> {
    if paths.iter().any(|path| path.is_empty()) {
        return Some(json.to_owned());
    } else if paths.is_empty() || depth == 64 {
        return None;
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        let kept: Vec<Option<String>> =
            items.iter().map(|item| keep(item.get(), paths, depth + 1)).collect();
        // The other items keep their positions.
        let shown = kept.iter().map(|item| item.as_deref().unwrap_or("{}"));
        return kept
            .iter()
            .any(Option::is_some)
            .then(|| format!("[{}]", shown.collect::<Vec<_>>().join(",")));
    }
    let members = serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?;
    let kept = members.into_iter().filter_map(|(name, json)| {
        let steps = paths.iter().filter_map(|path| path.split_first());
        let rests: Vec<&[String]> = steps
            .filter(|(first, _)| **first == name || *first == "*")
            .map(|step| step.1)
            .collect();
        Some(format!("{}:{}", serde_json::Value::from(name), keep(json.get(), &rests, depth + 1)?))
    });
    Some(kept.collect::<Vec<_>>())
        .filter(|kept| !kept.is_empty())
        .map(|kept| format!("{{{}}}", kept.join(",")))
}

/// A word that was hardly meant for a member's name. With `$.` before it, it is one.
fn is_switch(word: &str) -> bool {
    ["all", "none", "on", "off", "yes", "no", "true", "false"]
        .iter()
        .any(|switch| word.eq_ignore_ascii_case(switch))
}

impl FromStr for Values {
    type Err = Error;

    fn from_str(text: &str) -> Result<Values, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "all" => return Ok(Values(Kept::All)),
            "none" => return Ok(Values(Kept::Paths(Vec::new()))),
            _ => {}
        }
        let paths = text.split(',').map(str::trim).map(|written| {
            let path = written.strip_prefix("$.").unwrap_or(written).replace("[*]", "");
            let steps: Vec<String> = path.split('.').map(str::to_owned).collect();
            match steps.iter().any(|step| step.bytes().all(|byte| byte.is_ascii_digit()) || step.contains(['[', ']', '"', '\'', ';'])) || is_switch(written) {
                true => Err(Error::settings(format!(
                    "`{written}` does not say which values to store: write all, none, or paths such as `id, customer.country`"
                ))),
                false => Ok(steps),
            }
        });
        let mut paths: Vec<Vec<String>> = paths.collect::<Result<_, _>>()?;
        paths.sort();
        paths.dedup();
        Ok(Values(Kept::Paths(paths)))
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kept::All => f.write_str("all"),
            Kept::Paths(paths) if paths.is_empty() => f.write_str("none"),
            Kept::Paths(paths) => {
                let paths = paths.iter().map(|path| format!("$.{}", path.join(".")));
                f.write_str(&paths.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_the_listed_paths() {
        let order = r#"{"id":9007199254740993,"all":1,"who":{"name":"Ada","country":"GB"},"items":[{"sku":"a","note":"n"},7]}"#;
        for (written, kept) in [
            ("NONE", None),
            ("absent, id.x", None),
            ("$.all", Some(r#"{"all":1}"#)),
            ("who.country, id", Some(r#"{"id":9007199254740993,"who":{"country":"GB"}}"#)),
            ("items[*].sku", Some(r#"{"items":[{"sku":"a"},{}]}"#)),
            ("*.name", Some(r#"{"who":{"name":"Ada"}}"#)),
            ("all", Some(order)),
        ] {
            let values: Values = written.parse().unwrap();
            assert_eq!(values.filter(order.to_owned()).as_deref(), kept, "{written}");
            assert_eq!(values.to_string().parse::<Values>().unwrap(), values);
        }
        assert!(
            ["", "off", "all,id", "items.0.sku", "a..b", "a,", "items[0].sku"]
                .iter()
                .all(|bad| bad.parse::<Values>().is_err())
        );
    }
}

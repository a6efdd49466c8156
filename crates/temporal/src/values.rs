//! Which of a payload's plaintext may be stored.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde_json::value::RawValue;

use crate::api::json::write_object;
use crate::{Error, Result};

/// How much of each payload's value is stored.
///
/// It is written `all`, `none`, or as paths: `id, customer.country, items.sku`. A path names
/// members of objects, with `*` for any, and passes through arrays.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values {
    /// `None` keeps everything.
    paths: Option<Vec<Vec<String>>>,
}

impl Values {
    pub(crate) fn is_all(&self) -> bool {
        self.paths.is_none()
    }

    pub(crate) fn is_none(&self) -> bool {
        self.paths.as_ref().is_some_and(Vec::is_empty)
    }

    pub(crate) fn has_paths(&self) -> bool {
        !self.is_all() && !self.is_none()
    }

    /// Each path by itself.
    pub(crate) fn each_path(&self) -> Vec<Values> {
        self.paths.iter().flatten().map(|path| Values { paths: Some(vec![path.clone()]) }).collect()
    }

    /// Whether it keeps all that `other` does.
    pub(crate) fn covers(&self, other: &Values) -> bool {
        let leads_to = |ours: &Vec<String>, theirs: &Vec<String>| {
            ours.len() <= theirs.len()
                && ours.iter().zip(theirs).all(|(ours, theirs)| ours == theirs || ours == "*")
        };
        let Some(ours) = &self.paths else { return true };
        let Some(theirs) = &other.paths else { return false };
        theirs.iter().all(|theirs| ours.iter().any(|ours| leads_to(ours, theirs)))
    }

    /// Whether it keeps all of the member at `path`. Headers' names have no case.
    pub(crate) fn keeps(&self, path: &[&str]) -> bool {
        let Some(paths) = &self.paths else { return true };
        let is_same =
            |(ours, step): (&String, &&str)| ours == "*" || ours.eq_ignore_ascii_case(step);
        paths.iter().any(|ours| ours.len() <= path.len() && ours.iter().zip(path).all(is_same))
    }

    /// Whether one of its paths begins with one of `names`.
    pub(crate) fn begins_with_any(&self, names: &[&str]) -> bool {
        let Some(paths) = &self.paths else { return false };
        paths.iter().filter_map(|path| path.first()).any(|first| names.contains(&first.as_str()))
    }

    /// What may be stored of `json`.
    pub(crate) fn filter(&self, json: String) -> Option<String> {
        let Some(paths) = &self.paths else { return Some(json) };
        keep(&json, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(), 0)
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
        let shown: Vec<&str> = kept.iter().map(|item| item.as_deref().unwrap_or("{}")).collect();
        return kept.iter().any(Option::is_some).then(|| format!("[{}]", shown.join(",")));
    }
    let mut kept = Vec::new();
    for (name, json) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()? {
        let matching = paths.iter().filter(|path| path[0] == name || path[0] == "*");
        let rests: Vec<&[String]> = matching.map(|path| &path[1..]).collect();
        kept.extend(keep(json.get(), &rests, depth + 1).map(|json| (name, json)));
    }
    (!kept.is_empty()).then(|| write_object(kept))
}

/// Whether `word` was more likely meant as a switch than as a member's name, which takes `$.` then.
fn is_switch(word: &str) -> bool {
    let switches = ["all", "none", "on", "off", "yes", "no", "true", "false"];
    switches.iter().any(|switch| word.eq_ignore_ascii_case(switch))
}

impl FromStr for Values {
    type Err = Error;

    fn from_str(text: &str) -> Result<Values> {
        match text.trim().to_ascii_lowercase().as_str() {
            "all" => return Ok(Values { paths: None }),
            "none" => return Ok(Values { paths: Some(Vec::new()) }),
            _ => {}
        }
        let is_bad_step = |step: &str| {
            step.bytes().all(|byte| byte.is_ascii_digit())
                || step.contains(['[', ']', '"', '\'', ';'])
        };
        let mut paths: Vec<Vec<String>> = Vec::new();
        for written in text.split(',').map(str::trim) {
            let path = written.strip_prefix("$.").unwrap_or(written).replace("[*]", "");
            if is_switch(written) || path.split('.').any(is_bad_step) {
                return Err(Error::settings(format!(
                    "`{written}` does not say which values to store: write all, none, or paths such as `id, customer.country`"
                )));
            }
            paths.push(path.split('.').map(str::to_owned).collect());
        }
        paths.sort();
        paths.dedup();
        Ok(Values { paths: Some(paths) })
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(paths) = &self.paths else { return f.write_str("all") };
        let paths: Vec<_> = paths.iter().map(|path| format!("$.{}", path.join("."))).collect();
        if paths.is_empty() { f.write_str("none") } else { f.write_str(&paths.join(", ")) }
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

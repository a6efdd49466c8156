//! Static bearer tokens.

use std::collections::HashMap;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Principal;
use crate::{Error, Reloader, Watched};

/// Tokens are kept as hashes, so that the time a look-up takes says nothing of them.
pub(super) struct Tokens(HashMap<[u8; 32], Principal>);

impl Tokens {
    pub(super) fn watch(path: PathBuf, reloader: &Reloader) -> Result<Watched<Tokens>, Error> {
        reloader.watch(path.display().to_string(), move |files| {
            Tokens::parse(&files.read_text(&path)?).map_err(|problem| Error::file(&path, problem))
        })
    }

    fn parse(text: &str) -> Result<Tokens, String> {
        let mut tokens = HashMap::new();
        for (number, line) in (1..).zip(text.lines()) {
            let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let Some(token) = words.next() else { continue };
            if token.eq_ignore_ascii_case("bearer") {
                return Err(format!("line {number}: give the token without `Bearer`"));
            }
            let names = words.flat_map(|word| word.split(',')).filter(|name| !name.is_empty());
            let namespaces: Vec<String> = names.map(str::to_owned).collect();
            let principal = Principal {
                name: Some(format!("token on line {number}")),
                namespaces: if namespaces.is_empty() { None } else { Some(namespaces) },
                unmet_claim: None,
            };
            if tokens.insert(Sha256::digest(token).into(), principal).is_some() {
                return Err(format!("line {number}: the token is given twice"));
            }
        }
        Ok(Tokens(tokens))
    }

    pub(super) fn find(&self, token: &str) -> Option<Principal> {
        self.0.get(&Sha256::digest(token)[..]).cloned()
    }
}

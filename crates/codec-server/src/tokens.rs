//! Static bearer tokens.

use std::collections::HashMap;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::Error;
use crate::access::Principal;
use crate::watched::read_text;

/// Kept and compared as hashes, so that the time a look-up takes says nothing of a token.
pub(crate) struct Tokens(HashMap<[u8; 32], Principal>);

impl Tokens {
    /// Each line has a token, and then the namespaces that it is for, if not for all.
    pub(crate) fn read(path: &Path) -> Result<Tokens, Error> {
        let mut tokens = HashMap::new();
        for (number, line) in (1..).zip(read_text(path)?.lines()) {
            let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
            let Some(token) = words.next() else { continue };
            if token.eq_ignore_ascii_case("bearer") {
                return Err(Error(format!(
                    "{}, line {number}: give the token without `Bearer`",
                    path.display()
                )));
            }
            let namespaces: Vec<String> = words
                .flat_map(|word| word.split(','))
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect();
            let principal = Principal {
                name: Some(format!("token on line {number}")),
                namespaces: Some(namespaces).filter(|list| !list.is_empty()),
                unmet_claim: None,
            };
            if tokens.insert(Sha256::digest(token).into(), principal).is_some() {
                return Err(Error(format!(
                    "{}, line {number}: the token is given twice",
                    path.display()
                )));
            }
        }
        Ok(Tokens(tokens))
    }

    pub(crate) fn find(&self, token: &str) -> Option<Principal> {
        self.0.get(&Sha256::digest(token)[..]).cloned()
    }
}

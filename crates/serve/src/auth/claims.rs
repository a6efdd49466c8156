//! Which of an issuer's valid tokens are let in, and to which namespaces.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Principal;
use crate::Error;

/// Which JSON Web Tokens to accept.
///
/// An issuer may serve strangers too, as Temporal Cloud's does. So a server starts only with
/// `namespaces_claim`, `required_claims` or `allow_any`. A token must pass each that is set.
#[derive(Clone, Debug, Default)]
pub struct JwtSettings {
    /// The issuer's public keys: an `https` URL, or a file.
    pub jwks: String,
    /// The `iss` that a token must have.
    pub issuer: String,
    /// The `aud` that a token must have.
    pub audience: String,
    /// A claim that lists the bearer's namespaces, each as `name` or as `name:role`.
    pub namespaces_claim: Option<String>,
    /// Claims that a token must have, each with one of its values. `*@example.com` stands for every
    /// address at that domain.
    pub required_claims: BTreeMap<String, Vec<String>>,
    /// Start without either, so that any token of the issuer and audience opens every namespace.
    pub allow_any: bool,
}

impl JwtSettings {
    pub(super) fn check(&self) -> Result<(), Error> {
        // Every accepted token has the same `iss` and `aud`, so requiring those tells none apart.
        let requires = self.required_claims.keys().any(|claim| claim != "iss" && claim != "aud");
        if !requires && self.namespaces_claim.is_none() && !self.allow_any {
            return Err(Error::NoJwtRule);
        }
        for (claim, values) in &self.required_claims {
            let is_usable = |value: &String| {
                let literal = value.strip_prefix("*@").unwrap_or(value);
                !literal.is_empty() && !literal.contains('*')
            };
            if claim.is_empty() || values.is_empty() || !values.iter().all(is_usable) {
                return Err(Error::RequiredClaim(claim.clone()));
            }
        }
        Ok(())
    }

    /// The bearer of a token whose signature, issuer, audience and times are right.
    pub(super) fn principal(&self, claims: &Value) -> Principal {
        let namespaces = self.namespaces_claim.as_ref().map(|claim| {
            let grants: Vec<&str> = match &claims[claim] {
                Value::String(grants) => grants.split_whitespace().collect(),
                grants => {
                    grants.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
                }
            };
            grants.into_iter().map(|grant| namespace_of(grant).to_owned()).collect()
        });
        Principal {
            name: claims["sub"].as_str().map(str::to_owned),
            namespaces,
            unmet_claim: self.unmet_claim(claims),
        }
    }

    fn unmet_claim(&self, claims: &Value) -> Option<String> {
        // Some issuers let anyone sign up with any address, and say so in this claim.
        let is_unverified =
            claims["email_verified"] == false || claims["email_verified"] == "false";
        for (claim, allowed) in &self.required_claims {
            if !allowed.iter().any(|value| matches(claim, &claims[claim], value)) {
                return Some(format!("the token's `{claim}` has no value that is allowed"));
            }
            if claim == "email" && is_unverified {
                let reason = "the token's `email` is not verified: its `email_verified` is false";
                return Some(reason.to_owned());
            }
        }
        None
    }
}

fn matches(claim: &str, found: &Value, allowed: &str) -> bool {
    match found {
        Value::Array(items) => items.iter().any(|item| matches(claim, item, allowed)),
        // OAuth writes its scopes as one string.
        Value::String(scopes) if claim == "scope" || claim == "scp" => {
            scopes.split(' ').any(|scope| scope == allowed)
        }
        Value::String(text) => match (allowed.split_once('@'), text.split_once('@')) {
            (Some((allowed_user, allowed_domain)), Some((user, domain))) => {
                (allowed_user == "*" || allowed_user == user)
                    && allowed_domain.eq_ignore_ascii_case(domain)
            }
            _ => text == allowed,
        },
        Value::Bool(flag) => allowed.parse() == Ok(*flag),
        Value::Number(number) => number.to_string() == allowed,
        Value::Null | Value::Object(_) => false,
    }
}

/// Temporal's own tokens grant `<namespace>:<role>`.
fn namespace_of(grant: &str) -> &str {
    match grant.rsplit_once(':') {
        Some((namespace, "read" | "write" | "worker" | "admin")) => namespace,
        _ => grant,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Authenticator, Reloader};

    fn requiring(claim: &str, value: &str) -> JwtSettings {
        let mut settings = JwtSettings::default();
        settings.required_claims.insert(claim.into(), vec![value.into()]);
        settings
    }

    #[test]
    fn a_required_value_matches_whole() {
        for (claim, value, claims, is_met) in [
            ("email", "*@a.test", json!({"email": "ann@A.test"}), true),
            ("email", "*@a.test", json!({"email": "ann@a.test", "email_verified": false}), false),
            ("email", "*@a.test", json!({"email": "ann@nota.test"}), false),
            ("email", "*@a.test", json!({"email": "ann@a.test.b.test"}), false),
            ("email", "*@a.test", json!({"email": "ann@a.test@b.test"}), false),
            ("email", "*@a.test", json!({"email": "ann@b.test@a.test"}), false),
            ("email", "ann@a.test", json!({"email": "*@a.test"}), false),
            ("groups", "ops", json!({"groups": ["dev", "ops"]}), true),
            ("groups", "ops", json!({"groups": "not ops"}), false),
            ("scope", "decode", json!({"scope": "openid decode"}), true),
            ("admin", "true", json!({"admin": true}), true),
            ("org", "7", json!({"org": 7}), true),
            ("org", "null", json!({}), false),
        ] {
            let principal = requiring(claim, value).principal(&claims);
            assert_eq!(principal.authorize(None, &[]).is_ok(), is_met, "{claims}");
        }
    }

    #[test]
    fn a_refusal_tells_an_unverified_address_from_a_wrong_one() {
        for (claims, cause) in [
            (json!({"email": "ann@a.test", "email_verified": false}), "not verified"),
            (json!({"email": "ann@a.test", "email_verified": "false"}), "not verified"),
            (json!({"email": "ann@b.test", "email_verified": false}), "no value that is allowed"),
        ] {
            let reason = requiring("email", "*@a.test").unmet_claim(&claims).unwrap();
            assert!(reason.contains(cause), "{reason}");
        }
    }

    #[test]
    fn a_server_does_not_start_without_a_rule_that_tells_tokens_apart() {
        for (claim, value, phrase) in [
            ("aud", "codec", "every token"),
            ("email", "*", "exact or like"),
            ("email", "", "exact or like"),
        ] {
            let jwt = Some(requiring(claim, value));
            let error = Authenticator::new(None, jwt, &Reloader::default()).err().unwrap();
            assert!(error.to_string().contains(phrase), "{error}");
        }
    }
}

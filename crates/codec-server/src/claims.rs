//! Which of an issuer's valid tokens are let in, and to which namespaces.

use serde_json::Value;

use crate::access::Principal;
use crate::refusal::Refusal;
use crate::{Error, JwtSettings};

impl JwtSettings {
    /// Whether it says which of the issuer's tokens to let in. Every token that is accepted has the
    /// same `iss` and `aud`, so requiring those tells none apart.
    pub fn has_rule(&self) -> bool {
        self.allow_any
            || self.namespaces_claim.is_some()
            || self.required_claims.keys().any(|claim| claim != "iss" && claim != "aud")
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if !self.has_rule() {
            return Err(Error::new(
                "every token of the issuer would open every namespace; name a namespaces claim, require a claim's value, or allow any token",
            ));
        }
        for (claim, values) in &self.required_claims {
            let is_usable = |value: &String| {
                let literal = value.strip_prefix("*@").unwrap_or(value);
                !literal.is_empty() && !literal.contains('*')
            };
            if claim.is_empty() || values.is_empty() || !values.iter().all(is_usable) {
                return Err(Error(format!(
                    "the required claim `{claim}` needs a name, and values that are exact or like *@example.com"
                )));
            }
        }
        Ok(())
    }

    /// The bearer of a token whose signature, issuer, audience and times are right.
    pub(crate) fn principal(&self, claims: &Value) -> Principal {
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
        self.required_claims.iter().find_map(|(claim, allowed)| {
            if !allowed.iter().any(|value| matches(claim, &claims[claim], value)) {
                return Some(format!("the token's `{claim}` has no value that is allowed"));
            }
            (claim == "email" && is_unverified).then(|| {
                "the token's `email` is not verified: its `email_verified` is false".to_owned()
            })
        })
    }
}

impl Principal {
    pub(crate) fn check_claims(&self) -> Result<(), Refusal> {
        match &self.unmet_claim {
            Some(reason) => Err(Refusal::forbidden(reason.clone())),
            None => Ok(()),
        }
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
    use crate::{Server, Settings};

    fn requiring(claim: &str, value: &str) -> JwtSettings {
        let mut settings = JwtSettings::new("keys.json".into(), "issuer".into(), "codec".into());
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
            assert_eq!(principal.check_claims().is_ok(), is_met, "{claims}");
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
            let settings = Settings { jwt: Some(requiring(claim, value)), ..Settings::default() };
            let error = Server::bind(settings, |_| {}).err().unwrap();
            assert!(error.to_string().contains(phrase), "{error}");
        }
    }
}

use crate::Refusal;

/// The bearer of a valid token.
#[derive(Clone, Default)]
pub struct Principal {
    /// A JWT's subject, or the line of a static token.
    pub name: Option<String>,
    /// `None` for all.
    pub(super) namespaces: Option<Vec<String>>,
    /// Why its token fails a required claim. The refusal waits, so that the log can have its name.
    pub(super) unmet_claim: Option<String>,
}

impl Principal {
    /// Checks that it may use `namespace`, on a server for `served` or, if that is empty, for all.
    ///
    /// # Errors
    /// If it may not, or its token lacks a required claim.
    pub fn authorize(&self, namespace: Option<&str>, served: &[String]) -> Result<(), Refusal> {
        if let Some(reason) = &self.unmet_claim {
            return Err(Refusal::forbidden(reason));
        }
        let is_in = |names: &[String]| names.iter().any(|name| Some(name.as_str()) == namespace);
        if self.namespaces.as_deref().is_none_or(is_in) && (served.is_empty() || is_in(served)) {
            return Ok(());
        }
        Err(Refusal::forbidden(match namespace {
            Some(_) => "this namespace is not allowed",
            None => "name a namespace, in X-Namespace or in the path",
        }))
    }
}

//! AWS Signature Version 4 for a GET. `object_store`'s signer would take `..` out of the path.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use jiff::Timestamp;
use object_store::aws::AwsCredential;
use sha2::{Digest, Sha256};

/// A request without a body, in the form in which it is sent.
pub(super) struct Get<'a> {
    /// Percent-encoded.
    pub(super) path: &'a str,
    /// Percent-encoded, and sorted by name.
    pub(super) query: &'a str,
    /// With names in lower case, and `host` among them.
    pub(super) headers: BTreeMap<&'static str, String>,
}

impl Get<'_> {
    pub(super) fn sign(&mut self, credential: &AwsCredential, region: &str, now: Timestamp) {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/{region}/s3/aws4_request", now.strftime("%Y%m%d"));
        let body = hex::encode(Sha256::digest(b""));
        self.headers.extend([("x-amz-date", time.clone()), ("x-amz-content-sha256", body.clone())]);
        self.headers.extend(credential.token.clone().map(|token| ("x-amz-security-token", token)));

        let names = self.headers.keys().copied().collect::<Vec<_>>().join(";");
        let lines: String =
            self.headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let request = format!("GET\n{}\n{}\n{lines}\n{names}\n{body}", self.path, self.query);
        let text =
            format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hex::encode(Sha256::digest(request)));

        let mac = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let key = scope.split('/').fold(format!("AWS4{}", credential.secret_key).into_bytes(), mac);
        let (id, signature) = (&credential.key_id, hex::encode(mac(key, &text)));
        self.headers.insert(
            "authorization",
            format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amazons_example_of_a_listing_has_its_signature() {
        let credential = AwsCredential {
            key_id: "AKIAIOSFODNN7EXAMPLE".into(),
            secret_key: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".into(),
            token: None,
        };
        let headers = [("host", "examplebucket.s3.amazonaws.com".into())].into();
        let mut get = Get { path: "/", query: "max-keys=2&prefix=J", headers };
        get.sign(&credential, "us-east-1", "2013-05-24T00:00:00Z".parse().unwrap());
        let signature = "=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7";
        assert!(get.headers["authorization"].ends_with(signature));
    }
}

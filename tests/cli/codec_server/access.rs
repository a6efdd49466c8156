//! Who may use it: hosts, origins, tokens, JWTs and TLS.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rowcast_testkit::certificates;
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Server, UI, encrypted, keyrings, plain};
use crate::harness::{Outcome, rowcast, write};

#[test]
fn other_sites_pages_and_names_are_refused() {
    let folder = keyrings();
    let server = Server::start(
        folder.path(),
        &format!("--keyring a.toml --allow-origin {UI} --allow-host codec.test"),
    );
    for (header, status) in [
        (("Host", "localhost:1"), 200),
        (("Host", "[::1]"), 200),
        (("Host", "Codec.test:443"), 200),
        (("Host", "rebound.test"), 403),
        (("Host", "127.0.0.1.rebound.test"), 403),
        (("Origin", "http://127.0.0.1:1"), 403),
        (("Origin", "null"), 403),
    ] {
        let reply = server.post("/decode", &[header], &plain());
        assert!(reply.status == status && !reply.head.contains("access-control"), "{header:?}");
    }
}

#[test]
fn unsafe_settings_are_refused_before_it_listens() {
    let folder = keyrings();
    for (flags, phrase) in [
        ("--listen 0.0.0.0:0", "--allow-unauthenticated"),
        ("--listen 0 --allow-origin *", "is not one origin"),
        ("--listen 0 --jwks keys.json", "go together"),
        ("--listen 0 --jwt-require a=b", "go together"),
        ("--listen 0 --jwks keys.json --jwt-issuer a --jwt-audience b", "--jwt-allow-any"),
        (
            "--listen 0 --jwks keys.json --jwt-issuer a --jwt-audience b --jwt-require a",
            "CLAIM=VALUE",
        ),
        ("--listen 0 --tls-cert a.toml --tls-key a.toml", "cannot use a.toml"),
        ("--listen 0 --keyring b.toml", "two keyrings"),
    ] {
        rowcast(&["codec-server", "--keyring", "a.toml"])
            .args(flags.split(' '))
            .current_dir(&folder)
            .fails(&[phrase]);
    }
}

#[test]
fn a_token_opens_only_its_namespaces() {
    let folder = keyrings();
    write(
        &folder.path().join("tokens"),
        "\u{feff}# who\r\ns3cret-all\r\ns3cret-shop shop, lab # and no other\r\n",
    );
    write(
        &folder.path().join("rowcast.toml"),
        "keyring = 'a.toml'\n[codec_server]\ntoken_file = 'tokens'\nallow_namespace = ['shop', 'bank']",
    );
    let server = Server::start(folder.path(), "");
    let status =
        |path: &str, token: &str| server.post(path, &[("Authorization", token)], &plain()).status;
    assert_eq!(server.post("/shop/decode", &[], &plain()).status, 401);
    for (path, token, expected) in [
        ("/shop/decode", "Bearer s3cret", 401),
        ("/shop/decode", "Bearer ", 401),
        ("/bank/decode", "Bearer s3cret-all", 200),
        ("/shop/decode", "s3cret-shop", 200),
        ("/bank/decode", "Bearer s3cret-shop", 403),
        ("/lab/decode", "Bearer s3cret-shop", 403),
        ("/decode", "Bearer s3cret-shop", 403),
    ] {
        assert_eq!(status(path, token), expected, "{path} {token}");
    }
    server.logs("\"principal\":\"token on line 3\"");
    write(&folder.path().join("tokens"), "s3cret-shop shop");
    while status("/bank/decode", "s3cret-all") != 401 {
        server.logs("reloaded");
    }
}

struct Issuer(EcdsaKeyPair, &'static str);

impl Issuer {
    fn new(key_id: &'static str) -> Issuer {
        Issuer(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap(), key_id)
    }

    fn jwks(&self) -> String {
        let point = self.0.public_key().as_ref();
        let (x, y) = (URL_SAFE_NO_PAD.encode(&point[1..33]), URL_SAFE_NO_PAD.encode(&point[33..]));
        json!({"keys": [{"kty": "of-the-future"}, {"kty": "EC", "crv": "P-256", "kid": self.1, "x": x, "y": y}]}).to_string()
    }

    fn token(&self, algorithm: &str, changes: Value) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let mut claims = json!({"iss": "issuer", "aud": ["codec"], "sub": "ann", "exp": now + 600, "permissions": ["shop:read"]});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let signed = [json!({"alg": algorithm, "kid": self.1}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature =
            self.0.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("Bearer {signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}

#[test]
fn a_jwt_needs_its_signature_issuer_audience_time_and_namespace() {
    let (folder, issuer, successor) = (keyrings(), Issuer::new("one"), Issuer::new("two"));
    let publisher = TcpListener::bind("127.0.0.1:0").unwrap();
    let jwks = format!("http://{}/jwks.json", publisher.local_addr().unwrap());
    let versions = [issuer.jwks(), successor.jwks(), json!({"keys": []}).to_string()];
    std::thread::spawn(move || {
        for (body, stream) in versions.iter().zip(publisher.incoming().flatten()) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(&stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    let flags = format!(
        "--keyring a.toml --jwks {jwks} --jwt-issuer issuer --jwt-audience codec --jwt-namespaces-claim permissions"
    );
    let server = Server::start(folder.path(), &flags);
    let status =
        |token: &str| server.post("/shop/decode", &[("Authorization", token)], &plain()).status;
    for (token, expected) in [
        (issuer.token("ES256", json!({})), 200),
        (issuer.token("ES256", json!({"iss": "other"})), 401),
        (issuer.token("ES256", json!({"aud": "other"})), 401),
        (issuer.token("ES256", json!({"aud": null})), 401),
        (issuer.token("ES256", json!({"exp": 1_000_000})), 401),
        (issuer.token("ES256", json!({"exp": null})), 401),
        (issuer.token("ES256", json!({"nbf": 99_999_999_999_u64})), 401),
        (issuer.token("none", json!({})), 401),
        (issuer.token("HS256", json!({})), 401),
        (Issuer::new("one").token("ES256", json!({})), 401),
        (issuer.token("ES256", json!({"permissions": ["bank:admin"]})), 403),
        (issuer.token("ES256", json!({"permissions": null})), 403),
    ] {
        assert_eq!(status(&token), expected, "{token}");
    }
    server.logs("\"principal\":\"ann\"");

    // The issuer rotates its key.
    assert_eq!(status(&successor.token("ES256", json!({}))), 401);
    server.logs("reloaded the JWKS");
    assert_eq!(
        [&successor, &issuer].map(|issuer| status(&issuer.token("ES256", json!({})))),
        [200, 401]
    );

    // And withdraws the last. The old key's token has made the server ask.
    crate::follow::wait_until(|| status(&successor.token("ES256", json!({}))) == 401);
}

#[test]
fn another_customer_of_the_same_issuer_is_let_in_only_if_any_is_allowed() {
    const EMAIL: &str = "https://saas-api.tmprl.cloud/user/email";
    let (folder, issuer) = (keyrings(), Issuer::new("one"));
    write(&folder.path().join("keys.json"), issuer.jwks());
    let ours = format!("jwt_require = ['{EMAIL}=*@shop.test', '{EMAIL}=bo@audit.test']");
    for (rule, flags, expected) in [
        (&*ours, "", [200, 200, 403, 403]),
        (&ours, "--jwt-allow-any", [200, 200, 403, 403]),
        (&ours, "--jwt-namespaces-claim absent", [403; 4]),
        (
            "",
            &format!("--jwt-require {EMAIL}=*@shop.test --jwt-require sub=ann"),
            [200, 403, 403, 403],
        ),
        ("", &format!("--jwt-require {EMAIL}=*@shop.test --jwt-require sub=bo"), [403; 4]),
        ("jwt_allow_any = true", "", [200; 4]),
    ] {
        let jwt = "jwks = 'keys.json'\njwt_issuer = 'issuer'\njwt_audience = 'codec'";
        write(&folder.path().join("rowcast.toml"), format!("[codec_server]\n{jwt}\n{rule}"));
        let server = Server::start(folder.path(), &format!("--keyring a.toml {flags}"));
        let emails = [Some("ann@shop.test"), Some("bo@audit.test"), Some("cy@audit.test"), None];
        let statuses = emails.map(|email| {
            let token = issuer.token("ES256", json!({EMAIL: email}));
            server.post("/shop/decode", &[("Authorization", &token)], &plain()).status
        });
        assert_eq!(statuses, expected, "{rule} {flags}");
    }
}

#[test]
fn it_serves_https() {
    let Some(certificates) = certificates() else { return };
    let (folder, at) = (keyrings(), certificates.display());
    let server = Server::start(
        folder.path(),
        &format!("--keyring a.toml --tls-cert {at}/server.crt --tls-key {at}/server.key"),
    );
    let root = Certificate::from_pem(&std::fs::read(certificates.join("ca.crt")).unwrap()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&[root]))
        .unversioned_rustls_crypto_provider(provider)
        .build();
    let client = ureq::Agent::config_builder().tls_config(tls).proxy(None).build().new_agent();
    let reply = client
        .post(server.url.replace("127.0.0.1", "localhost") + "/decode")
        .send(encrypted(&folder.path().join("a.toml")).to_json());
    assert_eq!(reply.unwrap().body_mut().read_to_string().unwrap(), plain().to_json());
}

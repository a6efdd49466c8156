//! A client of Temporal's codec server protocol.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowcast_payload::{Payload, Payloads};
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::api::{self, APPROXIMATE, DAMAGED, REDUCED, Role};
use crate::decode::{Record, Reply, Subject, digest};
use crate::history::Id;
use crate::{Error, ErrorKind};

/// Web frameworks often take no more than 1 MiB, and base64 adds a third.
const REQUEST_BYTES: usize = 512 << 10;
const MAX_REPLY_BYTES: u64 = 256 << 20;
/// No more is asked for once the replies for one run hold this much, as no more would be stored.
const MAX_RUN_BYTES: usize = 128 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSES_MS: [u64; 4] = [100, 500, 2000, 5000];
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A codec server that decodes payloads, as it would for Temporal's CLI.
#[derive(Clone)]
pub struct CodecEndpoint {
    url: String,
    authorization: Option<HeaderValue>,
    agent: ureq::Agent,
    /// Once it has, its address and credentials are known to be right.
    has_answered: Arc<AtomicBool>,
}

impl CodecEndpoint {
    /// The server at `url`, in which `{namespace}` stands for each run's. `authorization` is the
    /// whole value of that header.
    ///
    /// # Errors
    /// If the URL is not HTTP's, or the header is not text.
    pub fn new(url: &str, authorization: Option<&str>) -> Result<CodecEndpoint, Error> {
        let url = url.trim().trim_end_matches('/').to_owned();
        let parsed = url.replace("{namespace}", "n").parse::<Uri>().ok();
        let parsed = parsed
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none() && !url.contains('@'))
            .ok_or_else(|| Error::settings("the codec endpoint must be an http:// or https:// URL, with no password or query"))?;
        let authorization =
            authorization.map(|value| HeaderValue::from_str(value.trim())).transpose();
        let authorization = authorization
            .map_err(|_| Error::settings("the codec server's authorization cannot be a header"))?;

        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<Certificate<'static>> =
            roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(
                rustls::crypto::aws_lc_rs::default_provider(),
            ));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false);
        let is_local = matches!(parsed.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let agent = if is_local { config.proxy(None) } else { config }.build().new_agent();
        Ok(CodecEndpoint { url, authorization, agent, has_answered: Arc::default() })
    }

    /// Fills in the record's replies. Search attributes never pass through a codec.
    pub(crate) fn decode(
        &self,
        subject: Subject,
        namespace: &str,
        record: &mut Record,
    ) -> Result<(), Error> {
        let mut payloads = BTreeMap::new();
        for root in record.roots(subject) {
            api::visit(root, &mut String::new(), &mut |found, _, is_search_attribute| {
                let is_original =
                    ![APPROXIMATE, DAMAGED, REDUCED].into_iter().any(|flag| found.has_flag(flag));
                if found.ty.role == Role::Payload && is_original && !is_search_attribute {
                    payloads.extend(
                        Payload::from_bytes(found.bytes).map(|payload| (digest(found), payload)),
                    );
                }
            });
        }
        let (digests, payloads): (Vec<String>, Vec<Payload>) = payloads.into_iter().unzip();
        let (mut replies, mut rest) = (Vec::new(), &payloads[..]);
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|payload| {
                bytes += payload.data.len() + 256;
                bytes <= REQUEST_BYTES
            });
            let (request, later) = rest.split_at(fitting.count().max(1));
            self.decode_each(namespace, request, &mut replies)?;
            rest = later;
        }
        record.replies = digests.into_iter().zip(replies).collect();
        Ok(())
    }

    /// One bad payload fails a whole request, so a refused one is halved until that is found.
    fn decode_each(
        &self,
        namespace: &str,
        payloads: &[Payload],
        replies: &mut Vec<Reply>,
    ) -> Result<(), Error> {
        let length = |reply: &Reply| reply.payload.as_ref().map_or(0, |payload| payload.data.len());
        if replies.iter().map(length).sum::<usize>() > MAX_RUN_BYTES {
            replies.extend(payloads.iter().map(|_| Reply { payload: None, status: 413 }));
            return Ok(());
        }
        let mut answer = self.post(namespace, payloads)?;
        // Many servers answer 500 to a payload that they cannot decode, as they do when they are
        // broken. Only one that can answer an empty request is taken to mean the payload.
        if payloads.len() == 1 && answer.as_ref().is_err_and(|status| *status == 500) {
            self.check_is_up(namespace)?;
            answer = self.post(namespace, payloads)?;
        }
        match answer {
            Ok(decoded) => replies.extend(
                decoded.into_iter().map(|payload| Reply { payload: Some(payload), status: 200 }),
            ),
            Err(status) if payloads.len() == 1 => {
                replies.push(Reply { payload: None, status: status.into() })
            }
            Err(_) => {
                let (first, second) = payloads.split_at(payloads.len() / 2);
                self.decode_each(namespace, first, replies)?;
                self.decode_each(namespace, second, replies)?;
            }
        }
        Ok(())
    }

    /// Fails if the server answers 500 even to an empty request. Refusing that as bad shows it is up.
    fn check_is_up(&self, namespace: &str) -> Result<(), Error> {
        self.post(namespace, &[]).map(drop)
    }

    /// What to say of payloads that it has answered 500 for.
    pub(crate) fn failure(&self) -> String {
        format!(
            "the codec server {} answers 500, so some payloads have no value. Its log should say why, such as a key that it cannot get. Once it is mended, `rowcast redecode` with the same endpoint fills them in",
            self.url
        )
    }

    /// The decoded payloads, or the status with which the server blamed them.
    fn post(
        &self,
        namespace: &str,
        payloads: &[Payload],
    ) -> Result<Result<Vec<Payload>, u16>, Error> {
        let url =
            self.url.replace("{namespace}", &utf8_percent_encode(namespace, IN_PATH).to_string())
                + "/decode";
        let failed = |kind: ErrorKind, problem: &dyn fmt::Display| {
            // What a server that has worked refuses may pass, as while it is deployed again.
            let has_answered = self.has_answered.load(Ordering::Relaxed);
            let kind = if has_answered { ErrorKind::Unavailable } else { kind };
            Error::new(kind, format!("the codec server {url} {problem}"))
        };
        let body = match payloads {
            // Protobuf's JSON would leave the empty list out, and not every server expects that.
            [] => r#"{"payloads":[]}"#.to_owned(),
            _ => Payloads::from(payloads.to_vec()).to_json(),
        };
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let mut request = self
                .agent
                .post(&url)
                .header("content-type", "application/json")
                .header("x-namespace", namespace);
            if let Some(authorization) = &self.authorization {
                request = request.header("authorization", authorization);
            }
            let reply = request.send(&body).and_then(|mut reply| {
                Ok((
                    reply.status().as_u16(),
                    reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?,
                ))
            });
            let problem = match reply {
                Ok((200, _)) if payloads.is_empty() => return Ok(Ok(Vec::new())),
                Ok((200, reply)) => {
                    let decoded = Payloads::from_json(&reply)
                        .ok()
                        .filter(|list| list.payloads.len() == payloads.len());
                    let wrong = || {
                        failed(
                            ErrorKind::Refused,
                            &"did not answer with as many payloads as it was sent",
                        )
                    };
                    let decoded = decoded.ok_or_else(wrong)?;
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(Ok(decoded.payloads));
                }
                Ok((status @ (400 | 413 | 422), _)) => return Ok(Err(status)),
                Ok((500, _)) if !payloads.is_empty() => return Ok(Err(500)),
                Ok((status @ (408 | 429 | 500 | 502..), _)) => format!("answers {status}"),
                Ok((status @ (401 | 403), _)) => {
                    return Err(failed(
                        ErrorKind::Refused,
                        &format_args!("answers {status}; check TEMPORAL_CODEC_AUTH"),
                    ));
                }
                Ok((status, _)) => {
                    return Err(failed(ErrorKind::Refused, &format_args!("answers {status}")));
                }
                Err(error) => format!("cannot be reached: {error}"),
            };
            let pause = pauses.next().ok_or_else(|| failed(ErrorKind::Unavailable, &problem))?;
            std::thread::sleep(Duration::from_millis(pause));
        }
    }
}

/// What a codec server answered 500 for. The cause may pass, as when its key service is down, so
/// each is asked for again after a pause that doubles.
#[derive(Default)]
pub(crate) struct Retries(BTreeMap<(Subject, Id), (Instant, Duration)>);

impl Retries {
    /// Takes note of the replies in `record`. Returns whether any is to be asked for again.
    pub(crate) fn note(
        &mut self,
        subject: Subject,
        id: &Id,
        record: &Record,
        now: Instant,
    ) -> bool {
        let key = (subject, id.clone());
        let earlier = self.0.remove(&key);
        let has_failed = record.replies.values().any(|reply| reply.status == 500);
        if has_failed {
            let pause = earlier.map_or(FIRST_RETRY, |(_, pause)| LONGEST_RETRY.min(pause * 2));
            self.0.insert(key, (now + pause, pause));
        }
        has_failed
    }

    pub(crate) fn due(&self, now: Instant) -> Vec<(Subject, Id)> {
        self.0.iter().filter(|(_, (time, _))| *time <= now).map(|(key, _)| key.clone()).collect()
    }

    /// Call this after a retry. Asking again would have moved or removed the entry, so if it is still
    /// due, its run was deleted meanwhile and there is nothing left to ask for.
    pub(crate) fn forget_if_due(&mut self, subject: Subject, id: &Id, now: Instant) {
        let key = (subject, id.clone());
        if self.0.get(&key).is_some_and(|(time, _)| *time <= now) {
            self.0.remove(&key);
        }
    }
}

impl fmt::Debug for CodecEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodecEndpoint").field("url", &self.url).finish_non_exhaustive()
    }
}

//! A client of Temporal's codec server protocol.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rowcast_engine::Diagnostic;
use rowcast_payload::{Payload, Payloads};
use ureq::http::{HeaderValue, Uri};

use crate::api::marks::{APPROXIMATE, DAMAGED, REDUCED};
use crate::api::{self, Role};
use crate::history::Id;
use crate::record::{Record, Reply, Subject, digest};
use crate::{Error, ErrorKind, Remedy, Result};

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

/// The decoded payloads, or the status with which the server blamed them.
type Answer = Result<Vec<Payload>, u32>;

/// A codec server that decodes payloads, as it would for Temporal's CLI.
#[derive(Clone, derive_more::Debug)]
#[debug("CodecEndpoint({url:?})")]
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
    pub fn new(url: &str, authorization: Option<&str>) -> Result<CodecEndpoint> {
        let url = url.trim().trim_end_matches('/').to_owned();
        let parsed = url.replace("{namespace}", "n").parse::<Uri>().unwrap_or_default();
        let is_http = matches!(parsed.scheme_str(), Some("http" | "https"));
        if !is_http || parsed.query().is_some() || url.contains('@') {
            let message =
                "the codec endpoint must be an http:// or https:// URL, with no password or query";
            return Err(Error::settings(message));
        }
        let header = authorization.map(|value| HeaderValue::from_str(value.trim()));
        let Ok(authorization) = header.transpose() else {
            return Err(Error::settings("the codec server's authorization cannot be a header"));
        };

        let agent = rowcast_http::config(&parsed).timeout_global(Some(TIMEOUT)).build().new_agent();
        Ok(CodecEndpoint { url, authorization, agent, has_answered: Arc::default() })
    }

    /// Fills in the record's replies. Search attributes never pass through a codec.
    pub(crate) fn decode(&self, namespace: &str, record: &mut Record) -> Result<()> {
        let mut payloads = BTreeMap::new();
        for root in record.roots() {
            api::visit(root, "", |found, _, is_search_attribute| {
                let is_marked =
                    [APPROXIMATE, DAMAGED, REDUCED].iter().any(|it| found.has_mark(*it));
                if found.ty.role == Role::Payload && !is_marked && !is_search_attribute {
                    payloads.extend(Payload::from_bytes(found.bytes).map(|it| (digest(found), it)));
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
    ) -> Result<()> {
        let length = |reply: &Reply| reply.payload.as_ref().map_or(0, |payload| payload.data.len());
        if replies.iter().map(length).sum::<usize>() > MAX_RUN_BYTES {
            replies.extend(payloads.iter().map(|_| Reply { payload: None, status: 413 }));
            return Ok(());
        }
        let mut answer = self.post(namespace, payloads)?;
        // Many servers answer 500 to a payload that they cannot decode, as they do when they are
        // broken. An empty request tells the two apart: it fails only on a broken server.
        if payloads.len() == 1 && answer == Err(500) {
            let _ = self.post(namespace, &[])?;
            answer = self.post(namespace, payloads)?;
        }
        match answer {
            Ok(all) => {
                replies.extend(all.into_iter().map(|it| Reply { payload: Some(it), status: 200 }))
            }
            Err(status) if payloads.len() == 1 => replies.push(Reply { payload: None, status }),
            Err(_) => {
                let (first, second) = payloads.split_at(payloads.len() / 2);
                self.decode_each(namespace, first, replies)?;
                self.decode_each(namespace, second, replies)?;
            }
        }
        Ok(())
    }

    /// What to say of payloads that it has answered 500 for.
    pub(crate) fn failure(&self) -> Diagnostic<Remedy> {
        let message = format!(
            "the codec server {} answers 500, so some payloads have no value. Its log should say why, such as a key that it cannot get",
            self.url
        );
        Diagnostic::new(message).with(Remedy::RedecodeWithCodecServer)
    }

    fn post(&self, namespace: &str, payloads: &[Payload]) -> Result<Answer> {
        let in_path = utf8_percent_encode(namespace, IN_PATH).to_string();
        let url = self.url.replace("{namespace}", &in_path) + "/decode";
        let failed = |kind: ErrorKind, problem: &str| {
            // A server that has worked may refuse only for a while, as during a deployment.
            let has_answered = self.has_answered.load(Ordering::Relaxed);
            let kind = if has_answered { ErrorKind::Unavailable } else { kind };
            Error::new(kind, format!("the codec server {url} {problem}"))
        };
        let refused = |status| failed(ErrorKind::Refused, &format!("answers {status}"));
        let body = match payloads {
            // Protobuf's JSON would leave the empty list out, and not every server expects that.
            [] => r#"{"payloads":[]}"#.to_owned(),
            _ => Payloads::from(payloads.to_vec()).to_json(),
        };
        let mut pauses = PAUSES_MS.into_iter();
        let reply = loop {
            let problem = match self.send(&url, namespace, &body) {
                Ok((200, _)) if payloads.is_empty() => return Ok(Ok(Vec::new())),
                Ok((200, reply)) => break reply,
                Ok((status @ (400 | 413 | 422), _)) => return Ok(Err(status.into())),
                Ok((500, _)) if !payloads.is_empty() => return Ok(Err(500)),
                Ok((status @ (408 | 429 | 500 | 502..), _)) => format!("answers {status}"),
                Ok((status @ (401 | 403), _)) => {
                    return Err(refused(status).with(Remedy::CodecAuthorization));
                }
                Ok((status, _)) => return Err(refused(status)),
                Err(error) => format!("cannot be reached: {error}"),
            };
            let pause = pauses.next().ok_or_else(|| failed(ErrorKind::Unavailable, &problem))?;
            std::thread::sleep(Duration::from_millis(pause));
        };
        let decoded = Payloads::from_json(&reply).map(|list| list.payloads).unwrap_or_default();
        if decoded.len() != payloads.len() {
            let problem = "did not answer with as many payloads as it was sent";
            return Err(failed(ErrorKind::Refused, problem));
        }
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(Ok(decoded))
    }

    /// The status and the body of the reply.
    fn send(&self, url: &str, namespace: &str, body: &str) -> Result<(u16, Vec<u8>), ureq::Error> {
        let mut request = self.agent.post(url).header("content-type", "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let mut reply = request.header("x-namespace", namespace).send(body)?;
        let body = reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
        Ok((reply.status().as_u16(), body))
    }
}

/// What a codec server answered 500 for. The cause may pass, as when its key service is down, so
/// each is asked for again after a pause that doubles.
#[derive(Default)]
pub(crate) struct Retries(BTreeMap<Id, (Subject, Instant, Duration)>);

impl Retries {
    /// Takes note of the replies in `record`. Returns whether any is to be asked for again.
    pub(crate) fn note(&mut self, id: &Id, record: &Record) -> bool {
        let earlier = self.0.remove(id);
        let has_failed = record.replies.values().any(|reply| reply.status == 500);
        if has_failed {
            let pause = earlier.map_or(FIRST_RETRY, |(.., pause)| LONGEST_RETRY.min(pause * 2));
            self.0.insert(id.clone(), (record.subject(), Instant::now() + pause, pause));
        }
        has_failed
    }

    pub(crate) fn due(&self, now: Instant) -> Vec<(Subject, Id)> {
        let due = self.0.iter().filter(|(_, (_, time, _))| *time <= now);
        due.map(|(id, (subject, ..))| (*subject, id.clone())).collect()
    }

    /// Call this after the retries. Asking again moves or removes an entry, so one that is still due
    /// is of a run that was deleted meanwhile.
    pub(crate) fn forget_due(&mut self, now: Instant) {
        self.0.retain(|_, (_, time, _)| *time > now);
    }
}

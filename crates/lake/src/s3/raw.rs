//! Listing and reading keys exactly as they are.
//!
//! A key may be any text, and an archive's keys contain workflow ids. `object_store` takes keys for
//! paths, and fails a whole listing for one that has `//`, `..` or a control character.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::time::Duration;

use object_store::aws::AwsCredential;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use ureq::http::{StatusCode, Uri};

use super::signature::Get;
use super::{Object, RETRIES};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
const TIMEOUT: Duration = Duration::from_secs(60);
/// A download gets a second more for each so many bytes.
const SLOWEST_BYTES_PER_SECOND: u64 = 64 << 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);

/// Where a bucket is, and how requests to it are made.
pub(crate) struct Address {
    /// Without a slash at the end.
    pub(super) url: String,
    pub(super) region: String,
    pub(crate) is_public: bool,
    pub(super) requester_pays: bool,
}

pub(crate) struct RawClient {
    pub(crate) address: Address,
    agent: ureq::Agent,
}

/// One page of a listing, in the order of the keys.
pub(crate) struct Page {
    pub(crate) objects: Vec<Object>,
    /// The token for the next page.
    pub(crate) next: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListBucketResult {
    is_truncated: bool,
    #[serde(default)]
    contents: Vec<Contents>,
    next_continuation_token: Option<String>,
    encoding_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contents {
    key: String,
    size: u64,
    #[serde(rename = "ETag")]
    etag: Option<String>,
}

/// The rest of an error repeats the request with its session token, so it is not read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ErrorReply {
    code: String,
    message: String,
}

impl RawClient {
    pub(crate) fn new(address: Address) -> RawClient {
        let server = address.url.parse().unwrap_or_default();
        let config = rowcast_http::config(&server).max_idle_connections_per_host(8);
        RawClient { address, agent: config.build().new_agent() }
    }

    /// Lists one page of the keys that begin with `prefix`.
    pub(crate) fn list(
        &self,
        prefix: &str,
        token: Option<&str>,
        credential: Option<&AwsCredential>,
    ) -> Result<Page, String> {
        let encode = |text| utf8_percent_encode(text, IN_QUERY);
        let token = token.map_or(String::new(), |it| format!("continuation-token={}&", encode(it)));
        // XML cannot hold every character of a key.
        let query = format!("{token}encoding-type=url&list-type=2&prefix={}", encode(prefix));
        parse_page(&self.get(None, &query, credential, |body| body.read_to_string())?)
    }

    /// Fails if the object has changed since it was listed.
    pub(crate) fn download(
        &self,
        object: &Object,
        file: &mut File,
        credential: Option<&AwsCredential>,
    ) -> Result<(), String> {
        self.get(Some(object), "", credential, |body| {
            file.set_len(0)?;
            file.rewind()?;
            io::copy(&mut body.as_reader(), file)?;
            Ok(())
        })
    }

    /// Asks for an object or else the bucket, and tries again after temporary failures.
    fn get<T>(
        &self,
        object: Option<&Object>,
        query: &str,
        credential: Option<&AwsCredential>,
        mut read: impl FnMut(&mut ureq::Body) -> Result<T, ureq::Error>,
    ) -> Result<T, String> {
        let Address { url, region, requester_pays, .. } = &self.address;
        let uri = match object {
            Some(object) => format!("{url}/{}", utf8_percent_encode(&object.path, IN_PATH)),
            None => format!("{url}?{query}"),
        };
        let uri = uri.parse::<Uri>().map_err(|error| error.to_string())?;
        let host = uri.authority().map(ToString::to_string).unwrap_or_default();
        let mut headers = BTreeMap::from([("host", host)]);
        headers.extend(object.and_then(|it| Some(("if-match", it.etag.clone()?))));
        headers.extend(requester_pays.then(|| ("x-amz-request-payer", "requester".into())));
        let seconds = object.map_or(0, |it| it.bytes / SLOWEST_BYTES_PER_SECOND);
        let timeout = TIMEOUT + Duration::from_secs(seconds);

        let mut retries = 0;
        loop {
            let mut get = Get { path: uri.path(), query, headers: headers.clone() };
            if let Some(credential) = credential {
                get.sign(credential, region, jiff::Timestamp::now());
            }
            let mut request = self.agent.get(&uri).config().timeout_global(Some(timeout)).build();
            for (name, value) in get.headers {
                request = request.header(name, value);
            }
            let (problem, is_retryable) = match request.call() {
                Ok(mut reply) if reply.status() == StatusCode::OK => match read(reply.body_mut()) {
                    Ok(value) => return Ok(value),
                    Err(error) => (error.to_string(), true),
                },
                Ok(mut reply) => {
                    let (status, text) = (reply.status(), reply.body_mut().read_to_string());
                    let ErrorReply { code, message } =
                        quick_xml::de::from_str(&text.unwrap_or_default()).unwrap_or_default();
                    let is_retryable =
                        status.is_server_error() || matches!(status.as_u16(), 408 | 429);
                    (format!("the server answers {status}: {code} {message}"), is_retryable)
                }
                Err(error) => (error.to_string(), true),
            };
            if !is_retryable || retries == RETRIES {
                return Err(problem.trim_end_matches([':', ' ']).to_owned());
            }
            std::thread::sleep(FIRST_BACKOFF * (1 << retries));
            retries += 1;
        }
    }
}

fn parse_page(xml: &str) -> Result<Page, String> {
    let listed: ListBucketResult = quick_xml::de::from_str(xml)
        .map_err(|error| format!("the reply is no listing: {error}"))?;
    let next = listed.next_continuation_token.filter(|it| listed.is_truncated && !it.is_empty());
    if listed.is_truncated && next.is_none() {
        return Err("the listing is cut short, and does not say where it goes on".into());
    }
    // Not every server encodes when it is asked to.
    let is_encoded = listed.encoding_type.as_deref() == Some("url");
    let object = |Contents { key, size, etag }| {
        let decode = |key: &str| percent_decode_str(key).decode_utf8_lossy().into_owned();
        let path = if is_encoded { decode(&key.replace('+', " ")) } else { key };
        Object { path, bytes: size, etag }
    };
    Ok(Page { objects: listed.contents.into_iter().map(object).collect(), next })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_decoded_only_if_the_server_says_that_it_encoded_them() {
        let page = |members: &str| {
            let object = "<Contents><Key>a+b%2B//%01</Key><Size>1</Size></Contents>";
            parse_page(&format!("<ListBucketResult>{object}{members}</ListBucketResult>"))
        };
        let whole = "<IsTruncated>false</IsTruncated>";
        assert_eq!(page(whole).unwrap().objects[0].path, "a+b%2B//%01");
        let encoded = page(&format!("{whole}<EncodingType>url</EncodingType>"));
        assert_eq!(encoded.unwrap().objects[0].path, "a b+//\u{1}");
        assert!(page("<IsTruncated>true</IsTruncated>").is_err() && page("").is_err());
    }
}

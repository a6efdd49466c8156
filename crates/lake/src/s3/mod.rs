//! The clients of a bucket, as the `AWS_*` variables configure them.

mod raw;
mod signature;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{ClientConfigKey, RetryConfig};

use crate::{Error, Remedy, Result};
pub(crate) use raw::{Address, RawClient};

/// These take a few seconds in all. A longer failure is left to the job's scheduler.
const RETRIES: usize = 6;

/// What may sign requests to S3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Credentials {
    /// Only `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. No metadata service is ever asked.
    Keys,
    /// Those, or else the role of the instance, container or pod.
    Instance,
}

/// An object in a bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    /// Its whole key.
    pub path: String,
    /// Its size.
    pub bytes: u64,
    /// What changes when it is written again.
    pub etag: Option<String>,
}

/// Returns the usual client, and where it sends its requests. `location` is for messages.
pub(crate) fn client(
    location: &str,
    bucket: &str,
    credentials: Credentials,
) -> Result<(AmazonS3, Address)> {
    let unusable = |problem| Error::unusable(location, problem);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if bucket.is_empty() || !bucket.bytes().all(is_plain) {
        return Err(unusable("it names no bucket; write s3://BUCKET/PREFIX"));
    }
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let setting = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());
    let is_on = |key| {
        let words = ["1", "true", "on", "yes", "y", "requester"];
        setting(key).is_some_and(|value| words.contains(&&*value.to_ascii_lowercase()))
    };
    let has_keys = setting(AmazonS3ConfigKey::AccessKeyId).is_some();
    let is_public = is_on(AmazonS3ConfigKey::SkipSignature);
    if credentials == Credentials::Keys && !has_keys && !is_public {
        let error =
            unusable("there are no credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
        return Err(error.with(Remedy::InstanceCredentials));
    }
    let endpoint = setting(AmazonS3ConfigKey::S3Endpoint).or(setting(AmazonS3ConfigKey::Endpoint));
    let has_scheme = |url: &String| url.starts_with("http://") || url.starts_with("https://");
    if endpoint.as_ref().is_some_and(|url| !has_scheme(url) || url.contains([' ', '@'])) {
        return Err(unusable("AWS_ENDPOINT_URL must be like https://HOST:PORT"));
    }

    let region = setting(AmazonS3ConfigKey::Region).unwrap_or("us-east-1".into());
    let endpoint = endpoint.as_ref().map(|url| url.trim_end_matches('/'));
    let url = match (endpoint, is_on(AmazonS3ConfigKey::VirtualHostedStyleRequest)) {
        (Some(endpoint), true) => endpoint.to_owned(),
        (Some(endpoint), false) => format!("{endpoint}/{bucket}"),
        (None, true) => format!("https://{bucket}.s3.{region}.amazonaws.com"),
        (None, false) => format!("https://s3.{region}.amazonaws.com/{bucket}"),
    };
    let requester_pays = is_on(AmazonS3ConfigKey::RequestPayer);
    let client = builder
        .with_allow_http(url.starts_with("http://"))
        // A snapshot may take hours to come, but never stands still for a minute.
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "24h")
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "60s")
        .with_retry(RetryConfig { max_retries: RETRIES, ..RetryConfig::default() })
        .build()
        .map_err(|error| Error::unusable(location, error))?;
    Ok((client, Address { url, region, is_public, requester_pays }))
}

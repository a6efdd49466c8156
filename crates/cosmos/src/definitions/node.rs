//! Asks a running node for its file descriptors.

use std::time::Duration;

use futures_util::TryStreamExt;
use prost::Message;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use crate::Result;

const ALL_FILES: &str = "/cosmos.reflection.v1.ReflectionService/FileDescriptors";
const REFLECTION: &str = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
const INTERFACES: &str = "/cosmos.base.reflection.v1beta1.ReflectionService/ListAllInterfaces";
const IMPLEMENTATIONS: &str =
    "/cosmos.base.reflection.v1beta1.ReflectionService/ListImplementations";

const MAX_REPLY_BYTES: usize = 256 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(120);

/// The shape of most messages here: files or names, in field 1.
#[derive(Clone, Message)]
struct List {
    #[prost(bytes = "vec", repeated, tag = "1")]
    items: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
struct Question {
    #[prost(bytes = "vec", optional, tag = "4")]
    file_containing_symbol: Option<Vec<u8>>,
    #[prost(string, optional, tag = "7")]
    list_services: Option<String>,
}

#[derive(Message)]
struct Answer {
    #[prost(message, optional, tag = "4")]
    files: Option<List>,
    #[prost(message, optional, tag = "6")]
    services: Option<Services>,
}

#[derive(Message)]
struct Services {
    /// Each has its one name.
    #[prost(message, repeated, tag = "1")]
    services: Vec<List>,
}

/// Serialized file descriptors, or names.
type Items = Vec<Vec<u8>>;

pub(super) fn fetch(url: &str) -> Result<Items> {
    try_fetch(url).map_err(|error| {
        let cause = std::iter::successors(Some(&*error), |error| error.source()).last();
        let cause = cause.unwrap_or(&*error);
        failure!(
            Io,
            "cannot get definitions from {url}: {cause}. Give the node's gRPC port, by default 9090"
        )
    })
}

fn try_fetch(url: &str) -> Result<Items, Box<dyn std::error::Error>> {
    let mut endpoint = Endpoint::from_shared(url.to_owned())?.connect_timeout(CONNECT_TIMEOUT);
    if url.starts_with("https:") {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let client = Grpc::new(endpoint.connect().await?);
        let mut node = Node(client.max_decoding_message_size(MAX_REPLY_BYTES));
        Ok(tokio::time::timeout(TIMEOUT, node.files()).await??)
    })
}

struct Node(Grpc<Channel>);

impl Node {
    /// Before SDK 0.47 they are asked for by symbol: the services, and all that an `Any` may hold.
    async fn files(&mut self) -> Result<Items, Status> {
        if let Some(files) = self.list(ALL_FILES, Vec::new()).await? {
            return Ok(files);
        }
        let listing = Question { list_services: Some(String::new()), ..Question::default() };
        let answers = self.reflect(vec![listing]).await?.into_iter();
        let services = answers.filter_map(|answer| answer.services).flat_map(|list| list.services);
        let mut symbols: Items = services.flat_map(|service| service.items).collect();
        for interface in self.list(INTERFACES, Vec::new()).await?.unwrap_or_default() {
            symbols.extend(self.list(IMPLEMENTATIONS, vec![interface]).await?.unwrap_or_default());
        }
        let questions = symbols.iter().map(|symbol| Question {
            file_containing_symbol: Some(symbol.strip_prefix(b"/").unwrap_or(symbol).to_vec()),
            ..Question::default()
        });
        let answers = self.reflect(questions.collect()).await?.into_iter();
        Ok(answers.filter_map(|answer| answer.files).flat_map(|files| files.items).collect())
    }

    /// `None` if the node lacks the method.
    async fn list(&mut self, method: &'static str, items: Items) -> Result<Option<Items>, Status> {
        self.0.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let (path, codec) = (PathAndQuery::from_static(method), ProstCodec::<_, List>::default());
        match self.0.unary(Request::new(List { items }), path, codec).await {
            Err(status) if status.code() == Code::Unimplemented => Ok(None),
            reply => Ok(Some(reply?.into_inner().items)),
        }
    }

    async fn reflect(&mut self, questions: Vec<Question>) -> Result<Vec<Answer>, Status> {
        self.0.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let request = Request::new(futures_util::stream::iter(questions));
        let path = PathAndQuery::from_static(REFLECTION);
        let replies = self.0.streaming(request, path, ProstCodec::default()).await?;
        replies.into_inner().try_collect().await
    }
}

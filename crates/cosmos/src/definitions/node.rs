//! Asks a running node for its file descriptors.

use std::time::Duration;

use prost::Message;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use crate::{Error, ErrorKind};

const ALL_FILES: &str = "/cosmos.reflection.v1.ReflectionService/FileDescriptors";
const REFLECTION: &str = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
const INTERFACES: &str = "/cosmos.base.reflection.v1beta1.ReflectionService/ListAllInterfaces";
const IMPLEMENTATIONS: &str =
    "/cosmos.base.reflection.v1beta1.ReflectionService/ListImplementations";

const MAX_REPLY_BYTES: usize = 256 << 20;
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

pub(super) fn fetch(url: &str) -> Result<Vec<Vec<u8>>, Error> {
    let failed = |error: &dyn std::error::Error| {
        let cause =
            std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Error::new(
            ErrorKind::Io,
            format!(
                "cannot get definitions from {url}: {cause}. Give the node's gRPC port, by default 9090"
            ),
        )
    };
    let mut endpoint = Endpoint::from_shared(url.to_owned())
        .map_err(|error| failed(&error))?
        .connect_timeout(Duration::from_secs(10));
    if url.starts_with("https:") {
        endpoint = endpoint
            .tls_config(ClientTlsConfig::new().with_native_roots())
            .map_err(|error| failed(&error))?;
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| failed(&error))?;
    runtime.block_on(async {
        let channel = endpoint.connect().await.map_err(|error| failed(&error))?;
        let mut node = Node(Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES));
        tokio::time::timeout(TIMEOUT, node.files())
            .await
            .map_err(|error| failed(&error))?
            .map_err(|error| failed(&error))
    })
}

struct Node(Grpc<Channel>);

impl Node {
    /// Before SDK 0.47 they are asked for by symbol: the services, and all that an `Any` may hold.
    async fn files(&mut self) -> Result<Vec<Vec<u8>>, Status> {
        if let Some(files) = self.list(ALL_FILES, Vec::new()).await? {
            return Ok(files);
        }
        let listing = self
            .reflect(vec![Question { list_services: Some(String::new()), ..Question::default() }])
            .await?;
        let services =
            listing.into_iter().filter_map(|answer| answer.services).flat_map(|list| list.services);
        let mut symbols: Vec<Vec<u8>> = services.flat_map(|service| service.items).collect();
        for interface in self.list(INTERFACES, Vec::new()).await?.unwrap_or_default() {
            symbols.extend(self.list(IMPLEMENTATIONS, vec![interface]).await?.unwrap_or_default());
        }
        let questions = symbols.iter().map(|symbol| Question {
            file_containing_symbol: Some(symbol.strip_prefix(b"/").unwrap_or(symbol).to_vec()),
            ..Question::default()
        });
        Ok(self
            .reflect(questions.collect())
            .await?
            .into_iter()
            .filter_map(|answer| answer.files)
            .flat_map(|files| files.items)
            .collect())
    }

    /// Nothing if the node lacks the method.
    async fn list(
        &mut self,
        method: &'static str,
        items: Vec<Vec<u8>>,
    ) -> Result<Option<Vec<Vec<u8>>>, Status> {
        self.0.ready().await.map_err(|error| Status::from_error(error.into()))?;
        match self
            .0
            .unary(
                Request::new(List { items }),
                PathAndQuery::from_static(method),
                ProstCodec::<List, List>::default(),
            )
            .await
        {
            Err(status) if status.code() == Code::Unimplemented => Ok(None),
            reply => Ok(Some(reply?.into_inner().items)),
        }
    }

    async fn reflect(&mut self, questions: Vec<Question>) -> Result<Vec<Answer>, Status> {
        self.0.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let request = Request::new(futures_util::stream::iter(questions));
        let reply = self
            .0
            .streaming(
                request,
                PathAndQuery::from_static(REFLECTION),
                ProstCodec::<Question, Answer>::default(),
            )
            .await?;
        let (mut stream, mut answers) = (reply.into_inner(), Vec::new());
        while let Some(answer) = stream.message().await? {
            answers.push(answer);
        }
        Ok(answers)
    }
}

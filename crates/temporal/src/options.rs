use std::collections::BTreeMap;
use std::time::Duration;

use rowcast_payload::Renderer;

use crate::{CodecEndpoint, Values};

/// How payloads are opened, and what is kept. By default nothing is decrypted and all is kept.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Opens payloads, with its keys and protobuf definitions.
    pub renderer: Renderer,
    /// Takes its place in these namespaces.
    pub namespace_renderers: BTreeMap<String, Renderer>,
    /// A codec server that payloads go through first.
    pub codec_endpoint: Option<CodecEndpoint>,
    /// What to store of values. The sink remembers it, so that a later run which names nothing
    /// cannot store more.
    pub values: Option<Values>,
    /// Runs whose last event is older than this are deleted and not indexed, unless they are open
    /// on a server. The sink remembers this too; [`Duration::MAX`] keeps runs for ever.
    pub retention: Option<Duration>,
}

use std::sync::Arc;

use rowcast_payload::Renderer;
use rowcast_proto::{Descriptors, Dialect, ProtoError};

/// [Message types](rowcast_proto::Types), and the renderer for a layout's payloads.
#[derive(Clone, Default)]
pub struct Types(rowcast_proto::Types, pub(crate) Arc<Renderer>);

#[allow(missing_docs, reason = "they are those of `rowcast_proto::Types`")]
impl Types {
    pub fn parse(proto: &str) -> Result<Types, ProtoError> {
        Ok(Types(rowcast_proto::Types::parse(proto)?, Arc::default()))
    }

    pub fn new<'a>(sets: impl IntoIterator<Item = &'a Descriptors>) -> Types {
        Types(rowcast_proto::Types::new(sets), Arc::default())
    }

    pub fn with_dialect<'a>(
        sets: impl IntoIterator<Item = &'a Descriptors>,
        dialect: Arc<dyn Dialect>,
    ) -> Types {
        Types(rowcast_proto::Types::with_dialect(sets, dialect), Arc::default())
    }

    /// Calls [`LayoutDecoder::with_renderer`](crate::LayoutDecoder::with_renderer) for each layout.
    #[must_use]
    pub fn with_renderer(self, renderer: Renderer) -> Types {
        Types(self.0, Arc::new(renderer))
    }
}

impl std::ops::Deref for Types {
    type Target = rowcast_proto::Types;

    fn deref(&self) -> &rowcast_proto::Types {
        &self.0
    }
}

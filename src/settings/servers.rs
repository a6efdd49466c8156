//! The sections `[codec_server]` and `[explore]`, which each server defines.

pub use rowcast_codec_server::Settings as CodecServerSettings;
pub use rowcast_explorer::Settings as ExplorerSettings;

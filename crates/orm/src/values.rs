//! A row's value: plain protobuf, or a payload around it.
//!
//! A payload follows two bytes: a zero, with which no protobuf message starts, and a version. Each
//! value so says which it is, and a store can take up payloads while it has plain rows.

use std::borrow::Cow;

use rowcast_payload::{Codec, Codecs, Error, ErrorKind, Payload, Renderer, encoding};

use crate::schema::TableFormat;

const PAYLOAD_START: [u8; 2] = [0, 1];
/// Metadata that is encrypted with the value, so that a value cannot be moved to another row.
const ROW_KEY: &str = "rowcast-row-key";

#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    codecs: Codecs,
    writes_payloads: bool,
}

impl Values {
    pub(crate) fn payloads(codecs: Codecs) -> Values {
        Values { codecs, writes_payloads: true }
    }

    /// The layers that a compressible value gets, if values are payloads. When this changes,
    /// rows that a migration has passed are old again.
    pub(crate) fn layers(&self) -> Result<Option<String>, Error> {
        if !self.writes_payloads {
            return Ok(None);
        }
        let probe = self.codecs.encode(Payload::new(encoding::BYTES, [0; 512]))?;
        let layers = Renderer::new(self.codecs.clone()).render(&probe).layers.into_iter();
        let layers = layers.flat_map(|layer| [layer.encoding].into_iter().chain(layer.fingerprint));
        Ok(Some(layers.collect::<Vec<_>>().join(" ")))
    }

    /// If values are encrypted, their key's fingerprint and a value that only that key opens.
    pub(crate) fn probe(&self) -> Result<Option<(String, Vec<u8>)>, Error> {
        let probe = to_stored(&self.codecs.encode(Payload::new(encoding::BYTES, [0; 16]))?);
        Ok(self.fingerprint(&probe).map(|fingerprint| (fingerprint, probe)))
    }

    /// The fingerprint of the id of the key that encrypted `value`, if one did.
    pub(crate) fn fingerprint(&self, value: &[u8]) -> Option<String> {
        self.codecs.outer_layer(&from_stored(value).ok()??)?.fingerprint
    }

    /// The name of the key that encrypted `value`, if the keyring has other bytes under that name.
    pub(crate) fn wrong_key(&self, value: &[u8]) -> Option<String> {
        let payload = from_stored(value).ok()??;
        let key = self.codecs.outer_layer(&payload)?.key?;
        (self.codecs.decode(payload).err()?.kind() == ErrorKind::Authentication).then_some(key)
    }

    pub(crate) fn seal(
        &self,
        table: &TableFormat,
        key: &[u8],
        plain: Vec<u8>,
    ) -> Result<Vec<u8>, Error> {
        if !self.writes_payloads {
            return Ok(plain);
        }
        let payload = Payload::new(encoding::PROTOBUF, plain)
            .with("messageType", table.name())
            .with(ROW_KEY, key);
        Ok(to_stored(&self.codecs.encode(payload)?))
    }

    pub(crate) fn open<'a>(&self, key: &[u8], value: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
        let Some(payload) = from_stored(value)? else { return Ok(Cow::Borrowed(value)) };
        let plain = self.codecs.decode(payload)?;
        if plain.encoding() != Some(encoding::PROTOBUF) {
            let name = plain.encoding().unwrap_or_default().escape_debug().to_string();
            let problem = format!("the encoding `{name:.80}` is not known");
            return Err(Error::new(ErrorKind::Unsupported, problem));
        }
        if plain.metadata.get(ROW_KEY).is_none_or(|own| own != key) {
            return Err(Error::new(ErrorKind::Authentication, "the value is another row's"));
        }
        Ok(Cow::Owned(plain.data))
    }

    /// `value` as it would be written now, unless it is so already.
    pub(crate) fn migrate(
        &self,
        table: &TableFormat,
        key: &[u8],
        value: &[u8],
    ) -> Result<Option<Vec<u8>>, Error> {
        match from_stored(value)? {
            _ if !self.writes_payloads => Ok(None),
            None => self.seal(table, key, value.to_vec()).map(Some),
            Some(payload) => {
                let migration = self.codecs.migrate(payload)?;
                Ok(migration.changed.then(|| to_stored(&migration.payload)))
            }
        }
    }
}

fn to_stored(payload: &Payload) -> Vec<u8> {
    [&PAYLOAD_START[..], &payload.to_bytes()].concat()
}

fn from_stored(value: &[u8]) -> Result<Option<Payload>, Error> {
    match value.strip_prefix(&PAYLOAD_START) {
        Some(payload) => Payload::from_bytes(payload).map(Some),
        None if value.first() == Some(&0) => Err(Error::new(
            ErrorKind::Unsupported,
            "the value is neither protobuf nor a payload in a format that this rowcast reads",
        )),
        None => Ok(None),
    }
}

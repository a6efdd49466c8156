//! Rewrites a payload to the current key and codecs, without knowing what it holds.

use super::{Budget, Codecs, Compression, each};
use crate::{Error, Payload, Payloads, encoding};

/// What [`Codecs::migrate`] made of a payload.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migration {
    /// The payload under the current key and codecs.
    pub payload: Payload,
    /// False if it was current already; it is then the same, byte for byte.
    pub changed: bool,
}

impl Codecs {
    /// Rewrites `payload` as these codecs would encode it now, and likewise the encoded payloads of
    /// any list nested in it, so that none still needs an old key. The value's bytes do not change.
    ///
    /// Search attributes and references to external storage stay as they are: the server and the
    /// SDKs must read them without a codec.
    ///
    /// # Errors
    /// If it cannot be decoded or encoded.
    pub fn migrate(&self, payload: Payload) -> Result<Migration, Error> {
        self.migrate_within(payload, &mut self.budget(), 0)
    }

    /// Migrates each payload, all or none, within one limit of size.
    ///
    /// # Errors
    /// As for [`Codecs::migrate`]; the error names the argument.
    pub fn migrate_all(&self, list: Payloads) -> Result<Vec<Migration>, Error> {
        let budget = &mut self.budget();
        each(list, |payload| self.migrate_within(payload, budget, 0))
    }

    /// Whether [`Codecs::migrate`] would change `payload`.
    ///
    /// # Errors
    /// As for that.
    pub fn needs_migration(&self, payload: &Payload) -> Result<bool, Error> {
        Ok(self.migrate(payload.clone())?.changed)
    }

    fn migrate_within(
        &self,
        payload: Payload,
        budget: &mut Budget,
        depth: usize,
    ) -> Result<Migration, Error> {
        if payload.is_search_attribute() || payload.is_external_reference() {
            return Ok(Migration { payload, changed: false });
        }
        let (mut layers, mut are_current) = (Vec::new(), true);
        let mut plain = self.peel(payload.clone(), budget, |layer, encoding| {
            are_current &= self.would_write(layer);
            layers.push(encoding.to_owned());
        })?;
        let members_changed = self.migrate_members(&mut plain, budget, depth)?;

        // A member without layers is covered by those of its list.
        let is_covered = depth > 0 && layers.is_empty();
        let compressed = layers.pop_if(|innermost| Compression::of_encoding(innermost).is_some());
        let own = self.layers.iter().rev().map(|layer| layer.encoding());
        are_current &=
            layers.iter().eq(self.encrypts.then_some(encoding::ENCRYPTED).into_iter().chain(own));
        let is_small =
            || Ok::<_, Error>(compressed.is_some() || self.compression.shrink(&plain)?.is_none());
        if !members_changed && (is_covered || are_current && is_small()?) {
            return Ok(Migration { payload, changed: false });
        }
        Ok(Migration { payload: self.wrap(plain, &mut self.budget())?, changed: true })
    }

    /// Whether the layer has the current algorithm or key.
    fn would_write(&self, layer: &Payload) -> bool {
        #[cfg(feature = "aes")]
        if layer.encoding() == Some(encoding::ENCRYPTED) {
            let active = self.keyring.active();
            return active.is_some() && active == layer.text(crate::envelope::KEY_ID);
        }
        Compression::of(layer).is_none_or(|compression| compression == self.compression)
    }

    fn migrate_members(
        &self,
        outer: &mut Payload,
        budget: &mut Budget,
        depth: usize,
    ) -> Result<bool, Error> {
        let Some(list) = budget.open_list(outer, depth)? else { return Ok(false) };
        let members: Vec<Migration> =
            each(list, |member| self.migrate_within(member, budget, depth + 1))?;
        let changed = members.iter().any(|member| member.changed);
        if changed {
            let list: Payloads = members.into_iter().map(|member| member.payload).collect();
            let is_binary = outer.encoding() == Some(encoding::PROTOBUF);
            outer.data = if is_binary { list.to_bytes() } else { list.to_json().into() };
        }
        Ok(changed)
    }
}

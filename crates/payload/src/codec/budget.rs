use super::Compression;
use crate::budget::DEFAULT_MAX_BYTES;
use crate::encoding::{PROTOBUF, PROTOBUF_JSON};
use crate::envelope::PAYLOADS_TYPE;
use crate::{Allowance, Error, Payload, Payloads};

/// The limit for layers, and for lists within lists. Real payloads have two or three.
const MAX_DEPTH: usize = 16;

/// The bytes that one call may still unpack. Layers, members and nested lists all draw on it, so
/// many small bombs get no further than one large one.
pub(crate) struct Budget {
    pub(super) left: usize,
    limit: usize,
    fell_short: bool,
    /// Whether `left` is what the allowance had left, as that was less than one call may unpack.
    is_allowance_binding: bool,
    allowance: Option<Allowance>,
}

impl Budget {
    pub(super) fn new(max_bytes: usize, allowance: Option<Allowance>) -> Budget {
        let allowed = allowance.as_ref().map(|it| (it.limit.saturating_sub(it.spent()), it.limit));
        let (left, limit, is_allowance_binding) = match allowed {
            Some((left, limit)) if left < max_bytes => (left, limit, true),
            _ => (max_bytes, max_bytes, false),
        };
        Budget { left, limit, fell_short: false, is_allowance_binding, allowance }
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.left = self.left.checked_sub(bytes).ok_or_else(|| self.exhaust())?;
        if let Some(allowance) = &self.allowance {
            allowance.spend(bytes);
        }
        Ok(())
    }

    /// Most data states no length, so it is first tried within the room that needs no waiting.
    pub(super) fn expand(
        &mut self,
        compression: Compression,
        data: &[u8],
    ) -> Result<Vec<u8>, Error> {
        loop {
            let room = self.allowance.as_ref().map_or(usize::MAX, Allowance::room);
            if let Some(inner) = compression.expand(data, room.min(self.left))? {
                return Ok(inner);
            }
            match &self.allowance {
                Some(allowance) if room < self.left => allowance.make_room(room + 1),
                _ => return Err(self.exhaust()),
            }
        }
    }

    /// Spends `bytes` if that much is left, and returns whether it was.
    pub(crate) fn try_spend(&mut self, bytes: usize) -> bool {
        if bytes > self.left {
            self.note_shortfall();
        }
        bytes <= self.left && self.spend(bytes).is_ok()
    }

    /// Fails if a limit below the default has made something less readable, so that the caller can
    /// try again with a higher one.
    pub(crate) fn check_shortfall(&mut self) -> Result<(), Error> {
        if self.fell_short && self.limit < DEFAULT_MAX_BYTES { Err(self.exhaust()) } else { Ok(()) }
    }

    /// The list that `outer` holds at this `depth`, if it holds one. Building it is paid for.
    pub(crate) fn open_list(
        &mut self,
        outer: &Payload,
        depth: usize,
    ) -> Result<Option<Payloads>, Error> {
        let list = match (outer.message_type(), outer.encoding()) {
            (Some(PAYLOADS_TYPE), Some(PROTOBUF)) => Payloads::from_bytes(&outer.data)?,
            (Some(PAYLOADS_TYPE), Some(PROTOBUF_JSON)) => Payloads::from_json(&outer.data)?,
            _ => return Ok(None),
        };
        check_depth(depth)?;
        self.spend(outer.data.len() + list.payloads.iter().map(Payload::overhead).sum::<usize>())?;
        Ok(Some(list))
    }

    fn note_shortfall(&mut self) {
        self.fell_short = true;
        if let Some(allowance) = &self.allowance
            && self.is_allowance_binding
        {
            allowance.note_shortfall();
        }
    }

    fn exhaust(&mut self) -> Error {
        self.note_shortfall();
        self.left = 0;
        Error::too_large(format!("the payloads unpack to more than {} bytes", self.limit))
    }
}

pub(super) fn check_depth(depth: usize) -> Result<(), Error> {
    if depth < MAX_DEPTH {
        return Ok(());
    }
    Err(Error::too_large(format!("the payload nests more than {MAX_DEPTH} deep")))
}

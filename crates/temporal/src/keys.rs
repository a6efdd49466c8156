//! The keys that stored originals need, for an audit that has keys which the index did not.

use std::collections::BTreeSet;

use rowcast_payload::{Payload, Renderer};
use rowcast_table::PayloadReading;

use crate::api::{self, HISTORY, Message, RUN_DESCRIPTION, Role, SCHEDULE_DESCRIPTION, View};

/// The fingerprints of the key ids in the `history` and `description` of a row of
/// `temporal_histories`, as deep as `renderer` can look.
pub fn keys_of_run(history: &[u8], description: &[u8], renderer: &Renderer) -> BTreeSet<String> {
    &keys(HISTORY, history, renderer) | &keys(RUN_DESCRIPTION, description, renderer)
}

/// The same for the `description` of a row of `temporal_schedules`.
pub fn keys_of_schedule(description: &[u8], renderer: &Renderer) -> BTreeSet<String> {
    keys(SCHEDULE_DESCRIPTION, description, renderer)
}

fn keys(ty: &'static Message, bytes: &[u8], renderer: &Renderer) -> BTreeSet<String> {
    let (mut checked, mut keys) = (Vec::new(), BTreeSet::new());
    if api::canonical(ty, bytes, &mut checked).is_ok() {
        api::visit(View::new(ty, &checked), &mut String::new(), &mut |found, _, _| {
            if let (Role::Payload, Ok(payload)) = (found.ty.role, Payload::from_bytes(found.bytes))
            {
                keys.extend(PayloadReading::new(renderer, &payload).key_fingerprints);
            }
        });
    }
    keys
}

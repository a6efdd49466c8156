//! All balances of one state, from a database or a snapshot.

use rowcast_engine::Stopped;
use rowcast_table::Row;

use super::decoder::{BalanceDecoder, STORE};
use crate::context::Context;
use crate::input::{Outline, StateSource};
use crate::{Options, Result};

/// Those of `options` that bear on balances, for reading no other store.
pub(super) fn options(options: &Options) -> Options {
    Options {
        only: vec![STORE.to_owned()],
        bech32_prefix: options.bech32_prefix.clone(),
        module_versions: options.module_versions.clone(),
        memory_stores: options.memory_stores.clone(),
        ..Options::default()
    }
}

/// Its warnings are left out, as they are about the other stores and the latest height.
pub(super) fn outline(
    source: &mut dyn StateSource,
    options: &Options,
) -> Result<(Outline, Context)> {
    let outline = source.outline(options, &mut Vec::new())?;
    let mut context = outline.survey.context();
    context.apply(options, &mut Vec::new())?;
    Ok((outline, context))
}

/// The inner error is that of `visit`. The balances count only if there is neither.
pub(super) fn read<E>(
    source: &mut dyn StateSource,
    (outline, context): (Outline, Context),
    options: &Options,
    mut visit: impl FnMut(Row) -> Result<(), E>,
) -> Result<Result<(), E>> {
    let decoder = BalanceDecoder::new(&context, &source.place())?;
    let mut visited = Ok(());
    let read = source.read(&outline, options, &mut |_, key, value| {
        visited = decoder.decode(key, value)?.map_or(Ok(()), &mut visit);
        if visited.is_ok() { Ok(()) } else { Err(Stopped.into()) }
    });
    if visited.is_ok() {
        read?;
    }
    Ok(visited)
}

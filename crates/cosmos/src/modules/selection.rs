//! Which layouts a run has, and whether they fit a chain's module versions.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rowcast_table::document::DocumentError;
use rowcast_table::{Layout, NamedDecoder};
use sha2::{Digest, Sha256};

use super::embedded::{HISTORICAL_INFO, LAYOUTS, PROTOS};
use crate::context::{AMBIGUOUS_MODULES, Context};
use crate::{ChainState, Error, ErrorKind, Options, state};

/// Goes up when the same settings give other rows, so that stored tables are brought up to date.
pub(crate) const REVISION: u32 = 1;

fn parse(files: &[(&str, &str)]) -> Result<Vec<Layout>, DocumentError> {
    files.iter().map(|(name, text)| Layout::parse(name, text)).collect()
}

/// In the order in which they are tried: the user's, and then the built-in ones.
pub(crate) fn layouts(options: &Options) -> Result<Vec<Layout>, Error> {
    static BUILT_IN: LazyLock<Result<Vec<Layout>, DocumentError>> =
        LazyLock::new(|| parse(LAYOUTS));
    let optional = parse(if options.historical_info { HISTORICAL_INFO } else { &[] })
        .map_err(Error::settings)?;
    Ok([&options.layouts[..], &optional, BUILT_IN.as_ref().map_err(Error::settings)?].concat())
}

/// Why `layout` cannot be trusted with its store.
pub(super) fn objection(layout: &Layout, context: &Context) -> Option<String> {
    let (store, module, name) = (layout.store(), layout.module(), layout.name());
    let is_ambiguous = || {
        LAYOUTS.iter().any(|(_, text)| *text == layout.text())
            && AMBIGUOUS_MODULES.iter().any(|known| known.0 == module)
            // Its two forms cannot be taken for each other, until one is deleted.
            && module != "upgrade"
    };
    let problem = match context.version(module) {
        Some(1) if context.is_before_043 && !layout.describes(1) => {
            return Some(format!(
                "store `{store}` has the keys from before SDK 0.43, which rowcast does not decode, and so is in raw_entries"
            ));
        }
        Some(version) if !layout.describes(version) => {
            format!("has version {version}, which {name} does not describe")
        }
        None if is_ambiguous() => {
            "has no recorded version, and its keys mean different things in each".to_owned()
        }
        _ => return None,
    };
    Some(format!(
        "module `{module}` {problem}, so store `{store}` is in raw_entries. If you know that it has the layout of version N, pass --module-version {module}=N"
    ))
}

/// Why the layout or decoder `name`, whose `store` is not read, fills no table.
pub(super) fn absence(name: &str, store: &str, chain: &ChainState) -> String {
    let is_left_out = chain.stores_left_out.iter().any(|other| other == store);
    let cause = if is_left_out { "was left out" } else { "the chain does not have" };
    format!("{name} is for store `{store}`, which {cause}")
}

/// The stores that the program's own decoders name.
pub(super) fn decoder_stores(options: &Options) -> impl Iterator<Item = &str> {
    options.decoders.iter().filter_map(|own| own.decoder.store())
}

/// The keys of the user's layouts that may take entries from a built-in one.
pub(crate) fn overlaps(options: &Options) -> Result<BTreeSet<String>, Error> {
    let (all, mut found) = (layouts(options)?, BTreeSet::new());
    let (own, built_in) = all.split_at(options.layouts.len());
    for (own, other) in own.iter().flat_map(|own| built_in.iter().map(move |other| (own, other))) {
        found.extend(own.overlaps(other).map(|key| format!("`{key}` of store `{}`", own.store())));
    }
    // A decoder does not list its keys, so it may take any of its store's.
    for NamedDecoder { name, decoder } in &options.decoders {
        match decoder.store() {
            Some(store) if built_in.iter().all(|layout| layout.store() != store) => continue,
            Some(store) => found.insert(format!("the keys of decoder `{name}` in store `{store}`")),
            None => found.insert(format!("the keys of decoder `{name}` in any store")),
        };
    }
    Ok(found)
}

/// The stores that have tables.
pub(crate) fn stores(chain: &ChainState, options: &Options) -> Result<Vec<String>, Error> {
    let mut stores: BTreeSet<String> =
        chain.private.stores_read.iter().chain(&chain.private.stores_removed).cloned().collect();
    if chain.private.has_unseen_stores {
        let layouts = layouts(options)?;
        let usable =
            layouts.iter().filter(|layout| objection(layout, &chain.private.context).is_none());
        let possible = usable.map(Layout::store).chain(decoder_stores(options));
        stores.extend(
            possible.filter(|store| state::is_named(store, &options.only)).map(str::to_owned),
        );
    }
    Ok(stores.into_iter().collect())
}

/// Whether every layout is in use for its store, so that a new table can only be a new store's.
pub(crate) fn decodes_all(chain: &ChainState, options: &Options) -> bool {
    let is_idle = |layout: &Layout| {
        chain.private.stores_read.iter().any(|store| store == layout.store())
            && objection(layout, &chain.private.context).is_some()
    };
    layouts(options).is_ok_and(|layouts| !layouts.iter().any(is_idle))
}

/// Refuses to go from `held` to a state in which tables would stop being kept; or, if it
/// `is_following`, in which a new store would get none.
pub(crate) fn check_versions(
    held: &ChainState,
    next: &ChainState,
    options: &Options,
    is_following: bool,
) -> Result<(), Error> {
    // A chain does not go back to an older SDK, so the held state was that old too.
    let is_before_043 = held.private.context.is_before_043 || next.private.context.is_before_043;
    let held_context = Context { is_before_043, ..held.private.context.clone() };
    for layout in layouts(options)? {
        let is_read = |chain: &ChainState| {
            chain.private.stores_read.iter().any(|store| store == layout.store())
        };
        let was_decoded =
            if is_read(held) { objection(&layout, &held_context).is_none() } else { is_following };
        if was_decoded && is_read(next) && objection(&layout, &next.private.context).is_some() {
            let (module, version) =
                (layout.module(), next.private.context.version(layout.module()));
            let message = format!(
                "at height {}, module `{module}` has {}, which {} does not describe, so the tables stay at height {}. Upgrade \
                 rowcast, or if you know that it has the layout of version N, pass --module-version {module}=N",
                next.height,
                version.map_or("no version".to_owned(), |version| format!("version {version}")),
                layout.name(),
                held.height
            );
            return Err(Error::new(ErrorKind::UnknownVersion, message));
        }
    }
    Ok(())
}

pub(crate) fn settings_hash(options: &Options) -> Result<String, Error> {
    let Options { only, bech32_prefix, module_versions, descriptors, .. } = options;
    let version = env!("CARGO_PKG_VERSION");
    let mut hash = Sha256::new_with_prefix(
        serde_json::json!([version, REVISION, only, bech32_prefix, module_versions]).to_string(),
    );
    layouts(options)?.iter().for_each(|layout| hash.update(layout.text()));
    PROTOS.iter().for_each(|(_, text)| hash.update(text));
    descriptors.iter().for_each(|set| hash.update(set.encode()));
    for own in &options.decoders {
        hash.update(format!("decoder {:?}", own.name));
    }
    Ok(hex::encode(&hash.finalize()[..16]))
}

//! Which layouts a run has, and whether they fit a chain's module versions.

use std::sync::LazyLock;

use rowcast_table::Layout;
use rowcast_table::document::DocumentError;
use sha2::{Digest, Sha256};

use super::embedded::{HISTORICAL_INFO, LAYOUTS, PROTOS};
use crate::context::{AMBIGUOUS_MODULES, Context};
use crate::{ChainState, Error, ErrorKind, Options};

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
    };
    let problem = match context.version(module) {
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

/// Refuses to go from `held` to a state in which tables would stop being kept.
pub(crate) fn check_versions(
    held: &ChainState,
    next: &ChainState,
    options: &Options,
) -> Result<(), Error> {
    for layout in layouts(options)? {
        let is_read = |chain: &ChainState| {
            chain.private.stores_read.iter().any(|store| store == layout.store())
        };
        let was_decoded = if is_read(held) {
            objection(&layout, &held.private.context).is_none()
        } else {
            options.follow
        };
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
        serde_json::json!([version, only, bech32_prefix, module_versions]).to_string(),
    );
    layouts(options)?.iter().for_each(|layout| hash.update(layout.text()));
    PROTOS.iter().for_each(|(_, text)| hash.update(text));
    descriptors.iter().for_each(|set| hash.update(set.encode()));
    Ok(hex::encode(&hash.finalize()[..16]))
}

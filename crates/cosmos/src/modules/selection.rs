//! Which stores have tables, and whether their layouts fit a chain's module versions.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_table::{Layout, NamedDecoder};

use super::newer::newer_version;
use crate::context::{AMBIGUOUS_MODULES, Context};
use crate::{ChainState, Options, Remedy, Result, Warning, Warnings, layouts, options};

/// Why `layout` cannot be trusted with its store.
pub(super) fn version_warning(
    layout: &Layout,
    options: &Options,
    context: &Context,
) -> Option<Warning> {
    let (store, module, name) = (layout.store(), layout.module(), layout.name());
    let is_ambiguous = || {
        layouts::is_built_in(layout)
            && AMBIGUOUS_MODULES.iter().any(|known| known.0 == module)
            // Its two forms cannot be taken for each other, until one is deleted.
            && module != "upgrade"
    };
    let problem = match context.version_for(layout) {
        Some(version)
            if !layout.describes(version) && newer_version(layout, options, context).is_none() =>
        {
            format!("has version {version}, which {name} does not describe")
        }
        None if is_ambiguous() => {
            "has no recorded version, and its keys mean different things in each".to_owned()
        }
        _ => return None,
    };
    let message = format!("module `{module}` {problem}, so store `{store}` is in raw_entries");
    Some(Warning::new(message).with(Remedy::SetModuleVersion(Some(module.to_owned()))))
}

/// A warning as the database stores it. No program words its remedy there.
pub(super) fn stored_reason(warning: Warning) -> String {
    if warning.remedies.is_empty() {
        return warning.message;
    }
    format!(
        "{warning}. If you know that it has the layout of another version, set `module_version`"
    )
}

/// How messages name a program's own decoder.
pub(super) fn decoder_name(own: &NamedDecoder) -> String {
    format!("decoder `{}`", own.name)
}

/// The name and the store of each of the user's decoders and layouts that is for one store.
pub(super) fn own_stores(options: &Options) -> impl Iterator<Item = (String, &str)> {
    let decoders =
        options.decoders.iter().filter_map(|own| Some((decoder_name(own), own.decoder.store()?)));
    decoders.chain(options.layouts.iter().map(|layout| (layout.name().to_owned(), layout.store())))
}

/// Why the layout or decoder `name`, whose `store` is not read, fills no table.
pub(super) fn absence(name: &str, store: &str, stores_left_out: &[String]) -> String {
    let is_left_out = stores_left_out.iter().any(|other| other == store);
    let cause = if is_left_out { "was left out" } else { "the chain does not have" };
    format!("{name} is for store `{store}`, which {cause}")
}

/// Warns of each of the user's layouts and decoders whose store is not among `stores`.
pub(crate) fn warn_of_absent_stores(options: &Options, stores: &[String], warnings: &mut Warnings) {
    for (name, store) in own_stores(options) {
        if !stores.iter().any(|present| present == store) {
            warnings.push(absence(&name, store, &[]).into());
        }
    }
}

/// The tables of `built_in` whose keys a guess may take, each with why it is then not read.
pub(super) fn guessed_over(options: &Options, built_in: &[Layout]) -> BTreeMap<String, String> {
    let mut tables = BTreeMap::new();
    for own in options.layouts.iter().filter(|own| own.entries().any(|entry| entry.is_guess)) {
        for layout in built_in {
            let keys: Vec<String> = layout.overlaps(own).collect();
            let is_taken =
                |key: &str| keys.iter().any(|it| it.split(' ').eq(key.split_whitespace()));
            for entry in layout.entries().filter(|entry| is_taken(entry.key)) {
                tables.insert(
                    entry.table.to_owned(),
                    format!("a guess in {} takes its keys", own.name()),
                );
            }
        }
    }
    tables
}

/// The stores that have tables.
pub(crate) fn stores(chain: &ChainState, options: &Options) -> Result<Vec<String>> {
    let details = &chain.details;
    let mut stores: BTreeSet<String> =
        details.stores_read.iter().chain(&details.stores_removed).cloned().collect();
    if details.has_unseen_stores {
        let layouts = layouts::all(options)?;
        let usable = layouts
            .iter()
            .filter(|layout| version_warning(layout, options, &details.context).is_none());
        let of_decoders = options.decoders.iter().filter_map(|own| own.decoder.store());
        let possible = usable.map(Layout::store).chain(of_decoders);
        let selected = possible.filter(|store| options::is_selected(store, &options.only));
        stores.extend(selected.map(str::to_owned));
    }
    Ok(stores.into_iter().collect())
}

/// Whether every layout is in use for its store, so that a new table can only be a new store's.
pub(crate) fn decodes_all(chain: &ChainState, options: &Options) -> bool {
    let is_idle = |layout: &Layout| {
        chain.reads(layout.store())
            && version_warning(layout, options, &chain.details.context).is_some()
    };
    layouts::all(options).is_ok_and(|layouts| !layouts.iter().any(is_idle))
}

/// Refuses to go from `stored` to a state in which tables would stop being kept; or, if it
/// `is_following`, in which a new store would get none. A strict run also refuses a newer version.
pub(crate) fn check_versions(
    stored: &ChainState,
    next: &ChainState,
    options: &Options,
    is_following: bool,
) -> Result<()> {
    let (mut before, after) = (stored.details.context.clone(), &next.details.context);
    // A chain does not go back to an older SDK, so the stored state was that old too.
    before.is_before_043 |= after.is_before_043;
    for layout in layouts::all(options)? {
        let (store, module) = (layout.store(), layout.module());
        let was_decoded = if stored.reads(store) {
            version_warning(&layout, options, &before).is_none()
        } else {
            is_following
        };
        let is_refused = version_warning(&layout, options, after).is_some()
            || options.strict && newer_version(&layout, options, after).is_some();
        if was_decoded && next.reads(store) && is_refused {
            let version = after
                .version_for(&layout)
                .map_or("no version".to_owned(), |it| format!("version {it}"));
            let error = failure!(
                UnknownVersion,
                "at height {}, module `{module}` has {version}, which {} does not describe, so the tables stay at \
                 height {}. A newer rowcast may know it",
                next.height,
                layout.name(),
                stored.height
            );
            return Err(error.with(Remedy::SetModuleVersion(Some(module.to_owned()))));
        }
    }
    Ok(())
}

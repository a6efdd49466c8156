use std::collections::BTreeMap;

use rowcast_engine::{GapPolicy, Part};
use rowcast_payload::Renderer;
use rowcast_table::{Descriptors, Layout, NamedDecoder};

use crate::{Aliases, AppHash, Remedy, Result, RpcOptions};

/// What to read of a node, and how. The default is its latest state, whole.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Stop at this height.
    pub height: Option<u64>,
    /// Begin the blocks at this height. In a sink that holds nothing, the state begins there too, unless
    /// blocks are asked for and a history is not.
    pub from: Option<u64>,
    /// Begin as early as the source allows, for a sink that keeps a
    /// [history](rowcast_engine::Engine::history).
    pub history: bool,
    /// Whether to read the node's block store. By default it is read with a history, and once it has been.
    pub transactions: Option<bool>,
    /// Where to read blocks, in place of a block store.
    pub rpc: RpcOptions,
    /// Accept only the state with this hash, taken from a trusted header.
    pub app_hash: Option<AppHash>,
    /// The app's own memory stores, which SDK 0.45 and 0.46 hash but leave out of snapshots.
    pub memory_stores: Vec<String>,
    /// Read only these stores.
    pub only: Vec<String>,
    /// The prefix of account addresses, for a state that does not show it.
    pub bech32_prefix: Option<String>,
    /// Module versions, in place of those that the state records.
    pub module_versions: BTreeMap<String, u64>,
    /// Layouts for the chain's own modules. They are tried before the built-in ones.
    pub layouts: Vec<Layout>,
    /// Decoders of the program's own. They are tried before all layouts.
    pub decoders: Vec<NamedDecoder>,
    /// Protobuf definitions for those layouts, and for the content of `Any` fields.
    pub descriptors: Vec<Descriptors>,
    /// What reads the values that those layouts declare as `payload`.
    pub renderer: Renderer,
    /// Also decode staking's copy of the header and the validators of each recent block.
    pub historical_info: bool,
    /// Have the decoder fail on a key that is unknown in a store that has a layout, for a
    /// [strict](rowcast_engine::Engine::strict) run.
    pub strict: bool,
    /// The source will be read again and again, so a block that is about to come is left for then.
    pub follow: bool,
    /// Where blocks cannot be had, reconcile the tables with a newer state.
    pub resync: bool,
    /// What a stream may lack.
    pub gap_policy: GapPolicy,
    /// Delete blocks from the plugin's spool once the sink has them.
    pub consume_spool: bool,
    /// What checkpoints call the sources that are read from a copy.
    pub aliases: Aliases,
    /// The share of a state's entries to read.
    pub(crate) part: Part,
}

impl Options {
    /// Whether a source of blocks is asked for by name.
    pub fn asks_for_blocks(&self) -> bool {
        self.transactions == Some(true) || !self.rpc.addresses.is_empty()
    }
}

/// Whether `only` names `store`, or is empty. The auth module's store goes by another name.
pub(crate) fn is_selected(store: &str, only: &[String]) -> bool {
    only.is_empty() || only.iter().any(|name| names(name, store))
}

fn names(name: &str, store: &str) -> bool {
    let name = name.trim();
    name.eq_ignore_ascii_case(store) || store == "acc" && name.eq_ignore_ascii_case("auth")
}

/// The stores that `only` names; all of them if it is empty.
pub(crate) fn select(stores: &[String], only: &[String]) -> Result<Vec<String>> {
    if let Some(name) = only.iter().find(|name| !stores.iter().any(|store| names(name, store))) {
        let error = failure!(
            Settings,
            "`{}` is selected, but the stores are {}",
            name.trim(),
            stores.join(", ")
        );
        return Err(error.with(Remedy::CheckStores));
    }
    Ok(stores.iter().filter(|store| is_selected(store, only)).cloned().collect())
}

//! Layout files: decoders written as TOML. `docs/layouts.md` describes the language.

mod codec;
mod compile;
mod decoder;
mod key;
mod members;

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

pub use decoder::LayoutDecoder;

use crate::Types;
use crate::document::{self, DocumentError};

/// The version of the layout language.
const FORMAT: u32 = 1;

/// A layout file: how the keys and values of one store map to tables.
#[derive(Clone, Debug)]
pub struct Layout {
    name: String,
    text: String,
    file: LayoutFile,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LayoutFile {
    #[serde(rename = "format")]
    _format: Option<u32>,
    store: String,
    module: Option<String>,
    versions: Option<Vec<u64>>,
    contract: Option<ContractSelector>,
    #[serde(default)]
    entry: Vec<EntrySpec>,
    #[serde(default)]
    skip: Vec<SkipSpec>,
    #[serde(default)]
    index: Vec<IndexSpec>,
}

/// A layout's `[contract]`: the contracts whose own keys it describes. Any one match is enough.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ContractSelector {
    /// These contracts.
    pub addresses: Vec<String>,
    /// Those that run these codes.
    pub code_ids: Vec<u64>,
    /// Those that have one of these keys.
    pub items: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct EntrySpec {
    table: Spanned<String>,
    key: Spanned<String>,
    value: Spanned<String>,
    versions: Option<Vec<u64>>,
    primary_key: Option<Vec<String>>,
    #[serde(default)]
    constants: BTreeMap<String, String>,
    #[serde(default)]
    rename: BTreeMap<String, String>,
    #[serde(default)]
    require: Vec<String>,
    #[serde(default)]
    exact: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct SkipSpec {
    key: Spanned<String>,
    value: Option<Spanned<String>>,
    versions: Option<Vec<u64>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct IndexSpec {
    table: Spanned<String>,
    on: Vec<String>,
}

/// Whether a list of versions admits `version`. No list, and no version, admit everything.
fn admits(versions: Option<&[u64]>, version: Option<u64>) -> bool {
    versions.zip(version).is_none_or(|(versions, version)| versions.contains(&version))
}

impl Layout {
    /// Reads a layout. `name` is the file's name, for error messages.
    ///
    /// # Errors
    /// If the text is not a layout. Keys and values are checked by [`Layout::decoder`].
    pub fn parse(name: &str, text: &str) -> Result<Layout, DocumentError> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<u32>,
        }
        let verbatim = &["constants", "rename"];
        let Header { format } = document::from_toml(name, text, verbatim)?;
        if let Some(format) = format.filter(|&format| format != FORMAT) {
            let message =
                format!("this is layout format {format}, and this rowcast reads {FORMAT}");
            return Err(DocumentError::at(name, text, None, message));
        }
        let file = document::from_toml(name, text, verbatim)?;
        Ok(Layout { name: name.to_owned(), text: text.to_owned(), file })
    }

    /// The name that the layout was read under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The contracts that it is for, if it describes their keys and not the store's. Its decoder
    /// then expects each key after the contract's length-prefixed address, which is the column `contract`.
    pub fn contract(&self) -> Option<&ContractSelector> {
        self.file.contract.as_ref()
    }

    /// The store that the layout describes.
    pub fn store(&self) -> &str {
        &self.file.store
    }

    /// The module whose version selects the layout's entries; by default the store's name.
    pub fn module(&self) -> &str {
        self.file.module.as_deref().unwrap_or(&self.file.store)
    }

    /// Whether the layout describes this version of its module.
    pub fn describes(&self, version: u64) -> bool {
        admits(self.file.versions.as_deref(), Some(version))
    }

    /// The decoder for one version of the module, or for all of them. Its tables are the same
    /// whatever the version.
    ///
    /// # Errors
    /// If a key, value, table or index has a mistake; the error gives its line.
    pub fn decoder(
        &self,
        types: &Types,
        version: Option<u64>,
    ) -> Result<LayoutDecoder, DocumentError> {
        compile::compile(&self.file, types, version).map_err(|mistake| {
            DocumentError::at(
                &self.name,
                &self.text,
                Some(mistake.span().start),
                mistake.into_inner(),
            )
        })
    }
}

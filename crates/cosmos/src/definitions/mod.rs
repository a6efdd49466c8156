//! A chain's own protobuf definitions: from its sources, its binary or a running node.

mod binary;
#[cfg(feature = "grpc")]
mod node;

use rowcast_table::{Descriptors, Linker};

use crate::{Error, Result, modules};

/// Definitions, and what they lack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Definitions {
    /// They are closed: what they took from the built-in definitions is among them.
    pub descriptors: Descriptors,
    /// Types that they name and nothing defines, and files that could not be used. A value with a
    /// field of such a type keeps its `_raw`.
    pub lacking: Vec<String>,
}

impl Definitions {
    /// From `.proto` files, each with its name and its text. They need not come with their imports.
    ///
    /// # Errors
    /// If one does not parse.
    pub fn from_sources(files: &[(String, String)]) -> Result<Definitions> {
        let mut linker = Linker::new(modules::OPTIONS);
        for (name, text) in files {
            linker.add_source(name, text).map_err(Error::settings)?;
        }
        Definitions::link(linker)
    }

    /// From a `FileDescriptorSet`, or from a Go program, in which generated code embeds them.
    ///
    /// # Errors
    /// If the bytes have none.
    pub fn from_bytes(bytes: &[u8]) -> Result<Definitions> {
        let mut linker = Linker::new(modules::OPTIONS);
        if linker.add_set(bytes) == 0 && binary::scan(bytes, &mut linker) == 0 {
            return Err(Error::settings(
                "it is neither a .proto file, a descriptor set nor a chain's binary",
            ));
        }
        Definitions::link(linker)
    }

    /// From a node's gRPC port, given as an `http://` or `https://` URL.
    ///
    /// # Errors
    /// If it cannot be reached, or offers no reflection.
    #[cfg(feature = "grpc")]
    pub fn from_node(url: &str) -> Result<Definitions> {
        let mut linker = Linker::new(modules::OPTIONS);
        if node::fetch(url)?.iter().filter(|file| linker.add_file(file)).count() == 0 {
            return Err(failure!(Settings, "{url} gave no definitions"));
        }
        Definitions::link(linker)
    }

    fn link(mut linker: Linker) -> Result<Definitions> {
        linker.add_set(&modules::built_in_descriptors()?.encode());
        let (descriptors, lacking) = linker.finish();
        Ok(Definitions { descriptors, lacking })
    }
}

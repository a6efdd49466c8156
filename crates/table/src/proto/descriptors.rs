use std::collections::HashMap;

use prost_reflect::DescriptorPool;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

/// Protobuf definitions that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProtoError(pub(super) String);

/// A closed set of protobuf definitions, with their options.
#[derive(Clone, Debug)]
pub struct Descriptors(pub(super) DescriptorPool);

impl Descriptors {
    /// Compiles `.proto` files, each given by its import name and its text. Google's well-known
    /// types are built in.
    ///
    /// # Errors
    /// If a file has a mistake, or imports one that is not given.
    pub fn compile<N: AsRef<str>, T: AsRef<str>>(
        files: &[(N, T)],
    ) -> Result<Descriptors, ProtoError> {
        let sources = files.iter().map(|(name, text)| (name.as_ref().into(), text.as_ref().into()));
        let mut resolver = ChainFileResolver::new();
        resolver.add(GoogleFileResolver::new());
        resolver.add(Sources(sources.collect()));
        let mut compiler = protox::Compiler::with_file_resolver(resolver);
        // protox puts the file, line and column in the Debug form only.
        compiler
            .open_files(files.iter().map(|(name, _)| name.as_ref()))
            .map_err(|error| ProtoError(format!("{error:?}")))?;
        Ok(Descriptors(compiler.descriptor_pool()))
    }

    /// Reads an encoded `FileDescriptorSet` that includes its imports.
    ///
    /// # Errors
    /// If the bytes are not one.
    pub fn decode(descriptor_set: &[u8]) -> Result<Descriptors, ProtoError> {
        DescriptorPool::decode(descriptor_set)
            .map(Descriptors)
            .map_err(|error| ProtoError(error.to_string()))
    }

    /// The definitions as an encoded `FileDescriptorSet`.
    pub fn encode(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }
}

struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.0.get(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        File::from_source(name, text)
    }
}

//! Protobuf definitions, compiled from source or read from descriptor sets.

mod link;
mod orm_options;

use std::collections::HashMap;

use prost_reflect::DescriptorPool;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

pub use link::Linker;

/// Protobuf definitions that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProtoError(String);

impl ProtoError {
    /// protox puts the file, line and column in the Debug form only.
    fn located(error: protox::Error) -> ProtoError {
        ProtoError(format!("{error:?}"))
    }
}

/// A closed set of protobuf definitions, with their options.
#[derive(Clone, Debug)]
pub struct Descriptors(pub(crate) DescriptorPool);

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
        let names = files.iter().map(|(name, _)| name.as_ref());
        compiler.open_files(names).map_err(ProtoError::located)?;
        Ok(Descriptors(compiler.descriptor_pool()))
    }

    /// Reads an encoded `FileDescriptorSet` that includes its imports.
    ///
    /// # Errors
    /// If the bytes are not one.
    pub fn decode(descriptor_set: &[u8]) -> Result<Descriptors, ProtoError> {
        let pool = DescriptorPool::decode(descriptor_set);
        pool.map(Descriptors).map_err(|error| ProtoError(error.to_string()))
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

/// The full names, each after a dot, that `name` may stand for in `scope`. Protobuf looks from the
/// innermost scope outwards, unless the name starts with a dot.
fn candidate_names(scope: &str, name: &str) -> Vec<String> {
    if name.starts_with('.') {
        return vec![name.to_owned()];
    }
    let scopes = std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0));
    scopes.map(|scope| format!("{scope}.{name}")).collect()
}

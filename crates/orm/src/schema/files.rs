//! Protobuf files: finding one, reading its tables from its options, and recording it.

use std::collections::BTreeSet;

use itertools::Itertools;
use prost::Message;
use prost_reflect::{DescriptorPool, FileDescriptor, MessageDescriptor};
use rowcast_proto::wire::{self, Wire};

use super::definition::TableDefinition;
use crate::{SchemaError, message};

/// Forks rename the options and keep their numbers.
const TABLE_OPTION: u32 = 104_503_790;
const SINGLETON_OPTION: u32 = 104_503_791;
const SOURCE_CODE_INFO: u32 = 9;

/// The tables of the file with this import name, end of one, or package.
pub(crate) fn tables(
    pools: &[DescriptorPool],
    name: &str,
) -> Result<Vec<TableDefinition>, SchemaError> {
    let files = pools.iter().flat_map(DescriptorPool::files);
    let candidates: Vec<FileDescriptor> =
        files.filter(|file| file.messages().any(|it| is_table(&it))).unique_by(describe).collect();
    let ending = format!("/{name}");
    let is_named = |file: &&FileDescriptor| {
        file.name() == name || file.name().ends_with(&ending) || file.package_name() == name
    };
    let found: Vec<&FileDescriptor> = candidates.iter().filter(is_named).collect();
    let problem = match found[..] {
        [file] => return file.messages().filter(is_table).map(|it| table(&it)).collect(),
        [] if candidates.is_empty() => {
            format!("no definitions with ORM tables were given; `{name}` is needed")
        }
        [] => {
            let known = candidates.iter().map(describe).join(", ");
            format!("`{name}` is no file or package with ORM tables; there are {known}")
        }
        _ => format!("`{name}` could be any of {}", found.into_iter().map(describe).join(", ")),
    };
    Err(SchemaError::new(problem).blaming(name))
}

fn describe(file: &FileDescriptor) -> String {
    format!("{} ({})", file.name(), file.package_name())
}

/// An option may come in pieces, which protobuf merges.
fn option(message: &MessageDescriptor, number: u32) -> Option<Vec<u8>> {
    let options = message.options().encode_to_vec();
    let pieces = wire::fields(&options).filter_map(|field| match field {
        Ok((other, Wire::Bytes(piece))) if other == number => Some(piece.to_vec()),
        _ => None,
    });
    pieces.reduce(|whole, piece| [whole, piece].concat())
}

fn is_table(message: &MessageDescriptor) -> bool {
    option(message, TABLE_OPTION).or_else(|| option(message, SINGLETON_OPTION)).is_some()
}

fn table(message: &MessageDescriptor) -> Result<TableDefinition, SchemaError> {
    let name = message.full_name();
    let table = match (option(message, TABLE_OPTION), option(message, SINGLETON_OPTION)) {
        (Some(table), None) => TableDefinition::decode(&table[..]).ok(),
        // The option has the shape of a `UInt32Value`.
        (None, Some(singleton)) => {
            let of_id = |id| TableDefinition { id, is_singleton: true, ..Default::default() };
            u32::decode(&singleton[..]).ok().map(of_id)
        }
        _ => return Err(SchemaError::new(format!("`{name}` is both a table and a singleton"))),
    };
    let table = table.filter(|table| table.id != 0).ok_or_else(|| {
        SchemaError::new(format!("the ORM option of `{name}` cannot be read, or has no id"))
    })?;
    Ok(TableDefinition { message: name.to_owned(), ..table })
}

/// A descriptor set of `files` and their imports. Comments are left out, so that editing one does
/// not change the schema.
pub(crate) fn descriptor_set(files: impl IntoIterator<Item = FileDescriptor>) -> Vec<u8> {
    fn add(file: &FileDescriptor, seen: &mut BTreeSet<String>, set: &mut Vec<u8>) {
        if seen.insert(file.name().to_owned()) {
            file.dependencies().for_each(|import| add(&import, seen, set));
            let whole = file.encode_to_vec();
            let kept = wire::fields(&whole).flatten().filter(|it| it.0 != SOURCE_CODE_INFO);
            wire::put_field(set, 1, Wire::Bytes(&message::join(kept)));
        }
    }
    let (mut seen, mut set) = (BTreeSet::new(), Vec::new());
    files.into_iter().for_each(|file| add(&file, &mut seen, &mut set));
    set
}

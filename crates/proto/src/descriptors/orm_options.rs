//! The Cosmos ORM's message options, which [`Linker`](super::Linker) keeps: they are the only
//! description of a chain's ORM tables.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::Message;
use prost_reflect::prost_types::UninterpretedOption;
use prost_reflect::{DynamicMessage, MessageDescriptor};

use super::{Descriptors, candidate_names};
use crate::wire::{self, Wire};

const TABLE: u32 = 104_503_790;
const SINGLETON: u32 = 104_503_791;
/// The field of an option that was parsed, and whose name is not resolved yet.
pub(super) const UNINTERPRETED: u32 = 999;

const SHAPES: &str = "
    syntax = 'proto3';
    message Table { Key primary_key = 1; repeated Index index = 2; uint32 id = 3; }
    message Key { string fields = 1; bool auto_increment = 2; }
    message Index { string fields = 1; uint32 id = 2; bool unique = 3; }
    message Singleton { uint32 id = 1; }
";

/// The names that the files at hand give to the options' numbers.
#[derive(Default)]
pub(super) struct OrmOptions(HashMap<String, u32>);

impl OrmOptions {
    /// Notes an extension, by its full name after a dot.
    pub(super) fn declare(&mut self, name: String, number: u32) {
        self.0.entry(name).or_insert(number);
    }

    /// The ORM's options among those of a message in `scope`, in binary form. One that cannot be
    /// read is kept empty, so that its table is refused and not overlooked.
    pub(super) fn kept(&self, scope: &str, options: &[u8]) -> Vec<u8> {
        let mut kept = Vec::new();
        for own in [TABLE, SINGLETON] {
            let pieces = wire::fields(options).flatten().filter_map(|option| match option {
                (number, Wire::Bytes(bytes)) if number == own => Some(Some(bytes.to_vec())),
                (UNINTERPRETED, Wire::Bytes(bytes)) => {
                    let option = UninterpretedOption::decode(bytes).ok()?;
                    let name = &option.name.first().filter(|name| name.is_extension)?.name_part;
                    (self.number(scope, name) == Some(own)).then(|| interpret(own, &option))
                }
                _ => None,
            });
            let pieces: Vec<Option<Vec<u8>>> = pieces.collect();
            if !pieces.is_empty() {
                let whole = pieces.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default();
                wire::put_field(&mut kept, own, Wire::Bytes(&whole.concat()));
            }
        }
        kept
    }

    /// Without the extension's definition there is only its name to go by, which forks change
    /// around the word `orm`.
    fn number(&self, scope: &str, name: &str) -> Option<u32> {
        if let Some(declared) = candidate_names(scope, name).iter().find_map(|it| self.0.get(it)) {
            return Some(*declared);
        }
        match name.rsplit_once('.')? {
            (package, _) if !package.split('.').any(|word| word == "orm") => None,
            (_, "table") => Some(TABLE),
            (_, "singleton") => Some(SINGLETON),
            _ => None,
        }
    }
}

/// Reads `(table) = { id: 1 }`, and also `(table).id = 1`, as protobuf's text format.
fn interpret(number: u32, option: &UninterpretedOption) -> Option<Vec<u8>> {
    let path: Vec<&str> = option.name[1..].iter().map(|name| name.name_part.as_str()).collect();
    let mut text = option.aggregate_value.clone();
    if let Some((last, outer)) = path.split_last() {
        let value = match (text, &option.identifier_value, option.positive_int_value) {
            (Some(fields), ..) => format!("{{ {fields} }}"),
            (_, Some(identifier), _) => identifier.clone(),
            (.., Some(number)) => number.to_string(),
            _ => format!("\"{}\"", option.string_value.as_ref()?.escape_ascii()),
        };
        let innermost = format!("{last}: {value}");
        text = Some(outer.iter().rfold(innermost, |inner, name| format!("{name} {{ {inner} }}")));
    }
    Some(DynamicMessage::parse_text_format(shape(number)?, &text?).ok()?.encode_to_vec())
}

fn shape(number: u32) -> Option<MessageDescriptor> {
    static COMPILED: LazyLock<Option<Descriptors>> =
        LazyLock::new(|| Descriptors::compile(&[("orm.proto", SHAPES)]).ok());
    COMPILED.as_ref()?.0.get_message_by_name(if number == TABLE { "Table" } else { "Singleton" })
}

//! Links definitions that come in any order, more than once, or without their imports.
//!
//! Files are reduced to what decoding needs, and their imports are worked out anew from the types
//! that they name. The structs here keep options as bytes, which `prost_types` would drop.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use prost_reflect::DescriptorPool;

use super::orm_options::{OrmOptions, UNINTERPRETED};
use super::{Descriptors, ProtoError, candidate_names};
use crate::wire::{self, Wire};

const TYPE_MESSAGE: i32 = 11;
const TYPE_ENUM: i32 = 14;
/// `map_entry = true`, as a message's options.
const MAP_ENTRY: [u8; 2] = [0x38, 1];
/// `allow_alias = true`, as an enum's.
const ALLOW_ALIAS: [u8; 2] = [0x10, 1];

#[derive(Clone, Message)]
struct File {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    package: String,
    #[prost(string, repeated, tag = "3")]
    imports: Vec<String>,
    #[prost(message, repeated, tag = "4")]
    messages: Vec<Type>,
    #[prost(message, repeated, tag = "5")]
    enums: Vec<Enum>,
    #[prost(message, repeated, tag = "7")]
    extensions: Vec<Field>,
    #[prost(string, tag = "12")]
    syntax: String,
}

#[derive(Clone, Message)]
struct Type {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<Field>,
    #[prost(message, repeated, tag = "3")]
    messages: Vec<Type>,
    #[prost(message, repeated, tag = "4")]
    enums: Vec<Enum>,
    #[prost(bytes = "vec", tag = "7")]
    options: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "8")]
    oneofs: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
struct Field {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "3")]
    number: i32,
    #[prost(int32, optional, tag = "4")]
    label: Option<i32>,
    #[prost(int32, optional, tag = "5")]
    kind: Option<i32>,
    #[prost(string, tag = "6")]
    type_name: String,
    #[prost(bytes = "vec", tag = "8")]
    options: Vec<u8>,
    #[prost(int32, optional, tag = "9")]
    oneof: Option<i32>,
    #[prost(bool, optional, tag = "17")]
    is_optional: Option<bool>,
}

#[derive(Clone, Message)]
struct Enum {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    values: Vec<EnumValue>,
    #[prost(bytes = "vec", tag = "3")]
    options: Vec<u8>,
}

#[derive(Clone, Message)]
struct EnumValue {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, optional, tag = "2")]
    number: Option<i32>,
}

/// How far [`Linker::finish`] has come with a file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Unseen,
    AwaitingImports,
    Linked,
    Refused,
}

/// Gathers files into [`Descriptors`]. Of two definitions of a type, the first counts.
pub struct Linker {
    files: Vec<File>,
    /// Each type's file, and whether it is a message or an enum, by its full name after a dot.
    types: HashMap<String, (usize, i32)>,
    options: &'static [(&'static str, u32)],
    orm_options: OrmOptions,
}

impl Linker {
    /// A linker that has Google's well-known types. `options` gives the names and numbers of the
    /// string options of fields that are to be kept. The Cosmos ORM's options of messages
    /// are always kept.
    pub fn new(options: &'static [(&'static str, u32)]) -> Linker {
        let orm_options = OrmOptions::default();
        let mut linker = Linker { files: Vec::new(), types: HashMap::new(), options, orm_options };
        let pool = DescriptorPool::global();
        for file in pool.files().filter(|file| file.package_name() == "google.protobuf") {
            linker.add_file(&file.encode_to_vec());
        }
        linker
    }

    /// Adds a `.proto` file.
    ///
    /// # Errors
    /// If it does not parse.
    pub fn add_source(&mut self, name: &str, text: &str) -> Result<(), ProtoError> {
        let file = protox::file::File::from_source(name, text).map_err(ProtoError::located)?;
        self.add_file(&file.file_descriptor_proto().encode_to_vec());
        Ok(())
    }

    /// Adds the files of an encoded `FileDescriptorSet`. Returns how many there were.
    pub fn add_set(&mut self, set: &[u8]) -> usize {
        let mut files = Vec::new();
        for field in wire::fields(set) {
            let Ok((1, Wire::Bytes(file))) = field else { return 0 };
            files.push(file);
        }
        files.into_iter().filter(|file| self.add_file(file)).count()
    }

    /// Adds an encoded `FileDescriptorProto`. Returns whether it was one.
    pub fn add_file(&mut self, bytes: &[u8]) -> bool {
        let mut file = File::decode(bytes).unwrap_or_default();
        if !file.name.ends_with(".proto") {
            return false;
        }
        let scope = scope_of(&file);
        for Field { name, number, .. } in std::mem::take(&mut file.extensions) {
            self.orm_options.declare(format!("{scope}.{name}"), number.cast_unsigned());
        }
        let is_new = |name: &str| !self.types.contains_key(&format!("{scope}.{name}"));
        file.messages.retain(|message| is_new(&message.name));
        file.enums.retain(|kind| is_new(&kind.name));
        self.declare(&scope, &file.messages, &file.enums);
        if self.files.iter().any(|other| other.name == file.name) {
            file.name = format!("{}/{}", self.files.len(), file.name);
        }
        self.files.push(file);
        true
    }

    fn declare(&mut self, scope: &str, messages: &[Type], enums: &[Enum]) {
        for kind in enums {
            self.types.insert(format!("{scope}.{}", kind.name), (self.files.len(), TYPE_ENUM));
        }
        for message in messages {
            let name = format!("{scope}.{}", message.name);
            self.declare(&name, &message.messages, &message.enums);
            self.types.insert(name, (self.files.len(), TYPE_MESSAGE));
        }
    }

    /// The definitions, and what they lack: types that no file has, whose fields are then unknown
    /// ones, and files that contradict themselves.
    pub fn finish(self) -> (Descriptors, Vec<String>) {
        let (mut pool, mut lacking) = (DescriptorPool::new(), BTreeSet::new());
        let mut progress = vec![Progress::Unseen; self.files.len()];
        // Depth first, as the pool takes a file only after those that it imports.
        let mut stack: Vec<usize> = (0..self.files.len()).rev().collect();
        while let Some(at) = stack.pop() {
            if progress[at] == Progress::Unseen {
                progress[at] = Progress::AwaitingImports;
                let (_, needed) = self.prepare(at, &|_| true, &mut BTreeSet::new());
                stack.push(at);
                stack.extend(needed.into_iter().filter(|it| progress[*it] == Progress::Unseen));
            } else if progress[at] == Progress::AwaitingImports {
                let is_linked = |other: usize| progress[other] == Progress::Linked;
                let (file, _) = self.prepare(at, &is_linked, &mut lacking);
                progress[at] = Progress::Linked;
                if pool.decode_file_descriptor_proto(&file.encode_to_vec()[..]).is_err() {
                    progress[at] = Progress::Refused;
                    lacking.insert(file.name);
                }
            }
        }
        (Descriptors(pool), lacking.into_iter().collect())
    }

    /// The file with its names resolved among the usable files, and those of them that it needs.
    fn prepare(
        &self,
        at: usize,
        is_usable: &dyn Fn(usize) -> bool,
        lacking: &mut BTreeSet<String>,
    ) -> (File, BTreeSet<usize>) {
        let (mut file, mut needed) = (self.files[at].clone(), BTreeSet::new());
        let mut resolve = |scope: &str, field: &mut Field| {
            let names = candidate_names(scope, &field.type_name);
            let found = names.iter().find_map(|name| self.types.get_key_value(name));
            let found = found.filter(|(_, (file, _))| *file == at || is_usable(*file));
            let Some((name, &(file, kind))) = found else {
                lacking.insert(field.type_name.trim_start_matches('.').to_owned());
                return false;
            };
            needed.insert(file);
            (field.type_name, field.kind) = (name.clone(), Some(kind));
            true
        };
        let scope = scope_of(&file);
        self.reduce(&scope, &mut file.messages, &mut file.enums, &mut resolve);
        needed.remove(&at);
        file.imports = needed.iter().map(|other| self.files[*other].name.clone()).collect();
        (file, needed)
    }

    /// Drops the fields that `resolve` refuses, and the options that decoding does not need.
    fn reduce(
        &self,
        scope: &str,
        messages: &mut [Type],
        enums: &mut [Enum],
        resolve: &mut dyn FnMut(&str, &mut Field) -> bool,
    ) {
        for kind in enums {
            let numbers: BTreeSet<_> = kind.values.iter().map(|value| value.number).collect();
            let has_aliases = numbers.len() < kind.values.len();
            kind.options = if has_aliases { ALLOW_ALIAS.into() } else { Vec::new() };
        }
        for message in messages {
            let scope = format!("{scope}.{}", message.name);
            message.fields.retain_mut(|field| field.type_name.is_empty() || resolve(&scope, field));
            for field in &mut message.fields {
                field.options = self.kept_options(&field.options);
            }
            let is_map = wire::fields(&message.options).any(|it| it == Ok((7, Wire::Varint(1))));
            message.options = if is_map && message.fields.len() == 2 {
                MAP_ENTRY.into()
            } else {
                self.orm_options.kept(&scope, &message.options)
            };
            drop_empty_oneofs(message);
            self.reduce(&scope, &mut message.messages, &mut message.enums, resolve);
        }
    }

    /// The options among those of a field that [`Linker::new`] was asked to keep.
    fn kept_options(&self, options: &[u8]) -> Vec<u8> {
        let mut kept = Vec::new();
        for (number, value) in wire::fields(options).flatten() {
            let Wire::Bytes(mut text) = value else { continue };
            let mut name = None;
            if number == UNINTERPRETED {
                // Field 2 has the option's name in its field 1, and field 7 is the string.
                name = wire::bytes_field(text, 2).and_then(|name| wire::bytes_field(name, 1));
                text = wire::bytes_field(text, 7).unwrap_or_default();
            }
            let name = name.map(|name| name.strip_prefix(b".").unwrap_or(name));
            let mut wanted = self.options.iter();
            if let Some(it) = wanted.find(|it| it.1 == number || Some(it.0.as_bytes()) == name) {
                wire::put_field(&mut kept, it.1, Wire::Bytes(text));
            }
        }
        kept
    }
}

/// A oneof must have a member. Those that are left keep only their names, and are numbered anew.
fn drop_empty_oneofs(message: &mut Type) {
    let used: BTreeSet<i32> = message.fields.iter().filter_map(|field| field.oneof).collect();
    let name_only = |old: &i32| {
        let name = wire::bytes_field(message.oneofs.get(usize::try_from(*old).ok()?)?, 1)?;
        Some(name.to_vec().encode_to_vec())
    };
    message.oneofs = used.iter().filter_map(name_only).collect();
    for field in &mut message.fields {
        field.oneof = field.oneof.and_then(|old| used.range(..old).count().try_into().ok());
    }
}

fn scope_of(file: &File) -> String {
    if file.package.is_empty() { String::new() } else { format!(".{}", file.package) }
}

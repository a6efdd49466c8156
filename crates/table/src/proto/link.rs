//! Definitions as they are found in the wild: in any order, twice over, and without their imports.
//!
//! Files are reduced to what decoding needs, and their imports are worked out anew from the types
//! that they name. The structs here keep options as bytes, which `prost_types` would drop.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use prost_reflect::DescriptorPool;

use super::orm_options::OrmOptions;
use super::{Descriptors, ProtoError};
use rowcast_proto::wire::{self, Wire};

const TYPE_MESSAGE: i32 = 11;
const TYPE_ENUM: i32 = 14;
const UNINTERPRETED_OPTION: u32 = 999;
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
        for file in
            DescriptorPool::global().files().filter(|file| file.package_name() == "google.protobuf")
        {
            linker.add_file(&file.encode_to_vec());
        }
        linker
    }

    /// Adds a `.proto` file.
    ///
    /// # Errors
    /// If it does not parse.
    pub fn add_source(&mut self, name: &str, text: &str) -> Result<(), ProtoError> {
        let file = protox::file::File::from_source(name, text)
            .map_err(|error| ProtoError(format!("{error:?}")))?;
        self.add_file(&file.file_descriptor_proto().encode_to_vec());
        Ok(())
    }

    /// Adds the files of an encoded `FileDescriptorSet`. Returns how many there were.
    pub fn add_set(&mut self, set: &[u8]) -> usize {
        let files = wire::fields(set)
            .map(|field| if let Ok((1, Wire::Bytes(file))) = field { Some(file) } else { None });
        files
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default()
            .into_iter()
            .filter(|file| self.add_file(file))
            .count()
    }

    /// Adds an encoded `FileDescriptorProto`. Returns whether it was one.
    pub fn add_file(&mut self, bytes: &[u8]) -> bool {
        let Some(mut file) = File::decode(bytes).ok().filter(|file| file.name.ends_with(".proto"))
        else {
            return false;
        };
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
        self.types.extend(
            enums
                .iter()
                .map(|kind| (format!("{scope}.{}", kind.name), (self.files.len(), TYPE_ENUM))),
        );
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
        let (mut waiting, mut is_tried): (Vec<usize>, _) =
            ((0..self.files.len()).rev().collect(), vec![false; self.files.len()]);
        let (mut is_open, mut is_linked) = (is_tried.clone(), is_tried.clone());
        while let Some(&at) = waiting.last() {
            if !is_tried[at] && !std::mem::replace(&mut is_open[at], true) {
                let (_, needed) = self.prepare(at, &|_| true, &mut BTreeSet::new());
                waiting.extend(needed.into_iter().filter(|other| !is_open[*other]));
                continue;
            }
            waiting.pop();
            if !std::mem::replace(&mut is_tried[at], true) {
                let (file, _) = self.prepare(at, &|other| is_linked[other], &mut lacking);
                is_linked[at] =
                    pool.decode_file_descriptor_proto(&file.encode_to_vec()[..]).is_ok();
                lacking.extend((!is_linked[at]).then_some(file.name));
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
            let found = self
                .find(scope, &field.type_name)
                .filter(|(_, (file, _))| *file == at || is_usable(*file));
            let Some((name, &(file, kind))) = found else {
                lacking.insert(field.type_name.trim_start_matches('.').to_owned());
                return false;
            };
            needed.extend((file != at).then_some(file));
            (field.type_name, field.kind) = (name.clone(), Some(kind));
            true
        };
        let scope = scope_of(&file);
        self.tidy(&scope, &mut file.messages, &mut file.enums, &mut resolve);
        file.imports = needed.iter().map(|other| self.files[*other].name.clone()).collect();
        (file, needed)
    }

    fn tidy(
        &self,
        scope: &str,
        messages: &mut [Type],
        enums: &mut [Enum],
        resolve: &mut dyn FnMut(&str, &mut Field) -> bool,
    ) {
        for kind in enums {
            let has_aliases =
                kind.values.iter().map(|value| value.number).collect::<BTreeSet<_>>().len()
                    < kind.values.len();
            kind.options = if has_aliases { ALLOW_ALIAS.into() } else { Vec::new() };
        }
        for message in messages {
            let scope = format!("{scope}.{}", message.name);
            message.fields.retain_mut(|field| field.type_name.is_empty() || resolve(&scope, field));
            message
                .fields
                .iter_mut()
                .for_each(|field| field.options = self.kept_options(&field.options));
            let is_map = wire::fields(&message.options)
                .any(|option| matches!(option, Ok((7, Wire::Varint(1)))));
            message.options = match is_map && message.fields.len() == 2 {
                true => MAP_ENTRY.into(),
                false => self.orm_options.kept(&scope, &message.options),
            };

            let used: Vec<i32> = message
                .fields
                .iter()
                .filter_map(|field| field.oneof)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
            let name_only = |old: &i32| {
                let name = wire::bytes_field(message.oneofs.get(usize::try_from(*old).ok()?)?, 1)?;
                Some(name.to_vec().encode_to_vec())
            };
            message.oneofs = used.iter().filter_map(name_only).collect();
            for field in &mut message.fields {
                field.oneof =
                    field.oneof.and_then(|old| used.binary_search(&old).ok()?.try_into().ok());
            }
            self.tidy(&scope, &mut message.messages, &mut message.enums, resolve);
        }
    }

    /// By protobuf's rule: from the innermost scope outwards, unless the name starts with a dot.
    fn find(&self, scope: &str, name: &str) -> Option<(&String, &(usize, i32))> {
        let mut scopes =
            std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0));
        match name.starts_with('.') {
            true => self.types.get_key_value(name),
            false => scopes.find_map(|scope| self.types.get_key_value(&format!("{scope}.{name}"))),
        }
    }

    /// In a file that was only parsed, an option is still a name (2, in it 1) and a string (7).
    fn kept_options(&self, options: &[u8]) -> Vec<u8> {
        let mut kept = Vec::new();
        for (number, value) in wire::fields(options).flatten() {
            let Wire::Bytes(bytes) = value else { continue };
            let name = wire::bytes_field(bytes, 2)
                .and_then(|name| wire::bytes_field(name, 1))
                .filter(|_| number == UNINTERPRETED_OPTION);
            let is_named = |known: &str| {
                name.is_some_and(|name| name.strip_prefix(b".").unwrap_or(name) == known.as_bytes())
            };
            if let Some((_, own)) =
                self.options.iter().find(|(known, own)| *own == number || is_named(known))
            {
                let text = if name.is_some() {
                    wire::bytes_field(bytes, 7).unwrap_or_default()
                } else {
                    bytes
                };
                prost::encoding::bytes::encode(*own, &text.to_vec(), &mut kept);
            }
        }
        kept
    }
}

fn scope_of(file: &File) -> String {
    if file.package.is_empty() { String::new() } else { format!(".{}", file.package) }
}

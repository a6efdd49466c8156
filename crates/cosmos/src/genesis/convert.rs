//! Turns an element of an export into the entries that a node would hold for it.
//!
//! Keys have the form of recent SDKs, whichever release wrote the file.

use rowcast_proto::wire::{self, Wire};
use rowcast_proto::{Encoder, JsonDialect, JsonNode, names_field};
use rowcast_table::{DecodeError, Types};

use super::batch::Batch;
use super::supply::Totals;
use crate::address::Bech32;
use crate::context::Context;

pub(super) type Converted<T = ()> = Result<T, DecodeError>;
pub(super) type Convert = fn(&mut Converter, JsonNode) -> Converted;

/// The kinds of address, in the order of [`Converter::addresses`].
#[derive(Clone, Copy)]
pub(super) enum Role {
    Account,
    Validator,
    Consensus,
}

/// A part of a key, and the member that has it.
#[derive(Clone, Copy)]
pub(super) enum KeyPart {
    /// After its length.
    Address(Role, &'static str),
    BigEndian(&'static str),
    LittleEndian(&'static str),
}

/// What only the whole file shows, and an element's entries depend on.
#[derive(Clone, Copy, Default)]
pub(super) struct Features {
    pub(super) is_gov_v1beta1: bool,
    pub(super) has_supply: bool,
    /// From SDK 0.47 the list is no longer one of bank's parameters.
    pub(super) has_own_send_enabled: bool,
    pub(super) has_send_enabled_param: bool,
}

pub(super) struct Converter<'a> {
    pub(super) types: &'a Types,
    pub(super) features: Features,
    /// Each prefix, and what reads addresses with it.
    addresses: [Option<(String, Bech32)>; 3],
    takes_any_prefix: bool,
    /// The element's entries.
    pub(super) out: Batch,
    /// Whether they say all that it does.
    pub(super) is_complete: bool,
    /// Its position in its list.
    pub(super) position: u64,
    pub(super) totals: Totals,
}

/// The member `name`, which must be there.
#[inline]
pub(super) fn required<'a>(json: JsonNode<'a>, name: &str) -> Converted<JsonNode<'a>> {
    json.get(name).ok_or_else(|| DecodeError::new(format!("`{name}` is missing")))
}

/// Checks for the members without which a layout gives an entry no row.
#[inline]
pub(super) fn require(json: JsonNode, names: &[&str]) -> Converted {
    names.iter().try_for_each(|name| match required(json, name)?.source() {
        "\"\"" => Err(DecodeError::new(format!("`{name}` is empty"))),
        _ => Ok(()),
    })
}

/// Checks that the object `member` has such members.
pub(super) fn require_within(json: JsonNode, member: &str, names: &[&str]) -> Converted {
    require(required(json, member)?, names).map_err(|error| error.within(member))
}

/// The number `name`. Protobuf's JSON may leave a zero out.
pub(super) fn number(json: JsonNode, name: &str) -> Converted<u64> {
    json.get(name).map_or(Ok(0), JsonNode::integer).map_err(|error| error.within(name))
}

/// The boolean `name`.
pub(super) fn flag(json: JsonNode, name: &str) -> Converted<bool> {
    let flag = json.get(name).map_or(Ok(false), |flag| flag.source().parse());
    flag.map_err(|_| DecodeError::new(format!("`{name}` is neither true nor false")))
}

/// The elements of the list `name`.
#[inline]
pub(super) fn list<'a>(
    json: JsonNode<'a>,
    name: &str,
) -> Converted<impl Iterator<Item = JsonNode<'a>> + use<'a>> {
    let not_a_list = || DecodeError::new(format!("`{name}` is not an array"));
    let elements = json.get(name).map(|list| list.elements().ok_or_else(not_a_list));
    Ok(elements.transpose()?.into_iter().flatten())
}

impl<'a> Converter<'a> {
    pub(super) fn new(types: &'a Types, context: &Context, features: Features) -> Converter<'a> {
        let [validator, consensus] = context.validator_prefixes();
        let addresses = [context.account_prefix.clone(), validator, consensus]
            .map(|prefix| prefix.and_then(|prefix| Some((prefix.clone(), Bech32::new(&prefix)?))));
        Converter { features, addresses, takes_any_prefix: false, ..Self::for_any_prefix(types) }
    }

    /// One for trying elements before the prefixes are known.
    pub(super) fn for_any_prefix(types: &'a Types) -> Converter<'a> {
        let (features, addresses, out, totals, position) = Default::default();
        let (takes_any_prefix, is_complete) = (true, true);
        Converter {
            types,
            features,
            addresses,
            takes_any_prefix,
            out,
            is_complete,
            position,
            totals,
        }
    }

    /// Appends the bytes of an address. With another prefix, its row would have another address.
    pub(super) fn address(&mut self, role: Role, json: JsonNode) -> Converted {
        let text = json.string()?;
        if self.takes_any_prefix
            && let Ok((_, bytes)) = bech32::decode(&text)
        {
            self.out.bytes.extend(bytes);
            return Ok(());
        }
        let known = self.addresses[role as usize].as_ref();
        known.and_then(|(_, format)| format.decode(&text, &mut self.out.bytes)).ok_or_else(|| {
            let shown = &text[..text.floor_char_boundary(100)];
            let prefix = known.map_or(String::new(), |(it, _)| format!(" with the prefix `{it}`"));
            DecodeError::new(format!("{shown:?} is not a Bech32 address{prefix}"))
        })
    }

    /// Begins a key.
    pub(super) fn key(
        &mut self,
        prefix: u8,
        json: JsonNode,
        parts: &[KeyPart],
    ) -> Converted<&mut Self> {
        self.append(&[prefix]).key_parts(json, parts)
    }

    /// Adds `parts` to the key that is begun.
    pub(super) fn key_parts(&mut self, json: JsonNode, parts: &[KeyPart]) -> Converted<&mut Self> {
        for part in parts {
            match *part {
                KeyPart::Address(role, name) => {
                    let length = self.out.bytes.len();
                    self.out.bytes.push(0);
                    self.address(role, required(json, name)?)
                        .map_err(|error| error.within(name))?;
                    self.out.bytes[length] = (self.out.bytes.len() - length - 1) as u8;
                }
                KeyPart::BigEndian(name) => {
                    self.out.bytes.extend(number(json, name)?.to_be_bytes())
                }
                KeyPart::LittleEndian(name) => {
                    self.out.bytes.extend(number(json, name)?.to_le_bytes())
                }
            }
        }
        Ok(self)
    }

    /// Adds to the key that is begun.
    pub(super) fn append(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.bytes.extend_from_slice(bytes);
        self
    }

    /// Appends the message `name`, from `json` without the members that are `left_out`.
    pub(super) fn encode(&mut self, name: &str, json: JsonNode, left_out: &[&str]) -> Converted {
        let unknown = || DecodeError::new(format!("no message is called `{name}`"));
        let id = self.types.find(name).ok_or_else(unknown)?;
        let mut encoder = Encoder::new(self.types, &Sdk);
        encoder.message(id, json, left_out, &mut self.out.bytes)?;
        self.is_complete &= encoder.is_complete;
        Ok(())
    }

    /// Makes what `write` appends the content of field `number`.
    #[inline]
    pub(super) fn field(
        &mut self,
        number: u32,
        write: impl FnOnce(&mut Self) -> Converted,
    ) -> Converted {
        let start = self.out.bytes.len();
        write(self)?;
        let bytes = &mut self.out.bytes;
        let length = bytes.len() - start;
        wire::put_varint(bytes, u64::from(number) << 3 | 2);
        wire::put_varint(bytes, length as u64);
        bytes[start..].rotate_left(length);
        Ok(())
    }

    /// Ends the key, and gives it the value that `write` appends.
    #[inline]
    pub(super) fn value(&mut self, write: impl FnOnce(&mut Self) -> Converted) -> Converted {
        self.out.end_key();
        write(self).map(|()| self.out.end_value())
    }

    /// Ends the key, and gives it a message as [`Converter::encode`] writes it.
    pub(super) fn message(&mut self, name: &str, json: JsonNode, left_out: &[&str]) -> Converted {
        self.value(|this| this.encode(name, json, left_out))
    }

    /// Ends the key, and gives it the message in the last of `members`, which are all that `json` should have.
    pub(super) fn member_message(
        &mut self,
        name: &str,
        json: JsonNode,
        members: &[&str],
    ) -> Converted {
        self.expect_only(json, members)?;
        let member = members.last().copied().unwrap_or_default();
        self.message(name, required(json, member)?, &[]).map_err(|error| error.within(member))
    }

    /// Ends the key, and gives it a message whose one field is `value`.
    pub(super) fn wrapper(&mut self, value: Wire) {
        self.out.end_key();
        if value != Wire::Varint(0) {
            wire::put_field(&mut self.out.bytes, 1, value);
        }
        self.out.end_value();
    }

    /// Notes whether `json` has more than the members `names`.
    #[inline]
    pub(super) fn expect_only(&mut self, json: JsonNode, names: &[&str]) -> Converted {
        let mut seen = 0_u32;
        for (member, value) in json.members().ok_or(DecodeError::new("expected an object"))? {
            match names.iter().position(|name| names_field(&member, name)) {
                Some(at) if seen >> at & 1 == 1 => {
                    return Err(DecodeError::new(format!("`{member}` is given twice")));
                }
                Some(at) => seen |= 1 << at,
                None => self.is_complete &= value.is_default(),
            }
        }
        Ok(())
    }
}

/// The JSON that the SDK and wasmd write, where it is not protobuf's own.
struct Sdk;

impl JsonDialect for Sdk {
    fn field_name(&self, message: &str, member: &str) -> Option<&'static str> {
        Some(match (message.rsplit('.').next()?, member) {
            // These are `jsontag`s, which some tools write.
            ("BaseAccount", "public_key") => "pub_key",
            ("DelegatorStartingInfo", "creation_height") => "height",
            // Gov v1beta1's messages are read into definitions that have v1's names.
            ("LegacyProposal", "proposal_id" | "proposalId") => "id",
            ("TallyResult", "yes") => "yes_count",
            ("TallyResult", "abstain") => "abstain_count",
            ("TallyResult", "no") => "no_count",
            ("TallyResult", "no_with_veto" | "noWithVeto") => "no_with_veto_count",
            ("ValidatorOutstandingRewards", "outstanding_rewards" | "outstandingRewards") => {
                "rewards"
            }
            _ => return None,
        })
    }

    fn enum_name(&self, text: &str) -> Option<&'static str> {
        Some(match text {
            "Unspecified" => "ACCESS_TYPE_UNSPECIFIED",
            "Nobody" => "ACCESS_TYPE_NOBODY",
            "OnlyAddress" => "ACCESS_TYPE_ONLY_ADDRESS",
            "Everybody" => "ACCESS_TYPE_EVERYBODY",
            "AnyOfAddresses" => "ACCESS_TYPE_ANY_OF_ADDRESSES",
            _ => return None,
        })
    }

    fn unformat(&self, text: &str) -> Option<Vec<u8>> {
        bech32::decode(text).ok().map(|(_, bytes)| bytes)
    }

    /// Chains copy the SDK's message for their own kinds of key.
    fn unknown_any(&self, type_url: &str, any: JsonNode) -> Option<Vec<u8>> {
        let is_key = type_url.ends_with("PubKey") && any.members()?.count() == 2;
        let (key, mut value) = (any.get("key").filter(|_| is_key)?.base64().ok()?, Vec::new());
        wire::put_field(&mut value, 1, Wire::Bytes(&key));
        Some(value)
    }
}

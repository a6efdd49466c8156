//! Our `.proto` files against what was generated from upstream's.

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};
use rowcast_table::Descriptors;
use rowcast_testkit::proto::Message;

use crate::chain::files;
use crate::compare::is_enum_value;
use crate::structs::{self, Node};

/// Each integer type reads these bits as another number.
const TELLTALE: u64 = 0x8000_0000_8000_0001;

/// Fields and enum values of versions before or after those that the crates were made from.
const OTHER_VERSIONS: &[&str] = &[
    "cosmos.auth.v1beta1.Params.sig_verify_cost_mldsa65",
    "cosmos.ics23.v1.BLAKE2B_512",
    "cosmos.ics23.v1.BLAKE2S_256",
    "cosmos.ics23.v1.BLAKE3",
    "cosmos.ics23.v1.KECCAK",
    "cosmos.ics23.v1.KECCAK256",
    "cosmos.ics23.v1.ProofSpec.prehash_key_before_comparison",
    "cosmos.mint.v1beta1.Params.max_supply",
    "cosmos.staking.v1beta1.Params.key_rotation_fee",
    "cosmos.tx.v1beta1.TxBody.timeout_timestamp",
    "cosmos.tx.v1beta1.TxBody.unordered",
    "cosmwasm.wasm.v1.ACCESS_TYPE_ONLY_ADDRESS",
    "cosmwasm.wasm.v1.AccessConfig.address",
    "cosmwasm.wasm.v1.ContractInfo.ibc2_port_id",
    "ibc.applications.transfer.v1.MsgTransfer.encoding",
    "tendermint.crypto.PublicKey.bls12381",
    "tendermint.crypto.PublicKey.mldsa65",
    "tendermint.crypto.PublicKey.secp256k1eth",
    "tendermint.types.BlockParams.time_iota_ms",
    "tendermint.types.ConsensusParams.authority",
];

/// The packages and messages that neither crate has.
const UNCHECKED: &[&str] = &[
    "cosmos.capability.v1beta1",
    "cosmos.circuit.v1",
    "cosmos.consensus.v1",
    "cosmos.crypto.bls12_381",
    "cosmos.crypto.mldsa65",
    "cosmos.crypto.secp256k1eth",
    "cosmos.epochs.v1beta1",
    "cosmos.group.v1",
    "cosmos.nft.v1beta1",
    "cosmos.protocolpool.v1",
    "cosmos.staking.v1beta1.ConsKeyEvidenceExpiry",
    "cosmos.staking.v1beta1.MsgRotateConsPubKey",
    "cosmwasm.wasm.v1beta1",
    "ibc.applications.gmp.v1",
    "ibc.applications.rate_limiting.v1",
    "ibc.applications.transfer.v1.Denom",
    "ibc.applications.transfer.v1.Hop",
    "ibc.core.channel.v2",
    "ibc.core.client.v2",
    "ibc.lightclients.attestations.v1",
    "ibc.lightclients.solomachine.v1",
    "rowcast.storage",
    "tendermint.types.AuthorityParams",
];

pub(crate) fn ours() -> Descriptors {
    Descriptors::compile(&files("proto")).unwrap()
}

fn differences_from_struct(message: &MessageDescriptor) -> Option<Vec<String>> {
    let decode = |bytes: Message| Some(structs::decode(message.full_name(), &bytes.0)?.fields());
    let mut wrong = Vec::new();
    for (name, _) in decode(Message::new())? {
        if message.get_field_by_name(&name).is_none() && message.oneofs().all(|o| o.name() != name)
        {
            wrong.push(format!("{}.{name}", message.full_name()));
        }
    }
    for field in message.fields() {
        let number = u64::from(field.number());
        let read = |bytes: Message| match decode(bytes)?
            .into_iter()
            .find(|(name, _)| name == field.name())?
            .1
        {
            Node::List(mut items) if field.is_list() => items.pop(),
            node => Some(node).filter(|_| !field.is_list()),
        };
        let varint = |value: u64| read(Message::new().number(number, value));
        let bytes = |value: &str| read(Message::new().bytes(number, value));
        let word = |text: &dyn ToString| Some(Node::Word(text.to_string()));
        let agrees = match field.kind() {
            Kind::Bool => varint(1) == word(&true),
            Kind::Int32 => varint(TELLTALE) == word(&(TELLTALE as i32)),
            Kind::Uint32 => varint(TELLTALE) == word(&(TELLTALE as u32)),
            Kind::Int64 => varint(TELLTALE) == word(&(TELLTALE as i64)),
            Kind::Uint64 => varint(TELLTALE) == word(&TELLTALE),
            Kind::String => bytes("a") == Some(Node::Text("a".into())),
            Kind::Bytes => bytes("a") == Some(Node::parse(&mut "[97]")),
            Kind::Message(inner) => matches!(
                bytes(""),
                Some(Node::Struct(name, _) | Node::Word(name)) if name.eq_ignore_ascii_case(inner.name())
            ),
            Kind::Enum(kind) => {
                let others = kind.values().filter(|value| {
                    !matches!(
                        varint(value.number() as u64),
                        Some(Node::Word(name)) if is_enum_value(value.name(), &name)
                    )
                });
                wrong.extend(others.map(|value| value.full_name().to_owned()));
                true
            }
            other => panic!("{other:?} has no check"),
        };
        wrong.extend((!agrees).then(|| field.full_name().to_owned()));
    }
    Some(wrong)
}

/// All that decides how a field reads.
fn shape(field: &FieldDescriptor) -> impl PartialEq + use<> {
    let options = field.options();
    let custom = options.extensions().find(|(option, _)| option.name() == "customtype");
    let custom = custom.and_then(|(_, go_type)| {
        ["Int", "Dec"].into_iter().find(|name| go_type.as_str().unwrap().ends_with(name))
    });
    let oneof = field.containing_oneof().map(|oneof| oneof.name().to_owned());
    (field.name().to_owned(), format!("{:?}", field.kind()), field.is_list(), oneof, custom)
}

fn differences_from_descriptor(ours: &MessageDescriptor, theirs: MessageDescriptor) -> Vec<String> {
    let mut wrong = Vec::new();
    for (one, other) in [(ours, &theirs), (&theirs, ours)] {
        for field in one.fields() {
            let twin = other.get_field(field.number());
            if twin.as_ref().map(shape) != Some(shape(&field)) {
                wrong.push(field.full_name().to_owned());
            } else if let (Kind::Enum(one), Some(Kind::Enum(other))) =
                (field.kind(), twin.map(|twin| twin.kind()))
            {
                let lacking = one.values().filter(|value| {
                    other.get_value(value.number()).is_none_or(|twin| twin.name() != value.name())
                });
                wrong.extend(lacking.map(|value| value.full_name().to_owned()));
            }
        }
    }
    wrong
}

#[test]
fn names_numbers_and_types_are_upstreams() {
    let ours = DescriptorPool::decode(&ours().encode()[..]).unwrap();
    let theirs = DescriptorPool::decode(ibc_proto::FILE_DESCRIPTOR_SET).unwrap();
    let (mut wrong, mut unchecked) = (Vec::new(), Vec::new());
    for message in ours.all_messages().filter(|it| it.package_name() != "google.protobuf") {
        let name = message.full_name();
        let by_struct = differences_from_struct(&message);
        let by_descriptor =
            theirs.get_message_by_name(name).map(|it| differences_from_descriptor(&message, it));
        let is_listed = UNCHECKED.iter().any(|it| [name, message.package_name()].contains(it));
        if by_struct.is_none() && by_descriptor.is_none() && !is_listed {
            unchecked.push(name.to_owned());
        }
        wrong.extend(by_struct.into_iter().chain(by_descriptor).flatten());
    }
    wrong.sort();
    wrong.dedup();
    assert_eq!((wrong, unchecked), (OTHER_VERSIONS.iter().map(|&it| it.into()).collect(), vec![]));
}

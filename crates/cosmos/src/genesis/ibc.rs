//! The entries of ibc that show which accounts are escrows.

use rowcast_proto::{JsonNode, names_field};

use super::convert::{Converted, Converter, require, required};
use super::members::{Member, list};

pub(super) struct EscrowList {
    /// The member of the module that it is in.
    pub(super) parent: &'static str,
    pub(super) member: Member,
}

pub(super) static ESCROW_LISTS: [EscrowList; 2] = [
    EscrowList { parent: "channel_genesis", member: list("channels", &["ibc_channels"], channel) },
    EscrowList {
        parent: "client_v2_genesis",
        member: list("counterparty_infos", &["ibc_client_counterparties"], counterparty),
    },
];

/// The list whose path in the module is `path`.
pub(super) fn list_at(path: &str) -> Option<&'static Member> {
    let (parent, name) = path.split_once('.')?;
    let list = ESCROW_LISTS.iter().find(|list| names_field(parent, list.parent))?;
    names_field(name, list.member.name).then_some(&list.member)
}

fn channel(to: &mut Converter, json: JsonNode) -> Converted {
    require(json, &["counterparty"])?;
    let (port, id) =
        (required(json, "port_id")?.string()?, required(json, "channel_id")?.string()?);
    to.append(format!("channelEnds/ports/{port}/channels/{id}").as_bytes()).message(
        "ibc.core.channel.v1.Channel",
        json,
        &["port_id", "channel_id"],
    )
}

fn counterparty(to: &mut Converter, json: JsonNode) -> Converted {
    let key = format!("clients/{}/counterparty", required(json, "client_id")?.string()?);
    to.append(key.as_bytes()).member_message(
        "ibc.core.client.v2.CounterpartyInfo",
        json,
        &["client_id", "counterparty_info"],
    )
}

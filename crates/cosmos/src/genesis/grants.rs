//! The entry of an authz grant. Its key has a message type, which the export leaves to the authorization's code.

use std::borrow::Cow;

use rowcast_proto::JsonNode;

use super::convert::{Converted, Converter, KeyPart, Role, required};

/// The types of authorization that are for one type of message.
const MESSAGE_TYPES: [(&str, &str); 5] = [
    ("/cosmos.bank.v1beta1.SendAuthorization", "/cosmos.bank.v1beta1.MsgSend"),
    ("/cosmwasm.wasm.v1.ContractExecutionAuthorization", "/cosmwasm.wasm.v1.MsgExecuteContract"),
    ("/cosmwasm.wasm.v1.ContractMigrationAuthorization", "/cosmwasm.wasm.v1.MsgMigrateContract"),
    ("/cosmwasm.wasm.v1.StoreCodeAuthorization", "/cosmwasm.wasm.v1.MsgStoreCode"),
    (
        "/ibc.applications.transfer.v1.TransferAuthorization",
        "/ibc.applications.transfer.v1.MsgTransfer",
    ),
];

fn message_type<'a>(type_url: &str, authorization: JsonNode<'a>) -> Option<Cow<'a, str>> {
    if type_url == "/cosmos.authz.v1beta1.GenericAuthorization" {
        return authorization.get("msg")?.text();
    } else if type_url != "/cosmos.staking.v1beta1.StakeAuthorization" {
        return MESSAGE_TYPES.iter().find(|(known, _)| *known == type_url).map(|it| it.1.into());
    }
    let kind = authorization.get("authorization_type")?.source().trim_matches('"');
    let name = match kind.trim_start_matches("AUTHORIZATION_TYPE_") {
        "DELEGATE" | "1" => "MsgDelegate",
        "UNDELEGATE" | "2" => "MsgUndelegate",
        "REDELEGATE" | "3" => "MsgBeginRedelegate",
        "CANCEL_UNBONDING_DELEGATION" | "4" => "MsgCancelUnbondingDelegation",
        _ => return None,
    };
    Some(format!("/cosmos.staking.v1beta1.{name}").into())
}

pub(super) fn grant(to: &mut Converter, json: JsonNode) -> Converted {
    let authorization = required(json, "authorization")?;
    let message = message_type(&required(authorization, "@type")?.string()?, authorization);
    // Two accounts may have several such grants, which the position keeps apart.
    let message = message.unwrap_or_else(|| format!("unknown {}", to.position).into());
    let parties = ["granter", "grantee"];
    to.key(0x01, json, &parties.map(|name| KeyPart::Address(Role::Account, name)))?
        .append(message.as_bytes())
        .message("cosmos.authz.v1beta1.Grant", json, &parties)
}

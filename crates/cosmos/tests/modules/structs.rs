//! Decoding by other people's generated structs. These have no reflection, but their `Debug` form
//! has every field's name and value.

use cosmos_sdk_proto::prost::Message as _;
use cosmos_sdk_proto::{cosmos, cosmwasm, tendermint};
use ibc_proto::ibc;

macro_rules! structs {
    ($($package:literal $module:path: $($name:ident)*;)*) => {
        /// `bytes` as the message `name`, if there is a struct for it.
        pub(crate) fn decode(name: &str, bytes: &[u8]) -> Option<Node> {
            let (package, short) = name.rsplit_once('.')?;
            $(if package == $package {
                use $module as module;
                $(if short.eq_ignore_ascii_case(stringify!($name)) {
                    let message = module::$name::decode(bytes).expect(name);
                    return Some(Node::parse(&mut format!("{message:?}").as_str()));
                })*
            })*
            None
        }
    };
}

structs! {
    "cosmos.ics23.v1" ibc_proto::ics23: ProofSpec LeafOp InnerSpec;
    "cosmos.auth.v1beta1" cosmos::auth::v1beta1: BaseAccount ModuleAccount ModuleCredential Params
        MsgUpdateParams;
    "cosmos.authz.v1beta1" cosmos::authz::v1beta1: Grant GenericAuthorization MsgGrant MsgExec
        MsgRevoke GrantQueueItem;
    "cosmos.bank.v1beta1" cosmos::bank::v1beta1: DenomUnit Metadata SendEnabled Params
        SendAuthorization MsgSend Input Output MsgMultiSend MsgSetSendEnabled MsgUpdateParams;
    "cosmos.base.v1beta1" cosmos::base::v1beta1: Coin DecCoin IntProto DecProto;
    "cosmos.crisis.v1beta1" cosmos::crisis::v1beta1: MsgVerifyInvariant MsgUpdateParams;
    "cosmos.distribution.v1beta1" cosmos::distribution::v1beta1: Params FeePool
        ValidatorOutstandingRewards DelegatorStartingInfo ValidatorHistoricalRewards
        ValidatorCurrentRewards ValidatorAccumulatedCommission ValidatorSlashEvent
        CommunityPoolSpendProposal MsgSetWithdrawAddress MsgWithdrawDelegatorReward
        MsgWithdrawValidatorCommission MsgFundCommunityPool MsgUpdateParams MsgCommunityPoolSpend
        MsgDepositValidatorRewardsPool;
    "cosmos.crypto.ed25519" cosmos::crypto::ed25519: PubKey;
    "cosmos.evidence.v1beta1" cosmos::evidence::v1beta1: Equivocation MsgSubmitEvidence;
    "cosmos.feegrant.v1beta1" cosmos::feegrant::v1beta1: Grant BasicAllowance PeriodicAllowance
        AllowedMsgAllowance MsgGrantAllowance MsgRevokeAllowance MsgPruneAllowances;
    "cosmos.gov.v1" cosmos::gov::v1: TallyResult Proposal Deposit WeightedVoteOption Vote Params
        MsgSubmitProposal MsgExecLegacyContent MsgVote MsgVoteWeighted MsgDeposit MsgUpdateParams
        MsgCancelProposal;
    "cosmos.gov.v1beta1" cosmos::gov::v1beta1: Proposal Deposit Vote
        TextProposal MsgSubmitProposal MsgVote
        WeightedVoteOption MsgVoteWeighted MsgDeposit;
    "ibc.applications.interchain_accounts.v1" ibc::applications::interchain_accounts::v1:
        InterchainAccount InterchainAccountPacketData;
    "ibc.core.channel.v1" ibc::core::channel::v1: Counterparty Channel Packet Timeout Params
        UpgradeFields Upgrade ErrorReceipt;
    "ibc.core.client.v1" ibc::core::client::v1: Params ClientUpdateProposal UpgradeProposal Height;
    "ibc.core.connection.v1" ibc::core::connection::v1: Version Counterparty ConnectionEnd
        ClientPaths Params;
    "ibc.lightclients.localhost.v1" ibc::lightclients::localhost::v1: ClientState;
    "ibc.lightclients.localhost.v2" ibc::lightclients::localhost::v2: ClientState;
    "ibc.lightclients.solomachine.v3" ibc::lightclients::solomachine::v3: ConsensusState
        ClientState;
    "ibc.lightclients.tendermint.v1" ibc::lightclients::tendermint::v1: Fraction ClientState
        ConsensusState Header Misbehaviour;
    "ibc.applications.transfer.v1" ibc::applications::transfer::v1: DenomTrace Params Allocation
        TransferAuthorization MsgTransfer;
    "ibc.lightclients.wasm.v1" ibc::lightclients::wasm::v1: ClientState ConsensusState
        ClientMessage;
    "cosmos.mint.v1beta1" cosmos::mint::v1beta1: Minter Params MsgUpdateParams;
    "cosmos.crypto.multisig" cosmos::crypto::multisig: LegacyAminoPubKey;
    "cosmos.crypto.multisig.v1beta1" cosmos::crypto::multisig::v1beta1: CompactBitArray;
    "cosmos.params.v1beta1" cosmos::params::v1beta1: ParamChange ParameterChangeProposal;
    "cosmos.crypto.secp256k1" cosmos::crypto::secp256k1: PubKey;
    "cosmos.crypto.secp256r1" cosmos::crypto::secp256r1: PubKey;
    "cosmos.slashing.v1beta1" cosmos::slashing::v1beta1: Params ValidatorSigningInfo MsgUnjail
        MsgUpdateParams;
    "cosmos.staking.v1beta1" cosmos::staking::v1beta1: Description CommissionRates Commission
        Validator Delegation UnbondingDelegationEntry UnbondingDelegation RedelegationEntry
        Redelegation Params ValidatorUpdates HistoricalInfo StakeAuthorization MsgCreateValidator
        MsgEditValidator MsgDelegate MsgBeginRedelegate MsgUndelegate MsgCancelUnbondingDelegation
        MsgUpdateParams ValAddresses;
    "cosmos.staking.v1beta1.StakeAuthorization" cosmos::staking::v1beta1::stake_authorization:
        Validators;
    "tendermint.types" tendermint::v0_38::types: ConsensusParams;
    "cosmos.tx.v1beta1" cosmos::tx::v1beta1: TxBody ModeInfo SignerInfo Fee Tip AuthInfo Tx;
    "cosmos.tx.v1beta1.ModeInfo" cosmos::tx::v1beta1::mode_info: Single Multi;
    "cosmos.upgrade.v1beta1" cosmos::upgrade::v1beta1: Plan SoftwareUpgradeProposal
        CancelSoftwareUpgradeProposal MsgSoftwareUpgrade MsgCancelUpgrade;
    "cosmos.vesting.v1beta1" cosmos::vesting::v1beta1: BaseVestingAccount ContinuousVestingAccount
        DelayedVestingAccount Period PeriodicVestingAccount PermanentLockedAccount
        MsgCreateVestingAccount MsgCreatePermanentLockedAccount MsgCreatePeriodicVestingAccount;
    "cosmwasm.wasm.v1" cosmwasm::wasm::v1: AccessConfig CodeInfo AbsoluteTxPosition ContractInfo
        ContractCodeHistoryEntry Params CodeGrant StoreCodeAuthorization ContractGrant
        ContractExecutionAuthorization ContractMigrationAuthorization MaxCallsLimit MaxFundsLimit
        CombinedLimit AllowAllMessagesFilter AcceptedMessageKeysFilter AcceptedMessagesFilter
        MsgIbcSend MsgIbcCloseChannel MsgStoreCode MsgInstantiateContract MsgInstantiateContract2
        MsgExecuteContract MsgMigrateContract MsgUpdateAdmin MsgClearAdmin
        MsgUpdateInstantiateConfig MsgUpdateParams MsgSudoContract MsgPinCodes MsgUnpinCodes
        MsgStoreAndInstantiateContract MsgAddCodeUploadParamsAddresses
        MsgRemoveCodeUploadParamsAddresses MsgStoreAndMigrateContract MsgUpdateContractLabel
        StoreCodeProposal InstantiateContractProposal MigrateContractProposal SudoContractProposal
        ExecuteContractProposal UpdateAdminProposal ClearAdminProposal PinCodesProposal
        UnpinCodesProposal;
}

/// A value's `Debug` form.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Struct(String, Vec<(String, Node)>),
    /// `Some`, or a member of a oneof.
    Variant(String, Box<Node>),
    List(Vec<Node>),
    Text(String),
    /// A number, a bool, an enum value, `None` or a struct without fields.
    Word(String),
}

impl Node {
    pub(crate) fn parse(text: &mut &str) -> Node {
        if eat(text, "\"") {
            let mut out = String::new();
            while !eat(text, "\"") {
                out.push(character(text));
            }
            return Node::Text(out);
        }
        if eat(text, "[") {
            return Node::List(items(text, "]", Node::parse));
        }
        let name = word(text);
        if eat(text, "(") {
            Node::Variant(name, items(text, ")", Node::parse).remove(0).into())
        } else if eat(text, " { ") {
            let field = |text: &mut &str| {
                let name = word(text).replace("r#", "");
                assert!(eat(text, ": "));
                (name, Node::parse(text))
            };
            Node::Struct(name, items(text, " }", field))
        } else {
            Node::Word(name)
        }
    }

    /// A struct's fields, with the member of each oneof under its own name, as protobuf has it.
    pub(crate) fn fields(&self) -> Vec<(String, Node)> {
        let Node::Struct(_, fields) = self else { return Vec::new() };
        let flatten = |(name, node): (String, Node)| match node {
            Node::Variant(_, inner) => match *inner {
                Node::Variant(member, value) => (snake_case(&member), *value),
                value => (name, value),
            },
            node => (name, node),
        };
        fields.iter().cloned().map(flatten).collect()
    }
}

pub(crate) fn snake_case(name: &str) -> String {
    let words = name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c]));
    words.collect::<String>().trim_start_matches('_').to_lowercase()
}

fn eat(text: &mut &str, token: &str) -> bool {
    text.strip_prefix(token).map(|rest| *text = rest).is_some()
}

fn word(text: &mut &str) -> String {
    let word;
    (word, *text) = text.split_at(text.find([' ', ',', ':', '(', ')', ']']).unwrap_or(text.len()));
    word.into()
}

fn items<T>(text: &mut &str, end: &str, item: impl Fn(&mut &str) -> T) -> Vec<T> {
    let mut items = Vec::new();
    while !eat(text, end) {
        items.push(item(text));
        eat(text, ", ");
    }
    items
}

fn character(text: &mut &str) -> char {
    if eat(text, "\\u{") {
        let digits;
        (digits, *text) = text.split_once('}').unwrap();
        return char::from_u32(u32::from_str_radix(digits, 16).unwrap()).unwrap();
    }
    let is_escaped = eat(text, "\\");
    let first = text.chars().next().unwrap();
    *text = &text[first.len_utf8()..];
    match first {
        'n' if is_escaped => '\n',
        'r' if is_escaped => '\r',
        't' if is_escaped => '\t',
        other => other,
    }
}

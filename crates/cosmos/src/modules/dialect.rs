//! The SDK's protobuf types.

use std::sync::{Arc, LazyLock};

use rowcast_table::{
    BytesFormat, Descriptors, Dialect, FieldOptions, LogicalType, ProtoError, Types,
};

use crate::address::Bech32;
use crate::context::Context;
use crate::records::{Records, Shape};
use crate::{Error, Options, Remedy, Result, layouts};

const CUSTOM_TYPE: u32 = 65003;
const CAST_TYPE: u32 = 65007;
const SCALAR: u32 = 93002;

/// The options that [`Cosmos::logical_type`] reads.
pub(crate) const OPTIONS: &[(&str, u32)] = &[
    ("gogoproto.customtype", CUSTOM_TYPE),
    ("gogoproto.casttype", CAST_TYPE),
    ("cosmos_proto.scalar", SCALAR),
];

pub(crate) fn built_in_descriptors() -> Result<&'static Descriptors> {
    static COMPILED: LazyLock<Result<Descriptors, ProtoError>> =
        LazyLock::new(|| Descriptors::compile(layouts::PROTOS));
    COMPILED.as_ref().map_err(Error::settings)
}

/// The types of the user's own layouts, in which the user's definitions come first.
pub(crate) fn user_types(context: &Context, options: &Options) -> Result<Types> {
    let sets = options.descriptors.iter().chain([built_in_descriptors()?]);
    Ok(Types::with_dialect(sets, Arc::new(Cosmos::new(context)?)))
}

/// The types of the built-in tables. The built-in definitions come first, so that those keep their shape.
pub(super) fn built_in_types(dialect: &Arc<Cosmos>, options: &Options) -> Result<Types> {
    let sets = [built_in_descriptors()?].into_iter().chain(&options.descriptors);
    Ok(Types::with_dialect(sets, dialect.clone()))
}

/// The decoder of blocks without the state. They may not have shown the chain's prefix yet.
pub(crate) fn records(context: &Context, options: &Options, shape: Shape) -> Result<Records> {
    let dialect = Arc::new(Cosmos::as_far_as_known(context)?);
    Ok(Records::new(built_in_types(&dialect, options)?, dialect.consensus.clone(), shape)?)
}

/// The SDK's numbers and one chain's addresses.
pub(super) struct Cosmos {
    pub(super) account: Bech32,
    validator: Bech32,
    pub(super) consensus: Bech32,
}

impl Cosmos {
    pub(super) fn new(context: &Context) -> Result<Cosmos> {
        if context.account_prefix.is_none() {
            let error = Error::settings("the state has no account that shows its Bech32 prefix");
            return Err(error.with(Remedy::SetPrefix));
        }
        Cosmos::as_far_as_known(context)
    }

    fn as_far_as_known(context: &Context) -> Result<Cosmos> {
        let format = |prefix: Option<String>| match prefix {
            Some(prefix) => Bech32::new(&prefix)
                .ok_or_else(|| failure!(Settings, "`{prefix}` is not a Bech32 prefix")),
            None => Ok(Bech32::unknown()),
        };
        let account = format(context.account_prefix.clone())?;
        let [validator, consensus] = context.validator_prefixes().map(format);
        Ok(Cosmos { account, validator: validator?, consensus: consensus? })
    }
}

impl Dialect for Cosmos {
    fn logical_type(&self, options: FieldOptions<'_>) -> Option<LogicalType> {
        let last_name = |number: u32| options.text(number).and_then(|name| name.rsplit('.').next());
        // Only `customtype` scales. `scalar = "cosmos.Dec"` is on scaled and plain fields alike.
        match (last_name(CUSTOM_TYPE).or(last_name(CAST_TYPE)), options.text(SCALAR)) {
            (Some("Dec" | "LegacyDec"), _) => options.text(CUSTOM_TYPE).and_then(sdk_decimal),
            (Some("Int" | "Uint"), _) | (None, Some("cosmos.Int")) => Some(LogicalType::Scaled(0)),
            (None, Some("cosmos.Dec")) => Some(LogicalType::Decimal),
            (None, Some("rowcast.Share")) => Some(LogicalType::Share),
            (None, Some("rowcast.Json")) | (Some("RawContractMessage"), _) => {
                Some(LogicalType::Json)
            }
            (Some("AccAddress"), _) => Some(LogicalType::Formatted("account")),
            (Some("ValAddress"), _) => Some(LogicalType::Formatted("validator")),
            (Some("ConsAddress"), _) => Some(LogicalType::Formatted("consensus")),
            _ => None,
        }
    }

    fn format(&self, name: &str) -> Option<BytesFormat> {
        let format = match name {
            "account" => self.account.clone(),
            "validator" => self.validator.clone(),
            "consensus" => self.consensus.clone(),
            _ => return None,
        };
        Some(Arc::new(move |address| format.encode(address)))
    }
}

/// Other libraries have a `Dec` of their own, with another scale or none; theirs stays text.
fn sdk_decimal(go_type: &str) -> Option<LogicalType> {
    let is_sdk = go_type == "Dec"
        || go_type.ends_with("LegacyDec")
        || go_type.ends_with("cosmos-sdk/types.Dec");
    is_sdk.then_some(LogicalType::Scaled(18))
}

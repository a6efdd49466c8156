use rowcast_table::{Change, Entry, Outcome, TableDecoder, Updates, Value};
use rowcast_testkit::chain::{PREFIX, account_entry, base_account, bech32};
use rowcast_testkit::proto::Message;

use super::*;
use crate::Remedy;
use crate::context::Context;

const A: [u8; 20] = [0xa1; 20];
const V: [u8; 20] = [0xb2; 20];

fn chain(versions: &[(&str, u64)], warnings: &mut Warnings) -> DecoderSet {
    let context = Context {
        account_prefix: Some(PREFIX.into()),
        validator_prefix: Some("odd".into()),
        module_versions: versions
            .iter()
            .map(|(module, version)| ((*module).to_owned(), *version))
            .collect(),
        ..Context::default()
    };
    let stores_read = ["acc", "bank", "staking"].map(String::from).into();
    let chain =
        ChainState::new(1, crate::chain::Details { stores_read, context, ..Default::default() });
    Modules::new(&chain, &Options::default(), warnings).unwrap().set
}

/// The named columns of the entry's row, or else why it has none.
fn decode(
    set: &DecoderSet,
    store: &str,
    (key, value): (Vec<u8>, Vec<u8>),
    columns: &[&str],
) -> String {
    let mut updates = Updates::new();
    match set.decode(Entry::set(store, &key, &value), &mut updates) {
        Ok(Outcome::Decoded) => {}
        Ok(outcome) => return format!("{outcome:?}"),
        Err(error) => return error.to_string(),
    }
    let (table, Change::Replace(row)) = (&set.schema()[updates[0].table], &updates[0].change)
    else {
        panic!()
    };
    let cell = |name: &&str| match &row[table.column(name).unwrap().index()] {
        Value::Text(text) => text.to_string(),
        Value::Decimal(number) => number.to_string(),
        Value::Json(json) => json.to_string(),
        Value::Bytes(bytes) => format!("the value: {}", *bytes == value),
        other => format!("{other:?}"),
    };
    columns.iter().map(cell).collect::<Vec<_>>().join("|")
}

#[test]
fn any_account_type_that_wraps_a_base_account_has_a_row() {
    let set = chain(&[], &mut Vec::new());
    let base = || base_account(&A, u64::MAX, 4);
    let wrap = |field: u64, inner: Message| Message::new().bytes(field, inner);
    let row = |url: &str, account: Message| {
        decode(
            &set,
            "acc",
            account_entry(&A, url, account),
            &["account_number", "sequence", "_raw"],
        )
    };
    let (understood, kept) = (
        "Uint(18446744073709551615)|Uint(4)|Null",
        "Uint(18446744073709551615)|Uint(4)|the value: true",
    );

    assert_eq!(row("/cosmos.auth.v1beta1.BaseAccount", base()), understood);
    assert_eq!(
        row("/cosmos.vesting.v1beta1.DelayedVestingAccount", wrap(1, wrap(1, base()).number(5, 9))),
        understood
    );
    assert_eq!(row("/cosmos.auth.v1beta1.BaseAccount", base().number(9, 1)), kept);
    assert_eq!(
        row("/cosmos.auth.v1beta1.BaseAccount", base().bytes(2, Message::any("/new.PubKey", "k"))),
        kept
    );
    assert_eq!(row("/ethermint.types.v1.EthAccount", wrap(1, base()).bytes(2, "0xc5d2")), kept);
    assert_eq!(
        row("/some.Profile", wrap(1, Message::any("/cosmos.auth.v1beta1.BaseAccount", base()))),
        kept
    );
    assert_eq!(row("/some.Late", wrap(3, base()).bytes(1, "tag")), kept);

    let ambiguous = wrap(2, base()).bytes(3, base_account(&A, 1, 1));
    for account in [base(), ambiguous, wrap(1, base_account(&V, 1, 1))] {
        assert_eq!(row("/some.Other", account.clone()), "Null|Null|the value: true");
        let module = row("/cosmos.auth.v1beta1.ModuleAccount", account);
        assert!(module.contains("holds no BaseAccount"));
    }
}

#[test]
fn a_balance_is_an_integer_or_a_coin_of_the_keys_denom() {
    let set = chain(&[("bank", 2)], &mut Vec::new());
    let row = |value: &[u8]| {
        decode(
            &set,
            "bank",
            ([&[2, 20][..], &A, b"ibc/AB"].concat(), value.into()),
            &["address", "denom", "amount"],
        )
    };
    let coin = |denom: &str| Message::new().bytes(1, denom).bytes(2, "1000");
    let expected = format!("{}|ibc/AB|1000", bech32(PREFIX, &A));
    assert_eq!([row(b"1000"), row(&coin("ibc/AB").0)], [expected.clone(), expected]);
    assert!(row(&coin("uatom").0).contains("disagree on `denom`"));
    assert!(row(&coin("ibc/AB").number(3, 1).0).contains("fields that its definition lacks"));
    assert!(row(b"").contains("has no `amount`"));
}

#[test]
fn denom_metadata_has_one_shape_whether_or_not_its_key_is_doubled() {
    for (versions, key, base) in [
        (&[("bank", 2)][..], "uatomuatom", "uatom"),
        (&[("bank", 3)], "uatom", "uatom"),
        (&[("bank", 3)], "gogo", "gogo"),
        (&[], "uatomuatom", "uatom"),
        (&[], "gogo", "gogo"),
    ] {
        let entry = ([&[1], key.as_bytes()].concat(), Message::new().bytes(3, base).0);
        assert_eq!(decode(&chain(versions, &mut Vec::new()), "bank", entry, &["base"]), base);
    }
}

#[test]
fn staking_decimals_have_their_true_value() {
    let set = chain(&[("staking", 5)], &mut Vec::new());
    let key = |prefix: u8| [&[prefix, 20][..], &A, &[20], &V].concat();
    let parties =
        || Message::new().bytes(1, bech32(PREFIX, &A)).bytes(2, bech32("odd", &V).to_uppercase());
    let delegation = parties().bytes(3, "1500000000000000001");
    let expected = format!("{}|1.500000000000000001", bech32("odd", &V));
    assert_eq!(
        decode(&set, "staking", (key(0x31), delegation.0), &["validator_address", "shares"]),
        expected
    );

    let entry = Message::new()
        .number(1, 7)
        .bytes(2, Message::new().number(1, 86_400))
        .bytes(3, "10")
        .bytes(4, "500000000000000000");
    let redelegation = parties().bytes(3, bech32("odd", &A)).bytes(4, entry);
    assert_eq!(
        decode(
            &set,
            "staking",
            ([&key(0x34)[..], &[20], &A].concat(), redelegation.0),
            &["entries"]
        ),
        r#"[{"creation_height":"7","completion_time":"1970-01-02T00:00:00Z","initial_balance":"10","shares_dst":"0.5","unbonding_id":"0","unbonding_on_hold_ref_count":"0"}]"#
    );
    let unbonding = parties().bytes(3, Message::new().bytes(3, "10").bytes(4, "9"));
    assert!(
        decode(&set, "staking", (key(0x32), unbonding.0), &["entries"])
            .contains(r#""initial_balance":"10","balance":"9""#)
    );
    assert_eq!(decode(&set, "staking", (key(0x33), Vec::new()), &[]), "Skipped");
    assert_eq!(decode(&set, "staking", (key(0x33), b"a fork's data".into()), &[]), "Unknown");
}

#[test]
fn a_module_of_an_unknown_older_version_is_not_decoded() {
    let mut warnings = Vec::new();
    let set = chain(&[("auth", 0)], &mut warnings);
    let entry = account_entry(&A, "/cosmos.auth.v1beta1.BaseAccount", base_account(&A, 1, 1));
    assert_eq!(decode(&set, "acc", entry, &[]), "Unknown");
    let origin = set.schema().origin(set.schema().find("auth_accounts").unwrap());
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(origin.if_empty.as_ref().unwrap().starts_with(&warning.message));
    assert_eq!(warning.remedies, [Remedy::SetModuleVersion(Some("auth".into()))]);
}

#[test]
fn an_account_of_a_newer_version_must_encode_back_at_every_depth() {
    let set = chain(&[("auth", 99)], &mut Vec::new());
    let base = || base_account(&A, 7, 4);
    let row = |url: &str, account: Message| {
        decode(&set, "acc", account_entry(&A, url, account), &["sequence"])
    };
    let wrap = |inner: Message| Message::new().bytes(1, inner);
    let with_key = |url: &str, key: Message| {
        Message::new().bytes(1, bech32(PREFIX, &A)).bytes(2, Message::any(url, key)).number(4, 4)
    };
    let (plain, key) = ("/cosmos.auth.v1beta1.BaseAccount", || Message::new().bytes(1, [2; 33]));
    for (url, account) in [
        (plain, base()),
        (plain, with_key("/cosmos.crypto.secp256k1.PubKey", key())),
        (plain, with_key("/next.PubKey", key().number(9, 1))),
        ("/ethermint.types.v1.EthAccount", wrap(base()).bytes(2, "0xc5d2")),
    ] {
        assert_eq!(row(url, account), "Uint(4)", "{url}");
    }
    for (url, account) in [
        (plain, base().number(9, 1)),
        (plain, with_key("/cosmos.crypto.secp256k1.PubKey", key().number(9, 1))),
        ("/cosmos.vesting.v1beta1.DelayedVestingAccount", wrap(wrap(base()).number(9, 1))),
        ("/ethermint.types.v1.EthAccount", wrap(base().number(9, 1))),
    ] {
        let reason = row(url, account);
        assert!(
            reason.starts_with("auth_accounts: ") && reason.ends_with("no field 9"),
            "{reason}"
        );
    }
}

#[test]
fn a_newer_version_neither_skips_data_nor_misreads_a_changed_key() {
    let set = chain(&[("bank", 99), ("staking", 99)], &mut Vec::new());
    let outcome = |store: &str, key: &[&[u8]], value: &[u8]| {
        decode(&set, store, (key.concat(), value.into()), &["amount"])
    };
    assert_eq!(outcome("bank", &[&[2, 20], &A, b"uatom"], b"10"), "10");
    assert!(outcome("bank", &[&[2, 20], &A, b"uatom"], b"010").contains("leading zeros"));
    assert!(outcome("bank", &[&[2, 20], &A, b"\x05uatom"], b"10").contains("not readable text"));
    assert!(
        outcome("staking", &[&[0x31], &A, &V], b"").starts_with("staking_delegations: the key")
    );
    assert_eq!(outcome("staking", &[&[0x33, 20], &A, &[20], &V], b""), "Skipped");
    assert_eq!(outcome("staking", &[&[0x22, 20], &A], b"what is now data"), "Unknown");
    assert_eq!(outcome("staking", &[&[0x50], &[0; 8]], b"\x48\x01"), "Unknown");
}

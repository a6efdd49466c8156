"""The ledger is the node's. The sources give the same rows, so one database stands for all."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from driver.ibc import DESTINATION, SOURCE
from driver.node import ACCOUNTS, FEE, events_of


@pytest.fixture(scope="module")
def ledger(run):
    return run.files


@pytest.fixture(scope="module")
def names(story):
    """By address."""
    modules = [account["value"] for account in story.node.query("auth", "module-accounts")["accounts"]]
    found = {story.node.address(name): name for name in ACCOUNTS} | {m["address"]: m["name"] for m in modules}
    if story.node.release.is_wasmd:
        found |= {story.payments.contract: "contract", story.relayer.escrow: "escrow"}
    return found


CONTRACT, ESCROW = (pytest.param(owner, marks=pytest.mark.wasmd) for owner in ["contract", "escrow"])


def of(transaction):
    return f"height = {transaction['height']} and tx_index = {transaction['index']}"


@pytest.mark.parametrize("owner", ["alice", "bob", CONTRACT, ESCROW, "fee_collector", "distribution"])
def test_a_first_balance_and_its_changes_make_each_later_balance(ledger, story, names, owner):
    (address,) = (address for address, name in names.items() if name == owner)

    def balances(height):
        coins = story.node.query("bank", "balances", address, "--height", height)["balances"]
        return Counter({coin["denom"]: int(coin["amount"]) for coin in coins})

    # The genesis has no events, so the first balance is that after block 1.
    first = balances(1)
    for height in story.heights["voting"], int(story.transactions[-1]["height"]), story.heights["end"]:
        within = f"address = '{address}' and height between 2 and {height}"
        changes = ledger.sql(f"select denom, sum(amount) from balance_changes where {within} group by 1")
        total = first.copy()
        total.update({denom: int(amount) for denom, amount in changes})
        assert total == balances(height)
    assert changes


def payments(story):
    """Who pays the fee of each, and what else it moves: (sender, recipient, denom, amount)."""
    rewards = events_of(story.payments.done["rewards"], "withdraw_rewards")[0]["amount"]
    common = {
        "failure": ("alice", []),
        "multi-send": (
            "alice",
            [("alice", to, *coin) for to in ["bob", "second"] for coin in [("awide", 2**70), ("stake", 19)]],
        ),
        "authz": ("alice", [("bob", "second", "stake", 23)]),
        "failed authz": ("alice", []),
        "fee grant": ("bob", [("alice", "second", "stake", 29)]),
        "rewards": ("alice", [("distribution", "alice", "stake", int(rewards.removesuffix("stake")))]),
    }
    contracts = {
        "instantiate": ("alice", [("alice", "contract", "stake", 1000)]),
        "contract": ("alice", [("contract", "bob", "stake", 31), ("contract", "wasm", "stake", 37)]),
        "reverted submessage": ("alice", [("contract", "bob", "stake", 31)]),
    }
    return common | contracts if story.node.release.is_wasmd else common


# Delegating and burning change balances, and are no transfers.
OTHER_CHANGES = {
    "rewards": [("alice", "stake", -1000), ("bonded_tokens_pool", "stake", 1000)],
    "contract": [("wasm", "stake", -37)],
}


def test_each_kind_of_payment_has_its_transfers_and_changes(ledger, story, names):
    for kind, (payer, moved) in payments(story).items():
        place = of(story.payments.done[kind])
        expected = [(payer, "fee_collector", "stake", FEE), *moved]
        transfers = ledger.sql(f"select sender, recipient, denom, amount from transfers where {place}")
        found = [(names[sender], names[recipient], denom, int(n)) for sender, recipient, denom, n in transfers]
        assert sorted(found) == sorted(expected), kind

        net = Counter()
        for sender, recipient, denom, amount in expected:
            net[sender, denom] -= amount
            net[recipient, denom] += amount
        for owner, denom, amount in OTHER_CHANGES.get(kind, []):
            net[owner, denom] += amount
        sums = ledger.sql(f"select address, denom, sum(amount) from balance_changes where {place} group by 1, 2")
        assert {(names[address], denom): int(amount) for address, denom, amount in sums} == dict(net), kind


@pytest.mark.parametrize("owner", [*ACCOUNTS, CONTRACT])
def test_an_address_has_the_transactions_that_the_node_finds_for_it(ledger, story, names, shown, owner):
    (address,) = (address for address, name in names.items() if name == owner)
    join = "transaction_addresses join transactions using (height, tx_index)"
    found = {hash for (hash,) in ledger.sql(f"select hash from {join} where address = '{address}'")}
    searched = set()
    for key in "message.sender", "tx.fee_payer", "transfer.recipient", "execute._contract_address":
        answer = story.node.query("txs", "--query", f"{key}='{address}'", "--limit", 100)
        searched |= {transaction["txhash"] for transaction in answer["txs"]}
    assert searched
    assert searched <= found
    # The node searches only events, and so misses whoever is named in a message alone.
    named = {hash for hash, whole in shown.items() if address in json.dumps(whole)}
    if owner == "bob" and story.node.release.is_wasmd:
        # He is the receiver in the packet's data, which the node shows as Base64.
        named.add(story.relayer.done["timeout"]["hash"])
    assert found == named


@pytest.mark.wasmd
def test_each_packet_has_its_fate(blocks, story):
    alice, bob = story.node.address("alice"), story.node.address("bob")
    sent, received, acknowledged, timed_out = (
        int(story.relayer.done[step]["height"]) for step in ["send", "receive", "acknowledge", "timeout"]
    )
    columns = """direction, sequence, status, sent_height, received_height, acknowledged_height, timed_out_height,
        receiver, denom, amount"""
    # The chain is both ends, so a packet that arrives has a row for each.
    assert blocks.sql(f"select {columns} from ibc_packets order by 1, 2") == [
        ("in", "1", "received", None, received, received, None, bob, "awide", str(2**70)),
        ("in", "2", "failed", None, received, received, None, "nobody", "stake", "43"),
        ("out", "1", "acknowledged", sent, None, acknowledged, None, bob, "awide", str(2**70)),
        ("out", "2", "failed", sent, None, acknowledged, None, "nobody", "stake", "43"),
        ("out", "3", "timed_out", sent, None, None, timed_out, bob, "stake", "47"),
        ("out", "4", "sent", sent, None, None, None, bob, "stake", "53"),
    ]
    routes = blocks.sql("select distinct source_channel, destination_channel, sender from ibc_packets")
    assert routes == [(SOURCE, DESTINATION, alice)]


@pytest.fixture(params=["files", "rpc"])
def copy(request, run, sqlite):
    """It stands still, while the follower goes on."""
    original = getattr(run, request.param)
    with closing(sqlite3.connect(original.target)) as source, closing(sqlite3.connect(sqlite.target)) as target:
        source.backup(target)
    return sqlite


def test_verify_reconciles_the_whole_run(copy, story):
    report = json.loads(copy.run("verify", story.node.home, "--format", "json"))["ledger"]
    ((first, last),) = report["reconciled"]
    assert first == 2
    assert last >= story.heights["end"]
    assert (report["adds_up"], report["mismatches"]) == (True, [])
    assert copy.sql(f"select count(*) from balance_changes where height between 2 and {last}") == [(report["changes"],)]


@pytest.mark.once
def test_verify_finds_the_block_of_a_change_that_is_off_by_one(copy, story):
    second, paid = story.node.address("second"), story.payments.done["authz"]
    with closing(sqlite3.connect(copy.target)) as connection, connection:
        connection.execute(f"update balance_changes set amount = '24' where {of(paid)} and address = ?", [second])
    refused = copy.attempt("verify", story.node.home, "--format", "json")
    assert refused.returncode == 1
    (found,) = json.loads(refused.stdout)["ledger"]["mismatches"]
    assert (found["address"], found["denom"], found["unexplained"]) == (second, "stake", "-1")
    assert found["opening_height"] + 1 == found["closing_height"] == int(paid["height"])

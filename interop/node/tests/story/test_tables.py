"""The tables agree with the node's own answers."""

import json
import re
from functools import cache

import pytest

from answers import QUERIES, WASMD_ONLY, Answers, microseconds, number, subjects
from driver.processes import attempt, in_parallel, tool
from driver.rowcast import binary


@pytest.fixture(scope="module")
def answers(run):
    return cache(lambda height: Answers(run.story, height))


@pytest.mark.parametrize("subject", [pytest.param(s, marks=[pytest.mark.wasmd] * (s in WASMD_ONLY)) for s in QUERIES])
def test_past_heights_have_the_nodes_answers(database, story, answers, subject):
    expected = in_parallel(lambda height: sorted(getattr(answers(height), subject)()), story.heights.values())
    assert len(set(map(str, expected.values()))) > 1, "the story must change this"
    assert {height: sorted(database.sql(QUERIES[subject], at=height)) for height in expected} == expected


def test_the_current_tables_have_the_last_change(database, story, answers):
    # Unlike balances, these do not change with every block.
    for subject in subjects(story.node) - {"balances", "supply", "holdings"}:
        assert sorted(database.sql(QUERIES[subject])) == sorted(getattr(answers(story.heights["end"]), subject)())


def test_the_block_before_a_change_does_not_have_it(database, story, answers):
    before = story.heights["voting"] - 1
    assert sorted(database.sql(QUERIES["balances"], at=before)) == answers(before).balances()
    assert database.sql(QUERIES["votes"], at=before) == []


def test_postgres_answers_for_a_height_without_rowcast(run, story, answers, postgres):
    height = story.heights["voting"]
    for subject in "balances", "holdings":
        rows = postgres.query(run.plugin, f"{QUERIES[subject]}_at({height})")
        assert sorted(tuple(number(str(value)) for value in row) for row in rows) == sorted(
            getattr(answers(height), subject)()
        )


def assert_votes_outlive_the_tally(database, story):
    assert database.sql(QUERIES["votes"]) == []
    votes = database.sql("select voter, _from, _to from gov_votes_history")
    tally = votes[0][2]
    assert sorted(votes) == sorted((story.node.address(v), story.heights["voting"], tally) for v in ["first", "alice"])
    for height, count in [(tally - 1, 2), (tally, 0)]:
        assert len(story.node.query("gov", "votes", 1, "--height", height).get("votes", [])) == count


def test_votes_outlive_the_tally(database, story):
    assert_votes_outlive_the_tally(database, story)


@pytest.mark.once
def test_only_governance_keeps_history_by_default(story, sqlite):
    sqlite.run("index", story.node.home, "--from", 1, "--height", story.heights["end"])
    assert_votes_outlive_the_tally(sqlite, story)
    assert set(sqlite.status()["history"]["tables"]) == {"gov_proposals", "gov_deposits", "gov_votes"}
    refused = sqlite.attempt("sql", "--at", story.heights["voting"], QUERIES["balances"])
    assert refused.returncode == 1
    assert "bank_balances" in refused.stderr


def test_blocks_have_the_nodes_headers(blocks, story):
    end = story.heights["end"]
    headers = story.node.blocks(end)
    expected = [(int(b["height"]), microseconds(b["time"]), b["app_hash"].lower(), b["hash"].lower()) for b in headers]
    assert blocks.sql(f"select height, time, app_hash, hash from blocks where height <= {end} order by 1") == expected
    counts = [(int(b["height"]), int(b["tx_count"])) for b in headers if b["tx_count"] != "0"]
    assert blocks.sql("select height, tx_count from blocks where tx_count > 0 order by 1") == counts


def test_blocks_name_their_proposer(blocks, story):
    ((proposer,),) = blocks.sql("select proposer_address from blocks where height = 2")
    assert proposer == story.node.cli("comet", "show-address").strip()


def test_every_entry_is_decoded(database):
    assert database.sql("select store, key, reason from raw_entries") == []


def test_a_fresh_index_is_verified_and_leaves_nothing_undecoded(story, sqlite):
    end = story.heights["end"]
    status = sqlite.index_cleanly(story.node.home, "--height", end, "--historical-info")
    assert (status["verified"], status["app_hash"]) == (True, story.node.blocks(end)[-1]["app_hash"].lower())
    assert {table for table, rows in sqlite.state().items() if any(row.get("_raw") for row in rows)} == set()


def plain_parameter(value):
    """The node writes a duration as Go does, and rowcast in seconds."""
    if isinstance(value, dict | list):
        return value
    value = str(value)
    if duration := re.fullmatch(r"(?:(\d+)h)?(?:(\d+)m)?(\d+)s", value):
        hours, minutes, seconds = map(int, duration.groups(0))
        return str(3600 * hours + 60 * minutes + seconds)
    return number(value)


@pytest.mark.parametrize("module", ["auth", "distribution", "gov", "mint", "slashing", "staking"])
def test_each_parameter_has_a_column_with_the_nodes_value(run, module):
    expected = {name: plain_parameter(value) for name, value in run.node.query(module, "params")["params"].items()}
    (row,) = run.files.sql(f"select {', '.join(expected)} from {module}_params")
    assert dict(zip(expected, map(plain_parameter, row), strict=True)) == expected


@pytest.mark.new_keys
def test_a_rotation_changes_the_validators_key(database, story):
    query = "select consensus_pubkey from staking_validators where description ->> 'moniker' = 'third'"
    ((before,),) = database.sql(query, at=story.heights["rotating"])
    assert before == story.node.public_key("alice") | {"@type": "/cosmos.crypto.secp256k1eth.PubKey"}
    key = story.node.public_key("quantum")
    assert database.sql(query) == [(key,)]
    assert database.sql(f"select pub_key from auth_accounts where address = '{story.node.address('quantum')}'") == [
        (key,)
    ]


def plain_events(events):
    return [(e["type"], [{"key": a["key"], "value": a["value"]} for a in e["attributes"]]) for e in events]


def plain_message(message):
    """With decimals as rowcast writes them. It has no definitions of its own for a channel's handshake."""
    if message["@type"].startswith("/ibc.core.channel.v1.MsgChannelOpen"):
        return None
    text = json.dumps(message)
    return json.loads(re.sub(r'(?<=")\d+\.\d{18}(?=")', lambda found: number(found[0]), text))


def test_transactions_messages_and_events_are_the_nodes(run, story, shown):
    transactions, messages, events = [], [], []
    for sent in story.transactions:
        tx = shown[sent["hash"]]
        place, body, fee = (int(tx["height"]), sent["index"]), tx["tx"]["body"], tx["tx"]["auth_info"]["fee"]
        result = tx["code"], tx["codespace"], tx["raw_log"], int(tx["gas_wanted"]), int(tx["gas_used"])
        transactions.append((*place, tx["txhash"], *result, body["memo"], fee))
        messages += [(*place, index, m["@type"], plain_message(m)) for index, m in enumerate(body["messages"])]
        events += [(*place, *event) for event in plain_events(tx["events"])]

    columns = "height, tx_index, hash, code, codespace, log, gas_wanted, gas_used, memo, fee"
    assert run.plugin.sql(f"select {columns} from transactions order by 1, 2") == transactions
    columns = "height, tx_index, message_index, type, case when _raw is null then message end as message"
    assert run.plugin.sql(f"select {columns} from messages order by 1, 2, 3") == messages
    columns = "height, tx_index, type, attributes"
    assert run.plugin.sql(f"select {columns} from events where tx_index >= 0 order by 1, event_index") == events


def test_events_outside_transactions_are_the_nodes(run, story):
    ((tally,),) = run.plugin.sql("select distinct _to from gov_votes_history")
    expected = plain_events(story.node.rpc(f"block_results?height={tally}")["finalize_block_events"])
    assert "active_proposal" in dict(expected)
    query = f"select type, attributes from events where height = {tally} and tx_index is null order by event_index"
    assert run.plugin.sql(query) == expected


@pytest.mark.once
def test_diff_has_the_balances_that_differ_between_two_heights(story, answers):
    heights = story.heights["voting"], story.heights["end"]
    a, b = ({(owner, denom): {"amount": n} for owner, denom, n in answers(height).balances()} for height in heights)
    done = attempt(binary(), "diff", *(f"{story.node.home}@{height}" for height in heights), "--format", "json")
    rows = [row for row in json.loads(done.stdout)["rows"] if row["table"] == "bank_balances"]
    assert {(row["key"]["address"], row["key"]["denom"]): (row["a"], row["b"]) for row in rows} == {
        key: (a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)
    }


def test_verify_agrees_beside_the_running_node(database, story):
    database.run("verify", story.node.home)


# The minter begins with the same field as this answer, which rowcast has no definition for.
INFLATION = """
format = 1
store = "mint"

[[entry]]
table = "inflation"
key = "0x00"
value = "cosmos.mint.v1beta1.QueryInflationResponse"
"""


@pytest.mark.once
@pytest.mark.parametrize("origin", ["binary", "grpc"])
def test_definitions_come_from_the_node(story, sqlite, tmp_path, origin):
    layout, height = tmp_path / "mint.toml", story.heights["end"]
    layout.write_text(INFLATION)
    index = ["index", story.node.home, "--height", height, "--layout", layout]
    refused = sqlite.attempt(*index)
    assert refused.returncode == 1
    assert "QueryInflationResponse" in refused.stderr

    sqlite.run(*index, "--proto", tool("wasmd") if origin == "binary" else f"grpc://127.0.0.1:{story.node.grpc_port}")
    expected = story.node.query("mint", "inflation", "--height", height)["inflation"]
    assert sqlite.sql("select inflation from inflation") == [(number(expected),)]

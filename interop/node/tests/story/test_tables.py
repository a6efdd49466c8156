"""The tables agree with the node's own answers."""

import base64
import json
import re
from functools import cache

import pytest

from driver.processes import attempt, tool
from driver.rowcast import binary


@pytest.fixture(scope="module")
def answers(run):
    return cache(lambda height: Answers(run.story, height))


def number(text):
    """A decimal as rowcast writes it."""
    return text.rstrip("0").removesuffix(".") if "." in text else text


def microseconds(time):
    whole, _, fraction = time.removesuffix("Z").partition(".")
    return f"{whole}.{fraction:0<6.6}Z"


def bech32_hex(address):
    bits = "".join(f"{'qpzry9x8gf2tvdw0s3jn54khce6mua7l'.index(digit):05b}" for digit in address[len("wasm1") : -6])
    return bytes(int(bits[at : at + 8], 2) for at in range(0, len(bits) - 7, 8)).hex()


class Answers:
    """What the node says at one height, as the rows of `QUERIES`."""

    def __init__(self, story, height):
        self.story = story
        self.ask = cache(lambda *question: story.node.query(*question, "--height", height))
        self.balances = cache(lambda: story.node.balances(height))

    def listed(self, member, *question):
        answer = self.ask(*question)
        assert not answer.get("pagination", {}).get("next_key")
        return answer.get(member) or []

    def of_validators(self, member, question):
        return [
            found for operator, *_ in self.validators() for found in self.listed(member, "staking", question, operator)
        ]

    def supply(self):
        return [(coin["denom"], coin["amount"]) for coin in self.listed("supply", "bank", "total-supply")]

    def accounts(self):
        accounts = [account["value"] for account in self.listed("accounts", "auth", "accounts")]
        return [
            (a["address"], str(a.get("account_number", 0)), str(a.get("sequence", 0)), a.get("name")) for a in accounts
        ]

    def validators(self):
        return [
            (
                v["operator_address"],
                v["description"]["moniker"],
                v["status"],
                v.get("jailed", False),
                v["tokens"],
                number(v["delegator_shares"]),
                microseconds(v["unbonding_time"]),
            )
            for v in self.listed("validators", "staking", "validators")
        ]

    def delegations(self):
        found = [d["delegation"] | d["balance"] for d in self.of_validators("delegation_responses", "delegations-to")]
        return [(d["delegator_address"], d["validator_address"], number(d["shares"]), d["amount"]) for d in found]

    def unbondings(self):
        return [
            (u["delegator_address"], u["validator_address"], list(map(whole_entry, u["entries"])))
            for u in self.of_validators("unbonding_responses", "unbonding-delegations-from")
        ]

    def redelegations(self):
        if len(self.validators()) < 2:
            return []
        parties = (self.story.node.address("alice"), *self.story.validators)
        found = self.listed("redelegation_responses", "staking", "redelegation", *parties)
        return [(*parties, [whole_entry(e["redelegation_entry"]) for e in r["entries"]]) for r in found]

    def proposals(self):
        return [
            (
                p["id"],
                p["status"],
                p["title"],
                p["proposer"],
                p["total_deposit"],
                p["final_tally_result"],
                microseconds(p["voting_end_time"]),
            )
            for p in self.listed("proposals", "gov", "proposals")
        ]

    def deposits(self):
        return [(d["proposal_id"], d["depositor"], d["amount"]) for d in self.listed("deposits", "gov", "deposits", 1)]

    def votes(self):
        return [
            (v["proposal_id"], v["voter"], [o | {"weight": number(o["weight"])} for o in v["options"]])
            for v in self.listed("votes", "gov", "votes", 1)
        ]

    def grants(self):
        granters = map(self.story.node.address, ["alice", "bob"])
        grants = [g for granter in granters for g in self.listed("grants", "authz", "grants-by-granter", granter)]
        return [(g["granter"], g["grantee"], g["authorization"]["value"]["msg"]) for g in grants]

    def contracts(self):
        codes = [code["code_id"] for code in self.listed("code_infos", "wasm", "list-code")]
        return [(c, code) for code in codes for c in self.listed("contracts", "wasm", "list-contract-by-code", code)]

    def contract_state(self):
        return [
            (contract, model["key"].lower(), json.loads(base64.b64decode(model["value"])))
            for contract, _ in self.contracts()
            for model in self.listed("models", "wasm", "contract-state", "all", contract)
        ]

    def cw20_balances(self):
        def smart(contract, **question):
            return self.ask("wasm", "contract-state", "smart", contract, json.dumps(question))["data"]

        return [
            (contract, holder, smart(contract, balance={"address": holder})["balance"])
            for contract, code in self.contracts()
            if code == "1"
            for holder in smart(contract, all_accounts={})["accounts"]
        ]

    def holdings(self):
        parts = [(address, denom, 0, amount) for address, denom, amount in self.balances()]
        parts += [(address, "stake", 1, tokens) for address, _, _, tokens in self.delegations()]
        parts += [(address, "stake", 2, e["balance"]) for address, _, entries in self.unbondings() for e in entries]
        totals = {}
        for address, denom, column, amount in parts:
            totals.setdefault((address, denom), [0, 0, 0])[column] += int(amount)
        kinds = {address: "module" if name else "user" for address, *_, name in self.accounts()}
        kinds |= {address: "contract" for address, _ in self.contracts()} | {self.story.relayer.escrow: "ibc_escrow"}
        return [(a, bech32_hex(a), kinds[a], denom, *map(str, sums)) for (a, denom), sums in totals.items()]


def whole_entry(entry):
    """The node leaves out zeros."""
    shares = {"shares_dst": number(entry["shares_dst"])} if "shares_dst" in entry else {}
    return {"unbonding_on_hold_ref_count": "0"} | entry | shares


QUERIES = {
    "balances": "select address, denom, amount from bank_balances",
    "supply": "select denom, amount from bank_supply",
    "accounts": "select address, account_number, sequence, name from auth_accounts",
    "validators": """select operator_address, description ->> 'moniker' as moniker, status, jailed, tokens,
        delegator_shares, unbonding_time from staking_validators""",
    "delegations": "select delegator_address, validator_address, shares, tokens from staking_delegation_tokens",
    "unbondings": "select delegator_address, validator_address, entries from staking_unbonding_delegations",
    "redelegations": """select delegator_address, validator_src_address, validator_dst_address, entries
        from staking_redelegations""",
    "proposals": """select id, status, title, proposer, total_deposit, final_tally_result, voting_end_time
        from gov_proposals""",
    "deposits": "select proposal_id, depositor, amount from gov_deposits",
    "votes": "select proposal_id, voter, options from gov_votes",
    "grants": "select granter, grantee, msg_type_url from authz_grants",
    "contracts": "select address, code_id from wasm_contracts",
    "contract_state": "select contract, key, value from wasm_contract_state",
    "cw20_balances": "select contract, address, amount from cw20_balances",
    "holdings": "select address, address_hex, kind, denom, liquid, staked, unbonding from holdings",
}


@pytest.mark.parametrize("subject", QUERIES)
def test_past_heights_have_the_nodes_answers(database, story, answers, subject):
    expected = {height: sorted(getattr(answers(height), subject)()) for height in story.heights.values()}
    assert len(set(map(str, expected.values()))) > 1, "the story must change this"
    assert {height: sorted(database.sql(QUERIES[subject], at=height)) for height in expected} == expected


def test_the_current_tables_have_the_last_change(database, story, answers):
    # Unlike balances, these do not change with every block.
    for subject in QUERIES.keys() - {"balances", "supply", "holdings"}:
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

"""What a node answers to queries, in the shape of rowcast's rows."""

import base64
import json
from functools import cache

from driver.payments import SEND


def number(text):
    """A decimal as rowcast writes it."""
    return text.rstrip("0").removesuffix(".") if "." in text else text


def microseconds(time):
    whole, _, fraction = time.removesuffix("Z").partition(".")
    return f"{whole}.{fraction:0<6.6}Z"


def bech32_hex(address):
    bits = "".join(
        f"{'qpzry9x8gf2tvdw0s3jn54khce6mua7l'.index(digit):05b}" for digit in address.rpartition("1")[2][:-6]
    )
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
        accounts = map(flat, self.listed("accounts", "auth", "accounts"))
        return [
            (a["address"], str(a.get("account_number", 0)), str(a.get("sequence", 0)), a.get("name")) for a in accounts
        ]

    def vesting(self):
        accounts = map(flat, self.listed("accounts", "auth", "accounts"))
        return [
            (a["address"], amount(a["original_vesting"]), amount(a.get("delegated_vesting")), str(a.get("end_time", 0)))
            for a in accounts
            if "original_vesting" in a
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

    def signing_infos(self):
        infos = self.listed("info", "slashing", "signing-infos")
        return [(i["address"], int(i.get("start_height", 0)), microseconds(i["jailed_until"])) for i in infos]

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
        return [
            (
                g["granter"],
                g["grantee"],
                granted(g["authorization"]),
                g.get("expiration") and microseconds(g["expiration"]),
            )
            for g in grants
        ]

    def allowances(self):
        found = self.listed("allowances", "feegrant", "grants-by-granter", self.story.node.address("bob"))
        return [(a["granter"], a["grantee"], amount(a["allowance"]["value"].get("spend_limit"))) for a in found]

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
        if self.story.node.release.is_wasmd:
            kinds |= {address: "contract" for address, _ in self.contracts()}
            kinds[self.story.relayer.escrow] = "ibc_escrow"
        return [(a, bech32_hex(a), kinds[a], denom, *map(str, sums)) for (a, denom), sums in totals.items()]


def amount(coins):
    """That of the first, if there is one."""
    return coins[0]["amount"] if coins else None


def flat(account):
    """With the members of the accounts that it wraps."""
    vesting = account["value"].get("base_vesting_account", {})
    return account["value"] | vesting | vesting.get("base_account", {})


def granted(authorization):
    """The type of the messages that it allows."""
    value = authorization["value"]
    return value.get("msg") or ("/cosmos.staking.v1beta1.MsgDelegate" if "authorization_type" in value else SEND)


def whole_entry(entry):
    """The node leaves out zeros."""
    shares = {"shares_dst": number(entry["shares_dst"])} if "shares_dst" in entry else {}
    return {"unbonding_on_hold_ref_count": "0"} | entry | shares


QUERIES = {
    "balances": "select address, denom, amount from bank_balances",
    "supply": "select denom, amount from bank_supply",
    "accounts": "select address, account_number, sequence, name from auth_accounts",
    "vesting": """select address,
        _account -> 'base_vesting_account' -> 'original_vesting' -> 0 ->> 'amount' as original,
        _account -> 'base_vesting_account' -> 'delegated_vesting' -> 0 ->> 'amount' as delegated,
        _account -> 'base_vesting_account' ->> 'end_time' as end_time
        from auth_accounts where type like '/cosmos.vesting.%'""",
    "validators": """select operator_address, description ->> 'moniker' as moniker, status, jailed, tokens,
        delegator_shares, unbonding_time from staking_validators""",
    "delegations": "select delegator_address, validator_address, shares, tokens from staking_delegation_tokens",
    "signing_infos": "select address, start_height, jailed_until from slashing_signing_infos",
    "unbondings": "select delegator_address, validator_address, entries from staking_unbonding_delegations",
    "redelegations": """select delegator_address, validator_src_address, validator_dst_address, entries
        from staking_redelegations""",
    "proposals": """select id, status, title, proposer, total_deposit, final_tally_result, voting_end_time
        from gov_proposals""",
    "deposits": "select proposal_id, depositor, amount from gov_deposits",
    "votes": "select proposal_id, voter, options from gov_votes",
    "grants": "select granter, grantee, msg_type_url, expiration from authz_grants",
    "allowances": """select granter, grantee, allowance -> 'spend_limit' -> 0 ->> 'amount' as spend_limit
        from feegrant_allowances""",
    "contracts": "select address, code_id from wasm_contracts",
    "contract_state": "select contract, key, value from wasm_contract_state",
    "cw20_balances": "select contract, address, amount from cw20_balances",
    "holdings": "select address, address_hex, kind, denom, liquid, staked, unbonding from holdings",
}
WASMD_ONLY = {"contracts", "contract_state", "cw20_balances"}


def subjects(node):
    return QUERIES.keys() - (set() if node.release.is_wasmd else WASMD_ONLY)

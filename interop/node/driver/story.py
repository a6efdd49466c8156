"""What happens on the chain whose tables are compared with the node's answers."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from driver import accounts
from driver.ibc import Relayer
from driver.node import Node, coin, events_of
from driver.payments import INSUFFICIENT_FUNDS, Payments
from driver.processes import eventually, tool

VOTE = "/cosmos.gov.v1.MsgVote"
ROTATE = "/cosmos.staking.v1beta1.MsgRotateConsPubKey"


@dataclass
class Story:
    node: Node
    # Called after each transaction, with the number of those so far.
    interrupt: Callable[[int], None]
    transactions: list[Any] = field(default_factory=list)
    # The heights worth comparing, by what had just happened.
    heights: dict[str, int] = field(default_factory=dict)
    # The first validator, which signs, and the second, which has no node.
    validators: list[str] = field(default_factory=list)
    # A cw20 token, and another that is migrated to a contract which deletes its state.
    contracts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.payments = Payments(self.node, self.record)
        self.relayer = Relayer(self.node, self.record)

    def play(self) -> None:
        self.heights["genesis"] = self.node.wait_for(1)
        self.send()
        eventually(self.send_two_in_one_block, "two transactions to share a block")
        self.stake()
        self.open_accounts()
        release = self.node.release
        if release.has_new_keys:
            self.rotate_key()
        if release.is_wasmd:
            self.issue_tokens()
        self.vote()
        if release.is_wasmd:
            self.change_contracts()
        self.change_everything()
        if release.is_wasmd:
            self.relayer.relay()
        self.payments.play(self.validators[0])
        if release.is_wasmd:
            self.payments.pay_by_contract()
            self.relayer.time_out()
        self.heights["end"] = self.node.height()

    def record(self, transaction: Any) -> Any:
        self.transactions.append(transaction)
        self.interrupt(len(self.transactions))
        return transaction

    def do(self, sender: str, *arguments: object, code: int = 0) -> Any:
        return self.record(self.node.transact(sender, *arguments, code=code))

    def sign(self, sender: str, *messages: object) -> Any:
        return self.record(*self.node.broadcast(self.node.sign(sender, *messages)))

    def send(self) -> None:
        bob = self.node.address("bob")
        self.do("alice", "bank", "send", "alice", bob, "98765432109876543210987awide,5stake", "--note", "für Bob")
        self.do("alice", "bank", "send", "alice", bob, f"{10**15}stake", code=INSUFFICIENT_FUNDS)

    def send_two_in_one_block(self) -> bool:
        signed = []
        for sender in "alice", "bob":
            parties = {"from_address": self.node.address(sender), "to_address": self.node.address("second")}
            send = {"@type": "/cosmos.bank.v1beta1.MsgSend", "amount": [{"denom": "stake", "amount": "3"}]}
            signed.append(self.node.sign(sender, send | parties))
        one, other = map(self.record, self.node.broadcast(*signed))
        return bool(one["height"] == other["height"])

    def stake(self) -> None:
        path = self.node.home.parent / "validator.json"
        key = {"@type": "/cosmos.crypto.ed25519.PubKey", "key": base64.b64encode(bytes(range(32))).decode()}
        rates = {"commission-rate": "0.07", "commission-max-rate": "0.2", "commission-max-change-rate": "0.01"}
        validator = {"pubkey": key, "amount": "7000001stake", "moniker": "second", "min-self-delegation": "1"}
        path.write_text(json.dumps(validator | rates))
        self.do("second", "staking", "create-validator", path)
        listed = self.node.query("staking", "validators")["validators"]
        self.validators = [v["operator_address"] for v in sorted(listed, key=lambda v: v["description"]["moniker"])]
        first, second = self.validators
        self.do("alice", "staking", "delegate", first, "900000007stake")
        self.do("alice", "staking", "unbond", first, "1000003stake")
        self.do("alice", "staking", "redelegate", first, second, "2000003stake")

    def open_accounts(self) -> None:
        self.sign("bob", *accounts.vesting(self.node, "bob"))
        self.do("continuous", "staking", "delegate", self.validators[0], "600000stake")
        self.sign("bob", *accounts.grants(self.node, "bob", "second", self.validators[0]))

    def rotate_key(self) -> None:
        """An account with an ML-DSA key makes a validator with a secp256k1eth key, and rotates that to ML-DSA."""
        self.do("alice", "bank", "send", "alice", self.node.address("quantum"), "90000000stake")
        operator = json.loads(self.node.cli("keys", "show", "quantum", "--bech", "val"))["address"]
        create = {
            "@type": "/cosmos.staking.v1beta1.MsgCreateValidator",
            "description": {"moniker": "third"},
            "commission": {"rate": "0.1", "max_rate": "0.2", "max_change_rate": "0.01"},
            "min_self_delegation": "1",
            "validator_address": operator,
            "pubkey": self.node.public_key("alice") | {"@type": "/cosmos.crypto.secp256k1eth.PubKey"},
            "value": coin(5000003),
        }
        rotate = {"@type": ROTATE, "validator_address": operator, "new_pubkey": self.node.public_key("quantum")}
        # In one transaction, since a validator without a node is soon jailed, and can then not rotate.
        self.heights["rotating"] = int(self.sign("quantum", create, rotate)["height"])

    def issue_tokens(self) -> None:
        alice = self.node.address("alice")
        self.do("alice", "wasm", "store", tool("cw20_base.wasm"))
        for symbol in ["KEPT", "GONE"]:
            balances = [{"address": alice, "amount": str(2**100)}]
            token = {"name": f"Token {symbol}", "symbol": symbol, "decimals": 6, "initial_balances": balances}
            options = ["--label", symbol, "--admin", alice, "--amount", "11stake"]
            done = self.do("alice", "wasm", "instantiate", 1, json.dumps(token), *options)
            self.contracts.append(events_of(done, "instantiate")[0]["_contract_address"])
        self.transfer_tokens("alice", "bob", 2**70)

    def transfer_tokens(self, sender: str, recipient: str, amount: int) -> None:
        transfer = {"transfer": {"recipient": self.node.address(recipient), "amount": str(amount)}}
        self.do(sender, "wasm", "execute", self.contracts[0], json.dumps(transfer))

    def vote(self) -> None:
        first, alice = self.node.address("first"), self.node.address("alice")
        path = self.node.home.parent / "proposal.json"
        path.write_text(
            json.dumps({"title": "Tables", "summary": "Yes?", "metadata": "none", "deposit": "4000000stake"})
        )
        self.do("bob", "gov", "submit-proposal", path)
        self.do("alice", "authz", "grant", first, "generic", "--msg-type", VOTE)
        # The votes go with the deposit that opens the voting period, so that they cannot miss it.
        rest = [{"denom": "stake", "amount": "6000000"}]
        deposit = {"@type": "/cosmos.gov.v1.MsgDeposit", "proposal_id": "1", "depositor": first, "amount": rest}
        yes = {"@type": VOTE, "proposal_id": "1", "voter": first, "option": "VOTE_OPTION_YES"}
        no = {"@type": VOTE, "proposal_id": "1", "voter": alice, "option": "VOTE_OPTION_NO"}
        granted = {"@type": "/cosmos.authz.v1beta1.MsgExec", "grantee": first, "msgs": [no]}
        self.heights["voting"] = int(self.sign("first", deposit, yes, granted)["height"])

    def change_contracts(self) -> None:
        bob = self.node.address("bob")
        self.transfer_tokens("bob", "second", 12345)
        self.do("alice", "wasm", "store", tool("burner.wasm"))
        self.do("alice", "wasm", "migrate", self.contracts[1], 2, json.dumps({"payout": bob, "delete": 100}))

    def change_everything(self) -> None:
        first, second = self.validators
        alice, bob = self.node.address("alice"), self.node.address("bob")

        def only_one_is_left() -> bool:
            return sum(not v.get("jailed") for v in self.node.query("staking", "validators")["validators"]) == 1

        self.do("alice", "authz", "revoke", self.node.address("first"), VOTE)
        eventually(only_one_is_left, "the slashing")
        self.do("bob", "staking", "delegate", second, "3000001stake")
        self.do("alice", "staking", "unbond", first, "17stake")
        wide = self.node.query("bank", "balance", bob, "awide")["balance"]["amount"]
        self.do("bob", "bank", "send", "bob", alice, f"{wide}awide")
        passed = "PROPOSAL_STATUS_PASSED"
        eventually(lambda: self.node.query("gov", "proposal", 1)["proposal"]["status"] == passed, "the tally")

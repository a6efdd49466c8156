"""The ways of moving coins that a ledger can get wrong."""

import json
from collections.abc import Callable
from typing import Any

from driver.node import Node, coin, events_of
from driver.processes import tool

INSUFFICIENT_FUNDS = 5
SEND = "/cosmos.bank.v1beta1.MsgSend"


class Payments:
    def __init__(self, node: Node, record: Callable[[Any], Any]) -> None:
        self.node = node
        self.record = record
        # The transactions, by what they show.
        self.done: dict[str, Any] = {}
        # It sends whatever messages its owner gives it.
        self.contract = ""

    def play(self, validator: str) -> None:
        alice, bob, second = map(self.node.address, ["alice", "bob", "second"])
        # The first message works, and is undone by the second.
        messages = send(alice, bob, coin(13)), send(alice, bob, coin(10**15))
        self.sign("failure", "alice", *messages, code=INSUFFICIENT_FUNDS)
        self.do("multi-send", "alice", "bank", "multi-send", "alice", bob, second, f"{2**70}awide,19stake")
        self.act_for_another()
        self.do("rewards", "alice", "staking", "delegate", validator, "1000stake")

    def do(self, name: str, sender: str, *arguments: object) -> None:
        self.done[name] = self.record(self.node.transact(sender, *arguments))

    def sign(self, name: str, sender: str, *messages: object, code: int = 0) -> None:
        self.done[name] = self.record(*self.node.broadcast(self.node.sign(sender, *messages), code=code))

    def act_for_another(self) -> None:
        alice, bob, second = map(self.node.address, ["alice", "bob", "second"])
        parties = {"granter": bob, "grantee": alice}
        grant = {"authorization": {"@type": "/cosmos.authz.v1beta1.GenericAuthorization", "msg": SEND}}
        allowance = {"@type": "/cosmos.feegrant.v1beta1.BasicAllowance"}
        self.sign(
            "grants",
            "bob",
            {"@type": "/cosmos.authz.v1beta1.MsgGrant", "grant": grant} | parties,
            {"@type": "/cosmos.feegrant.v1beta1.MsgGrantAllowance", "allowance": allowance} | parties,
        )
        execute = {"@type": "/cosmos.authz.v1beta1.MsgExec", "grantee": alice}
        self.sign("authz", "alice", execute | {"msgs": [send(bob, second, coin(23))]})
        # No event names bob or second, as the message fails.
        too_much = execute | {"msgs": [send(bob, second, coin(10**15))]}
        self.sign("failed authz", "alice", too_much, code=INSUFFICIENT_FUNDS)
        self.do("fee grant", "alice", "bank", "send", "alice", second, "29stake", "--fee-granter", bob)

    def pay_by_contract(self) -> None:
        bob, second = self.node.address("bob"), self.node.address("second")
        self.do("store", "alice", "wasm", "store", tool("reflect_1_5.wasm"))
        code = events_of(self.done["store"], "store_code")[0]["code_id"]
        options = ["--label", "reflect", "--no-admin", "--amount", "1000stake"]
        self.do("instantiate", "alice", "wasm", "instantiate", code, "{}", *options)
        self.contract = events_of(self.done["instantiate"], "instantiate")[0]["_contract_address"]

        def execute(name: str, **message: object) -> None:
            self.do(name, "alice", "wasm", "execute", self.contract, json.dumps(message))

        pay_bob = {"bank": {"send": {"to_address": bob, "amount": [coin(31)]}}}
        execute("contract", reflect_msg={"msgs": [pay_bob, {"bank": {"burn": {"amount": [coin(37)]}}}]})

        # The bank takes the stake, and only then finds that the contract lacks the other coin.
        overdraw = {"bank": {"send": {"to_address": second, "amount": [coin(41), coin(1, "zero")]}}}
        submessages = [{"id": 1, "msg": overdraw, "reply_on": "always"}, {"id": 2, "msg": pay_bob, "reply_on": "never"}]
        execute("reverted submessage", reflect_sub_msg={"msgs": submessages})


def send(sender: str, recipient: str, amount: dict[str, str]) -> dict[str, object]:
    return {"@type": SEND, "from_address": sender, "to_address": recipient, "amount": [amount]}

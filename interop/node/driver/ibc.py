"""Relays transfers from the chain to itself, over IBC's localhost client."""

import base64
import time
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any

from driver.node import Node, coin, events_of
from driver.processes import eventually

SOURCE, DESTINATION = "channel-0", "channel-1"
# The client reads the chain's own store, and wants this in the place of a proof.
PROOF = "AQ=="
VERSION = "ics20-1"


class Relayer:
    """Alice sends four packets: one arrives, one is refused, one times out, and one is never relayed."""

    def __init__(self, node: Node, record: Callable[[Any], Any]) -> None:
        self.node = node
        self.record = record
        # The transactions, by their step.
        self.done: dict[str, Any] = {}
        self.packets: list[dict[str, Any]] = []

    @cached_property
    def escrow(self) -> str:
        """The address that holds what was sent."""
        return self.node.cli("query", "ibc-transfer", "escrow-address", "transfer", SOURCE).strip()

    def submit(self, step: str, sender: str, *messages: object) -> Any:
        self.done[step] = self.record(*self.node.broadcast(self.node.sign(sender, *messages)))
        return self.done[step]

    def message(self, name: str, **fields: object) -> dict[str, object]:
        return {"@type": f"/ibc.core.channel.v1.Msg{name}", "signer": self.node.address("second")} | fields

    def relay(self) -> None:
        self.open_channels()
        self.send()
        receipts = [self.message("RecvPacket", packet=packet, proof_commitment=PROOF) for packet in self.packets[:2]]
        written = events_of(self.submit("receive", "second", *receipts), "write_acknowledgement")
        acknowledgements = [
            self.message("Acknowledgement", packet=packet, acknowledgement=from_hex(answer), proof_acked=PROOF)
            for packet, answer in zip(self.packets, (event["packet_ack_hex"] for event in written), strict=False)
        ]
        # As when two relayers race, a packet is also delivered again.
        self.submit("acknowledge", "second", receipts[0], *acknowledgements)

    def open_channels(self) -> None:
        def end(state: str, other: str) -> dict[str, object]:
            route = {"counterparty": {"port_id": "transfer", "channel_id": other}}
            kind = {"state": state, "ordering": "ORDER_UNORDERED", "version": VERSION}
            return {"connection_hops": ["connection-localhost"], **route, **kind}

        def step(name: str, **fields: object) -> dict[str, object]:
            return self.message(f"ChannelOpen{name}", port_id="transfer", **fields)

        proposed = {"counterparty_version": VERSION}
        self.submit(
            "open",
            "second",
            step("Init", channel=end("STATE_INIT", "")),
            step("Try", channel=end("STATE_TRYOPEN", SOURCE), proof_init=PROOF, **proposed),
            step("Ack", channel_id=SOURCE, counterparty_channel_id=DESTINATION, proof_try=PROOF, **proposed),
            step("Confirm", channel_id=DESTINATION, proof_ack=PROOF),
        )

    def send(self) -> None:
        def transfer(receiver: str, token: dict[str, str], seconds: int = 3600) -> dict[str, object]:
            return {
                "@type": "/ibc.applications.transfer.v1.MsgTransfer",
                "source_port": "transfer",
                "source_channel": SOURCE,
                "sender": self.node.address("alice"),
                "receiver": receiver,
                "token": token,
                "timeout_timestamp": str(time.time_ns() + seconds * 10**9),
            }

        bob = self.node.address("bob")
        transfers = [
            transfer(bob, coin(2**70, "awide")),
            transfer("nobody", coin(43)),
            transfer(bob, coin(47), seconds=20),
            transfer(bob, coin(53)),
        ]
        self.packets = list(map(packet_of, events_of(self.submit("send", "alice", *transfers), "send_packet")))

    def time_out(self) -> None:
        packet = self.packets[2]

        def has_expired() -> bool:
            now = datetime.fromisoformat(self.node.rpc("status")["sync_info"]["latest_block_time"])
            return now.timestamp() * 10**9 > int(packet["timeout_timestamp"])

        eventually(has_expired, "the packet to expire")
        timeout = self.message("Timeout", packet=packet, proof_unreceived=PROOF, next_sequence_recv="1")
        self.submit("timeout", "second", timeout)


def from_hex(text: str) -> str:
    return base64.b64encode(bytes.fromhex(text)).decode()


def packet_of(event: dict[str, str]) -> dict[str, Any]:
    return {
        "sequence": event["packet_sequence"],
        "source_port": event["packet_src_port"],
        "source_channel": event["packet_src_channel"],
        "destination_port": event["packet_dst_port"],
        "destination_channel": event["packet_dst_channel"],
        "data": from_hex(event["packet_data_hex"]),
        "timeout_timestamp": event["packet_timeout_timestamp"],
    }

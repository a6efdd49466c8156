"""A chain of one node, on 127.0.0.1 and without peers."""

import base64
import json
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import getitem
from pathlib import Path
from typing import Any

from driver.processes import Service, attempt, eventually, free_ports, get, output, tool

CHAIN_ID = "interop-1"
ACCOUNTS = ["first", "second", "alice", "bob"]
# These have keys, and no account until the story makes one.
VESTING = ["continuous", "delayed", "periodic", "locked"]
# More than 2^64.
GENESIS_COINS = "1000000000000stake,123456789012345678901234567awide"
# What every transaction pays, in stake.
FEE = 70


@dataclass(frozen=True)
class Release:
    sdk: str
    program: str
    # The name of its default home.
    home: str
    # Only wasmd has contracts and IBC.
    is_wasmd: bool = True
    # Whether validators can rotate their keys, and keys can be of ML-DSA and secp256k1eth.
    has_new_keys: bool = False


SDK_053 = Release("0.53", "wasmd", ".wasmd")
SDK_054 = Release("0.54", "sdk054", ".wasmd")
SDK_055 = Release("0.55", "sdk055", ".sdk055", is_wasmd=False, has_new_keys=True)


def edit(path: Path, settings: dict[str, object]) -> None:
    """Changes `section.key` in a TOML file that has it."""
    lines, section, left = path.read_text().splitlines(), "", dict(settings)
    for number, line in enumerate(lines):
        if line.startswith("["):
            section = line.strip("[]") + "."
        key = line.partition("=")[0].strip()
        if section + key in left:
            lines[number] = f"{key} = {json.dumps(left.pop(section + key))}"
    assert not left, f"{path} lacks {left}"
    path.write_text("\n".join(lines) + "\n")


class Node:
    def __init__(self, folder: Path, release: Release) -> None:
        self.release = release
        # Whatever --home says, wasmd also reads and writes its default home, so that is the one to use.
        self.env = {"HOME": str(folder), "TMPDIR": str(folder)}
        self.home = folder / release.home
        self.rpc_port, self.grpc_port, self.p2p_port = free_ports(3)
        self.rpc_url = f"http://127.0.0.1:{self.rpc_port}"
        self.service: Service

    @classmethod
    def create(cls, folder: Path, release: Release) -> "Node":
        node = cls(folder, release)
        home = node.home
        node.cli("init", "first", "--chain-id", CHAIN_ID)
        edit(home / "config/client.toml", {"chain-id": CHAIN_ID, "keyring-backend": "test", "output": "json"})
        node.configure()
        keys = {name: json.loads(node.cli("keys", "add", name)) for name in ACCOUNTS + VESTING}
        if release.has_new_keys:
            keys["quantum"] = json.loads(node.cli("keys", "add", "quantum", "--key-type", "ml_dsa_65"))
        (home / "keys.json").write_text(json.dumps(keys))
        for name in ACCOUNTS:
            node.cli("genesis", "add-genesis-account", node.address(name), GENESIS_COINS)
        node.cli("genesis", "gentx", "first", "500000000000stake", "--chain-id", CHAIN_ID, "--ip", "127.0.0.1")
        node.cli("genesis", "collect-gentxs")

        node.set_genesis("app_state.gov.params", {"voting_period": "2s", "expedited_voting_period": "1s"})
        # A validator without a node is soon slashed, and from then on its shares are not its tokens.
        slashing = {"signed_blocks_window": "10", "slash_fraction_downtime": "0.013000000000000000"}
        node.set_genesis("app_state.slashing.params", slashing)
        if release.has_new_keys:
            node.set_genesis("consensus.params.validator", {"pub_key_types": ["ed25519", "secp256k1eth", "ml_dsa_65"]})
        return node

    def copy(self, folder: Path) -> "Node":
        node = Node(folder, self.release)
        shutil.copytree(self.home, node.home)
        node.configure()
        return node

    def configure(self) -> None:
        rpc = f"tcp://127.0.0.1:{self.rpc_port}"
        edit(self.home / "config/client.toml", {"node": rpc})
        comet: dict[str, object] = {
            "log_level": "warn",
            "rpc.laddr": rpc,
            "rpc.pprof_laddr": "",
            "p2p.laddr": f"tcp://127.0.0.1:{self.p2p_port}",
            "p2p.pex": False,
            "p2p.seeds": "",
            "p2p.persistent_peers": "",
            "consensus.timeout_commit": "300ms",
            "instrumentation.prometheus": False,
        }
        edit(self.home / "config/config.toml", comet)
        app: dict[str, object] = {
            "minimum-gas-prices": "0stake",
            "pruning": "nothing",
            "api.enable": False,
            "grpc.address": f"127.0.0.1:{self.grpc_port}",
            "grpc-web.enable": False,
            "streaming.abci.plugin": "",
            "telemetry.enabled": False,
        }
        edit(self.home / "config/app.toml", app)

    def set_genesis(self, path: str, values: Mapping[str, object]) -> None:
        """Changes members of the object at a path such as `app_state.gov.params`."""
        file = self.home / "config/genesis.json"
        genesis = json.loads(file.read_text())
        reduce(getitem, path.split("."), genesis).update(values)
        file.write_text(json.dumps(genesis))

    def start(self, *arguments: object, **env: str) -> Service:
        """With COSMOS_SDK_ABCI, it streams to that plugin."""
        plugin = "abci" if "COSMOS_SDK_ABCI" in env else ""
        streaming = {"plugin": plugin, "keys": ["*"], "stop-node-on-err": True}
        edit(self.home / "config/app.toml", {f"streaming.abci.{key}": value for key, value in streaming.items()})
        argv = [tool(self.release.program), "start", "--log_no_color", *arguments]
        self.service = Service(argv, self.home.parent / "node.log", False, **self.env, **env)
        return self.service

    def address(self, name: str) -> str:
        return str(json.loads((self.home / "keys.json").read_text())[name]["address"])

    def public_key(self, name: str) -> Any:
        return json.loads(json.loads((self.home / "keys.json").read_text())[name]["pubkey"])

    def attempt(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        # Collecting garbage takes a third of the time of a short command.
        return attempt(tool(self.release.program), *arguments, GOGC="off", **self.env)

    def cli(self, *arguments: object) -> str:
        return output(self.attempt(*arguments))

    def query(self, *arguments: object) -> Any:
        return json.loads(self.cli("query", *arguments, "--output", "json"))

    def export(self, height: int) -> Path:
        """The genesis file of that height. The node must be stopped."""
        path = self.home.parent / f"export-{height}.json"
        self.cli("export", "--height", height, "--output-document", path)
        return path

    def rpc(self, path: str) -> Any:
        """None until the node has an answer."""
        self.service.check()
        try:
            return json.loads(get(self.rpc_port, path)).get("result")
        except OSError:
            return None

    def height(self) -> int:
        """The last one that the app has committed."""
        info = eventually(lambda: self.rpc("abci_info"), "the node to answer")
        return int(info["response"].get("last_block_height", 0))

    def wait_for(self, height: int) -> int:
        eventually(lambda: self.height() >= height, f"the node to reach {height}")
        return height

    def advance(self, blocks: int) -> int:
        return self.wait_for(self.height() + blocks)

    def blocks(self, last: int) -> list[Any]:
        """The headers from height 1, each with `hash`, `tx_count`, and the app hash of its own state."""
        self.wait_for(last + 1)
        metas = []
        for first in range(1, last + 2, 20):
            metas += reversed(self.rpc(f"blockchain?minHeight={first}&maxHeight={first + 19}")["block_metas"])
        return [
            this["header"]
            | {"hash": this["block_id"]["hash"], "tx_count": this["num_txs"], "app_hash": after["header"]["app_hash"]}
            for this, after in pairwise(metas[: last + 1])
        ]

    def balances(self, height: int) -> list[tuple[str, str, str]]:
        found = []
        for coin in self.query("bank", "total-supply", "--height", height)["supply"]:
            owners = self.query("bank", "denom-owners", coin["denom"], "--height", height)["denom_owners"]
            found += [(owner["address"], coin["denom"], owner["balance"]["amount"]) for owner in owners]
        return sorted(found)

    def transact(self, sender: str, *arguments: object, code: int = 0) -> Any:
        """Runs the `tx` command, and returns the transaction as the RPC server has it once it is in a block."""
        options = ["--from", sender, "--gas", 5_000_000, "--fees", f"{FEE}stake", "--yes"]
        accepted = json.loads(self.cli("tx", *arguments, *options))
        assert accepted["code"] == 0, accepted
        return self.included(accepted["txhash"], code)

    def sign(self, sender: str, *messages: object) -> bytes:
        path = self.home.parent / "transaction.json"
        fee = {"amount": [{"denom": "stake", "amount": str(FEE)}], "gas_limit": "5000000"}
        path.write_text(json.dumps({"body": {"messages": messages}, "auth_info": {"fee": fee}}))
        path.write_text(self.cli("tx", "sign", path, "--from", sender))
        return base64.b64decode(self.cli("tx", "encode", path))

    def broadcast(self, *signed: bytes, code: int = 0) -> list[Any]:
        """Sends them all before it waits for any."""
        accepted = [self.rpc(f"broadcast_tx_sync?tx=0x{transaction.hex()}") for transaction in signed]
        assert all(answer["code"] == 0 for answer in accepted), accepted
        return [self.included(answer["hash"], code) for answer in accepted]

    def included(self, hash: str, code: int) -> Any:
        found = eventually(lambda: self.rpc(f"tx?hash=0x{hash}"), "the transaction to be in a block")
        assert found["tx_result"]["code"] == code, found["tx_result"]["log"]
        self.wait_for(int(found["height"]))
        return found


def events_of(transaction: Any, kind: str) -> list[dict[str, str]]:
    events = [event for event in transaction["tx_result"]["events"] if event["type"] == kind]
    return [{attribute["key"]: attribute["value"] for attribute in event["attributes"]} for event in events]


def coin(amount: int, denom: str = "stake") -> dict[str, str]:
    return {"denom": denom, "amount": str(amount)}

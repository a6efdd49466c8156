"""Runs the binary under test."""

import json
import os
import shlex
import sqlite3
import subprocess
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driver.processes import Grandchild, Service, attempt, eventually, output

BLOCK_TABLES = [
    "blocks",
    "transactions",
    "messages",
    "events",
    "balance_changes",
    "transfers",
    "transaction_addresses",
    "ibc_packet_events",
]
# The others count the writes to the state, which a block does not hold.
BLOCK_COLUMNS = "height, time, app_hash, hash, proposer_address, tx_count, balance_change_count"


def binary() -> str:
    return os.environ["ROWCAST_TEST_BINARY"]


@dataclass
class Database:
    """A SQLite file or a PostgreSQL URL."""

    target: str

    def attempt(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return attempt(binary(), *arguments, "--db", self.target)

    def run(self, *arguments: object) -> str:
        return output(self.attempt(*arguments))

    def status(self) -> Any:
        return json.loads(self.run("status", "--format", "json"))

    def sql(self, query: str, at: int | None = None) -> list[tuple[Any, ...]]:
        height = [] if at is None else ["--at", at]
        return [tuple(row.values()) for row in json.loads(self.run("sql", *height, "--format", "json", query))]

    def index_cleanly(self, source: object, *arguments: object) -> Any:
        """Fails on a warning, or on an entry that is left raw. Returns the status."""
        done = self.attempt("index", source, "--strict", *arguments)
        assert "warn" not in (output(done) + done.stderr).lower(), done.stdout + done.stderr
        assert self.sql("select store, key, reason from raw_entries") == []
        return self.status()

    def state(self) -> dict[str, list[dict[str, Any]]]:
        """The sorted rows of each current table of the state, and of `holdings`. For SQLite only."""
        with closing(sqlite3.connect(self.target)) as connection:
            connection.row_factory = sqlite3.Row
            names = [name for (name,) in connection.execute("select name from sqlite_schema where type = 'table'")]
            tables = {
                name: list(map(dict, connection.execute(f"select * from {name}")))
                for name in names
                if name not in BLOCK_TABLES and not name.startswith(("_rowcast", "sqlite_")) and not is_history(name)
            }
        tables["holdings"] = json.loads(self.run("sql", "--format", "json", "select * from holdings"))
        return {name: sorted(rows, key=repr) for name, rows in tables.items()}

    def follow(self, source: Path | str, log: Path, *arguments: object) -> Service:
        return Service([binary(), "index", source, "--follow", *arguments, "--db", self.target], log)

    def wait_until(self, check: Callable[[Any], object], writer: Service, what: str) -> Any:
        """Returns the first status that passes `check`."""

        def passing() -> Any:
            writer.check()
            done = self.attempt("status", "--format", "json")
            return done.returncode == 0 and check(status := json.loads(done.stdout)) and status

        return eventually(passing, f"{what} from the process that writes {writer.log}")

    def wait_for(self, height: int, writer: Service) -> None:
        """Until `writer`, or the plugin that it launched, has indexed the state of that height."""
        self.wait_until(lambda status: (status.get("height") or 0) >= height, writer, f"height {height}")

    def wait_for_blocks(self, height: int, writer: Service) -> None:
        self.wait_until(lambda status: max(heights(status), default=0) >= height, writer, f"block {height}")

    def block_rows(self, table: str, first: int, last: int) -> list[tuple[Any, ...]]:
        """What the blocks from `first` to `last` gave, in the same order from any database."""
        columns = BLOCK_COLUMNS if table == "blocks" else "*"
        rows = self.sql(f"select {columns} from {table} where height between {first} and {last}")
        return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


def is_history(table: str) -> bool:
    return table.endswith("_history") and table != "wasm_contract_history"


def heights(status: Any, kind: str = "heights") -> list[int]:
    """One of the sets of heights that a status has for its blocks."""
    ranges = (status.get("blocks") or {}).get(kind, [])
    return [height for first, last in ranges for height in range(first, last + 1)]


class Plugin:
    """The command for COSMOS_SDK_ABCI, and the processes that it has become."""

    def __init__(self, folder: Path, *arguments: object) -> None:
        self.spool = folder / "spool"
        self.pid_file = folder / "plugin.pid"
        command = shlex.join(map(str, [binary(), "plugin", "--spool", self.spool, *arguments]))
        self.env = {"COSMOS_SDK_ABCI": f"echo $$ >{shlex.quote(str(self.pid_file))}; exec {command}"}
        self.processes: list[Grandchild] = []

    def launched_by(self, host: Service) -> Grandchild:
        def pid() -> str | None:
            host.check()
            return self.pid_file.read_text() if self.pid_file.exists() else None

        self.processes.append(Grandchild(int(eventually(pid, "the plugin to start"))))
        self.pid_file.unlink()
        return self.processes[-1]

    def spooled(self) -> list[int]:
        return sorted(int(file.stem.removeprefix("block-")) for file in self.spool.glob("block-*.spool"))

    def close(self) -> None:
        for process in self.processes:
            process.close()

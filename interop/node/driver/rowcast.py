"""Runs the binary under test."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from driver.processes import Grandchild, Service, attempt, eventually, output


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

    def follow(self, source: Path, log: Path, *arguments: object) -> Service:
        return Service([binary(), "index", source, "--follow", *arguments, "--db", self.target], log)

    def wait_for(self, height: int, writer: Service) -> None:
        """Until `writer`, or the plugin that it launched, has indexed that height."""

        def has_it() -> bool:
            writer.check()
            done = self.attempt("status", "--format", "json")
            return done.returncode == 0 and (json.loads(done.stdout).get("height") or 0) >= height

        eventually(has_it, f"height {height} from the process that writes {writer.log}")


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

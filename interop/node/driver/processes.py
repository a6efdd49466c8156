"""Starts programs, waits for them and stops them."""

import json
import os
import select
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

# Only so that a hang ends. No test says how fast something has to be.
TIMEOUT = 90

K = TypeVar("K")
T = TypeVar("T")


def tool(name: str) -> Path:
    """What the `test` script built."""
    return Path(os.environ["ROWCAST_TEST_NODE_TOOLS"], name)


def environment(**extra: str) -> dict[str, str]:
    # The caller's own settings must not point a test at a real node or database.
    ours = ("ROWCAST_", "WASM", "COSMOS_", "PG")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | extra


def attempt(*argv: object, **env: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        list(map(str, argv)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=environment(**env),
        timeout=TIMEOUT,
    )


def output(done: subprocess.CompletedProcess[str]) -> str:
    assert done.returncode == 0, f"{done.args}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def eventually(check: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + TIMEOUT
    while not (result := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return result


def in_parallel(ask: Callable[[K], T], keys: Iterable[K]) -> dict[K, T]:
    """For the node's commands, which spend their time starting."""
    keys = list(keys)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(keys, pool.map(ask, keys), strict=True))


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def get(port: int, path: str) -> str:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://127.0.0.1:{port}/{path}", timeout=TIMEOUT) as response:
        return str(response.read().decode())


class Service:
    """A background process with its output appended to a file."""

    def __init__(self, argv: Sequence[object], log: Path, piped: bool = False, **env: str) -> None:
        self.log = log
        with log.open("ab") as file:
            self.process = subprocess.Popen(
                list(map(str, argv)),
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else file,
                stderr=file,
                bufsize=0,
                env=environment(**env),
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            # pytest shows this when a test fails.
            print(f"--- {self.log.name}\n{self.tail()}")

    def tail(self) -> str:
        return self.log.read_text(errors="replace")[-4000:]

    def check(self) -> None:
        assert self.process.poll() is None, f"ended with {self.process.returncode}:\n{self.tail()}"

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.process.wait(TIMEOUT)

    def send(self, value: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(value).encode() + b"\n")

    def end_input(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def receive(self) -> Any:
        assert self.process.stdout
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], f"no answer:\n{self.tail()}"
        line = self.process.stdout.readline()
        assert line, self.tail()
        return json.loads(line)


class Grandchild:
    """A process that one of ours started. The descriptor cannot come to mean another, as an id can."""

    def __init__(self, pid: int) -> None:
        self.descriptor = os.pidfd_open(pid)

    def has_ended(self, within: float = 0) -> bool:
        return bool(select.select([self.descriptor], [], [], within)[0])

    def kill(self) -> None:
        signal.pidfd_send_signal(self.descriptor, signal.SIGKILL)

    def close(self) -> None:
        with suppress(ProcessLookupError):
            self.kill()
        self.has_ended(TIMEOUT)
        os.close(self.descriptor)

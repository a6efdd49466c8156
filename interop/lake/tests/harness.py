"""Runs rowcast, and makes its inputs."""

import json
import os
import socket
import subprocess
import tarfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
SAMPLE_CHAIN = REPOSITORY / "examples/sample-chain"
KEYRING = ["--keyring", REPOSITORY / "examples/sample-keyring.toml"]
ACCESS_KEY, SECRET_KEY = "rowcast", uuid.uuid4().hex
TIMEOUT = 300


def give_up(reason):
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def tool(name):
    """What the `test` script found."""
    return os.environ.get(f"ROWCAST_TEST_{name}") or give_up(f"ROWCAST_TEST_{name} is not set")


def shared(path, folder="data"):
    found = REPOSITORY.parent / "shared" / folder / path
    return found if found.exists() else give_up(f"../shared/{folder}/{path} is not there")


def huge_amounts():
    """The arguments for a snapshot with up to 2^256 - 1 tokens, and what it holds."""
    case = shared("huge-amounts", "cases")
    source, *flags = json.loads((case / "case.json").read_text())["index"]
    return [case / source, *flags], json.loads((case / "truth.json").read_text())


def scores(folder, points, layout='key = "player:text", value = "points:int"'):
    """The arguments for a change log that sets these."""
    changes = [{"store": "game", "key": key, "value": str(value)} for key, value in points.items()]
    lines = [{"format": "rowcast-changes", "version": 1, "stream": "game"}, {"height": 1, "changes": changes}]
    (folder / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "game.toml").write_text(f'store = "game"\nentry = [{{ table = "scores", {layout} }}]')
    return [folder / "log.jsonl", "--layout", folder / "game.toml"]


def unpacked(name, folder, archives=("application.db",)):
    for each in archives:
        with tarfile.open(shared(f"cosmos/{name}/{each}.tar.gz")) as archive:
            archive.extractall(folder / name)
    return folder / name


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def start(*arguments, **env):
    environment = {name: value for name, value in (os.environ | env).items() if value is not None}
    command = [tool("BINARY"), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment)


def succeeds(process):
    out, err = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0, err
    return out


def rowcast(*arguments, **env):
    return succeeds(start(*arguments, **env))


def fails(*arguments, **env):
    """The message."""
    process = start(*arguments, **env)
    out, err = process.communicate(timeout=TIMEOUT)
    assert (process.returncode, out) == (1, ""), err
    return err.partition("error: ")[2]


def finish(to, *flags):
    return json.loads(rowcast("export", "--finish", "--to", to, "--format", "json", *flags))


def export(to, parts, *arguments):
    """The manifest."""
    for process in [start("export", "--to", to, "--part", f"{i}/{parts}", *arguments) for i in range(parts)]:
        succeeds(process)
    return finish(to)


def index(folder, *arguments):
    rowcast("index", "--db", folder / "index.db", *arguments)
    return folder / "index.db"


def run_of(number):
    """The events of a sample, under ids of its own."""
    samples = sorted((REPOSITORY / "examples/histories").glob("*.json"))
    events = json.loads(samples[number % len(samples)].read_text())["events"]
    run_id = str(uuid.UUID(int=number + 1))
    events[0]["workflowExecutionStartedEventAttributes"] |= {
        "workflowId": f"order-{number}",
        "originalExecutionRunId": run_id,
        "firstExecutionRunId": run_id,
    }
    return events


def write_histories(folder, count):
    """Among them are runs with a shorter or an equal copy far away, and one in a file for each event."""
    files = {f"runs/{number}.json": {"events": run_of(number)} for number in range(count)}
    files["a-first/early.json"] = {"events": run_of(count - 1)[:4]}
    files["z-last/early.json"] = {"events": run_of(0)[:4]}
    files["z-last/same.json"] = {"events": run_of(1)}
    files |= {f"paged/page{page}.json": [event] for page, event in enumerate(run_of(count))}
    files |= {f"paged/page{page}.txt": "a note" for page in range(20)}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return folder

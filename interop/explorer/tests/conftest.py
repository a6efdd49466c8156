import base64
import json
import os
import signal
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

# So that the fixtures stop what they started.
signal.signal(signal.SIGTERM, signal.default_int_handler)
expect.set_options(timeout=30_000)

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
LAYOUT = """store = "game"
entry = [{ table = "scores", key = "player:text", value = "json(points:int badge:text stats:json)" }]"""


def tool(name):
    """What the `test` script found."""
    if path := os.environ.get(f"ROWCAST_TEST_{name}"):
        return path
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"ROWCAST_TEST_{name} is not set")


def write_game(folder):
    """A change log of 120 players, with ties and nulls, in which Ada's row changes, goes and comes back."""

    def score(player, points, badge=None, stats=None):
        value = json.dumps({"points": points and str(points), "badge": badge, "stats": stats})
        return {"store": "game", "key": player, "value": value}

    crowd = [score(f"p{n:03}", None if n % 2 else 10**30 + n % 7) for n in range(118)]
    hostile = score("o'<img src=x onerror=alert(1)>", 1, "<script>alert(2)</script>\u202eevil")
    blocks = [
        [*crowd, hostile, score("ada", 10**30, "new", {"wins": 9007199254740993, "level": 1})],
        [score("ada", 10**30 + 5, "new", {"wins": 9007199254740995, "level": 1})],
        [{"store": "game", "key": "ada", "delete": True}],
        [score("ada", 7)],
    ]
    lines = [{"format": "rowcast-changes", "version": 1, "stream": "game"}]
    lines += [{"height": height, "changes": changes} for height, changes in enumerate(blocks, 1)]
    (folder / "game.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (folder / "game.toml").write_text(LAYOUT)
    return [folder / "game.jsonl", "--layout", folder / "game.toml", "--history", "scores"]


def write_open_run(folder):
    metadata = {"encoding": b"binary/encrypted", "encryption-key-id": b"lost"}
    sealed = {"metadata": {name: base64.b64encode(it).decode() for name, it in metadata.items()}, "data": "A" * 64}
    steps = [
        ("WorkflowExecutionStarted", {"workflowId": "waiting", "originalExecutionRunId": "run"}),
        ("TimerStarted", {"timerId": "nap", "startToFireTimeout": "1s"}),
        ("TimerFired", {"timerId": "nap", "startedEventId": 2}),
        ("WorkflowExecutionSignaled", {"signalName": "wake", "input": {"payloads": [sealed]}}),
        ("TimerStarted", {"timerId": "long", "startToFireTimeout": "3600s"}),
    ]
    events = [
        {"eventId": n, "eventTime": f"2024-01-01T00:00:0{n}Z", "eventType": kind}
        | {f"{kind[0].lower()}{kind[1:]}EventAttributes": attributes}
        for n, (kind, attributes) in enumerate(steps, 1)
    ]
    (folder / "waiting.json").write_text(json.dumps({"events": events}))
    return folder / "waiting.json"


@contextmanager
def explorer(folder, database, *sources):
    """The link with its token, and the file that leads there."""
    options = {"cwd": folder, "env": {}, "text": True}
    for source in sources:
        done = subprocess.run([tool("BINARY"), "index", *database, *source], capture_output=True, **options)
        assert done.returncode == 0, done.stderr
    command = [tool("BINARY"), "explore", *database, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            yield [server.stdout.readline().split()[-1] for _ in range(2)]
        finally:
            server.terminate()


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def links(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    database = [] if request.param == "sqlite" else ["--db", tool("POSTGRES"), "--schema", f"t{uuid.uuid4().hex}"]
    histories = [EXAMPLES / "histories", write_open_run(folder), "--keyring", EXAMPLES / "sample-keyring.toml"]
    (folder / "misspelt.toml").write_text(
        'store = "guestbok"\nentry = [{ table = "notes", key = "0x02", value = "u64" }]'
    )
    chain = [EXAMPLES / "sample-chain", "--layout", folder / "misspelt.toml"]
    with explorer(folder, database, chain, histories, write_game(folder)) as links:
        yield links
    assert not Path(links[1].removeprefix("file://")).exists()


@pytest.fixture(scope="session")
def url(links):
    return links[0].partition("/?")[0]


@pytest.fixture(scope="session")
def chromium():
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    # Nothing the page asks for may leave this machine.
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("CHROMIUM"), args=flags)
        yield browser
        browser.close()


@pytest.fixture
def page(chromium, links, url, request):
    """No test may make it throw, open a dialog, break its policy or call another server."""
    context = chromium.new_context(base_url=url, viewport={"width": 1280, "height": 800})
    page, faults = context.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda call: call.url.startswith((url, "blob:")) or faults.append(call.url))
    page.goto(f"{links[0]}#/search")
    expect(page.locator("main h1")).to_have_text("Search")
    yield page
    if folder := os.environ.get("ROWCAST_TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png")
    context.close()
    assert not faults

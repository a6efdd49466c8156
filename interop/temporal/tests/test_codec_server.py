"""The codec server, as Temporal's CLI, Go SDK and UI call it."""

import asyncio
import json
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from temporalio.client import Client
from temporalio.common import RawValue

from harness import (
    SECRET,
    Refused,
    compressed,
    encrypted,
    eventually,
    json_payload,
    keys_of,
    opened,
    payload,
    rowcast,
    tool,
)

PARCEL = {"secret": SECRET, "trail": []}
# customer_name "Ada Lovelace", total_cents 125000
ORDER = payload("binary/protobuf", b"\x0a\x0cAda Lovelace\x10\xc8\xd0\x07", messageType="shop.Order")


@pytest.mark.parametrize("path", ["", "/{namespace}"])
def test_cli_encrypts_input_and_shows_plain_values(temporal, keyring, workers, codec_server, path):
    name = f"cli-{len(path)}"
    codec = ["-w", name, "--codec-endpoint", codec_server + path]
    inputs = ["--input", json.dumps(PARCEL), "--input", '["python"]']
    with workers(["python"], "gzip"):
        temporal.cli("workflow", "start", *codec, "--type", "Relay", "--task-queue", "python", *inputs)
        temporal.cli("workflow", "signal", *codec, "--name", "resume")
        result = json.loads(temporal.cli("workflow", "result", *codec, "-o", "json"))["result"]
    assert result == {"secret": SECRET, "trail": ["python", "python"]}

    parcel, queues = temporal.history(name).events[0].workflow_execution_started_event_attributes.input.payloads
    assert opened(parcel, keys_of(keyring)) == ("first", "zlib", json_payload(PARCEL))
    assert opened(queues, keys_of(keyring)) == ("first", "none", json_payload(["python"]))

    assert SECRET in temporal.cli("workflow", "show", *codec)
    without_codec = temporal.cli("workflow", "show", "-w", name, "--detailed")
    assert "launch code" not in without_codec


def test_go_remote_codec(pipes, keyring, codec_server):
    go, plain = pipes("go"), [json_payload(PARCEL), ORDER, payload("binary/null")]
    sealed = go.encode(*plain, endpoint=codec_server)
    assert [opened(each, keys_of(keyring))[2] for each in sealed] == plain
    assert go.decode(*sealed, keyring=keyring) == plain
    # A worker needs protobuf as its true bytes, although the server could show it as JSON.
    assert go.decode(*go.encode(*plain, keyring=keyring, compression="gzip"), endpoint=codec_server) == plain
    with pytest.raises(Refused, match=r"Bad Request|Unprocessable"):
        go.decode(encrypted(ORDER, "first", bytes(32)), endpoint=codec_server)


def test_go_remote_codec_follows_a_rotation(pipes, keyring, codec_server):
    go = pipes("go")
    [old] = go.encode(ORDER, endpoint=codec_server)
    rowcast("keys", "new", "second", "--keyring", keyring)
    rowcast("keys", "rotate", "second", "--keyring", keyring)

    def reloaded():
        [new] = go.encode(ORDER, endpoint=codec_server)
        return opened(new, keys_of(keyring))[0] == "second"

    eventually(reloaded, "the new key", timeout=15)
    assert go.decode(old, endpoint=codec_server) == [ORDER]


def test_ui_shows_plain_values_and_protobuf_as_json(temporal, keyring, codec_server):
    key = keys_of(keyring)["first"]
    arguments = [encrypted(compressed(json_payload(PARCEL), "gzip"), "first", key), encrypted(ORDER, "first", key)]

    async def start():
        client = await Client.connect(temporal.address)
        return await client.start_workflow("Order", args=[*map(RawValue, arguments)], id="ui", task_queue="idle")

    url = f"{temporal.ui}/namespaces/default/workflows/ui/{asyncio.run(start()).result_run_id}/history"
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    # Nothing the page asks for may leave this machine.
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("CHROMIUM"), args=flags)
        page = browser.new_page(viewport={"width": 1400, "height": 1100})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        body = page.locator("body")
        try:
            page.goto(url)
            expect(body).to_contain_text(re.compile("binary/encrypted|YmluYXJ5L2VuY3J5cHRlZA"))
            expect(body).not_to_contain_text("launch code")

            # What the UI's "Codec Server" dialog stores.
            for name, value in {
                "endpoint": f"{codec_server}/display",
                "overrideRemoteCodecConfiguration": True,
            }.items():
                page.evaluate("([name, value]) => localStorage.setItem(name, value)", [name, json.dumps(value)])
            page.reload()
            expect(body).to_contain_text(SECRET.strip())
            expect(body).to_contain_text(re.compile(r'"customer_?[nN]ame":\s*"Ada Lovelace"'))
            expect(body).to_contain_text(re.compile(r'"total_?[cC]ents":\s*"125000"'))
        finally:
            if screenshot := os.environ.get("ROWCAST_TEST_SCREENSHOT"):
                page.screenshot(path=Path(screenshot))
            browser.close()

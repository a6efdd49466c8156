"""One workflow through all four SDKs, across a change of key and compression."""

import asyncio
import json

from temporalio.client import Client
from temporalio.converter import DataConverter

from harness import LANGUAGES, SECRET, TIMEOUT, keys_of, opened, rowcast
from rowcast_codec import RowcastCodec


async def connect(temporal, keyring, compression):
    converter = DataConverter(payload_codec=RowcastCodec(keyring, compression))
    return await Client.connect(temporal.address, data_converter=converter)


async def first_lap(client):
    arguments = [{"secret": SECRET, "trail": []}, LANGUAGES]
    handle = await client.start_workflow("Relay", args=arguments, id="rotation", task_queue="python")
    while not await handle.query("waiting"):
        if (await handle.describe()).close_time:
            await handle.result()
        await asyncio.sleep(0.2)


async def second_lap(client):
    handle = client.get_workflow_handle("rotation")
    await handle.signal("resume")
    return await handle.result()


def test_key_and_compression_change_while_a_workflow_waits(temporal, keyring, workers, codec_server):
    async def lap(steps, compression):
        return await asyncio.wait_for(steps(await connect(temporal, keyring, compression)), TIMEOUT)

    # A key that is only added must not be written under.
    rowcast("keys", "new", "second", "--keyring", keyring)
    with workers(LANGUAGES, "zlib"):
        asyncio.run(lap(first_lap, "zlib"))
        rowcast("keys", "rotate", "second", "--keyring", keyring)
    with workers(LANGUAGES, "gzip"):
        assert asyncio.run(lap(second_lap, "gzip")) == {"secret": SECRET, "trail": LANGUAGES * 2}

    history = temporal.history("rotation")
    assert b"launch code" not in history.SerializeToString()
    keys, written = keys_of(keyring), []
    for event in history.events:
        for result in event.activity_task_completed_event_attributes.result.payloads:
            scheduled = history.events[event.activity_task_completed_event_attributes.scheduled_event_id - 1]
            queue = scheduled.activity_task_scheduled_event_attributes.task_queue.name
            key_id, compression, plain = opened(result, keys)
            assert json.loads(plain.data)["trail"][-1] == queue
            written.append((queue, key_id, compression))
    assert written == [(name, *era) for era in [("first", "zlib"), ("second", "gzip")] for name in LANGUAGES]

    # The codec server started before the second key existed.
    shown = temporal.cli("workflow", "show", "-w", "rotation", "--detailed", "--codec-endpoint", codec_server)
    # The input and result of the workflow and of eight activities, and the closing summary.
    assert shown.count(SECRET.strip()) == 19

"""The Python SDK's side of the benchmark.

    bench.py write SAMPLES OUT FORM COUNT   copies the sample histories under new ids, as JSON or binary
    bench.py read KEYRING FOLDER            prints the seconds, and the counts of events and payloads

`read` makes a row of each event and each payload. Given a further argument, it prints those payloads instead.
"""

import asyncio
import functools
import json
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter

from rowcast_codec import RowcastCodec


@functools.cache
def may_hold_payloads(kind: Descriptor) -> bool:
    seen, waiting = set(), [kind]
    while waiting:
        if (next_kind := waiting.pop()).full_name not in seen:
            seen.add(next_kind.full_name)
            waiting += [field.message_type for field in next_kind.fields if field.message_type]
    return Payload.DESCRIPTOR.full_name in seen


def payloads_in(message: Message) -> Iterator[Payload]:
    if isinstance(message, Payload):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and may_hold_payloads(field.message_type):
            is_map = field.message_type.GetOptions().map_entry
            for item in value.values() if is_map else value if field.is_repeated else [value]:
                yield from payloads_in(item)


def write(samples: Path, out: Path, form: str, count: int) -> None:
    texts = [sample.read_text() for sample in sorted(samples.glob("*.json"))]
    for number in range(count):
        events = WorkflowHistory.from_json("", texts[number % len(texts)]).events
        started = events[0].workflow_execution_started_event_attributes
        started.workflow_id = f"order-{number}"
        started.original_execution_run_id = started.first_execution_run_id = str(uuid.UUID(int=number + 1))
        if form == "JSON":
            (out / f"{number}.json").write_text(WorkflowHistory("", events).to_json())
        else:
            (out / f"{number}.binpb").write_bytes(History(events=events).SerializeToString())


async def read(codec: RowcastCodec, folder: Path, is_shown: bool) -> None:
    started, event_count, payload_count = time.perf_counter(), 0, 0
    converter = DataConverter.default.payload_converter
    for file in folder.iterdir():
        if file.suffix == ".json":
            events = WorkflowHistory.from_json("", file.read_text()).events
        else:
            events = History.FromString(file.read_bytes()).events
        rows = [(event.event_id, event.event_type, event.event_time.ToDatetime()) for event in events]
        payloads = await codec.decode([payload for event in events for payload in payloads_in(event)])
        values = converter.from_payloads(payloads)
        event_count, payload_count = event_count + len(rows), payload_count + len(values)
        if is_shown:
            print("\n".join(map(json.dumps, values)))
    if not is_shown:
        print(time.perf_counter() - started, event_count, payload_count)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4], int(sys.argv[5]))
    else:
        asyncio.run(read(RowcastCodec(sys.argv[2], "none"), Path(sys.argv[3]), len(sys.argv) > 4))

"""The Python worker described in ../README.md. It also runs the workflows."""

import asyncio
import os
import signal
from dataclasses import dataclass
from datetime import timedelta
from typing import cast

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.converter import DataConverter
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from rowcast_codec import Compression, RowcastCodec

QUEUE = "python"


@dataclass
class Parcel:
    secret: str
    trail: list[str]


@activity.defn
async def stamp(parcel: Parcel) -> Parcel:
    return Parcel(parcel.secret, [*parcel.trail, QUEUE])


@workflow.defn
class Relay:
    """Sends a parcel round the queues, waits for a signal, and sends it round again."""

    def __init__(self) -> None:
        self._waiting = False
        self._resumed = False

    @workflow.run
    async def run(self, parcel: Parcel, queues: list[str]) -> Parcel:
        parcel = await self._lap(parcel, queues)
        self._waiting = True
        await workflow.wait_condition(lambda: self._resumed)
        return await self._lap(parcel, queues)

    @workflow.query
    def waiting(self) -> bool:
        return self._waiting

    @workflow.signal
    def resume(self) -> None:
        self._resumed = True

    async def _lap(self, parcel: Parcel, queues: list[str]) -> Parcel:
        for queue in queues:
            parcel = await workflow.execute_activity(
                stamp,
                parcel,
                task_queue=queue,
                schedule_to_close_timeout=timedelta(seconds=60),
                # A retry would hide a codec's failure.
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        return parcel


async def main() -> None:
    stopping = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    codec = RowcastCodec(os.environ["KEYRING"], cast(Compression, os.environ["COMPRESSION"]))
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], data_converter=DataConverter(payload_codec=codec))
    async with Worker(
        client,
        task_queue=QUEUE,
        workflows=[Relay],
        activities=[stamp],
        workflow_runner=UnsandboxedWorkflowRunner(),
        # With no cache every task decodes the whole history, and none waits for a stopped worker.
        max_cached_workflows=0,
    ):
        print("ready", flush=True)
        await stopping.wait()


if __name__ == "__main__":
    asyncio.run(main())

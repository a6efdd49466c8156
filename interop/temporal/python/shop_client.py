"""Connects to a server as the shop does. Run by itself, it records the sample histories:

PYTHONPATH=examples/codecs/python python interop/temporal/python/shop_client.py ADDRESS examples/histories
"""

import asyncio
import dataclasses
import sys
from contextlib import suppress
from pathlib import Path

from temporalio.api.failure.v1 import Failure
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.converter import DataConverter, DefaultFailureConverter, PayloadConverter
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import shop
from rowcast_codec import RowcastCodec


class EncodedFailures(DefaultFailureConverter):
    """Moves messages into payloads, and leaves out stack traces, which name local files."""

    def __init__(self) -> None:
        super().__init__(encode_common_attributes=True)

    def to_failure(self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure) -> None:
        super().to_failure(exception.with_traceback(None), payload_converter, failure)


async def connect(address: str, keyring: Path, namespace: str = "default") -> Client:
    converter = dataclasses.replace(
        DataConverter.default, payload_codec=RowcastCodec(keyring, "zlib"), failure_converter_class=EncodedFailures
    )
    return await Client.connect(address, namespace=namespace, data_converter=converter, identity="shop")


def worker(client: Client) -> Worker:
    return Worker(
        client,
        task_queue=shop.QUEUE,
        workflows=shop.WORKFLOWS,
        activities=[shop.price, shop.charge],
        nexus_service_handlers=[shop.TaxOffice()],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )


async def record(address: str, folder: Path) -> None:
    client = await connect(address, folder / "../sample-keyring.toml")
    baskets = [shop.Basket("Ada", 4200), shop.Basket("Grace", 129900, "declined"), shop.Basket("Ada", 1850, "flaky")]
    async with worker(client):
        for number, basket in enumerate(baskets, 1001):
            customer = TypedSearchAttributes([SearchAttributePair(shop.CUSTOMER, basket.customer)])
            with suppress(WorkflowFailureError):
                await client.execute_workflow(
                    shop.Order.run, basket, id=f"order-{number}", task_queue=shop.QUEUE, search_attributes=customer
                )
    for name in ["order-1001", "order-1001-shipment", "order-1002", "order-1003", "order-1003-shipment"]:
        history = await client.get_workflow_handle(name).fetch_history()
        (folder / f"{name}.json").write_text(history.to_json() + "\n")


if __name__ == "__main__":
    asyncio.run(record(sys.argv[1], Path(sys.argv[2])))

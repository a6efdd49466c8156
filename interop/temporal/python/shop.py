"""A small shop, whose workflows between them do all that rowcast has a table for."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import nexusrpc
import nexusrpc.handler
from temporalio import activity, workflow
from temporalio.common import RetryPolicy, SearchAttributeKey
from temporalio.exceptions import ApplicationError, FailureError

QUEUE = "shop"
ENDPOINT = "tax-office"
CUSTOMER = SearchAttributeKey.for_keyword("Customer")
MINUTE = timedelta(minutes=1)
QUICKLY = RetryPolicy(initial_interval=timedelta(milliseconds=20), backoff_coefficient=1, maximum_attempts=5)


@dataclass
class Basket:
    customer: str
    total_cents: int
    card: str = "good"


@activity.defn
async def price(basket: Basket) -> int:
    return basket.total_cents


@activity.defn
async def charge(basket: Basket) -> dict[str, int]:
    if basket.card == "declined":
        raise ApplicationError("the card was declined", {"code": 51}, type="CardDeclined", non_retryable=True)
    if basket.card == "flaky" and activity.info().attempt < 3:
        raise ApplicationError("the gateway is busy", type="GatewayBusy")
    if basket.card == "stuck":
        activity.heartbeat("asked the gateway")
        raise ApplicationError("the gateway is down", type="GatewayDown", next_retry_delay=timedelta(days=1))
    return {"charged_cents": basket.total_cents}


@workflow.defn
class Shipment:
    @workflow.run
    async def run(self, customer: str) -> str:
        if not customer:
            raise ApplicationError("nobody to ship to", type="NoAddress")
        return f"parcel for {customer}"


@workflow.defn
class Order:
    @workflow.run
    async def run(self, basket: Basket) -> dict[str, Any]:
        await workflow.execute_local_activity(price, basket, start_to_close_timeout=MINUTE)
        receipt = await workflow.execute_activity(charge, basket, start_to_close_timeout=MINUTE, retry_policy=QUICKLY)
        shipment_id = f"{workflow.info().workflow_id}-shipment"
        return {
            **receipt,
            "parcel": await workflow.execute_child_workflow(Shipment.run, basket.customer, id=shipment_id),
        }


@workflow.defn
class Subscription:
    @workflow.run
    async def run(self, months: int) -> None:
        if months > 1:
            workflow.continue_as_new(months - 1)


@nexusrpc.service
class Tax:
    rate: nexusrpc.Operation[str, int]


@nexusrpc.handler.service_handler(service=Tax)
class TaxOffice:
    @nexusrpc.handler.sync_operation
    async def rate(self, _: nexusrpc.handler.StartOperationContext, country: str) -> int:
        if country != "GB":
            raise nexusrpc.OperationError("no such country", state=nexusrpc.OperationErrorState.FAILED)
        return 20


@workflow.defn
class Approval:
    """Waits for a signal."""

    def __init__(self) -> None:
        self.approver = ""

    @workflow.run
    async def run(self, subject: str) -> str:
        await workflow.wait_condition(lambda: bool(self.approver), timeout=timedelta(days=7))
        return f"{subject}, approved by {self.approver}"

    @workflow.signal
    def approve(self, approver: str) -> None:
        self.approver = approver

    @workflow.update
    def discount(self, percent: int) -> int:
        if percent > 50:
            raise ApplicationError("too generous", type="Refused")
        workflow.upsert_memo({"discount": percent, "draft": None})
        workflow.upsert_search_attributes([CUSTOMER.value_set("bargain hunter")])
        return percent


@workflow.defn
class Mishaps:
    """Goes on after each way in which a step can end badly."""

    @workflow.run
    async def run(self) -> int:
        tax = workflow.create_nexus_client(service=Tax, endpoint=ENDPOINT)
        basket, second = Basket("Ada", 1, "declined"), timedelta(seconds=1)
        results = await asyncio.gather(
            workflow.sleep(0.1),
            tax.execute_operation(Tax.rate, "GB"),
            tax.execute_operation(Tax.rate, "XX"),
            workflow.execute_local_activity(charge, basket, start_to_close_timeout=MINUTE),
            workflow.execute_activity(price, basket, task_queue="nobody", schedule_to_close_timeout=second),
            workflow.execute_child_workflow(Shipment.run, "", id="lost"),
            workflow.execute_child_workflow(Shipment.run, "Ada", id=workflow.info().workflow_id),
            return_exceptions=True,
        )
        return sum(isinstance(result, FailureError) for result in results)


WORKFLOWS = [Order, Shipment, Subscription, Approval, Mishaps]

"""A real server of a test's own, a gateway in front of it, and things to do there."""

import asyncio
import json
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from types import MappingProxyType

import grpc
import temporalio.api.workflowservice.v1
from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest, ListWorkflowExecutionsResponse
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleIntervalSpec,
    ScheduleSpec,
    ScheduleState,
    WorkflowFailureError,
)
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

import shop
import shop_client
from harness import Service, environment, free_ports, rowcast, run, tool

ANY_DIVISION = "TemporalNamespaceDivision IS NULL OR TemporalNamespaceDivision IS NOT NULL"


class Server:
    """A dev server with its state in a file."""

    def __init__(self, folder, *settings, namespaces=()):
        self.port, http, metrics = map(str, free_ports(3))
        self.address, self.log = f"127.0.0.1:{self.port}", folder / "temporal.log"
        self.url = f"temporal://{self.address}/default"
        self.argv = [tool("TEMPORAL"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", self.port]
        self.argv += ["--http-port", http, "--metrics-port", metrics, "--db-filename", folder / "temporal.db"]
        self.argv += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"]
        self.argv += ["--search-attribute", "Customer=Keyword"]
        # Otherwise deleting a run that has just closed takes half a minute.
        self.argv += ["--dynamic-config-value", "history.transferProcessorEnsureCloseBeforeDelete=false"]
        self.argv += [word for name in namespaces for word in ["--namespace", name]]
        self.start(*settings)

    def start(self, *settings):
        settings = [word for setting in settings for word in ["--dynamic-config-value", setting]]
        self.service = Service(self.argv + settings, self.log)
        self.service.wait_for(f"Server: .*:{self.port}")

    def stop(self):
        self.service.__exit__()

    def cli(self, *arguments):
        ignore_user_settings = ["--disable-config-file", "--disable-config-env"]
        return run(tool("TEMPORAL"), *arguments, "--address", self.address, *ignore_user_settings)

    def count(self, query="", namespace="default"):
        return int(
            json.loads(self.cli("workflow", "count", "-n", namespace, "-q", query, "-o", "json")).get("count", 0)
        )

    def act(self, keyring, steps, namespace="default"):
        """Runs `steps` with a client, while the shop's worker runs."""

        async def main():
            client = await shop_client.connect(self.address, keyring, namespace)
            async with shop_client.worker(client):
                return await steps(client)

        return asyncio.run(main())


class Gateway(grpc.GenericRpcHandler):
    """Passes calls on to the real server. It wants an API key, and can end TLS, fail calls and delay a listing."""

    CREDENTIALS = MappingProxyType({"TEMPORAL_API_KEY": "open-sesame", "TEMPORAL_TLS": "false"})

    def __init__(self, server):
        self.channel = grpc.insecure_channel(server.address, options=[("grpc.enable_http_proxy", 0)])
        self.hidden, self.calls, self.queries = set(), Counter(), []
        self.under_way, self.most_under_way, self.lock = 0, 0, threading.Lock()
        # By method: the status to fail with, and a change to make to the reply.
        self.faults, self.changes = {}, {}
        self.knows_divisions = True

    @contextmanager
    def in_clear(self):
        """Serves without TLS, and gives its address."""
        front = grpc.server(ThreadPoolExecutor(16), handlers=[self])
        port = front.add_insecure_port("127.0.0.1:0")
        front.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            front.stop(None)

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(lambda request, context: self.call(details.method, request, context))

    def call(self, method, request, context):
        if dict(context.invocation_metadata()).get("authorization") != "Bearer open-sesame":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "who are you?")
        name = method.rsplit("/")[-1]
        if status := self.faults.get(name):
            context.abort(status, f"{name} fails")
        if not self.knows_divisions and b"TemporalNamespaceDivision" in request:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "filter by 'TemporalNamespaceDivision' not supported")
        with self.lock:
            self.under_way += 1
            self.most_under_way = max(self.most_under_way, self.under_way)
        try:
            reply = self.channel.unary_unary(method)(request)
        except grpc.RpcError as error:
            self.calls[error.code().name] += 1
            context.abort(error.code(), error.details())
        finally:
            with self.lock:
                self.under_way -= 1
        self.calls[name] += 1
        if change := self.changes.get(name):
            message = getattr(temporalio.api.workflowservice.v1, f"{name}Response").FromString(reply)
            change(message)
            reply = message.SerializeToString()
        if name != "ListWorkflowExecutions":
            return reply
        self.queries.append(ListWorkflowExecutionsRequest.FromString(request).query)
        page = ListWorkflowExecutionsResponse.FromString(reply)
        shown = [run for run in page.executions if run.execution.workflow_id not in self.hidden]
        return ListWorkflowExecutionsResponse(
            executions=shown, next_page_token=page.next_page_token
        ).SerializeToString()


def query(db, sql):
    return json.loads(rowcast("sql", "--db", db, "--format", "json", sql))


def rows(db, sql):
    return [tuple(row.values()) for row in query(db, sql)]


def attempt(*arguments, **env):
    argv = [tool("BINARY"), *arguments]
    return subprocess.run(argv, capture_output=True, text=True, env=environment(**env), timeout=120)


def start(client, workflow, *arguments, id, **options):
    return client.start_workflow(workflow.run, args=arguments, id=id, **{"task_queue": shop.QUEUE, **options})


async def ended(handle):
    with suppress(WorkflowFailureError):
        await (await handle).result()


def in_division(name):
    return TypedSearchAttributes(
        [SearchAttributePair(SearchAttributeKey.for_keyword("TemporalNamespaceDivision"), name)]
    )


def shipping(customer):
    """A Schedule that acts only when it is triggered."""
    action = ScheduleActionStartWorkflow(shop.Shipment.run, customer, id="scheduled", task_queue=shop.QUEUE)
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every=timedelta(days=1))])
    return Schedule(action, spec, state=ScheduleState(paused=True))


def create_schedule(client, name, customer):
    return client.create_schedule(name, shipping(customer))

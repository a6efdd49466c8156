"""`rowcast index temporal://`, against a real server that is restarted, rate-limited and put behind TLS."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from pathlib import Path

import grpc
import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ListWorkflowExecutionsRequest, ListWorkflowExecutionsResponse
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleIntervalSpec,
    ScheduleSpec,
    ScheduleState,
    WorkflowFailureError,
    WorkflowUpdateFailedError,
)
from temporalio.common import RetryPolicy

import shop
import shop_client
from harness import Service, environment, eventually, free_ports, rowcast, run, tool


class Server:
    """A dev server with its state in a file."""

    def __init__(self, folder, *settings):
        self.port, http, metrics = map(str, free_ports(3))
        self.address, self.log = f"127.0.0.1:{self.port}", folder / "temporal.log"
        self.url = f"temporal://{self.address}/default"
        self.argv = [tool("TEMPORAL"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", self.port]
        self.argv += ["--http-port", http, "--metrics-port", metrics, "--db-filename", folder / "temporal.db"]
        self.argv += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=OFF"]
        self.argv += ["--search-attribute", "Customer=Keyword"]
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

    def count(self, query=""):
        return int(json.loads(self.cli("workflow", "count", "-q", query, "-o", "json")).get("count", 0))

    def act(self, keyring, steps):
        """Runs `steps` with a client, while the shop's worker runs."""

        async def main():
            client = await shop_client.connect(self.address, keyring)
            async with shop_client.worker(client):
                return await steps(client)

        return asyncio.run(main())


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    yield server
    server.stop()


def query(db, sql):
    return json.loads(rowcast("sql", "--db", db, "--format", "json", sql))


def rows(db, sql):
    return [tuple(row.values()) for row in query(db, sql)]


def tables(db):
    names = json.loads(rowcast("status", "--db", db, "--format", "json"))["tables"]
    return {name: sorted(map(json.dumps, query(db, f"select * from {name}"))) for name in names}


def attempt(*arguments, **env):
    argv = [tool("BINARY"), *arguments]
    return subprocess.run(argv, capture_output=True, text=True, env=environment(**env), timeout=120)


def follower(url, db, log, *flags):
    return Service([tool("BINARY"), "index", url, "--follow", "--db", db, *flags], log)


def start(client, workflow, *arguments, id, **options):
    return client.start_workflow(workflow.run, args=arguments, id=id, **{"task_queue": shop.QUEUE, **options})


async def ended(handle):
    with suppress(WorkflowFailureError):
        await (await handle).result()


async def trade(client, first, count):
    """Ten workflow ids, and with children, retries and continuations fifteen runs, for each of `count`."""

    async def terminated(name):
        await (await start(client, shop.Approval, name, id=name, task_queue="nobody")).terminate(reason="changed mind")

    async def one(n):
        cards = ["good", "flaky", "declined"]
        orders = [start(client, shop.Order, shop.Basket("Ada", 2**53 + n, card), id=f"{card}-{n}") for card in cards]
        twice = RetryPolicy(initial_interval=timedelta(milliseconds=10), maximum_attempts=2)
        soon = timedelta(seconds=1)
        others = [
            start(client, shop.Subscription, 3, id=f"monthly-{n}"),
            start(client, shop.Shipment, "", id=f"retried-{n}", retry_policy=twice),
            start(client, shop.Approval, "late", id=f"late-{n}", task_queue="nobody", run_timeout=soon),
        ]
        await asyncio.gather(*map(ended, orders + others), *(terminated(f"stopped-{n}-{k}") for k in range(4)))

    for group in range(first, first + count, 20):
        await asyncio.gather(*map(one, range(group, min(group + 20, first + count))))


def test_following_through_kills_and_a_restart_ends_as_one_fresh_pass(server, keyring, tmp_path):
    followed = [tmp_path / "followed.db", f"{tool('POSTGRES')}?schema=followed_{os.getpid()}"]
    with ExitStack() as stack:
        followers = [None] * len(followed)

        def restart_followers():
            for at, db in enumerate(followed):
                if followers[at]:
                    assert followers[at].process.poll() is None, followers[at].log.read_text()
                    followers[at].process.kill()
                    followers[at].process.wait()
                log = tmp_path / f"follower-{at}-{time.monotonic()}.log"
                followers[at] = stack.enter_context(follower(server.url, db, log, "--keyring", keyring))

        async def first_half(client):
            for name in ["waiting", "approved later", "reset"]:
                await start(client, shop.Approval, name, id=name)
            await start(client, shop.Order, shop.Basket("Grace", 1, "stuck"), id="stuck")
            for group in range(4):
                trading = asyncio.create_task(trade(client, group * 17, 17))
                await asyncio.sleep(1 + group)
                restart_followers()
                await trading

        async def second_half(client):
            await client.get_workflow_handle("approved later").signal(shop.Approval.approve, "Ada")
            await asyncio.to_thread(server.cli, "workflow", "reset", "-w", "reset", "--event-id", "4", "--reason", "x")
            for _ in range(600):
                await client.get_workflow_handle("waiting").signal("nudge")
            await trade(client, 68, 33)
            restart_followers()
            await trade(client, 101, 33)

        restart_followers()
        server.act(keyring, first_half)
        server.stop()
        server.start()
        server.act(keyring, second_half)

        runs = 134 * 15 + 5
        eventually(lambda: (server.count(), server.count("ExecutionStatus = 'Running'")) == (runs, 3), "the listing")
        rowcast("index", server.url, "--db", tmp_path / "fresh.db", "--keyring", keyring)
        fresh = tables(tmp_path / "fresh.db")
        summary = "select status, count(*), cast(sum(event_count) as int) from temporal_workflows group by 1 order by 1"
        for db in followed:
            eventually(lambda db=db: rows(db, summary) == rows(tmp_path / "fresh.db", summary), "the follower")
            assert tables(db) == fresh
    assert [service.process.returncode for service in followers] == [0, 0]

    db = followed[0]
    assert dict(rows(db, "select status, count(*) from temporal_workflows group by 1")) == {
        "COMPLETED": 134 * 5 + 1,
        "CONTINUED_AS_NEW": 134 * 2,
        "FAILED": 134 * 3,
        "RUNNING": 3,
        "TERMINATED": 134 * 4 + 1,
        "TIMED_OUT": 134,
    }
    charged = "select sum(cast(result ->> 'charged_cents' as numeric)) from temporal_activities where not is_local"
    assert rows(db, charged) == [(str(2 * sum(2**53 + n for n in range(134))),)]
    assert rows(db, "select count(*) from temporal_payloads where error is not null") == [(0,)]
    chained = "select count(*) from temporal_workflows a join temporal_workflows b"
    assert rows(db, f"{chained} on b.run_id = a.next_run_id and b.previous_run_id = a.run_id") == [(134 * 3,)]
    assert rows(db, f"{chained} on b.reset_from_run_id = a.run_id and b.run_id <> a.run_id") == [(1,)]

    # Its history takes several pages.
    assert rows(db, "select count(*) from temporal_signals where workflow_id = 'waiting'") == [(600,)]

    # A history file of a run from the server is the same run, and no better.
    (tmp_path / "one.json").write_text(server.cli("workflow", "show", "-w", "reset", "-o", "json"))
    report = json.loads(rowcast("index", tmp_path / "one.json", "--db", db, "--format", "json"))
    assert report["runs"]["unchanged"] == 1


def test_each_kind_of_step_has_its_row(server, keyring, tmp_path):
    endpoint = ["--name", shop.ENDPOINT, "--target-namespace", "default", "--target-task-queue", shop.QUEUE]
    server.cli("operator", "nexus", "endpoint", "create", *endpoint)

    async def steps(client):
        approval = await start(client, shop.Approval, "a refund", id="approval", memo={"draft": True, "desk": 4})
        await approval.execute_update(shop.Approval.discount, 10, id="modest")
        with suppress(WorkflowUpdateFailedError):
            await approval.execute_update(shop.Approval.discount, 90, id="greedy")
        await approval.signal(shop.Approval.approve, "Grace")
        await approval.result()
        stuck = await start(client, shop.Order, shop.Basket("Ada", 1, "stuck"), id="stuck")
        assert await (await start(client, shop.Mishaps, id="mishaps")).result() == 5
        while not any(it.attempt == 2 for it in (await stuck.describe()).raw_description.pending_activities):
            await asyncio.sleep(0.1)
        return await client.get_workflow_handle("mishaps").fetch_history()

    mishaps = server.act(keyring, steps)
    eventually(lambda: server.count("ExecutionStatus != 'Running'") == 3, "the listing")
    db = tmp_path / "index.db"
    rowcast("index", "temporal://", "--db", db, "--keyring", keyring, env={"TEMPORAL_ADDRESS": server.address})

    def found(table, columns, workflow_id):
        return rows(db, f"select {columns} from temporal_{table} where workflow_id = '{workflow_id}' order by 1, 2")

    types = Counter(EventType.Name(event.event_type).removeprefix("EVENT_TYPE_") for event in mishaps.events)
    assert Counter(kind for _, kind in found("events", "event_id, event_type", "mishaps")) == types
    assert found("workflows", "result, memo, search_attributes ->> 'Customer'", "approval") == [
        ("a refund, approved by Grace", {"desk": 4, "discount": 10, "draft": None}, "bargain hunter")
    ]
    assert found("updates", "update_id, update_name, status, input, result, failure_message", "approval") == [
        ("greedy", "discount", "FAILED", [90], None, "too generous"),
        ("modest", "discount", "COMPLETED", [10], 10, None),
    ]
    assert found("signals", "signal_name, identity, input", "approval") == [("approve", "shop", ["Grace"])]
    assert found("timers", "status, timeout_seconds", "approval") == [("CANCELED", 7 * 86400)]
    assert found("timers", "status, duration_seconds >= timeout_seconds", "mishaps") == [("FIRED", True)]
    assert found("activities", "activity_type, is_local, status, failure_type", "mishaps") == [
        ("charge", True, "FAILED", "CardDeclined"),
        ("price", False, "TIMED_OUT", "SCHEDULE_TO_START"),
    ]
    assert found("child_workflows", "child_workflow_id, status, failure_type, input", "mishaps") == [
        ("lost", "FAILED", "NoAddress", [""]),
        ("mishaps", "START_FAILED", "WORKFLOW_ALREADY_EXISTS", ["Ada"]),
    ]
    assert found("workflows", "parent_workflow_id, parent_namespace", "lost") == [("mishaps", "default")]
    assert found("nexus_operations", "status, endpoint, operation, input, result", "mishaps") == [
        ("COMPLETED", shop.ENDPOINT, "rate", ["GB"], 20),
        ("FAILED", shop.ENDPOINT, "rate", ["XX"], None),
    ]
    pending = "activity_type, status, attempt, last_failure_message, next_attempt_time > scheduled_time"
    assert found("activities", pending, "stuck")[0] == ("charge", "SCHEDULED", 2, "the gateway is down", True)
    assert found("failures", "path, failure_type", "stuck") == [("pending.last_failure", "GatewayDown")]


def test_the_audit_clears_a_key_only_when_nothing_needs_it(server, keyring, tmp_path):
    db = tmp_path / "index.db"
    flags = ["--db", db, "--keyring", keyring]

    async def under_the_first_key(client):
        await start(client, shop.Approval, "open", id="open")
        await ended(start(client, shop.Shipment, "Ada", id="closed"))
        action = ScheduleActionStartWorkflow(shop.Shipment.run, "Grace", id="nightly", task_queue=shop.QUEUE)
        spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every=timedelta(days=1))])
        await client.create_schedule("nightly", Schedule(action, spec, state=ScheduleState(paused=True)))

    def needs(*expected, extra=()):
        def audited():
            rowcast("index", server.url, "--db", db, *extra)
            key = json.loads(attempt("keys", "audit", "first", "--format", "json", *flags).stdout)["keys"][0]
            return (key["open_runs"], key["schedules"], key["closed_runs"], key["past_runs"]) == expected

        eventually(audited, f"an audit of {expected}")

    def refused(reason):
        retired = attempt("keys", "retire", "first", *flags)
        assert (retired.returncode, reason in retired.stderr) == (1, True), retired.stderr

    server.act(keyring, under_the_first_key)
    rowcast("keys", "rotate", "--keyring", keyring)
    server.act(keyring, lambda client: ended(start(client, shop.Shipment, "Ada", id="newer")))
    needs(1, 1, 1, 0)
    refused("open runs: 1")
    rowcast("index", server.url, *flags)
    assert rows(db, "select schedule_id, workflow_type, is_paused, input from temporal_schedules") == [
        ("nightly", "Shipment", True, ["Grace"])
    ]

    server.cli("schedule", "delete", "--schedule-id", "nightly")
    server.cli("workflow", "delete", "-w", "open")
    needs(0, 0, 1, 1)
    refused("closed runs that the server still holds: 1")
    server.cli("workflow", "delete", "-w", "closed")
    needs(0, 0, 0, 2)
    kept = dict(rows(db, "select workflow_id, status from temporal_workflows"))
    assert (kept["closed"], kept["open"] in ("UNKNOWN", "TERMINATED")) == ("COMPLETED", True)

    needs(0, 0, 0, 2, extra=["--query", "WorkflowId = 'newer'"])
    refused("--query")
    needs(0, 0, 0, 2)
    assert attempt("keys", "audit", "first", *flags).returncode == 0
    rowcast("forget", "newer", "--db", db)
    refused("deleted from the index")
    needs(0, 0, 0, 2)
    refused("forgotten")
    with closing(sqlite3.connect(db)) as other, other:
        other.execute("delete from temporal_forgotten")
    time.sleep(1)
    needs(0, 0, 0, 2)
    rowcast("keys", "retire", "first", *flags)
    assert "first" not in keyring.read_text()


def test_a_follower_takes_new_keys_and_stricter_settings_and_is_the_only_one(server, keyring, tmp_path):
    db, flags = tmp_path / "index.db", ["--keyring", keyring]

    def shipped(name):
        server.act(keyring, lambda client: ended(start(client, shop.Shipment, f"secret of {name}", id=name)))
        sql = f"select result from temporal_workflows where workflow_id = '{name}' and status = 'COMPLETED'"
        return eventually(lambda: rows(db, sql), name)[0][0]

    with follower(server.url, db, tmp_path / "follower.log", "--values", "all", *flags) as service:
        service.wait_for("Caught up")
        assert "another rowcast is indexing" in attempt("index", server.url, "--follow", "--db", db).stderr
        rowcast("keys", "rotate", *flags)
        service.wait_for("Reloaded")
        assert shipped("one") == "parcel for secret of one"
        rowcast("redecode", "--db", db, "--values", "none")
        assert shipped("two") is None
        assert not any(b"secret of" in file.read_bytes() for file in tmp_path.glob("index.db*"))
        service.process.send_signal(signal.SIGINT)
        assert service.process.wait(30) == 0


class Gateway(grpc.GenericRpcHandler):
    """Passes calls on to the real server. It ends TLS, wants an API key, and can hold a run back from listings."""

    def __init__(self, server):
        self.channel = grpc.insecure_channel(server.address, options=[("grpc.enable_http_proxy", 0)])
        self.hidden, self.calls, self.queries = set(), Counter(), []
        self.under_way, self.most_under_way, self.lock = 0, 0, threading.Lock()

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(lambda request, context: self.call(details.method, request, context))

    def call(self, method, request, context):
        if dict(context.invocation_metadata()).get("authorization") != "Bearer open-sesame":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "who are you?")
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
        self.calls[method.rsplit("/")[-1]] += 1
        if not method.endswith("/ListWorkflowExecutions"):
            return reply
        self.queries.append(ListWorkflowExecutionsRequest.FromString(request).query)
        page = ListWorkflowExecutionsResponse.FromString(reply)
        shown = [run for run in page.executions if run.execution.workflow_id not in self.hidden]
        return ListWorkflowExecutionsResponse(
            executions=shown, next_page_token=page.next_page_token
        ).SerializeToString()


def test_mutual_tls_an_api_key_a_rate_limit_raw_history_and_a_late_listing(server, keyring, tmp_path):
    async def ship(client):
        await asyncio.gather(*(ended(start(client, shop.Shipment, "Ada", id=f"parcel-{n}")) for n in range(30)))

    server.act(keyring, ship)
    eventually(lambda: server.count("ExecutionStatus = 'Completed'") == 30, "the listing")
    server.stop()
    server.start("frontend.namespaceRPS=5", "frontend.visibilityMaxPageSize=20", "frontend.sendRawWorkflowHistory=true")

    folder = Path(tool("CERTIFICATES"))

    def pem(name):
        return (folder / name).read_bytes()

    gateway = Gateway(server)
    front = grpc.server(ThreadPoolExecutor(16), handlers=[gateway])
    credentials = grpc.ssl_server_credentials([(pem("server.key"), pem("server.crt"))], pem("ca.crt"), True)
    url = f"temporal://127.0.0.1:{front.add_secure_port('127.0.0.1:0', credentials)}/default"
    front.start()
    db = tmp_path / "index.db"
    env = {
        "TEMPORAL_API_KEY": "open-sesame",
        "TEMPORAL_TLS_SERVER_NAME": "localhost",
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": f"{folder}/ca.crt",
        "TEMPORAL_TLS_CLIENT_CERT_DATA": pem("client.crt").decode(),
        "TEMPORAL_TLS_KEY": f"{folder}/client.key",
    }
    try:
        for change, arguments, reason in [
            ({"TEMPORAL_API_KEY": "wrong-words"}, [url], "refuses the credentials"),
            ({}, [url, "--tls-ca", f"{folder}/other.crt"], "UnknownIssuer"),
            ({"TEMPORAL_TLS_SERVER_NAME": ""}, [url], "not valid for name"),
            ({"TEMPORAL_TLS_CLIENT_CERT_DATA": "", "TEMPORAL_TLS_KEY": ""}, [url], "cannot be reached"),
            ({}, [url + "-not"], "default-not is not found"),
            ({}, [url, "--query", "Nonsense = 1"], "Nonsense"),
        ]:
            failed = attempt("index", *arguments, "--db", db, **env | change)
            assert (failed.returncode, reason in failed.stderr, db.exists()) == (1, True, False), failed.stderr
            assert "wrong-words" not in failed.stderr

        gateway.hidden.add("parcel-7")
        argv = [tool("BINARY"), "index", url, "--follow", "--concurrency", "3", "--db", db]
        with Service(argv, tmp_path / "follower.log", **env) as service:
            service.wait_for("Caught up")
            assert rows(db, "select count(*), sum(event_count) from temporal_workflows") == [(29, 29 * 5)]
            assert (gateway.calls["RESOURCE_EXHAUSTED"] > 0, gateway.most_under_way <= 3) == (True, True)
            eventually(lambda: any("CloseTime" in query for query in gateway.queries), "a listing from the cursor")
        assert service.process.returncode == 0

        # The run now shows, although the cursor is long past its close time.
        with closing(sqlite3.connect(db)) as other, other:
            later = "json_set(cast(cursor as text), '$.closed_through', unixepoch() + 86400)"
            other.execute(f"update _rowcast_streams set cursor = cast({later} as blob)")
        gateway.hidden.clear()
        fetched = gateway.calls["GetWorkflowExecutionHistory"]
        report = json.loads(rowcast("index", url, "--db", db, "--format", "json", env=env))
        assert (report["runs"]["added"], gateway.calls["GetWorkflowExecutionHistory"] - fetched) == (1, 1)
    finally:
        front.stop(None)

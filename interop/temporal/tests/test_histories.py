"""`rowcast index temporal://`, against a real server that is restarted, rate-limited and put behind TLS."""

import asyncio
import json
import os
import signal
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from pathlib import Path

import grpc
import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import (
    WorkflowUpdateFailedError,
)
from temporalio.common import RetryPolicy

import shop
from harness import Service, eventually, rowcast, tool
from servers import ANY_DIVISION, Gateway, Server, attempt, create_schedule, ended, in_division, query, rows, start


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    yield server
    server.stop()


def tables(db):
    names = json.loads(rowcast("status", "--db", db, "--format", "json"))["tables"]
    return {name: sorted(map(json.dumps, query(db, f"select * from {name}"))) for name in names}


def follower(url, db, log, *flags):
    return Service([tool("BINARY"), "index", url, "--follow", "--db", db, *flags], log)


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

    # An audit pages through the same runs, and finds nothing in them that it cannot see into.
    audit = json.loads(rowcast("keys", "audit", "--db", db, "--keyring", keyring, "--format", "json"))
    assert (audit["keys"][0]["open_runs"], audit["keys"][0]["closed_runs"], audit["gaps"]) == (3, runs - 3, [])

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
            assert rows(db, "select count(*), cast(sum(event_count) as int) from temporal_workflows") == [(29, 29 * 5)]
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


def test_runs_of_any_division_are_indexed_but_not_the_servers_own(server, keyring, tmp_path):
    async def steps(client):
        await start(client, shop.Approval, "a", id="plain")
        for division in ["billing", "TemporalScheduler"]:
            await start(client, shop.Approval, "a", id=division, search_attributes=in_division(division))
        await create_schedule(client, "nightly", "Grace")

    def indexed(*flags):
        db = tmp_path / f"{time.monotonic()}.db"
        rowcast("index", server.url, "--db", db, *flags)
        return {name for (name,) in rows(db, "select workflow_id from temporal_workflows")}

    server.act(keyring, steps)
    eventually(lambda: server.count(ANY_DIVISION) == 4, "the listing")
    assert indexed() == {"plain", "billing", "TemporalScheduler"}
    assert indexed("--query", "WorkflowId = 'billing' OR WorkflowId = 'other'") == {"billing"}
    schedulers = indexed("--query", "TemporalNamespaceDivision = 'TemporalScheduler'")
    assert schedulers == {"TemporalScheduler", "temporal-sys-scheduler:nightly"}

    # As a server with standard visibility does.
    gateway, db = Gateway(server), tmp_path / "old.db"
    gateway.knows_divisions = False
    with gateway.in_clear() as address:
        done = attempt("index", f"temporal://{address}/default", "--db", db, **Gateway.CREDENTIALS)
    assert done.returncode == 0, done.stderr
    assert (rows(db, "select workflow_id from temporal_workflows"), gateway.queries) == ([("plain",)], [""])


def test_a_follower_outlasts_the_servers_own_errors_in_its_first_pass(server, keyring, tmp_path):
    server.act(keyring, lambda client: ended(start(client, shop.Shipment, "Ada", id="parcel")))
    gateway, db = Gateway(server), tmp_path / "index.db"
    gateway.faults = {
        "DescribeNamespace": grpc.StatusCode.INTERNAL,
        "ListWorkflowExecutions": grpc.StatusCode.DEADLINE_EXCEEDED,
        "ListSchedules": grpc.StatusCode.INTERNAL,
    }
    with gateway.in_clear() as address:
        argv = [tool("BINARY"), "index", f"temporal://{address}/default", "--follow", "--db", db]
        with Service(argv, tmp_path / "follower.log", **Gateway.CREDENTIALS) as service:
            for method in list(gateway.faults):
                service.wait_for(f"{method} fails.*trying again")
                del gateway.faults[method]
            service.wait_for("Caught up")
            eventually(lambda: rows(db, "select workflow_id from temporal_workflows") == [("parcel",)], "the run")
    assert service.process.returncode == 0

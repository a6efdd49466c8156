"""`rowcast keys audit`, against a real server that holds the old key's ciphertext in each place that it can."""

import asyncio
import base64
import gzip
import json
import pickle
import zlib
from datetime import timedelta

import grpc
import pytest
from google.protobuf import json_format
from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Memo, Payload, Payloads, WorkflowExecution
from temporalio.api.enums.v1 import ArchivalState, CommandType, WorkflowExecutionStatus
from temporalio.api.failure.v1 import Failure
from temporalio.api.operatorservice.v1 import CreateNexusEndpointRequest
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client, ScheduleUpdate

import shop
from harness import b64, encrypted, eventually, json_payload, keys_of, payload, rowcast
from servers import (
    ANY_DIVISION,
    Gateway,
    Server,
    attempt,
    create_schedule,
    ended,
    in_division,
    rows,
    shipping,
    start,
)

QUEUE = {"name": "by-hand"}
COMPLETED = WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_COMPLETED
HOUR = timedelta(hours=1)
COUNTS = ["open_runs", "schedules", "closed_runs", "standalone", "unknown_runs", "past_runs"]
NAMESPACES = [f"space-{number}" for number in range(13)]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), "activity.enableStandalone=true", namespaces=NAMESPACES)
    yield server, iter(NAMESPACES)
    server.stop()


@pytest.fixture
def space(shared, keyring):
    server, names = shared
    return Space(server, next(names), keyring)


@pytest.fixture
def own_server(tmp_path):
    started = []

    def start_one(*settings, namespaces=()):
        started.append(Server(tmp_path, *settings, namespaces=namespaces))
        return started[-1]

    yield start_one
    for server in started:
        server.stop()


class Space:
    """A namespace, and a keyring that serves it, in which `second` has taken over from `first`."""

    def __init__(self, server, name, keyring, *, declared=True):
        self.server, self.name, self.keyring = server, name, keyring
        self.old_keyring = keyring.with_name("old.toml")
        self.old_keyring.write_text(keyring.read_text())
        rowcast("keys", "new", "second", "--keyring", keyring)
        rowcast("keys", "rotate", "second", "--keyring", keyring)
        if declared:
            keyring.write_text(f'namespaces = ["{name}"]\n{keyring.read_text()}')
        self.db = keyring.with_name("index.db")
        self.flags = ["--keyring", keyring, "--db", self.db, "--server", f"temporal://{server.address}"]

    def sealed(self, key_id="first", inner=None):
        return encrypted(inner or json_payload("a secret"), key_id, keys_of(self.keyring)[key_id])

    def call(self, method, **fields):
        """As a worker or a client would, with no codec in between."""
        request = getattr(api, method.title().replace("_", "") + "Request")(namespace=self.name, **fields)

        async def main():
            client = await Client.connect(self.server.address, namespace=self.name)
            return await getattr(client.workflow_service, method)(request)

        return asyncio.run(main())

    def start(self, name, *arguments, **fields):
        fields |= {"workflow_type": {"name": "ByHand"}, "task_queue": QUEUE, "input": Payloads(payloads=arguments)}
        self.call("start_workflow_execution", workflow_id=name, request_id=name, **fields)

    def act(self, steps, *, old=False):
        return self.server.act(self.old_keyring if old else self.keyring, steps, self.name)

    def listed(self, count, query=ANY_DIVISION):
        eventually(lambda: self.server.count(query, self.name) == count, f"a listing of {count}")

    def delete(self, name):
        self.call("delete_workflow_execution", workflow_execution=WorkflowExecution(workflow_id=name))
        self.listed(0, f"WorkflowId = '{name}'")

    def audit(self, *flags, **env):
        """The verdict on `first`, its counts that are not zero, and the gaps."""
        done = attempt("keys", "audit", "first", "--format", "json", *(flags or self.flags), **env)
        assert done.returncode in (0, 3), done.stderr
        report = json.loads(done.stdout)
        [key] = report["keys"]
        assert (done.returncode == 0) == key["can_retire"] == (key["verdict"] == "yes")
        return key["verdict"], {name: key[name] for name in COUNTS if key[name]}, "\n".join(report["gaps"])

    def refuses(self, verb, reason):
        before, done = self.keyring.read_text(), attempt("keys", verb, "first", *self.flags)
        assert (done.returncode, reason in done.stderr, self.keyring.read_text()) == (1, True, before), done.stderr

    def needs(self, **counts):
        assert self.audit() == ("no: needed", counts, "")
        self.refuses("retire", "it is needed by")


def test_a_key_is_retired_and_destroyed_only_when_nothing_needs_it(space):
    async def under_the_first_key(client):
        await start(client, shop.Approval, "open", id="open")
        await ended(start(client, shop.Shipment, "Ada", id="closed"))
        await create_schedule(client, "nightly", "Grace")

    space.act(under_the_first_key, old=True)
    space.act(lambda client: ended(start(client, shop.Shipment, "Ada", id="newer")))
    space.listed(4)
    url = f"temporal://{space.server.address}/{space.name}"
    rowcast("index", url, "--db", space.db, "--keyring", space.keyring)
    assert rows(space.db, "select schedule_id, workflow_type, is_paused, input from temporal_schedules") == [
        ("nightly", "Shipment", True, ["Grace"])
    ]
    # The index names the server, and is not brought up to date again.
    space.flags = space.flags[:-2]
    space.needs(open_runs=1, schedules=1, closed_runs=1)

    async def update(client):
        await client.get_schedule_handle("nightly").update(lambda _: ScheduleUpdate(shipping("Grace")))

    space.act(update)
    space.delete("open")
    space.needs(closed_runs=1, past_runs=1)
    space.delete("closed")
    rowcast("keys", "retire", "first", *space.flags)
    rowcast("index", url, "--db", space.db)
    kept = dict(rows(space.db, "select workflow_id, status from temporal_workflows"))
    assert (kept["closed"], kept["open"] in ("UNKNOWN", "TERMINATED")) == ("COMPLETED", True)

    # A client that was never given the new keyring.
    space.act(lambda client: start(client, shop.Approval, "late", id="late"), old=True)
    assert space.audit()[:2] == ("no: needed, and retired", {"open_runs": 1, "past_runs": 2})
    space.refuses("destroy", "open runs: 1")
    space.delete("late")
    space.refuses("destroy", "only the index")
    rowcast("forget", "open", "closed", "--db", space.db)
    rowcast("keys", "destroy", "first", *space.flags)
    assert "first" not in space.keyring.read_text()


def test_a_run_in_a_division(space):
    async def steps(client):
        for division in ["billing", "TemporalScheduler", "3332429922"]:
            await start(client, shop.Approval, "a", id=division, search_attributes=in_division(division))

    space.act(steps, old=True)
    space.listed(3)
    assert space.server.count("", space.name) == 0
    space.needs(open_runs=3)


def test_a_signal_that_is_buffered_behind_a_workflow_task(space):
    space.start("busy", space.sealed("second"), workflow_task_timeout=timedelta(minutes=2))
    task = space.call("poll_workflow_task_queue", task_queue=QUEUE)
    signal = {"signal_name": "hello", "input": Payloads(payloads=[space.sealed()])}
    space.call("signal_workflow_execution", workflow_execution=task.workflow_execution, **signal)
    assert (
        b"first"
        not in space.call("get_workflow_execution_history", execution=task.workflow_execution).SerializeToString()
    )
    space.listed(1)

    verdict, counts, gaps = space.audit()
    assert (verdict, counts, "signals may be buffered (`busy`)" in gaps) == ("cannot tell", {}, True)

    # The audit waits for a task that ends in time.
    def end_the_task(_):
        if gateway.calls["DescribeWorkflowExecution"] == 2:
            space.call("respond_workflow_task_completed", task_token=task.task_token)

    gateway = Gateway(space.server)
    gateway.changes["DescribeWorkflowExecution"] = end_the_task
    assert through(gateway, space) == ("no: needed", {"open_runs": 1}, "")


def through(gateway, space):
    with gateway.in_clear() as address:
        return space.audit(*space.flags[:-1], f"temporal://{address}", **Gateway.CREDENTIALS)


def test_ciphertext_inside_bytes_and_json(space):
    inner = space.sealed()
    whole = inner.SerializeToString()
    forms = [
        payload("binary/plain", whole),
        payload("binary/plain", inner.data),
        json_payload({"token": b64(whole)}),
        json_payload({"token": b64(inner.data)}),
        json_payload([base64.urlsafe_b64encode(Payloads(payloads=[inner]).SerializeToString()).decode()]),
        json_payload(json_format.MessageToDict(inner)),
        json_payload("enc_" + b64(inner.data)),
        payload("binary/plain", pickle.dumps({"data": inner.data})),
        payload("binary/plain", pickle.dumps({"blob": gzip.compress(b64(whole).encode())})),
        payload("binary/plain", zlib.compress(whole, wbits=12)),
        payload("binary/plain", zlib.compress(whole, wbits=-15)),
        payload("binary/plain", json_format.MessageToJson(inner).encode("utf-16")),
    ]
    for number, form in enumerate(forms):
        space.start(f"clear-{number}", form)
        space.start(f"sealed-{number}", space.sealed("second", form))
    space.listed(2 * len(forms))
    space.needs(open_runs=2 * len(forms))


def test_memos_headers_heartbeats_and_the_failures_of_pending_activities(space):
    for name in ["heartbeat", "failure"]:
        space.start(name)
        task = space.call("poll_workflow_task_queue", task_queue=QUEUE)
        activity = {"activity_id": "a", "activity_type": {"name": "A"}, "task_queue": QUEUE}
        command = Command(
            command_type=CommandType.COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK,
            schedule_activity_task_command_attributes=activity
            | {"start_to_close_timeout": HOUR, "retry_policy": {"initial_interval": HOUR}},
        )
        space.call("respond_workflow_task_completed", task_token=task.task_token, commands=[command])
        token = space.call("poll_activity_task_queue", task_queue=QUEUE).task_token
        if name == "heartbeat":
            space.call("record_activity_task_heartbeat", task_token=token, details=Payloads(payloads=[space.sealed()]))
        else:
            failure = Failure(encoded_attributes=space.sealed(), application_failure_info={"type": "Busy"})
            space.call("respond_activity_task_failed", task_token=token, failure=failure)
    space.start("memo", memo=Memo(fields={"note": space.sealed()}))
    space.start("header", header={"fields": {"trace": space.sealed()}})
    space.start("summary", user_metadata={"summary": space.sealed()})
    space.listed(5)
    space.needs(open_runs=5)


def test_a_standalone_activity(space):
    for name in ["heartbeat", "result", "input"]:
        old = Payloads(payloads=[space.sealed()])
        fields = {"activity_type": {"name": "A"}, "task_queue": {"name": name}, "start_to_close_timeout": HOUR}
        space.call(
            "start_activity_execution",
            activity_id=name,
            request_id=name,
            input=old if name == "input" else None,
            **fields,
        )
        token = space.call("poll_activity_task_queue", task_queue={"name": name}).task_token
        if name == "heartbeat":
            space.call("record_activity_task_heartbeat", task_token=token, details=old)
        elif name == "result":
            space.call("respond_activity_task_completed", task_token=token, result=old)
    space.listed(3)
    space.needs(standalone=3)

    # It is no workflow, for an index to try and fail at.
    url = f"temporal://{space.server.address}/{space.name}"
    assert json.loads(rowcast("index", url, "--db", space.db, "--format", "json"))["errors"] == []


def run_a_schedule_with_an_old_worker(space):
    """Returns the id of its run, whose result alone is under the first key."""

    space.act(lambda client: create_schedule(client, "nightly", "Grace"))
    space.call("patch_schedule", schedule_id="nightly", patch={"trigger_immediately": {}}, request_id="now")
    task = space.call("poll_workflow_task_queue", task_queue={"name": shop.QUEUE})
    command = Command(
        command_type=CommandType.COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION,
        complete_workflow_execution_command_attributes={"result": Payloads(payloads=[space.sealed()])},
    )
    space.call("respond_workflow_task_completed", task_token=task.task_token, commands=[command])

    def has_noticed():
        info = space.call("describe_schedule", schedule_id="nightly").info
        return [action.start_workflow_status for action in info.recent_actions] == [COMPLETED]

    eventually(has_noticed, "the Schedule to note the result")
    space.listed(2)
    return task.workflow_execution.workflow_id


def test_the_last_result_of_a_schedule(space):
    space.delete(run_a_schedule_with_an_old_worker(space))
    assert b"first" not in space.call("describe_schedule", schedule_id="nightly").SerializeToString()
    space.needs(schedules=1)
    space.call("delete_schedule", schedule_id="nightly")
    space.start("newer", space.sealed("second"))
    assert space.audit() == ("yes", {}, "")


def test_the_last_result_of_a_schedule_that_has_no_workflow(own_server, keyring):
    settings = ["history.enableCHASMSchedulerCreation=true", "history.enableCHASMCallbacks=true"]
    space = Space(own_server(*settings), "default", keyring)
    run = run_a_schedule_with_an_old_worker(space)
    assert space.server.count("TemporalNamespaceDivision = '403648407'") == 1
    space.needs(closed_runs=1)
    space.delete(run)
    verdict, _, gaps = space.audit()
    assert (verdict, "last result cannot be read (`nightly`)" in gaps) == ("cannot tell", True)


def test_a_run_that_began_after_the_last_pass_or_is_listed_late(space):
    rowcast("index", f"temporal://{space.server.address}/{space.name}", "--db", space.db)
    space.start("late", space.sealed())
    space.needs(open_runs=1)

    def show_it_in_the_second_listing(_):
        if gateway.calls["ListWorkflowExecutions"] == 2:
            gateway.hidden.clear()

    space.db.unlink()
    gateway = Gateway(space.server)
    gateway.hidden.add("late")
    gateway.changes["ListWorkflowExecutions"] = show_it_in_the_second_listing
    assert through(gateway, space) == ("no: needed", {"open_runs": 1}, "")


def test_an_index_of_another_namespace(own_server, keyring):
    space = Space(own_server(namespaces=["orders"]), "orders", keyring, declared=False)
    rowcast("index", space.server.url, "--db", space.db)
    space.flags = space.flags[:-2]
    space.refuses("retire", "may be the wrong ones")

    space.start("order", space.sealed())
    space.start("newer", space.sealed("second"))
    space.listed(2)
    space.needs(open_runs=1)
    space.delete("order")
    assert space.audit() == ("yes", {}, "")

    # A role that may read one namespace only, as in Temporal Cloud.
    gateway = Gateway(space.server)
    gateway.faults["ListNamespaces"] = grpc.StatusCode.PERMISSION_DENIED
    with gateway.in_clear() as address:
        flags = ["--keyring", keyring, "--db", keyring.with_name("none.db")]
        verdict, _, gaps = space.audit(*flags, "--server", f"temporal://{address}/orders", **Gateway.CREDENTIALS)
        assert (verdict, "in its `namespaces`" in gaps) == ("cannot tell", True)

        space.start("again", space.sealed())
        space.listed(2)
        keyring.write_text(f'namespaces = ["temporal://{address}/orders", "ordres"]\n{keyring.read_text()}')
        assert space.audit(*flags, **Gateway.CREDENTIALS)[1:] == (
            {"open_runs": 1},
            "the keyring serves namespace `ordres`, and no server has it",
        )


def test_a_namespace_that_is_named_is_read_whatever_the_keyring_says(shared, space):
    served, space.name = space.name, next(shared[1])
    server = space.flags[-1]
    rowcast("index", f"{server}/{space.name}", "--db", space.db.with_name("other.db"))
    space.start("elsewhere", space.sealed())
    space.listed(1)

    needed = ("no: needed", {"open_runs": 1}, "")
    assert space.audit(*space.flags, TEMPORAL_NAMESPACE=space.name) == needed
    assert space.audit("--keyring", space.keyring, "--db", space.db.with_name("other.db")) == needed
    assert space.audit(*space.flags[:-1], f"{server}/typo") == ("cannot tell", {}, f"{server}/typo is not found")

    [line] = [line for line in rowcast("keys", "audit", *space.flags).splitlines() if line.startswith("Leaves out")]
    left_out = line.split("as the keyring has `namespaces`: ")[1].split(", ")
    assert (space.name in left_out, served in left_out) == (True, False)

    space.flags[-1] = f"{server}/{space.name}"
    space.needs(open_runs=1)
    space.refuses("retire", "The audit leaves out these namespaces")
    space.refuses("retire", f"`rowcast keys audit first --server {server}/{space.name} --keyring {space.keyring}`")


def test_a_server_that_has_nothing_of_the_keyrings(space):
    # A namespace of the same name may be on any server.
    verdict, _, gaps = space.audit()
    assert (verdict, "may be the wrong ones" in gaps) == ("cannot tell", True)

    url = f"{space.flags[-1]}/{space.name}"
    space.keyring.write_text(space.keyring.read_text().replace(space.name, url))
    assert space.audit() == ("yes", {}, "")
    verdict, _, gaps = through(Gateway(space.server), space)
    assert (verdict, "none of its namespaces is" in gaps) == ("cannot tell", True)


def test_the_descriptions_of_nexus_endpoints(own_server, keyring):
    space = Space(own_server("limit.endpointListDefaultPageSize=1"), "default", keyring)
    space.server.cli("operator", "namespace", "create", "-n", "theirs")

    async def create(name, description, target):
        client = await Client.connect(space.server.address)
        spec = {"name": name, "description": description, "target": target}
        await client.operator_service.create_nexus_endpoint(CreateNexusEndpointRequest(spec=spec))

    def worker(namespace):
        return {"worker": {"namespace": namespace, "task_queue": "q"}}

    space.start("newer", space.sealed("second"))
    foreign = encrypted(json_payload("a secret"), "theirs", bytes(32))
    asyncio.run(create("ours", space.sealed(), worker("default")))
    asyncio.run(create("outside", space.sealed(), {"external": {"url": f"http://{space.server.address}"}}))
    asyncio.run(create("theirs", foreign, worker("theirs")))
    space.needs(standalone=2)
    asyncio.run(create("opaque", foreign, worker("default")))
    assert "does not decrypt (`opaque`)" in space.audit()[2]

    gateway = Gateway(space.server)
    with gateway.in_clear() as address:

        def failing_with(status):
            gateway.faults["ListNexusEndpoints"] = status
            flags = [*space.flags[:-1], f"temporal://{address}", "--format", "json"]
            report = json.loads(attempt("keys", "audit", "first", *flags, **Gateway.CREDENTIALS).stdout)
            said = [name for name in ["gaps", "leaves_out"] if "ListNexusEndpoints fails" in str(report[name])]
            return report["keys"][0]["verdict"], said

        assert failing_with(grpc.StatusCode.INVALID_ARGUMENT) == ("cannot tell", ["gaps"])
        # A role that has its namespaces and no more, as in Temporal Cloud.
        gateway.faults["ListNamespaces"] = grpc.StatusCode.PERMISSION_DENIED
        assert failing_with(grpc.StatusCode.PERMISSION_DENIED) == ("yes", ["leaves_out"])

        gateway.faults.clear()
        keyring.write_text(keyring.read_text().split("\n", 1)[1])
        assert failing_with(grpc.StatusCode.PERMISSION_DENIED) == ("cannot tell", ["gaps"])
        assert failing_with(grpc.StatusCode.UNIMPLEMENTED) == ("yes", ["leaves_out"])


def test_payloads_that_cannot_be_seen_into(space):
    space.start("foreign", encrypted(space.sealed(), "theirs", bytes(32)))
    space.start("unknown", payload("binary/claim-check", b"7"))
    space.start("external", Payload(metadata={"encoding": b"json/external-storage-reference"}, data=b"{}"))
    space.listed(3)
    verdict, _, gaps = space.audit()
    assert verdict == "cannot tell"
    for gap in ["does not decrypt (`foreign`)", "unknown encoding (`unknown`)", "external storage (`external`)"]:
        assert gap in gaps


def test_whatever_the_server_does_not_show(space):
    space.start("run", space.sealed("second"))
    space.act(lambda client: create_schedule(client, "nightly", "Grace"))
    space.listed(2)

    def gap(faults=(), **changes):
        gateway = Gateway(space.server)
        gateway.faults, gateway.changes = dict.fromkeys(faults, grpc.StatusCode.PERMISSION_DENIED), changes
        verdict, _, gaps = through(gateway, space)
        assert verdict == "cannot tell"
        return gaps

    listings = ["ListWorkflowExecutions", "ListSchedules", "ListActivityExecutions"]
    descriptions = ["DescribeNamespace", "DescribeWorkflowExecution", "DescribeSchedule"]
    for method in [*listings, *descriptions, "GetWorkflowExecutionHistory"]:
        assert f"{method} fails" in gap([method])

    # The development server can neither archive nor replicate, so its replies are changed.
    for setting in [
        {"history_archival_state": ArchivalState.ARCHIVAL_STATE_ENABLED},
        {"visibility_archival_state": ArchivalState.ARCHIVAL_STATE_ENABLED},
        {"history_archival_uri": "file:///archive"},
    ]:
        more = api.DescribeNamespaceResponse(config=setting)
        assert "has an archive" in gap(DescribeNamespace=lambda reply, more=more: reply.MergeFrom(more))
    more = api.DescribeNamespaceResponse(
        replication_config={"active_cluster_name": "west", "clusters": [{"cluster_name": "west"}]}
    )
    assert "another cluster" in gap(DescribeNamespace=lambda reply: reply.MergeFrom(more))

    def add_a_newer_kind(reply):
        division = {"indexed_fields": {"TemporalNamespaceDivision": json_payload("12345")}}
        reply.executions.add(execution={"workflow_id": "novel", "run_id": "1"}, search_attributes=division)

    assert "unknown kind (`novel`)" in gap(ListWorkflowExecutions=add_a_newer_kind)

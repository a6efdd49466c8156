"""Sources whose keys are no paths. Garage stores any key, as Amazon does, and checks signatures."""

import json
import secrets
import sqlite3
import subprocess
import time
from contextlib import closing

import botocore.session
import pytest

from harness import TIMEOUT, export, fails, free_ports, index, run_of, tool

IDS = [
    "plain",
    "https://shop.test/orders/7?a=b&c=d#e",
    "/leading",
    "trailing/",
    ".",
    "..",
    "../../../outside",
    "a/./b",
    "x" * 300,
    "x" * 300 + "y",
    "\u00e9" * 300,
    "tab\tline\n\x01",
    "100% a+b %2F \\ <&>",
    ".git",
    "README.md",
    "application.db",
    # Its folder is the first file of `plain`.
    "plain/run/0/0",
]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Amazon's client. The AWS_* variables name the server, which has the bucket `archive`."""
    home, (rpc, port) = tmp_path_factory.mktemp("garage"), free_ports(2)
    key, secret = f"GK{secrets.token_hex(12)}", secrets.token_hex(32)
    (home / "garage.toml").write_text(
        f"""metadata_dir = "{home}/meta"
        data_dir = "{home}/data"
        db_engine = "sqlite"
        replication_factor = 1
        rpc_bind_addr = "127.0.0.1:{rpc}"
        rpc_public_addr = "127.0.0.1:{rpc}"
        rpc_secret = "{secrets.token_hex(32)}"
        s3_api = {{ s3_region = "eu-west-1", api_bind_addr = "127.0.0.1:{port}" }}"""
    )
    program = [tool("GARAGE"), "-c", home / "garage.toml"]

    def garage(command, check=True):
        return subprocess.run([*program, *command.split()], capture_output=True, text=True, check=check)

    with (home / "log").open("wb") as log, pytest.MonkeyPatch.context() as patch:
        server = subprocess.Popen([*program, "server"], stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + TIMEOUT
            while garage("status", check=False).returncode != 0:
                assert server.poll() is None, (home / "log").read_text()
                assert time.monotonic() < deadline
                time.sleep(0.1)
            garage(f"layout assign -z here -c 1G {garage('node id -q').stdout.partition('@')[0]}")
            garage("layout apply --version 1")
            garage(f"key import --yes {key} {secret}")
            garage("bucket create archive")
            garage(f"bucket allow --read --write archive --key {key}")
            endpoint = f"http://127.0.0.1:{port}"
            settings = {
                "ENDPOINT_URL": endpoint,
                "ACCESS_KEY_ID": key,
                "SECRET_ACCESS_KEY": secret,
                "REGION": "eu-west-1",
            }
            for name, value in settings.items():
                patch.setenv(f"AWS_{name}", value)
            for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
                patch.setenv(name, str(home / "absent"))
            yield botocore.session.Session().create_client("s3", "eu-west-1", endpoint_url=endpoint)
        finally:
            server.kill()
            server.wait()


def archive(s3, prefix, workflow_id):
    """As Temporal's archiver for S3 writes a run, in two batches."""
    events = run_of(0)
    events[0]["workflowExecutionStartedEventAttributes"]["workflowId"] = workflow_id
    for batch, own in enumerate([events[:3], events[3:]]):
        header = {"namespace": "shop", "workflowId": workflow_id, "runId": "run", "isLast": batch == 1}
        body = json.dumps({"header": header, "body": [{"events": own}]})
        s3.put_object(Bucket="archive", Key=f"{prefix}/history/{workflow_id}/run/0/{batch}", Body=body)


def runs(folder, url):
    folder.mkdir()
    with closing(sqlite3.connect(index(folder, url))) as db:
        return dict(db.execute("SELECT workflow_id, count(*) FROM temporal_events GROUP BY workflow_id"))


def test_an_archive_is_read_whatever_its_workflow_ids_are(s3, tmp_path):
    for workflow_id in IDS:
        archive(s3, "ids", workflow_id)
    s3.put_object(Bucket="archive", Key="ids/history/a.folder/", Body="")
    assert runs(tmp_path / "all", "s3://archive/ids") == dict.fromkeys(IDS, len(run_of(0)))
    assert list(runs(tmp_path / "one", "s3://archive/ids/history/https://shop.test")) == [IDS[1]]
    manifest = export(tmp_path / "out", 4, "s3://archive/ids")
    assert sum(file["rows"] for file in manifest["tables"]["temporal_workflows"]["files"]) == len(IDS)

    key = f"ids/history/{'z' * 300}//broken.json"
    s3.put_object(Bucket="archive", Key=key, Body='{"events": [')
    for url in ("s3://archive/ids", f"s3://archive/{key}"):
        assert f"s3://archive/{key}" in fails("export", url, "--to", tmp_path / "broken")
    assert "403" in fails("export", "s3://archive/ids", "--to", tmp_path / "refused", AWS_SECRET_ACCESS_KEY="wrong")


def test_a_listing_goes_on_past_a_thousand_keys(s3, tmp_path):
    for number in range(1000):
        s3.put_object(Bucket="archive", Key=f"many/a +{number}/", Body="")
    archive(s3, "many", "last//one")
    assert list(runs(tmp_path / "all", "s3://archive/many")) == ["last//one"]

import http.client
import json
import os
import signal
import subprocess
import time
import uuid

import pytest

from harness import ACCESS_KEY, SECRET_KEY, TIMEOUT, free_ports, tool

# So that the fixtures stop what they started.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_settings(tmp_path_factory):
    """The caller's settings must not point a test at a real bucket."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_setting = name.startswith(("AWS_", "ROWCAST_", "SPARK_", "TEMPORAL_")) or name.lower().endswith("_proxy")
            if is_setting and not name.startswith("ROWCAST_TEST_"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        yield


def request(port, method, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    try:
        connection.request(method, path, body, {"Accept": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Bucket:
    """A prefix of its own. The tests reach it through SeaweedFS's filer, which needs no signature."""

    def __init__(self, filer):
        prefix = uuid.uuid4().hex
        self.filer, self.folder, self.url = filer, f"/buckets/lake/{prefix}", f"s3://lake/{prefix}"

    def put(self, key, content):
        assert request(self.filer, "PUT", f"{self.folder}/{key}", content)[0] == 201

    def upload(self, folder, key):
        for file in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(f"{key}/{file.relative_to(folder)}", file.read_bytes())
        return f"{self.url}/{key}"

    def has(self, key):
        return request(self.filer, "GET", f"{self.folder}/{key}")[0] == 200


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory, _own_settings):
    """The port of its filer. The AWS_* variables name its S3 server."""
    home = tmp_path_factory.mktemp("seaweed")
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]}
    (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [tool("WEED"), "server", f"-dir={home}", "-filer", "-s3", f"-s3.config={home}/s3.json"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-master.electionTimeout=1s"]
    command += ["-volume.max=32", *(f"-{name}={port}" for name, port in ports.items())]
    with (home / "log").open("wb") as log, pytest.MonkeyPatch.context() as patch:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=home)
        try:
            deadline = time.monotonic() + TIMEOUT
            while True:
                assert server.poll() is None, (home / "log").read_text()
                assert time.monotonic() < deadline
                try:
                    request(ports["s3.port"], "GET", "/")
                    if request(ports["filer.port"], "PUT", "/buckets/lake/ready", b"yes")[0] == 201:
                        break
                except OSError:
                    time.sleep(0.2)
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
            patch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
            patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
            yield ports["filer.port"]
        finally:
            # It may not end on SIGTERM.
            server.kill()
            server.wait()


@pytest.fixture
def bucket(seaweed):
    return Bucket(seaweed)

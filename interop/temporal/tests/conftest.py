import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest
from google.protobuf import json_format
from temporalio.api.history.v1 import History

from harness import Pipe, Service, environment, free_ports, program, rowcast, run, tool

# Unwind as on Ctrl-C, so that fixtures stop their processes.
signal.signal(signal.SIGTERM, signal.default_int_handler)

SHOP_PROTO = """
syntax = "proto3";
package shop;
message Order {
  string customer_name = 1;
  int64 total_cents = 2;
}
"""


@dataclass
class Temporal:
    address: str
    ui: str

    def cli(self, *arguments):
        ignore_user_settings = ["--disable-config-file", "--disable-config-env"]
        return run(tool("TEMPORAL"), *arguments, "--address", self.address, *ignore_user_settings)

    def history(self, workflow_id):
        """As the server stores it."""
        return json_format.Parse(self.cli("workflow", "show", "-w", workflow_id, "-o", "json"), History())


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    grpc, http, metrics, ui = map(str, free_ports(4))
    argv = [tool("TEMPORAL"), "server", "start-dev", "--ip", "127.0.0.1", "--ui-ip", "127.0.0.1"]
    argv += ["--port", grpc, "--http-port", http, "--metrics-port", metrics, "--ui-port", ui]
    with Service(argv, tmp_path_factory.mktemp("temporal") / "temporal.log") as server:
        server.wait_for(f"UI: .*:{ui}")
        yield Temporal(f"127.0.0.1:{grpc}", f"http://127.0.0.1:{ui}")


@pytest.fixture
def keyring(tmp_path):
    path = tmp_path / "keys.toml"
    rowcast("keys", "new", "first", "--keyring", path)
    return path


@pytest.fixture
def codec_server(temporal, keyring, tmp_path):
    """The URL of a codec server that knows shop.Order."""
    (tmp_path / "protos").mkdir()
    (tmp_path / "protos/shop.proto").write_text(SHOP_PROTO)
    argv = [tool("BINARY"), "codec-server", "--listen", "127.0.0.1:0", "--keyring", keyring, "--compression", "zlib"]
    argv += ["--proto", tmp_path / "protos", "--allow-origin", temporal.ui]
    with Service(argv, tmp_path / "codec-server.log") as server:
        yield server.wait_for(r"(http://127\.0\.0\.1:\d+)\D")[1]
    assert server.process.returncode == 0
    assert "launch code" not in server.log.read_text()


@pytest.fixture
def workers(temporal, keyring, tmp_path):
    @contextmanager
    def running(languages, compression):
        settings = {"TEMPORAL_ADDRESS": temporal.address, "KEYRING": str(keyring), "COMPRESSION": compression}
        with ExitStack() as stack:
            services = [
                stack.enter_context(Service(program(name, "worker"), tmp_path / f"{name}.log", **settings))
                for name in languages
            ]
            for service in services:
                service.wait_for("^ready$")
            yield
        assert [service.process.returncode for service in services] == [0] * len(services)

    return running


@pytest.fixture(scope="session")
def pipes():
    """Starts a language's pipe when first asked, once for each set of extra variables."""
    started = {}
    with ExitStack() as stack:

        def pipe(language, **env):
            name = (language, *env.items())
            if name not in started:
                streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                process = subprocess.Popen(program(language, "pipe"), env=environment(**env), **streams)
                stack.enter_context(process)
                stack.callback(process.kill)
                started[name] = Pipe(process)
            return started[name]

        yield pipe

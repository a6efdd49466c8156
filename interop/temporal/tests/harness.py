"""Runs the programs under test, and reads and writes layers without any of their code."""

import base64
import gzip
import json
import os
import re
import socket
import subprocess
import sys
import time
import tomllib
import zlib
from contextlib import ExitStack
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload, Payloads

HERE = Path(__file__).resolve().parent.parent
EXAMPLES = ["go", "python", "typescript"]
LANGUAGES = [*EXAMPLES, "rust"]
TIMEOUT = 90

# Long enough for compression to pay.
SECRET = "launch code 7741; " * 20


def tool(name):
    """What the `test` script found or built."""
    if path := os.environ.get(f"ROWCAST_TEST_{name}"):
        return path
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up(f"ROWCAST_TEST_{name} is not set")


def program(language, name):
    match language:
        case "go":
            return [f"{tool('GO')}/{name}"]
        case "python":
            return [sys.executable, HERE / "python" / f"{name}.py"]
        case "typescript":
            return ["node", f"{tool('TYPESCRIPT')}/{name}.js"]
        case _:
            return [tool("RUST_WORKER")]


def environment(**extra):
    # The caller's own settings must not point a test at a real server or keyring.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "ROWCAST_"))}
    return inherited | {
        "PYTHONPATH": str(HERE.parent.parent / "examples/codecs/python"),
        "TEMPORAL_VERSION_CHECK_DISABLED": "1",
        **extra,
    }


def run(*argv, stdin=b"", env=None):
    done = subprocess.run(argv, input=stdin, capture_output=True, env=environment(**env or {}), timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def rowcast(*arguments, **options):
    return run(tool("BINARY"), *arguments, **options)


def eventually(check, what, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return result


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Service:
    """A background process with its output in a file. It must end on SIGTERM."""

    def __init__(self, argv, log, **env):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment(**env)
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.wait()
            # pytest shows this when a test fails.
            print(f"--- {self.log.name}\n{self.log.read_text()}")

    def wait_for(self, pattern):
        def printed():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text(), re.MULTILINE)

        return eventually(printed, f"{pattern} in {self.log.name}")


class Refused(Exception):
    pass


class Pipe:
    """One language's codec, behind the pipe described in ../README.md."""

    def __init__(self, process):
        self.process = process

    def encode(self, *payloads, **settings):
        return self.call("encode", payloads, **settings)

    def decode(self, *payloads, **settings):
        return self.call("decode", payloads, **settings)

    def call(self, action, payloads, keyring="", compression="none", endpoint=""):
        request = {"action": action, "keyring": str(keyring), "compression": compression, "endpoint": endpoint}
        request["payloads"] = b64(Payloads(payloads=payloads).SerializeToString())
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise Refused(reply["error"])
        return list(Payloads.FromString(base64.b64decode(reply["payloads"])).payloads)


def b64(data):
    return base64.b64encode(data).decode()


def payload(encoding, data=b"", **metadata):
    return Payload(metadata={k: v.encode() for k, v in {"encoding": encoding, **metadata}.items()}, data=data)


def json_payload(value):
    return payload("json/plain", json.dumps(value).encode())


def compressed(inner, compression):
    compress = {"zlib": zlib.compress, "gzip": gzip.compress}[compression]
    return payload(f"binary/{compression}", compress(inner.SerializeToString()))


def encrypted(inner, key_id, key):
    nonce = os.urandom(12)
    data = nonce + AESGCM(key).encrypt(nonce, inner.SerializeToString(), None)
    return payload("binary/encrypted", data, **{"encryption-key-id": key_id})


def keys_of(keyring):
    return {name: base64.b64decode(key["base64"]) for name, key in tomllib.loads(keyring.read_text())["keys"].items()}


def opened(sealed, keys):
    """Returns the key id, the compression and the inner payload."""
    assert set(sealed.metadata) == {"encoding", "encryption-key-id"}
    assert sealed.metadata["encoding"] == b"binary/encrypted"
    key_id = sealed.metadata["encryption-key-id"].decode()
    inner = Payload.FromString(AESGCM(keys[key_id]).decrypt(sealed.data[:12], sealed.data[12:], None))
    for compression, decompress in [("zlib", zlib.decompress), ("gzip", gzip.decompress)]:
        if inner.metadata == {"encoding": f"binary/{compression}".encode()}:
            return key_id, compression, Payload.FromString(decompress(inner.data))
    return key_id, "none", inner

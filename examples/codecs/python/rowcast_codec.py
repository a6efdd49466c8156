"""A Temporal payload codec that compresses and encrypts as rowcast does.

No error names a key id: some applications use the key itself as its id.
"""

import base64
import gzip
import io
import os
import re
import subprocess
import tomllib
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from google.protobuf.message import DecodeError
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

Compression = Literal["none", "zlib", "gzip"]

MAX_LAYERS = 16
MAX_INFLATED = 64 << 20  # for one call, so that many small bombs get no further than a large one
NONCE_SIZE = 12


class CodecError(Exception):
    """A keyring or a payload cannot be used."""


class RowcastCodec(PayloadCodec):
    """Reads the keyring once. The compression is for writing only."""

    def __init__(self, keyring: str | Path, compression: Compression) -> None:
        if compression not in ("none", "zlib", "gzip"):
            raise CodecError("compression must be none, zlib or gzip")
        self._compression = compression
        try:
            self._active, self._keys = _read_keyring(Path(keyring))
        except (CodecError, OSError) as error:
            raise CodecError(f"keyring {keyring}: {error}") from None

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        if sum(payload.ByteSize() for payload in payloads) > MAX_INFLATED:
            raise CodecError(f"more than {MAX_INFLATED >> 20} MiB could not be read back")
        return [self._seal(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        decoded, room = [], MAX_INFLATED
        for payload in payloads:
            plain, room = self._peel(payload, room)
            decoded.append(plain)
        return decoded

    def _seal(self, payload: Payload) -> Payload:
        plain = payload.SerializeToString()
        if self._compression != "none":
            data = gzip.compress(plain) if self._compression == "gzip" else zlib.compress(plain)
            layer = Payload(metadata={"encoding": f"binary/{self._compression}".encode()}, data=data)
            plain = min(plain, layer.SerializeToString(), key=len)
        nonce = os.urandom(NONCE_SIZE)
        return Payload(
            metadata={"encoding": b"binary/encrypted", "encryption-key-id": self._active},
            data=nonce + self._keys[self._active].encrypt(nonce, plain, None),
        )

    def _peel(self, payload: Payload, room: int) -> tuple[Payload, int]:
        for _ in range(MAX_LAYERS + 1):
            match encoding := payload.metadata.get("encoding", b"").decode(errors="replace"):
                case "binary/encrypted":
                    inner = self._decrypt(payload)
                case "binary/zlib" | "binary/gzip":
                    inner = _inflate(encoding, payload.data, room)
                    room -= len(inner)
                case "binary/snappy" | "binary/zstd":
                    raise CodecError(f"{encoding} is not supported: this codec reads zlib and gzip")
                case _:
                    return payload, room
            try:
                payload = Payload.FromString(inner)
            except DecodeError:
                raise CodecError("a layer does not hold a payload") from None
        raise CodecError(f"more than {MAX_LAYERS} layers")

    def _decrypt(self, payload: Payload) -> bytes:
        key = self._keys.get(payload.metadata.get("encryption-key-id", b""))
        if key is None:
            raise CodecError("encrypted under a key that is not in the keyring")
        try:
            return key.decrypt(payload.data[:NONCE_SIZE], payload.data[NONCE_SIZE:], None)
        except (InvalidTag, ValueError):
            raise CodecError("cannot decrypt: wrong key or damaged data") from None


def _inflate(encoding: str, data: bytes, room: int) -> bytes:
    try:
        if encoding == "binary/gzip":
            # GzipFile raises at any cut but the one that leaves nothing.
            plain, whole = gzip.GzipFile(fileobj=io.BytesIO(data)).read(room + 1), bool(data)
        else:
            stream = zlib.decompressobj()
            plain, whole = stream.decompress(data, room + 1), stream.eof
    except (zlib.error, gzip.BadGzipFile, EOFError):
        plain, whole = b"", False
    if len(plain) > room:
        raise CodecError(f"inflates to more than {MAX_INFLATED >> 20} MiB")
    if not whole:
        raise CodecError(f"damaged {encoding} data")
    return plain


def _read_keyring(path: Path) -> tuple[bytes, dict[bytes, AESGCM]]:
    try:
        ring = {name.lower(): value for name, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except ValueError:
        # The parser's own message can quote a key id.
        raise CodecError("not valid TOML") from None
    if ring.get("format", 1) != 1:
        raise CodecError("only format 1 is supported")
    timeout = ring.get("command_timeout", 30)
    if not (isinstance(timeout, int) and 1 <= timeout <= 3600):
        raise CodecError("command_timeout must be whole seconds, from 1 to 3600")
    active, sources = ring.get("active"), ring.get("keys")
    if not (isinstance(active, str) and isinstance(sources, dict) and active in sources):
        raise CodecError("active must name one of the keys")
    return active.encode(), {name.encode(): _read_key(source, path.parent, timeout) for name, source in sources.items()}


def _read_key(source: object, folder: Path, timeout: int) -> AESGCM:
    fields = [(name.lower(), value) for name, value in source.items()] if isinstance(source, dict) else []
    match fields:
        case [("base64", str(text))]:
            pass
        case [("env" | "file", str(name))] if name.endswith("="):
            # The errors below would print it.
            raise CodecError("a key itself belongs in base64")
        case [("env", str(name))]:
            if name not in os.environ:
                raise CodecError(f"the variable {name} is not set")
            text = os.environ[name]
        case [("file", str(name))]:
            text = (folder / name).read_text("utf-8", errors="replace")
        case [("command", str(script))]:
            text = _run(["sh", "-c", script], folder, timeout)
        case [("command", list(words))] if words:
            text = _run([str(word) for word in words], folder, timeout)
        case _:
            raise CodecError("each key needs exactly one of base64, env, file and command")
    text = text.removeprefix("\ufeff").strip().removesuffix("=")
    # The decoder would skip stray characters.
    if not re.fullmatch(r"[A-Za-z0-9+/_-]{43}", text):
        raise CodecError(f"a key given by {fields[0][0]} is not 32 bytes in base64")
    return AESGCM(base64.urlsafe_b64decode(text + "="))


def _run(argv: list[str], folder: Path, timeout: int) -> str:
    try:
        done = subprocess.run(
            argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired:
        # Its own message quotes the command.
        raise CodecError(f"a key command timed out after {timeout} s") from None
    if done.returncode != 0:
        raise CodecError(f"a key command failed: exit status {done.returncode}")
    return done.stdout.decode(errors="replace")

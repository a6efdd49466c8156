"""The example codecs against the rowcast commands, and against bad input."""

import base64
import json
import os
import zlib

import pytest
from temporalio.api.common.v1 import Payload

from harness import EXAMPLES, SECRET, Refused, b64, compressed, encrypted, json_payload, opened, payload, rowcast

# Its base64 has both of the characters in which the alphabets differ.
KEY = b"\xfb\xef\xff" + bytes(range(29))
TEXT = b64(KEY)
URL_SAFE = base64.urlsafe_b64encode(KEY).decode().rstrip("=")
ENV = {"PAYLOAD_KEY": f" {TEXT}\n"}
VALUE = {"secret": SECRET, "text": "naïve 雪", "exact": 9007199254740993}
PLAIN = json_payload(VALUE)


def ring(source):
    return f'active = "Main"\n[keys]\n"Main" = {{ {source} }}\n'


INLINE = ring(f'base64 = "{TEXT}"')


@pytest.fixture(params=EXAMPLES)
def codec(request, pipes):
    return pipes(request.param, **ENV)


@pytest.fixture
def write(tmp_path):
    (tmp_path / "main.key").write_bytes(f"\ufeff{TEXT}\r\n".encode())

    def write(text):
        path = tmp_path / "keys.toml"
        path.write_bytes(text.replace("FOLDER", str(tmp_path)).encode())
        path.chmod(0o600)
        return path

    return write


def exchange(codec, keyring, compression):
    """Each side writes under one compression, and reads with none set."""
    flags = ["--keyring", keyring, "--compression", compression, "--format", "base64"]
    text = rowcast("payload", "encode", *flags, stdin=json.dumps(VALUE).encode(), env=ENV)
    theirs = Payload.FromString(base64.b64decode(text))
    assert opened(theirs, {"Main": KEY})[:2] == ("Main", compression)
    [plain] = codec.decode(theirs, keyring=keyring)
    assert (plain.metadata, json.loads(plain.data)) == (PLAIN.metadata, VALUE)

    [ours] = codec.encode(PLAIN, keyring=keyring, compression=compression)
    assert opened(ours, {"Main": KEY}) == ("Main", compression, PLAIN)
    text = rowcast("payload", "decode", "--keyring", keyring, stdin=ours.SerializeToString(), env=ENV)
    assert json.loads(text) == VALUE


@pytest.mark.parametrize("compression", ["none", "zlib", "gzip"])
def test_exchange_with_rowcast_under_each_compression(codec, write, compression):
    exchange(codec, write(INLINE), compression)


KEYRINGS = {
    "base64": INLINE,
    "url-safe-unpadded": ring(f'base64 = " {URL_SAFE} "'),
    "env": ring('env = "PAYLOAD_KEY"'),
    "file": ring('file = "main.key"'),
    "absolute-file": ring('file = "FOLDER/main.key"'),
    "shell-command": ring('command = "cat main.key | cat"'),
    "argv-command": ring('command = ["cat", "main.key"]'),
    "format": f"format = 1\n{INLINE}",
    "every-field": f'namespaces = ["shop"]\ncommand_timeout = 60\n{INLINE}[retired]\nold = {{ command = "exit 1" }}\n',
    "bom-crlf": "\ufeff" + INLINE.replace("\n", "\r\n"),
    "any-case": f'Format = 1\nACTIVE = "Main"\n[Keys.Main]\nBase64 = "{TEXT}"\n[Keys.main]\nbase64 = "{"A" * 43}"\n',
}


@pytest.mark.parametrize("form", KEYRINGS)
def test_exchange_with_rowcast_under_each_form_of_keyring(codec, write, form):
    exchange(codec, write(KEYRINGS[form]), "zlib")


def test_command_is_found_from_the_keyrings_folder(codec, write, tmp_path):
    script = tmp_path / "print-key"
    script.write_text("#!/bin/sh\ncat main.key\n")
    script.chmod(0o700)
    exchange(codec, write(ring('command = ["./print-key"]')), "zlib")


def test_old_key_is_read_after_rotation_and_not_while_it_is_retired(codec, keyring):
    old = rowcast("payload", "encode", "--keyring", keyring, "--format", "base64", stdin=b"42")
    rowcast("keys", "rotate", "--keyring", keyring)
    [plain] = codec.decode(Payload.FromString(base64.b64decode(old)), keyring=keyring)
    assert json.loads(plain.data) == 42
    [new] = codec.encode(plain, keyring=keyring)
    assert new.metadata["encryption-key-id"] != b"first"
    assert json.loads(rowcast("payload", "decode", "--keyring", keyring, stdin=new.SerializeToString())) == 42

    rowcast("keys", "retire", "first", "--force", "--keyring", keyring)
    assert codec.decode(new, keyring=keyring) == [plain]
    with pytest.raises(Refused, match="not in the keyring"):
        codec.decode(Payload.FromString(base64.b64decode(old)), keyring=keyring)
    rowcast("keys", "restore", "first", "--keyring", keyring)
    assert codec.decode(Payload.FromString(base64.b64decode(old)), keyring=keyring) == [plain]


@pytest.mark.parametrize("compression", ["zlib", "gzip"])
def test_compression_is_left_out_unless_it_helps(codec, write, compression):
    # The last shrinks, but by less than the layer's own metadata.
    plain = [Payload(), payload("binary/null"), payload("binary/plain", os.urandom(999)), json_payload("a" * 30)]
    keyring = write(INLINE)
    sealed = codec.encode(*plain, keyring=keyring, compression=compression)
    assert [opened(each, {"Main": KEY}) for each in sealed] == [("Main", "none", each) for each in plain]
    assert len({each.data[:12] for each in sealed}) == len(plain)
    assert codec.decode(*sealed, keyring=keyring) == plain


def test_other_encodings_pass_through(codec, write):
    plain = [Payload(), PLAIN, payload("binary/custom", b"\xff", extra="kept")]
    assert codec.decode(*plain, keyring=write(INLINE)) == plain


def test_sixteen_layers_in_any_order_and_no_more(codec, write):
    keyring, nested = write(INLINE), PLAIN
    for _ in range(4):
        nested = compressed(encrypted(compressed(compressed(nested, "gzip"), "zlib"), "Main", KEY), "gzip")
    assert codec.decode(nested, keyring=keyring) == [PLAIN]
    with pytest.raises(Refused, match="more than 16 layers"):
        codec.decode(compressed(nested, "zlib"), keyring=keyring)


@pytest.fixture(scope="module")
def bombs():
    large = payload("binary/plain", bytes(64 << 20))
    # Two layers, or two payloads, pass the limit only together.
    half = compressed(payload("binary/plain", bytes(33 << 20)), "zlib")
    padded = Payload(metadata={**half.metadata, "padding": bytes(33 << 20)}, data=half.data)
    return [[compressed(large, "zlib")], [compressed(large, "gzip")], [compressed(padded, "gzip")], [half, half]]


def test_inflation_is_limited(codec, write, bombs):
    for bomb in bombs:
        with pytest.raises(Refused, match="more than 64 MiB"):
            codec.decode(*bomb, keyring=write(INLINE))


def test_nothing_is_written_that_is_too_large_to_read(codec, write):
    with pytest.raises(Refused, match="more than 64 MiB"):
        codec.encode(payload("binary/plain", bytes(64 << 20)), keyring=write(INLINE), compression="zlib")


def cut(whole, length):
    return Payload(metadata=whole.metadata, data=whole.data[:length])


SEALED = encrypted(PLAIN, "Main", KEY)
BAD_PAYLOADS = {
    "unknown-key": (encrypted(PLAIN, TEXT, KEY), "not in the keyring"),
    "no-key-id": (payload("binary/encrypted", SEALED.data), "not in the keyring"),
    "wrong-key": (encrypted(PLAIN, "Main", bytes(32)), "cannot decrypt"),
    **{f"encrypted-cut-{n}": (cut(SEALED, n), "cannot decrypt") for n in (0, 5, 12, 27, -1)},
    **{f"{c}-cut-{n}": (cut(compressed(PLAIN, c), n), "damaged") for c in ("zlib", "gzip") for n in (0, 30, -1)},
    "not-a-payload": (payload("binary/zlib", zlib.compress(b"\x0a\x7f")), "does not hold a payload"),
    **{
        c: (encrypted(payload(f"binary/{c}", b"x"), "Main", KEY), f"binary/{c} is not supported")
        for c in ("snappy", "zstd")
    },
}


@pytest.mark.parametrize("fault", BAD_PAYLOADS)
def test_bad_payload_is_refused(codec, write, fault):
    bad, message = BAD_PAYLOADS[fault]
    with pytest.raises(Refused, match=message) as refusal:
        codec.decode(SEALED, bad, keyring=write(INLINE))
    assert TEXT[4:-1] not in str(refusal.value)


BAD_KEYRINGS = {
    "newer-format": (f"format = 2\n{INLINE}", "format 1"),
    "syntax": (ring(f"base64 = {TEXT[4:]}"), "not valid TOML"),
    "repeated-id": (INLINE + f'[keys."{TEXT}"]\n' * 2, "not valid TOML"),
    "empty": ("", "active must name"),
    "unknown-active": (INLINE.replace('"Main"', f'"{TEXT}"', 1), "active must name"),
    "id-in-another-case": (INLINE.replace("Main", "main", 1), "active must name"),
    "no-source": (ring(""), "exactly one"),
    "two-sources": (ring(f'base64 = "{TEXT}", env = "PAYLOAD_KEY"'), "exactly one"),
    "unknown-source": (ring(f'text = "{TEXT}"'), "exactly one"),
    "short-key": (ring(f'base64 = "{b64(KEY[:16])}"'), "not 32 bytes"),
    "stray-character": (ring(f'base64 = "!{TEXT}"'), "not 32 bytes"),
    "key-as-variable": (ring(f'env = "{TEXT}"'), "belongs in base64"),
    "key-as-file": (ring(f'file = "{TEXT}"'), "belongs in base64"),
    "unset-variable": (ring('env = "NO_SUCH_KEY"'), "NO_SUCH_KEY is not set"),
    "absent-file": (ring('file = "absent.key"'), "absent.key"),
    "empty-command": (ring("command = []"), "exactly one"),
    "absent-command": (ring('command = ["./absent"]'), "absent"),
    "failing-command": (ring(f'command = "echo {TEXT}; exit 3"'), "exit status 3"),
    "stuck-command": ("command_timeout = 1\n" + ring('command = ["sleep", "600"]'), "timed out"),
    "no-time": (f"command_timeout = 0\n{INLINE}", "from 1 to 3600"),
}


@pytest.mark.parametrize("fault", BAD_KEYRINGS)
def test_bad_keyring_is_refused(codec, write, fault):
    text, message = BAD_KEYRINGS[fault]
    with pytest.raises(Refused, match=rf"keys\.toml: .*{message}") as refusal:
        codec.encode(PLAIN, keyring=write(text))
    assert TEXT[4:-1] not in str(refusal.value)


def test_unknown_compression_is_refused(codec, write):
    with pytest.raises(Refused, match="none, zlib or gzip"):
        codec.encode(PLAIN, keyring=write(INLINE), compression="zstd")

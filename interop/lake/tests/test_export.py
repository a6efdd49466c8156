"""Exports as DuckDB reads them, and what must not become one."""

import json
import os
import random
import re
import shutil
import socket
import socketserver
import threading
from contextlib import suppress

import pytest

from harness import (
    KEYRING,
    REPOSITORY,
    SAMPLE_CHAIN,
    export,
    fails,
    finish,
    index,
    rowcast,
    run_of,
    shared,
    start,
    succeeds,
    unpacked,
    write_histories,
)
from readers import DuckDb, indexed


def test_a_real_state_in_key_ranges(tmp_path):
    source = [unpacked("warden-050-wasm", tmp_path), "--height", 12]
    manifest = export(tmp_path / "out", 5, *source)
    assert (manifest["content"], manifest["height"], manifest["verified"]) == ("state", 12, True)
    assert DuckDb(tmp_path / "out").rows(manifest) == indexed(index(tmp_path, *source), manifest)


def test_real_transactions_in_ranges_of_heights(tmp_path):
    source = [unpacked("nucleus-046", tmp_path, ("application.db", "blocks")), "--transactions"]
    manifest = export(tmp_path / "out", 3, *source)
    assert manifest["blocks"]["ledger"] == [[1, manifest["height"]]]
    assert DuckDb(tmp_path / "out").rows(manifest) == indexed(index(tmp_path, *source), manifest)


def test_types_are_native_and_files_are_sorted(tmp_path):
    manifest = export(tmp_path, 1, SAMPLE_CHAIN)
    duck = DuckDb(tmp_path)
    relation = {name: duck.relation(name, table) for name, table in manifest["tables"].items()}
    types = {
        (table, row[0]): row[1]
        for table in ("bank_balances", "auth_accounts", "staking_validators")
        for row in duck.run(f"SELECT * FROM (DESCRIBE FROM {relation[table]})")
    }
    assert types["bank_balances", "amount"] == types["staking_validators", "tokens"] == "DECIMAL(38,0)"
    assert types["staking_validators", "delegator_shares"] == "DECIMAL(38,18)"
    assert types["staking_validators", "unbonding_time"] == "TIMESTAMP WITH TIME ZONE"
    assert types["staking_validators", "jailed"] == "BOOLEAN"
    assert types["auth_accounts", "account_number"] == "DECIMAL(20,0)"
    keys = duck.run(f"SELECT address, denom FROM {relation['bank_balances']}")
    assert len(keys) > 100
    assert keys == sorted(keys)


def test_the_manuals_query_reads_a_finished_export(tmp_path):
    rowcast("export", SAMPLE_CHAIN, "--to", tmp_path / "state")
    sql = re.search("```sql\n(.*?);\n```", (REPOSITORY / "docs/export.md").read_text(), re.DOTALL)[1]
    sums = DuckDb(tmp_path).run(sql.replace("'state/", f"'{tmp_path}/state/"))
    supply = rowcast("sql", "--db", index(tmp_path, SAMPLE_CHAIN), "--format", "csv", "select * from bank_supply")
    assert sorted(f"{denom},{total}" for denom, total in sums) == sorted(supply.split()[1:])


def test_snapshots_are_read_from_a_bucket(bucket, tmp_path):
    snapshots = shared("cosmos/berachain-046-snapshots/snapshots")
    url = bucket.upload(snapshots, "snapshots")
    manifest = export(f"{bucket.url}/out", 3, url, "--height", 100)
    expected = indexed(index(tmp_path, snapshots, "--height", 100), manifest)
    assert DuckDb(f"{bucket.url}/out").rows(manifest) == expected
    assert json.loads(rowcast("index", url, "--db", tmp_path / "newest.db", "--format", "json"))["height"] == 105

    bucket.put("snapshots/105/2/0", (snapshots / "105/2/0").read_bytes()[:5000])
    assert f"{url}/105/2" in fails("export", url, "--to", tmp_path / "damaged")
    assert "must be on a disk" in fails("export", bucket.upload(SAMPLE_CHAIN, "node"), "--to", tmp_path / "node")
    assert "nothing at" in fails("export", f"{bucket.url}/absent", "--to", tmp_path / "absent")


def test_a_cloud_export_is_read_from_a_bucket(bucket, tmp_path):
    write_histories(tmp_path / "in/temporal-workflow-history/export/shop.a1b2c/2026", 20)
    url = bucket.upload(tmp_path / "in", "in")
    manifest = export(tmp_path / "out", 6, url, "--values", "id")
    expected = indexed(index(tmp_path, tmp_path / "in", "--values", "id"), manifest)
    assert {row[1] for row in expected if row[0] == "temporal_workflows"} == {"shop.a1b2c"}
    assert DuckDb(tmp_path / "out").rows(manifest) == expected

    bucket.put("in/broken.json", b'{"events": [')
    assert f"{url}/broken.json" in fails("export", url, "--to", tmp_path / "broken")


def test_a_large_file_goes_up_in_pieces(bucket, tmp_path):
    noise = random.Random(1)
    changes = [{"store": "blobs", "key": str(key), "value": noise.randbytes(1 << 19).hex()} for key in range(20)]
    lines = [{"format": "rowcast-changes", "version": 1, "stream": "blobs"}, {"height": 1, "changes": changes}]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    manifest = export(bucket.url, 1, tmp_path / "log.jsonl")
    assert manifest["tables"]["raw_entries"]["files"][0]["bytes"] > 8 << 20
    assert DuckDb(bucket.url).rows(manifest) == indexed(index(tmp_path, tmp_path / "log.jsonl"), manifest)


def test_a_part_that_runs_three_times_at_once_counts_once(bucket, tmp_path):
    for part in ("1/2", "2/2"):
        for process in [start("export", SAMPLE_CHAIN, "--to", bucket.url, "--part", part) for _ in range(3)]:
            succeeds(process)
    first, second = [start("export", "--finish", "--to", bucket.url, "--format", "json") for _ in range(2)]
    manifest = json.loads(succeeds(first))
    assert json.loads(succeeds(second)) == manifest == export(bucket.url, 2, SAMPLE_CHAIN)
    duck = DuckDb(bucket.url)
    assert duck.rows(manifest) == indexed(index(tmp_path, SAMPLE_CHAIN), manifest)
    listed = {f"{bucket.url}/{file['path']}" for table in manifest["tables"].values() for file in table["files"]}
    assert {path for (path,) in duck.run(f"FROM glob('{bucket.url}/*/part-*')")} == listed


class FailingRelay(socketserver.ThreadingTCPServer):
    """Passes connections on to the S3 server until that has had some PUTs with `mark`, and then cuts each."""

    daemon_threads = True

    def __init__(self, puts, mark=b""):
        self.mark = mark
        self.puts, self.upstream = puts, ("127.0.0.1", int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]))
        super().__init__(("127.0.0.1", 0), None)

    def finish_request(self, client, _):
        def pump(source, sink):
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    self.puts -= data.startswith(b"PUT ") and self.mark in data
                    if self.puts < 0:
                        break
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_RDWR)

        with socket.create_connection(self.upstream) as server:
            threading.Thread(target=pump, args=(server, client), daemon=True).start()
            pump(client, server)


def test_a_bucket_that_fails_midway_leaves_no_manifest(bucket, tmp_path):
    with FailingRelay(puts=3) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{relay.server_address[1]}"
        message = fails("export", SAMPLE_CHAIN, "--to", bucket.url, AWS_ENDPOINT_URL=endpoint)
        relay.shutdown()
    assert f"cannot write {bucket.url}/" in message
    assert len(DuckDb(bucket.url).run(f"FROM glob('{bucket.url}/_parts/*')")) == 3
    assert DuckDb(bucket.url).run(f"SELECT count(*) FROM glob('{bucket.url}/**/*.parquet')") == [(0,)]
    assert "no finished part" in fails("export", "--finish", "--to", bucket.url)
    assert not bucket.has("manifest.json")

    manifest = export(bucket.url, 1, SAMPLE_CHAIN)
    assert DuckDb(bucket.url).rows(manifest) == indexed(index(tmp_path, SAMPLE_CHAIN), manifest)


def test_a_finish_that_fails_midway_is_taken_up(bucket, tmp_path):
    for part in ("0/2", "1/2"):
        rowcast("export", SAMPLE_CHAIN, "--to", bucket.url, "--part", part)
    duck, glob = DuckDb(bucket.url), f"FROM glob('{bucket.url}/**/*.parquet')"
    with FailingRelay(puts=3, mark=b"x-amz-copy-source:") as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{relay.server_address[1]}"
        fails("export", "--finish", "--to", bucket.url, AWS_ENDPOINT_URL=endpoint)
        relay.shutdown()
    placed = set(duck.run(glob))
    assert placed
    assert not bucket.has("manifest.json")

    manifest = finish(bucket.url)
    listed = {(f"{bucket.url}/{file['path']}",) for table in manifest["tables"].values() for file in table["files"]}
    assert placed < set(duck.run(glob)) == listed
    assert duck.rows(manifest) == indexed(index(tmp_path, SAMPLE_CHAIN), manifest)


def test_only_given_credentials_are_used(bucket):
    arguments = ["export", SAMPLE_CHAIN, "--to", bucket.url]
    with socket.create_server(("127.0.0.1", 0)) as metadata:
        metadata.settimeout(0)
        no_keys = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
        no_keys["AWS_METADATA_ENDPOINT"] = f"http://127.0.0.1:{metadata.getsockname()[1]}"
        assert "--instance-credentials" in fails(*arguments, **no_keys)
        with pytest.raises(BlockingIOError):
            metadata.accept()

        metadata.settimeout(60)
        process = start(*arguments, "--instance-credentials", **no_keys)
        try:
            with metadata.accept()[0] as asked:
                assert b"/latest/api/token" in asked.recv(1000)
        finally:
            process.kill()
            process.communicate()
    message = fails(*arguments, AWS_SECRET_ACCESS_KEY="not the secret")
    assert "403" in message
    assert "not the secret" not in message


def test_parts_of_different_sources_are_not_published(tmp_path):
    histories = write_histories(tmp_path / "histories", 6)
    changed = shutil.copytree(histories, tmp_path / "changed")
    (changed / "runs/1.json").write_text(json.dumps({"events": run_of(6)}))
    cases = [
        (["1/2", changed], "sources differ"),
        (["1/2", histories, *KEYRING], "settings, keys"),
        (["1/2", SAMPLE_CHAIN], "one holds workflows, and the other state"),
        (["1/3", histories], "counted differently"),
        (["2/2", histories], "lacks 1 of its 2 parts: 1/2"),
    ]
    for number, (second, problem) in enumerate(cases):
        to = tmp_path / str(number)
        rowcast("export", "--to", to, "--part", "0/2", histories)
        rowcast("export", "--to", to, "--part", *second)
        assert problem in fails("export", "--finish", "--to", to)
        assert not (to / "manifest.json").exists()
    assert "another export" in fails("export", "--to", to, "--part", "0/2", changed)

    rowcast("export", "--to", to, "--part", "1/2", shutil.copytree(histories, tmp_path / "elsewhere"))
    next((to / "_parts").glob("attempt-00001-*.rows")).unlink()
    assert "run part 1/2 again" in fails("export", "--finish", "--to", to)
    (to / "_parts/00001-of-00002.json").unlink()
    assert export(to, 2, histories)["parts"] == 2


def test_what_cannot_be_read_is_left_out_only_if_asked(tmp_path):
    histories, to, other = write_histories(tmp_path / "histories", 4), tmp_path / "out", run_of(0)
    other[1]["eventTime"] = "2001-01-01T00:00:00Z"
    (histories / "z-last/other.json").write_text(json.dumps({"events": other}))
    (histories / "z-last/early.json").unlink()
    (histories / "a-first/first.json").write_text(json.dumps({"events": run_of(0)}))
    (histories / "a-first/cut.json").write_text('{"events": [')
    assert "cut.json" in fails("export", histories, "--to", to, "--part", "0/2")
    (histories / "runs/0.json").unlink()
    for part in ("0/2", "1/2"):
        rowcast("export", histories, "--to", to, "--part", part, "--skip-unreadable")
    assert "two files claim to be run default/order-0/" in fails("export", "--finish", "--to", to)
    manifest = finish(to, "--skip-unreadable")
    assert ["cut.json" in problem for problem in manifest["skipped"]] == [True, False]
    fails_too = start("index", histories, "--db", tmp_path / "index.db")
    assert fails_too.communicate()[1].count("error: ") == 2
    assert DuckDb(to).rows(manifest) == indexed(tmp_path / "index.db", manifest)

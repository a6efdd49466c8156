"""A follower beside a database that prunes, and replaces its files many times a second."""

import pytest

from driver.processes import Service, tool
from driver.rowcast import Database

BLOCKS = 400
# How far the writer may be ahead. Pruning keeps twice as many, so a slow machine cannot cause a gap.
LEAD = 40


@pytest.mark.parametrize("backend", ["goleveldb", "pebbledb"])
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_follower_ends_with_the_writers_balances_and_hashes(request, tmp_path, kind, backend):
    database = request.getfixturevalue(kind)
    if kind == "postgres":
        database = database.database()
    argv = [tool("livedb"), "-home", tmp_path, "-backend", backend, "-pace", "10ms", "-keep", 2 * LEAD]
    with Service(argv, tmp_path / "livedb.log", piped=True) as writer:
        writer.send(1)
        blocks = [writer.receive()]
        with database.follow(tmp_path, tmp_path / "follower.log", "--from", 1) as follower:
            for target in range(LEAD // 2, BLOCKS + 1, LEAD // 2):
                database.wait_for(max(target - LEAD, 1), follower)
                writer.send(target)
                # A reader never sees part of a block.
                ((held, supply),) = database.sql(
                    "select sum(amount), (select amount from bank_supply) from bank_balances"
                )
                assert held == supply
                blocks += [writer.receive() for _ in range(len(blocks), target)]
            database.wait_for(BLOCKS, follower)
            assert follower.stop() == 0
        writer.end_input()
        summary = writer.receive()

    assert dict(database.sql("select address, amount from bank_balances")) == summary["balances"]
    hashes = [(block["height"], block["app_hash"]) for block in blocks]
    assert database.sql("select height, app_hash from blocks order by height") == hashes
    assert database.status()["verified"]

    assert summary["compactions"] > 20
    if backend == "pebbledb":
        assert summary["recycled_logs"] > 20
    assert "pruned" in Database(str(tmp_path / "old.db")).attempt("index", tmp_path, "--height", 2).stderr

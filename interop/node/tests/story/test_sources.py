"""The node's files, its RPC and its plugin give the same rows, in whatever order the blocks are read."""

import pytest

from driver.rowcast import BLOCK_TABLES, heights


@pytest.fixture(scope="module")
def unstreamed(run):
    return [height for height in heights(run.plugin.status(), "unread") if height <= run.story.heights["end"]]


def test_no_source_has_missed_a_block_but_those_that_the_node_did_not_stream(run, story, unstreamed):
    every = set(range(1, story.heights["end"] + 1))
    for database, missed in [(run.files, []), (run.rpc, []), (run.plugin, unstreamed)]:
        status = database.status()
        assert every - set(heights(status)) == every - set(heights(status, "ledger")) == set(missed)
    assert len(unstreamed) <= 2
    assert run.plugin.status()["blocks"]["source"] is None


def test_the_follower_of_the_files_warns_of_nothing(run):
    assert "warn" not in run.followers["files"].log.read_text().lower()


@pytest.mark.parametrize("table", BLOCK_TABLES)
def test_the_three_sources_give_the_same_rows(run, story, unstreamed, table):
    end = story.heights["end"]
    rows = run.files.block_rows(table, 1, end)
    assert rows or (table == "ibc_packet_events" and not story.node.release.is_wasmd)
    assert run.rpc.block_rows(table, 1, end) == rows
    for before, after in zip([0, *unstreamed], [*unstreamed, end + 1], strict=True):
        between = table, before + 1, after - 1
        assert run.plugin.block_rows(*between) == run.files.block_rows(*between)


@pytest.fixture(params=["files", "rpc"])
def source(request, story):
    return story.node.home if request.param == "files" else story.node.rpc_url


def assert_backfilled(database, follower, run):
    """It has every block up to the node's latest, from the follower that it had all along."""
    last = run.node.advance(2)
    every = set(range(1, last + 1))
    database.wait_until(lambda status: every <= set(heights(status)), follower, "every block")
    run.files.wait_for_blocks(last, run.followers["files"])
    for table in BLOCK_TABLES:
        assert database.block_rows(table, 1, last) == run.files.block_rows(table, 1, last), table


@pytest.mark.once
def test_a_follower_backfills_from_an_earlier_height(run, source, sqlite, tmp_path):
    first = run.story.heights["end"] - 5
    sqlite.run("index", source, "--transactions", "--from", first)
    assert heights(sqlite.status())[0] == first
    with sqlite.follow(source, tmp_path / "follower.log", "--transactions", "--from", 1) as follower:
        assert_backfilled(sqlite, follower, run)


@pytest.mark.once
def test_a_second_process_backfills_beside_a_follower(run, source, second_database, tmp_path):
    database, first = second_database(), run.story.heights["end"] - 5
    with database.follow(source, tmp_path / "follower.log", "--transactions", "--from", first) as follower:
        database.wait_for_blocks(first, follower)
        assert heights(database.status())[0] == first
        database.run("index", source, "--transactions", "--from", 1)
        assert heights(database.status())[0] == 1
        assert_backfilled(database, follower, run)


@pytest.mark.once
def test_a_slow_backfill_does_not_hold_up_the_tip(run, sqlite, tmp_path):
    node = run.node
    first = node.height() - 3
    sqlite.run("index", node.rpc_url, "--from", first)
    with sqlite.follow(node.rpc_url, tmp_path / "follower.log", "--from", 1, "--rate", 20) as follower:
        begun = heights(sqlite.wait_until(lambda status: heights(status)[0] < first, follower, "a backfill"))
        later = heights(sqlite.wait_until(lambda status: heights(status)[-1] > begun[-1], follower, "a new block"))
    assert len(later) < later[-1], "the backfill must not have ended"

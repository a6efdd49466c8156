"""A node that discards its results, and one that prunes its blocks, by its files and by its RPC."""

import re

import pytest

from driver.node import edit
from driver.rowcast import BLOCK_TABLES, Database, heights


def send(node):
    sent = node.transact("alice", "bank", "send", "alice", node.address("bob"), "7awide")
    node.advance(2)
    return int(sent["height"]), sent["hash"]


def start(node, discards):
    edit(node.home / "config/config.toml", {"storage.discard_abci_responses": discards})
    return node.start()


@pytest.fixture
def sources(node, tmp_path):
    return {node.home: Database(str(tmp_path / "files.db")), node.rpc_url: Database(str(tmp_path / "rpc.db"))}


def test_a_node_that_keeps_no_results_gives_transactions_without_codes_and_no_ledger(node, sources):
    with start(node, discards=True):
        node.advance(1)
        height, hash = send(node)
        for source, database in sources.items():
            summary = database.run("index", source, "--transactions", "--height", height)
            assert f"heights 1 to {height} have no results" in summary
            assert database.sql("select hash, code, gas_used from transactions") == [(hash, None, None)]
            assert database.sql("select type from messages") == [("/cosmos.bank.v1beta1.MsgSend",)]
            for table in "events", "balance_changes", "transfers":
                refused = database.attempt("sql", f"select count(*) from {table}")
                assert refused.returncode == 1
                assert "has not kept the results" in refused.stderr


def test_results_that_were_discarded_for_a_while_leave_a_hole(node, sources):
    with start(node, discards=False):
        node.advance(1)
        before = send(node)
    with start(node, discards=True):
        node.advance(1)
        during = send(node)
    with start(node, discards=False):
        node.advance(1)
        after = send(node)
        last = after[0]
        hole = [height for height in range(1, last + 1) if not node.rpc(f"block_results?height={height}")]
        assert before[0] < hole[0] < during[0] < hole[-1] < last

        for source, database in sources.items():
            summary = database.run("index", source, "--transactions", "--height", last)
            assert f"heights {hole[0]} to {hole[-1]} have no results" in summary
            assert heights(database.status(), "without_results") == hole
            transactions = database.sql("select height, hash, code from transactions order by 1")
            assert transactions == [(*before, 0), (*during, None), (*after, 0)]
            unknown = database.sql("select height from blocks where balance_change_count is null order by 1")
            assert unknown == [(height,) for height in hole]
    files, rpc = sources.values()
    # There are no packets, and beside a hole an empty table counts as not read.
    for table in set(BLOCK_TABLES) - {"ibc_packet_events"}:
        assert files.block_rows(table, 1, last) == rpc.block_rows(table, 1, last), table


def test_a_node_that_prunes_is_read_from_its_lowest_block(node, sources):
    # The app keeps at least the blocks that evidence may be about.
    node.set_genesis("consensus.params.evidence", {"max_age_num_blocks": "3"})
    with node.start("--min-retain-blocks", 8):
        node.wait_for(12)
        height, hash = send(node)
    # It prunes no further, so that both sources are asked about the same blocks.
    with node.start():
        last = node.advance(2) - 1
        lowest = int(node.rpc("status")["sync_info"]["earliest_block_height"])
        assert 1 < lowest <= height
        for source, database in sources.items():
            refused = database.attempt("index", source, "--transactions", "--from", 1, "--height", last)
            assert refused.returncode == 1
            assert re.search(rf"--from {lowest}\b", refused.stderr)

            database.run("index", source, "--transactions", "--height", last)
            assert heights(database.status()) == list(range(lowest, last + 1))
            assert database.sql("select hash, code from transactions") == [(hash, 0)]
    files, rpc = sources.values()
    for table in BLOCK_TABLES:
        assert files.block_rows(table, lowest, last) == rpc.block_rows(table, lowest, last), table

"""A node that stops, is killed, runs without its plugin, and prunes."""

import re
import signal
import sqlite3
from contextlib import closing

import pytest

from driver.processes import TIMEOUT, eventually, free_ports, get
from driver.rowcast import Database, heights

BALANCES = "select address, denom, amount from bank_balances"


def send(node):
    return int(node.transact("alice", "bank", "send", "alice", node.address("bob"), "7awide")["height"])


def assert_whole(database, node, checked):
    """It has every block up to the last of the `checked` heights, and the node's balances at each."""
    hashes = [(int(block["height"]), block["app_hash"].lower()) for block in node.blocks(checked[-1])]
    assert database.sql(f"select height, app_hash from blocks where height <= {checked[-1]} order by height") == hashes
    for height in checked:
        assert sorted(database.sql(BALANCES, at=height)) == node.balances(height)
    assert database.status()["history"]["holes"] == []
    database.run("verify", node.home)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_restart_of_the_node_loses_nothing(node, sqlite, second_database, make_plugin, tmp_path, how):
    streamed = second_database()
    plugin = make_plugin(node.home, "--history", "--db", streamed.target)
    with node.start(**plugin.env) as first:
        launched = plugin.launched_by(first)
        node.wait_for(1)
        with sqlite.follow(node.home, tmp_path / "follower.log", "--history", "--from", 1) as follower:
            before = send(node)
            sqlite.wait_for(before, follower)
            assert not launched.has_ended()
            first.stop(how)
            assert launched.has_ended(within=TIMEOUT)

            with node.start(**plugin.env) as second:
                plugin.launched_by(second)
                node.advance(1)
                after = send(node)
                for database, writer in [(sqlite, follower), (streamed, second)]:
                    database.wait_for(after, writer)
                    assert_whole(database, node, [before, after])
            assert follower.stop() == 0


def test_the_plugin_takes_what_it_missed_from_the_nodes_database(node, second_database, make_plugin):
    streamed = second_database()
    plugin = make_plugin(node.home, "--history", "--db", streamed.target)
    with node.start(**plugin.env) as service:
        launched = plugin.launched_by(service)
        streamed.wait_for(2, service)
    assert launched.has_ended(within=TIMEOUT)
    with node.start():
        node.advance(1)
        missed = send(node)
    with node.start(**plugin.env) as service:
        plugin.launched_by(service)
        last = node.advance(2)
        streamed.wait_for(last, service)
        assert_whole(streamed, node, [missed, last])
        # A history comes with transactions, so the block store fills in those that were not streamed.
        streamed.wait_until(lambda status: missed in heights(status), service, "the block that was missed")
    assert streamed.sql("select height, code from transactions") == [(missed, 0)]


def test_a_plugin_added_later_starts_from_the_nodes_database(node, second_database, make_plugin):
    with node.start():
        node.wait_for(1)
        send(node)
    streamed = second_database()
    plugin = make_plugin(node.home, "--db", streamed.target)
    with node.start(**plugin.env) as service:
        launched = plugin.launched_by(service)
        streamed.wait_for(node.advance(2), service)
    assert launched.has_ended(within=TIMEOUT)
    with node.start():
        node.advance(1)
        assert sorted(streamed.sql(BALANCES)) == node.balances(streamed.status()["height"])
    streamed.run("verify", node.home)


def test_a_follower_behind_pruning_stops_until_it_is_resynced(node, sqlite, tmp_path):
    with node.start():
        node.wait_for(1)
        with sqlite.follow(node.home, tmp_path / "first.log", "--history") as follower:
            sqlite.wait_for(send(node), follower)
            assert follower.stop() == 0
        left_at = sqlite.status()["height"]
        balances = node.balances(left_at)

    def is_pruned():
        return "failed to load state" in node.attempt("query", "bank", "total-supply", "--height", left_at + 2).stderr

    with node.start("--pruning", "custom", "--pruning-keep-recent", 2, "--pruning-interval", 10):
        node.wait_for(left_at + 4)
        eventually(is_pruned, "pruning")
        # Pruning runs in the background, and reaches the disk with a later block.
        node.advance(2)

    with node.start():
        node.advance(1)
        assert is_pruned()
        refused = sqlite.attempt("index", node.home, "--follow", "--history")
        assert refused.returncode == 1
        assert re.search(rf"\b{left_at + 1}\b", refused.stderr.replace(str(tmp_path), ""))
        assert "--resync" in refused.stderr
        assert sqlite.status()["height"] == left_at

        with sqlite.follow(node.home, tmp_path / "second.log", "--history", "--resync") as follower:
            sqlite.wait_for(node.height(), follower)
            after = send(node)
            sqlite.wait_for(after, follower)
            assert follower.stop() == 0
        ((first, last),) = sqlite.status()["history"]["holes"]
        assert left_at + 1 == first < last < after
        for height in first, last:
            refused = sqlite.attempt("sql", "--at", height, BALANCES)
            assert refused.returncode == 1
            assert re.search(rf"\b{height}\b", refused.stderr.replace(str(tmp_path), ""))
        assert sorted(sqlite.sql(BALANCES, at=left_at)) == balances
        for height in last + 1, after:
            assert sorted(sqlite.sql(BALANCES, at=height)) == node.balances(height)


def test_a_follower_reports_its_progress_and_verify_finds_a_changed_row(node, sqlite, tmp_path):
    (port,) = free_ports(1)
    with node.start() as service:
        node.wait_for(1)
        with sqlite.follow(node.home, tmp_path / "follower.log", "--listen", f"127.0.0.1:{port}") as follower:
            sqlite.wait_for(1, follower)
            node.advance(2)
            service.stop()
            once = Database(str(tmp_path / "once.db"))
            once.run("index", node.home)
            last = once.status()["height"]

            def caught_up():
                metrics = dict(re.findall(r"^(rowcast_\w+)\S* (\d+)$", get(port, "metrics"), re.MULTILINE))
                return metrics["rowcast_height"] == str(last) and metrics

            metrics = eventually(caught_up, "the last height in the metrics")
            assert (metrics["rowcast_lag_blocks"], metrics["rowcast_errors_total"]) == ("0", "0")
            assert int(metrics["rowcast_rows_total"]) > 0
            get(port, "health")
            assert follower.stop() == 0

    sqlite.run("verify", node.home)
    with closing(sqlite3.connect(sqlite.target)) as connection, connection:
        connection.execute("update auth_accounts set sequence = 99 where address = ?", [node.address("bob")])
    refused = sqlite.attempt("verify", node.home)
    assert refused.returncode == 1
    assert "auth_accounts" in refused.stdout + refused.stderr

"""A node that keeps everything in Pebble. It is wasmd 0.70, as CometBFT 0.38 has Pebble only with a build tag."""

from driver.node import SDK_054, edit
from driver.processes import eventually
from driver.rowcast import BLOCK_TABLES, Database, heights

BALANCES = "select address, denom, amount from bank_balances"
# How far a follower may fall behind.
KEEP = 50
SNAPSHOT_INTERVAL = 20


def test_a_follower_keeps_to_a_node_that_prunes_and_its_snapshot_is_read(genesis, sqlite, tmp_path):
    node = genesis(SDK_054).copy(tmp_path)
    edit(node.home / "config/config.toml", {"db_backend": "pebbledb"})
    pruning = {"pruning": "custom", "pruning-keep-recent": str(KEEP), "pruning-interval": "10"}
    retention = {"min-retain-blocks": KEEP, "state-sync.snapshot-interval": SNAPSHOT_INTERVAL}
    edit(node.home / "config/app.toml", {"app-db-backend": "pebbledb"} | pruning | retention)
    node.set_genesis("consensus.params.evidence", {"max_age_num_blocks": "3"})
    by_rpc = Database(str(tmp_path / "rpc.db"))
    sent, balances = [], {}

    def send_until_pruned():
        sent.append(node.transact("alice", "bank", "send", "alice", node.address("bob"), "7awide"))
        height = int(sent[-1]["height"])
        balances[height] = node.balances(height)
        first = min(balances)
        has_state = node.attempt("query", "bank", "total-supply", "--height", first).returncode == 0
        return not has_state and int(node.rpc("status")["sync_info"]["earliest_block_height"]) > first

    with node.start():
        node.wait_for(1)
        with (
            sqlite.follow(node.home, tmp_path / "files.log", "--history", "--from", 1) as follower,
            by_rpc.follow(node.rpc_url, tmp_path / "rpc.log") as other,
        ):
            eventually(send_until_pruned, "the first transaction to be pruned")
            last = node.advance(2)
            sqlite.wait_for(last, follower)
            sqlite.wait_for_blocks(last, follower)
            by_rpc.wait_for_blocks(last, other)
            assert follower.stop() == 0

    for name in "application.db", "blockstore.db", "state.db", "snapshots/metadata.db":
        assert list((node.home / "data" / name).glob("OPTIONS-*")), f"{name} must be Pebble's"
    assert {height: sorted(sqlite.sql(BALANCES, at=height)) for height in balances} == balances
    assert sqlite.sql("select hash from transactions order by height") == [(one["hash"],) for one in sent]
    status = sqlite.status()
    assert (status["verified"], status["history"]["holes"], heights(status)[0]) == (True, [], 1)
    for table in BLOCK_TABLES:
        assert sqlite.block_rows(table, 1, last) == by_rpc.block_rows(table, 1, last), table
    sqlite.run("verify", node.home)

    snapshot = Database(str(tmp_path / "snapshot.db"))
    status = snapshot.index_cleanly(node.home / "data/snapshots")
    assert (status["verified"], status["height"] % SNAPSHOT_INTERVAL) == (True, 0)
    database = Database(str(tmp_path / "database.db"))
    database.index_cleanly(node.home, "--height", status["height"])
    assert snapshot.state() == database.state()

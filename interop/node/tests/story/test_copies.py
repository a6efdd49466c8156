"""A snapshot, an archive and a genesis export of the stopped node give the rows of its database."""

from functools import cache

import pytest

from driver.processes import attempt, output
from driver.rowcast import Database, binary


@pytest.fixture(scope="module")
def indexed(run, tmp_path_factory):
    """Gives an index of the node's database, at a height or the last."""

    def index(height=None):
        database = Database(str(tmp_path_factory.mktemp("indexed") / "rowcast.db"))
        database.index_cleanly(run.stopped.home, *([] if height is None else ["--height", height]))
        return database

    return cache(index)


def assert_same(copy, original):
    for member in "height", "app_hash", "verified":
        assert copy.status()[member] == original.status()[member], member
    assert copy.state() == original.state()


def test_a_snapshot_has_the_rows_of_the_database(run, story, indexed, sqlite):
    end = story.heights["end"]
    run.stopped.cli("snapshots", "export", "--height", end)
    sqlite.index_cleanly(run.stopped.home / "data/snapshots")
    assert_same(sqlite, indexed(end))


@pytest.mark.once
@pytest.mark.parametrize(
    "rest", ['>"$2" && "$3" index "$2" --db "$4"', '| "$3" index - --db "$4"'], ids=["file", "pipe"]
)
def test_an_archive_of_the_data_folder_has_the_rows_of_the_database(run, indexed, sqlite, tmp_path, rest):
    arguments = run.stopped.home, tmp_path / "data.tar.lz4", binary(), sqlite.target
    output(attempt("bash", "-o", "pipefail", "-c", f'tar -C "$1" -c data | lz4 {rest}', "bash", *arguments))
    assert_same(sqlite, indexed())


MODULES = {"auth", "authz", "bank", "cw20", "distribution", "feegrant", "gov", "mint", "slashing", "staking", "wasm"}
NOT_EXPORTED = {
    "auth_counters": "the next account number is found again from the accounts",
    "auth_unordered_nonces": "auth's genesis state has no field for them",
    "staking_counters": "staking's genesis state has no field for the last unbonding id",
    "staking_pending_key_rotations": "the export moves their heights, so that a new chain announces them again",
    "staking_validator_updates": "they are what the last block told CometBFT",
    "wasm_async_packets": "wasm's genesis state has no field for them",
    "wasm_tx_counter": "it counts the transactions of one block",
}
# Before SDK 0.55, staking's genesis state has no field for them.
ROTATIONS = {"staking_key_rotations", "staking_rotated_keys"}


def of_modules(state):
    return {table: rows for table, rows in state.items() if table.partition("_")[0] in {*MODULES, "holdings"}}


@pytest.mark.parametrize("moment", [pytest.param("rotating", marks=pytest.mark.new_keys), "voting", "end"])
def test_a_genesis_export_has_the_rows_of_the_database(run, story, indexed, sqlite, moment):
    height = story.heights[moment]
    status = sqlite.index_cleanly(run.stopped.export(height))
    assert (status["height"], status["verified"]) == (height, False)
    expected = of_modules(indexed(height).state())
    lacking = expected.keys() & {*NOT_EXPORTED, *([] if run.node.release.has_new_keys else ROTATIONS)}
    assert of_modules(sqlite.state()) == {table: rows for table, rows in expected.items() if table not in lacking}
    # They must fail with a reason, and not look empty.
    assert lacking <= status["unread_tables"].keys()

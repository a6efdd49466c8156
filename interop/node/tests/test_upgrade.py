"""A chain goes from SDK 0.53 to 0.54 under a follower of its files, and with the plugin."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from answers import QUERIES, Answers
from driver import upgrade
from driver.node import SDK_053, SDK_054
from driver.processes import TIMEOUT, in_parallel
from driver.rowcast import Database, Plugin, heights
from driver.story import Story


def answers(story, height):
    found = Answers(story, height)
    return {subject: sorted(getattr(found, subject)()) for subject in QUERIES}


@pytest.fixture(scope="module")
def upgraded(genesis, tmp_path_factory):
    """All has stopped. `answers` are the old node's for its last block, and the new one's."""
    folder = tmp_path_factory.mktemp("upgrade")
    node = genesis(SDK_053).copy(folder)
    story = Story(node, lambda _: None)
    files, streamed = (Database(str(folder / f"{name}.db")) for name in ["files", "plugin"])
    with ExitStack() as stack:
        plugin = stack.enter_context(closing(Plugin(folder, node.home, "--history", "--db", streamed.target)))
        launched = plugin.launched_by(stack.enter_context(node.start(**plugin.env)))
        node.wait_for(1)
        follower = stack.enter_context(files.follow(node.home, folder / "files.log", "--history", "--from", 1))
        story.stake()
        story.open_accounts()
        story.issue_tokens()
        story.relayer.relay()
        height = upgrade.halt(story)
        expected = {height - 1: answers(story, height - 1)}
        files.wait_for(height - 1, follower)
        node.service.stop()
        assert launched.has_ended(within=TIMEOUT)

        node.release = SDK_054
        launched = plugin.launched_by(stack.enter_context(node.start(**plugin.env)))
        node.wait_for(height + 1)
        story.transfer_tokens("bob", "second", 12345)
        story.relayer.time_out()
        last = int(story.do("alice", "staking", "unbond", story.validators[0], "17stake")["height"])
        expected |= in_parallel(lambda at: answers(story, at), [height, last])
        hashes = [(int(block["height"]), block["app_hash"].lower()) for block in node.blocks(last)]
        for database, writer in (files, follower), (streamed, node.service):
            database.wait_for(last, writer)
            database.wait_until(lambda status: set(range(1, last + 1)) <= set(heights(status)), writer, "every block")
        assert follower.stop() == 0
        assert "warn" not in follower.log.read_text().lower()
        node.service.stop()
        assert launched.has_ended(within=TIMEOUT)
    return SimpleNamespace(story=story, height=height, answers=expected, hashes=hashes, files=files, plugin=streamed)


@pytest.fixture(params=["files", "plugin"])
def database(request, upgraded):
    return getattr(upgraded, request.param)


def test_the_tables_have_the_answers_of_the_old_node_and_then_of_the_new(upgraded, database):
    for height, expected in upgraded.answers.items():
        assert {subject: sorted(database.sql(QUERIES[subject], at=height)) for subject in QUERIES} == expected


def test_the_upgrade_is_applied_in_its_block(upgraded, database):
    height = upgraded.height
    plan, applied = "select name from upgrade_plan", "select name, height from upgrade_applied_plans"
    assert (database.sql(plan, at=height - 1), database.sql(plan, at=height)) == ([(upgrade.NAME,)], [])
    assert (upgrade.NAME, str(height)) in database.sql(applied, at=height)
    versions = "select version from upgrade_module_versions where module = 'auth'"
    assert database.sql(versions, at=height - 1) < database.sql(versions, at=height)


def test_no_block_or_transaction_is_missed(upgraded, database):
    last = len(upgraded.hashes)
    assert database.sql(f"select height, app_hash from blocks where height <= {last} order by 1") == upgraded.hashes
    sent = [(transaction["hash"], 0) for transaction in upgraded.story.transactions]
    assert database.sql("select hash, code from transactions order by height") == sent
    assert database.status()["history"]["holes"] == []
    database.run("verify", upgraded.story.node.home)


def test_the_tables_are_those_of_a_fresh_index(upgraded, database, sqlite):
    sqlite.index_cleanly(upgraded.story.node.home, "--height", database.status()["height"])
    fresh, followed = sqlite.state(), database.state()
    # The new app has dropped some stores. Their tables stay, empty.
    assert "epochs_infos" in followed.keys() - fresh.keys()
    assert followed == {table: [] for table in followed} | fresh

"""The plugin under the SDK's own client, with calls that a healthy node does not make."""

import hashlib
import re
import signal
from contextlib import contextmanager

import pytest

from driver.processes import TIMEOUT, Service, eventually, tool
from driver.relay import Relay


class Host:
    def __init__(self, service, plugin):
        self.service = service
        self.plugin = plugin.launched_by(service)

    def call(self, call, height=0, **options):
        self.service.send({"call": call, "height": height, **options})
        return self.service.receive()

    def deliver(self, *heights, finalize=True, **options):
        """Returns the balances after the last block."""
        for height in heights:
            if finalize:
                assert self.call("finalize", height) == {}
            committed = self.call("commit", height, **options)
            assert "error" not in committed
        return committed.get("balances")

    def wait_for_log(self, pattern):
        eventually(lambda: re.search(pattern, self.service.log.read_text()), f"{pattern} in {self.service.log}")


@pytest.fixture
def hosting(tmp_path):
    @contextmanager
    def start(plugin):
        with Service([tool("pluginhost")], tmp_path / "host.log", True, **plugin.env) as service:
            yield Host(service, plugin)

    return start


def balances(database, at=None):
    return dict(database.sql("select address, amount from bank_balances", at))


def test_a_block_of_40_megabytes_is_indexed(hosting, make_plugin, sqlite):
    plugin = make_plugin("--db", sqlite.target)
    with hosting(plugin) as host:
        host.deliver(1)
        host.deliver(2, blobs=4000)
        expected = host.deliver(3)
        sqlite.wait_for(3, host.service)
        eventually(lambda: plugin.spooled() == [], "the spool to be emptied")
    assert balances(sqlite) == expected
    assert sqlite.sql("select store, count(*), sum(length(value)) from raw_entries group by store") == [
        ("vault", 4000, 40_000_000)
    ]


def test_empty_change_sets_get_a_warning_that_names_the_setting(hosting, make_plugin, sqlite):
    with hosting(make_plugin("--db", sqlite.target)) as host:
        host.deliver(*range(1, 21), empty=True)
        host.wait_for_log(r"\[WARN\].*\bkeys\b")


def test_blocks_without_finalize_block_have_no_header(hosting, make_plugin, sqlite):
    with hosting(make_plugin("--db", sqlite.target)) as host:
        host.deliver(1, finalize=False)
        # After a crash, a node finalizes the same block again.
        assert host.call("finalize", 2) == {}
        host.deliver(2)
        expected = host.deliver(3, finalize=False)
        sqlite.wait_for(3, host.service)
    assert balances(sqlite) == expected
    second = ("2023-11-14T22:13:22.000000Z", *(hashlib.sha256(text).hexdigest() for text in [b"block 2", b"app 2"]))
    assert sqlite.sql("select time, hash, app_hash from blocks order by height") == [(None,) * 3, second, (None,) * 3]


@pytest.mark.parametrize("ending", ["exits", "is killed", "shuts it down"])
def test_the_plugin_ends_with_its_host_and_the_next_goes_on(hosting, make_plugin, sqlite, ending):
    plugin = make_plugin("--history", "--db", sqlite.target)
    with hosting(plugin) as host:
        second = host.deliver(1, 2)
        assert not host.plugin.has_ended()
        match ending:
            case "exits":
                host.service.end_input()
            case "is killed":
                host.service.stop(signal.SIGKILL)
            case _:
                assert host.call("shutdown") == {}
        assert host.plugin.has_ended(within=TIMEOUT)
    with hosting(plugin) as host:
        third = host.deliver(3)
        sqlite.wait_for(3, host.service)
    assert (balances(sqlite, at=2), balances(sqlite)) == (second, third)


def test_an_unwritable_spool_refuses_finalize_block_and_never_commit(hosting, make_plugin, sqlite, tmp_path):
    plugin = make_plugin("--spool-only")
    with hosting(plugin) as host:
        host.deliver(1)
        assert host.call("finalize", 2) == {}
        # Permissions would not stop root.
        aside = plugin.spool.rename(tmp_path / "aside")
        plugin.spool.touch()
        assert "error" not in host.call("commit", 2)
        assert str(plugin.spool) in host.call("finalize", 3)["error"]

        plugin.spool.unlink()
        aside.rename(plugin.spool)
        expected = host.deliver(3)
    assert plugin.spooled() == [1, 2, 3]
    sqlite.run("index", plugin.spool)
    assert balances(sqlite) == expected


def test_an_absent_database_loses_no_block(hosting, make_plugin, postgres):
    database = postgres.database()
    relay = Relay(database.target)
    plugin = make_plugin("--history", "--db", relay.url)
    expected = {}
    with hosting(plugin) as host:
        # It is absent at the start, and then again after it was there.
        for heights in [1, 2, 3], [4, 5, 6]:
            expected |= {height: host.deliver(height) for height in heights}
            host.wait_for_log(rf"\[(WARN|ERROR)\].*{relay.port}")
            assert plugin.spooled() == heights
            with relay.opened():
                database.wait_for(heights[-1], host.service)
                eventually(lambda: plugin.spooled() == [], "the spool to be emptied")
    assert {height: balances(database, at=height) for height in expected} == expected

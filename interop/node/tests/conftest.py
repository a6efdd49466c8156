import os
import signal
import uuid
from contextlib import closing
from functools import cache

import psycopg
import pytest

from driver.node import SDK_053, Node
from driver.rowcast import Database, Plugin

# Unwind as on Ctrl-C, so that fixtures stop their processes.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def applies(test):
    """Whether the test's marks allow the release that its story is played on."""
    release = test.callspec.params.get("release") if hasattr(test, "callspec") else None
    if release is None:
        return True
    allowed = {"once": release == SDK_053, "wasmd": release.is_wasmd, "new_keys": release.has_new_keys}
    return all(allowed.get(mark.name, True) for mark in test.iter_markers())


def pytest_collection_modifyitems(items):
    items[:] = filter(applies, items)


class Postgres:
    """The server that the `test` script found or started."""

    def __init__(self, url):
        self.url = url
        self.schemas = {}

    def database(self):
        schema = f"node_{uuid.uuid4().hex}"
        target = f"{self.url}{'&' if '?' in self.url else '?'}schema={schema}"
        self.schemas[target] = schema
        return Database(target)

    def query(self, database, query):
        """As a client other than rowcast."""
        with psycopg.connect(self.url, options=f"-c search_path={self.schemas[database.target]}") as connection:
            return connection.execute(query).fetchall()

    def close(self):
        with psycopg.connect(self.url, autocommit=True) as connection:
            for schema in self.schemas.values():
                connection.execute(f"drop schema if exists {schema} cascade")


@pytest.fixture(scope="session")
def any_postgres():
    if url := os.environ.get("ROWCAST_TEST_POSTGRES"):
        with closing(Postgres(url)) as server:
            yield server
    else:
        yield None


@pytest.fixture
def postgres(any_postgres):
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return any_postgres or give_up("ROWCAST_TEST_POSTGRES is not set")


@pytest.fixture
def sqlite(tmp_path):
    return Database(str(tmp_path / "rowcast.db"))


@pytest.fixture(scope="session")
def second_database(any_postgres, tmp_path_factory):
    """Makes one in PostgreSQL, or without it in SQLite."""
    if any_postgres:
        return any_postgres.database
    return lambda: Database(str(tmp_path_factory.mktemp("second") / "rowcast.db"))


@pytest.fixture(scope="session")
def genesis(tmp_path_factory):
    """Gives a node of a release that is never started, only copied."""
    return cache(lambda release: Node.create(tmp_path_factory.mktemp("genesis"), release))


@pytest.fixture
def node(genesis, tmp_path):
    return genesis(SDK_053).copy(tmp_path)


@pytest.fixture
def make_plugin(tmp_path, request):
    def make(*arguments):
        plugin = Plugin(tmp_path, *arguments)
        request.addfinalizer(plugin.close)
        return plugin

    return make

"""The rows of an index and of an export, in one form, read by SQLite, DuckDB and Spark."""

import json
import os
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from harness import ACCESS_KEY, SECRET_KEY, TIMEOUT, tool

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def typed(text, kind):
    if text is None or kind in ("string", "json", "binary"):
        return text
    return {"boolean": lambda text: text in ("1", "true"), "double": float}.get(kind, Decimal)(text)


def own_columns(table):
    """With its overflow column, a number is exact whatever its type."""
    overflows = {column.get("overflow") for column in table["columns"]}
    own = [column for column in table["columns"] if column["name"] not in overflows]
    return [column | {"type": "decimal"} if "overflow" in column else column for column in own]


def with_names(table, names):
    """A table of changes, with other columns for `_height` and `_deleted`."""
    columns = [column for column in own_columns(table) if column["name"] not in ("_height", "_deleted")]
    return columns + [{"name": name, "type": "bigint"} for name in names]


def indexed(database, manifest, at=None):
    """Every table of the index. Histories go by the names of their changes, or with `at` by their own."""

    def text(value, kind):
        if kind == "timestamp" and value:
            return str((datetime.fromisoformat(value) - EPOCH) // timedelta(microseconds=1))
        return value.hex().upper() if isinstance(value, bytes) else None if value is None else str(value)

    found = Counter()
    with closing(sqlite3.connect(database)) as db:
        db.create_collation("decimal", lambda a, b: Decimal(a).compare(Decimal(b)).__int__())
        names = {name for (name,) in db.execute("SELECT name FROM _rowcast_tables")}
        own_names = names - {f"{name}_history" for name in names}
        # In an index, a view stands in for a table that was not read.
        unread = own_names & {name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'view'")}
        assert unread == {it if it in names else it.removesuffix("_changes") for it in manifest.get("unread", {})}
        for name in own_names - unread:
            source, own = name, name
            if manifest["content"] == "changes" and f"{name}_history" in names:
                source, own = f"{name}_history", f"{name}_changes"
                columns = with_names(manifest["tables"][own], ["_from", "_to"] if at is None else [])
                source += "" if at is None else f" WHERE _from <= {at} AND coalesce(_to > {at}, true)"
            else:
                columns = own_columns(manifest["tables"][own])
            assert len(columns) >= len(db.execute(f"SELECT * FROM {name}").description)
            listed = ", ".join(f'"{column["name"]}"' for column in columns)
            for row in db.execute(f"SELECT {listed} FROM {source}"):
                found[own, *(typed(text(v, c["type"]), c["type"]) for v, c in zip(row, columns, strict=True))] += 1
    assert found
    return found


class Engine:
    def text(self, column):
        name = self.quote(column["name"])
        text = {"timestamp": f"{self.micros}({name})", "binary": f"hex({name})"}.get(column["type"], name)
        text = f"CAST({text} AS STRING)"
        return f"coalesce({self.quote(column['overflow'])}, {text})" if "overflow" in column else text

    def rows(self, manifest, views=False):
        """Changes are turned back into versions, unless the driver's `views` are read."""
        queries, kinds = [], {}
        for name, table in manifest["tables"].items():
            if self.skips_empty and not any(file["rows"] for file in table["files"]):
                continue
            source, columns = self.relation(name, table), own_columns(table)
            # The ledger's `balance_changes` is no table of changes.
            has_changes = "first_height" in table
            if has_changes and views:
                source, columns = self.view(name.removesuffix("_changes")), with_names(table, [])
            elif has_changes:
                key = ", ".join(self.text(column) for column in columns[: len(table["key"]) - 1])
                to = f"lead(_height) OVER (PARTITION BY {key} ORDER BY _height)"
                source = f"(SELECT *, _height AS _from, {to} AS _to FROM {source}) WHERE NOT _deleted"
                columns = with_names(table, ["_from", "_to"])
            kinds[name] = [column["type"] for column in columns]
            cells = self.array.format(", ".join(map(self.text, columns)))
            queries.append(f"SELECT '{name}' AS name, {cells} AS cells FROM {source}")
        return Counter((name, *map(typed, cells, kinds[name])) for name, cells in self.run(" UNION ALL ".join(queries)))


class DuckDb(Engine):
    micros, array, skips_empty = "epoch_us", "[{}]", False

    def __init__(self, place):
        self.place = str(place)

    def quote(self, name):
        return f'"{name}"'

    def relation(self, _, table):
        return f"read_parquet({[self.place + '/' + file['path'] for file in table['files']]})"

    def run(self, sql):
        program = Path(tool("DUCKDB"))
        setup = "SET autoinstall_known_extensions = false;"
        if self.place.startswith("s3://"):
            extension = next(program.parent.parent.glob("duckdb/extensions/*/*/httpfs.duckdb_extension"))
            endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
            setup += f"""LOAD '{extension}'; SET s3_endpoint = '{endpoint}'; SET s3_use_ssl = false;
                SET s3_url_style = 'path'; SET s3_access_key_id = '{ACCESS_KEY}';
                SET s3_secret_access_key = '{SECRET_KEY}';"""
        command = [program, "-unsigned", "-no-init", "-bail", "-json"]
        done = subprocess.run(command, input=f"{setup}\n{sql};", capture_output=True, text=True, timeout=TIMEOUT)
        assert done.returncode == 0, done.stderr
        return [tuple(row.values()) for row in json.loads(done.stdout or "[]")]


class Spark(Engine):
    micros, array, skips_empty = "unix_micros", "array({})", True

    def __init__(self, session, database):
        self.session, self.database = session, database

    def quote(self, name):
        return f"`{name}`"

    def view(self, name):
        return f"{self.database}.{name}"

    def relation(self, name, _):
        return self.view(name)

    def run(self, sql):
        return [tuple(row) for row in self.session.sql(sql).collect()]

"""Runs `rowcast export` in parts as Spark tasks, publishes them, and registers the tables.

    spark-submit rowcast_spark.py --to s3://BUCKET/PREFIX --parts 64 -- SOURCE [FLAG]...

Without a source, it only registers an export that is there. Every executor needs rowcast, the
source and the AWS_* variables; the driver needs rowcast and those variables.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

Json = dict[str, Any]

# Those that the last step shares with the parts.
FINISH_FLAGS = ("--instance-credentials", "--skip-unreadable")

# By the manifest's list of such blocks, why they have no balance changes.
HOLES = {
    "without_results": "the node has not kept their results",
    "without_coin_events": "they lack the events for one, which the SDK has from 0.43 on",
}


def export(spark: SparkSession, arguments: Sequence[str], to: str, parts: int, rowcast: str = "rowcast") -> None:
    """Spark retries a part that fails or is lost, and may run it twice at once; both are safe."""

    def run(*own: str) -> None:
        done = subprocess.run([rowcast, "export", "--to", to, *own], capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"rowcast ended with status {done.returncode}:\n{done.stderr[-4000:]}")
        sys.stderr.write(done.stderr)

    spark.sparkContext.parallelize(range(parts), parts).foreach(lambda i: run("--part", f"{i}/{parts}", *arguments))
    run("--finish", *(flag for flag in FINISH_FLAGS if flag in arguments))


def register(spark: SparkSession, place: str, database: str, at: int | None = None) -> None:
    """Makes `database`, with the files that the manifest lists.

    Each `<table>_changes` also gets a view `<table>`, as of height `at` or else the last, if it covers that.
    """
    root = re.sub("^s3://", "s3a://", place.rstrip("/")) if "://" in place else str(Path(place).resolve())
    manifest = json.loads(spark.read.text(f"{root}/manifest.json", wholetext=True).collect()[0][0])
    if manifest["format"] != 1:
        raise ValueError(f"{place} is in format {manifest['format']}, which needs a newer driver")
    has_changes = manifest["content"] == "changes"
    if at is not None and not (has_changes and manifest["first_height"] <= at <= manifest["height"]):
        raise ValueError(f"{place} has no changes that cover height {at}")

    height = manifest["height"] if at is None else at
    unread = [f"there is no table {name}: {reason}" for name, reason in manifest.get("unread", {}).items()]
    blocks = manifest.get("blocks", {})
    holes = [f"heights {blocks[kind]} have no ledger: {cause}" for kind, cause in HOLES.items() if blocks.get(kind)]
    for problem in [*manifest["warnings"], *manifest["skipped"], *unread, *holes]:
        print(f"warning: {problem!r}", file=sys.stderr)

    spark.sql(f"CREATE DATABASE `{database}`")
    for name, table in manifest["tables"].items():
        overflowing = {column for file in table["files"] for column in file.get("overflows", {})}
        stored = f"`{database}`.`{name}{'_unguarded' if overflowing else ''}`"
        types = ", ".join(f"`{it['name']}` {it['type'].replace('json', 'string')}" for it in table["columns"])
        files = ",".join(file["path"].rpartition("/")[2] for file in table["files"])
        folder = f"{root}/{name}".replace("\\", "\\\\").replace("'", "\\'")
        spark.sql(
            f"CREATE TABLE {stored} ({types}) USING parquet LOCATION '{folder}' "
            f"OPTIONS (pathGlobFilter '{{{files}}}', datetimeRebaseMode 'CORRECTED')"
        )
        columns = {it["name"]: _guarded(name, it, overflowing) for it in table["columns"]}
        if overflowing:
            spark.sql(f"CREATE VIEW `{database}`.`{name}` AS SELECT {', '.join(columns.values())} FROM {stored}")
        if height is not None and table.get("first_height", height + 1) <= height:
            shown = ", ".join(sql for column, sql in columns.items() if column not in ("_height", "_deleted"))
            rows = as_of(stored, table, height)
            spark.sql(f"CREATE VIEW `{database}`.`{name.removesuffix('_changes')}` AS SELECT {shown} FROM ({rows})")


def as_of(relation: str, table: Json, height: int) -> str:
    """The SQL for the rows at `height`, from a table of changes: each key's last, unless it is a deletion."""
    key = [it for it in table["columns"] if it["name"] in table["key"] and it["name"] != "_height"]
    names = ", ".join(f"`{name}`" for it in key for name in (it["name"], it.get("overflow")) if name)
    return (
        f"SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY {names} ORDER BY _height DESC) AS _recency "
        f"FROM {relation} WHERE _height <= {height}) WHERE _recency = 1 AND NOT _deleted"
    )


def _guarded(table: str, column: Json, overflowing: set[str]) -> str:
    """Rowcast 0.1.0 wrote null for too large a number. A sum would pass over that, so reading one fails."""
    name, text = column["name"], column.get("overflow")
    if name not in overflowing:
        return f"`{name}`"
    problem = f"{table}.{name} has a number that does not fit 38 digits; read {text}"
    return f"CASE WHEN `{text}` IS NULL THEN `{name}` ELSE raise_error('{problem}') END AS `{name}`"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--to", required=True, help="s3://BUCKET/PREFIX, or a folder that every executor has")
    parser.add_argument("--parts", type=int, default=8)
    parser.add_argument("--database", default="rowcast", help="the new database for the tables")
    parser.add_argument("--at", type=int, help="the height of the views on changes [default: the last]")
    parser.add_argument("--rowcast", default="rowcast", help="the program's path")
    parser.add_argument("arguments", nargs="*", help="after --, the source and the flags for `rowcast export`")
    given = parser.parse_args(argv)

    spark = SparkSession.builder.appName("rowcast").getOrCreate()
    if spark.catalog.databaseExists(given.database):
        parser.error(f"database {given.database} exists; drop it, or give another --database")
    if given.arguments:
        export(spark, given.arguments, given.to, given.parts, given.rowcast)
    register(spark, given.to, given.database, given.at)


if __name__ == "__main__":
    main()

"""The driver, on a cluster of two executor processes."""

import json
import os
import shlex
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from pyspark.errors import SparkRuntimeException
from pyspark.sql import SparkSession

import rowcast_spark
from harness import (
    ACCESS_KEY,
    KEYRING,
    REPOSITORY,
    SECRET_KEY,
    export,
    finish,
    huge_amounts,
    index,
    rowcast,
    scores,
    tool,
    unpacked,
    write_histories,
)
from readers import DuckDb, Spark, indexed


@pytest.fixture(scope="module")
def spark(seaweed, tmp_path_factory):
    home, jars = tmp_path_factory.mktemp("spark"), f"{tool('JARS')}/*"
    # The JVMs are short-lived, and share two cores.
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true"
    settings = {
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "local.dir": str(home),
        "sql.warehouse.dir": str(home / "warehouse"),
        "sql.shuffle.partitions": "1",
        "sql.adaptive.enabled": "false",
        "sql.codegen.wholeStage": "false",
        "sql.codegen.factoryMode": "NO_CODEGEN",
        "sql.files.minPartitionNum": "1",
        "locality.wait": "0",
        "hadoop.fs.s3a.endpoint": os.environ["AWS_ENDPOINT_URL"],
        "hadoop.fs.s3a.endpoint.region": "us-east-1",
        "hadoop.fs.s3a.path.style.access": "true",
        "hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "hadoop.fs.s3a.access.key": ACCESS_KEY,
        "hadoop.fs.s3a.secret.key": SECRET_KEY,
        "hadoop.parquet.hadoop.vectored.io.enabled": "false",
    }
    for role in ("driver", "executor"):
        settings |= {f"{role}.extraClassPath": jars, f"{role}.extraJavaOptions": quick}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(REPOSITORY / "deploy/spark"))
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        session = builder.config(map={f"spark.{name}": value for name, value in settings.items()}).getOrCreate()
        yield session
        session.stop()


def export_and_lose_an_executor(folder, bucket, flags, arguments, spares_rowcast):
    wrapper, mark = folder / "rowcast", folder / "killed"
    command = [sys.executable, Path(__file__).with_name("saboteur.py"), tool("BINARY"), mark, spares_rowcast]
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    wrapper.chmod(0o755)
    rowcast_spark.main(
        list(map(str, ["--to", bucket.url, "--parts", 8, "--rowcast", wrapper, *flags, "--", *arguments]))
    )
    assert not Path(f"/proc/{int(mark.read_text())}").exists()
    assert bucket.has("manifest.json")
    manifest = finish(bucket.url)
    assert manifest["parts"] == 8
    return manifest


def test_a_real_chains_whole_history(spark, bucket, tmp_path):
    source = [unpacked("gaia-047", tmp_path), "--history"]
    manifest = export_and_lose_an_executor(tmp_path, bucket, ["--database", "chain", "--at", 500], source, False)
    database = index(tmp_path, *source)
    expected = indexed(database, manifest)
    assert DuckDb(bucket.url).rows(manifest) == expected
    assert Spark(spark, "chain").rows(manifest) == expected
    assert Spark(spark, "chain").rows(manifest, views=True) == indexed(database, manifest, at=500)
    assert spark.sql("SELECT * FROM chain.gov_votes").count() == 0


def test_workflow_histories_while_the_lost_part_runs_on(spark, bucket, tmp_path):
    source = [write_histories(tmp_path / "histories", 200), *KEYRING]
    manifest = export_and_lose_an_executor(tmp_path, bucket, ["--database", "runs"], source, True)
    expected = indexed(index(tmp_path, *source), manifest)
    assert DuckDb(bucket.url).rows(manifest) == expected
    assert Spark(spark, "runs").rows(manifest) == expected


def test_a_sum_of_large_numbers_is_a_float(spark, tmp_path):
    source, truth = huge_amounts()
    export(tmp_path, 3, *source)
    rowcast_spark.register(spark, str(tmp_path), "huge")
    expected = {denom: pytest.approx(float(total), rel=1e-14) for denom, total in truth["sums"].items()}
    for table in (spark.table("huge.bank_balances"), spark.read.parquet(str(tmp_path / "bank_balances"))):
        found = dict(table.groupBy("denom").sum("amount").collect())
        assert found == expected
        assert all(isinstance(total, float) for total in found.values())


def test_a_sum_fails_where_an_earlier_version_left_nulls(spark, tmp_path):
    rowcast("export", *scores(tmp_path, {"ada": 1, "bo": 2}), "--to", tmp_path / "out", "--history")
    manifest = finish(tmp_path / "out")
    (file,) = manifest["tables"]["scores_changes"]["files"]
    path = tmp_path / "out" / file["path"]
    table = pyarrow.parquet.read_table(path)
    ada, bo = table.to_pylist()
    rows = [ada, bo | {"points": None, "_points_text": str(10**38)}]
    for copy in (path, path.with_name("part-00000-0000000000000000-00001.parquet")):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, table.schema), copy)
    file["overflows"] = {"points": 1}
    (tmp_path / "out/manifest.json").write_text(json.dumps(manifest))
    rowcast_spark.register(spark, str(tmp_path / "out"), "large")

    assert spark.sql("SELECT count(*) FROM large.scores_changes").first()[0] == 2
    assert spark.sql("SELECT sum(points) FROM large.scores WHERE player = 'ada'").first()[0] == 1
    with pytest.raises(SparkRuntimeException, match="read _points_text"):
        spark.sql("SELECT sum(points) FROM large.scores").collect()
    with pytest.raises(ValueError, match="height 2"):
        rowcast_spark.register(spark, str(tmp_path / "out"), "later", at=2)

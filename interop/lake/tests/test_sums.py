"""A plain sum over a table's folder is right, or is a float."""

from decimal import Decimal

import pyarrow.compute
import pyarrow.parquet
import pytest

from harness import export, huge_amounts, index, rowcast, scores
from readers import DuckDb, indexed


def sums(folder, column):
    """DuckDB's and pyarrow's, each as a Decimal or a float."""
    sql = f"SELECT typeof(sum({column})), sum({column})::varchar FROM read_parquet('{folder}/*')"
    ((kind, text),) = DuckDb(folder).run(sql)
    arrow = pyarrow.compute.sum(pyarrow.parquet.read_table(folder)[column]).as_py()
    return [float(text) if kind == "DOUBLE" else Decimal(text), arrow if isinstance(arrow, float) else Decimal(arrow)]


@pytest.mark.parametrize("parts", [1, 7])
def test_the_largest_holders_count(tmp_path, parts):
    source, truth = huge_amounts()
    out = tmp_path / "out"
    manifest, duck = export(out, parts, *source), DuckDb(out)
    for table, column, rows in [
        ("bank_balances", "amount", "balances"),
        ("staking_delegations", "shares", "delegations"),
    ]:
        for found in sums(out / table, column):
            assert isinstance(found, float)
            assert found == pytest.approx(sum(float(row[column]) for row in truth[rows]), rel=1e-14)
    exact = "sum(coalesce(_amount_text, amount::varchar)::bignum)::varchar"
    assert dict(duck.run(f"SELECT denom, {exact} FROM '{out}/bank_balances/*.parquet' GROUP BY denom")) == truth["sums"]
    assert duck.rows(manifest) == indexed(index(tmp_path, *source), manifest)


@pytest.mark.parametrize(
    ("points", "is_exact"),
    [
        ([10**38 - 2, 1], True),
        ([10**38 - 1, 1], False),
        ([9 * 10**37] * 3, False),
        ([9 * 10**37, -9 * 10**37, 9 * 10**37], False),
        ([5, -(2**255)], False),
    ],
)
def test_numbers_that_each_fit_do_not_wrap_around(tmp_path, points, is_exact):
    rowcast("export", *scores(tmp_path, {f"p{at}": it for at, it in enumerate(points)}), "--to", tmp_path / "out")
    for found in sums(tmp_path / "out/scores", "points"):
        assert isinstance(found, Decimal) == is_exact
        assert found == (sum(points) if is_exact else pytest.approx(sum(points), rel=1e-14))


def test_large_64_bit_integers_add_up_exactly(tmp_path):
    # An i64 is stored with its sign bit flipped.
    value = int.from_bytes(b"00000000") - 2**63
    source = scores(tmp_path, dict.fromkeys("abc", "00000000"), 'key = "player:text", value = "points:i64"')
    rowcast("export", *source, "--to", tmp_path / "out")
    assert sums(tmp_path / "out/scores", "points") == [3 * value] * 2


def test_large_keys_stay_apart(tmp_path):
    keys = ["z" * 15 + last for last in "ab"]
    source = scores(tmp_path, dict.fromkeys(keys, 1), 'key = "id:u128", value = "points:int"')
    rowcast("export", *source, "--to", tmp_path / "out")
    found = pyarrow.parquet.read_table(tmp_path / "out/scores")["id"].to_pylist()
    assert found == [str(int.from_bytes(key.encode())) for key in keys]

import csv
import errno

import pandas as pd
import pytest

from liftline.data import read_table, write_table
from liftline.errors import LiftlineError


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_batches_come_back_as_one_table(tmp_path, name):
    at = pd.Timestamp("2025-01-01 10:00Z")
    batches = [
        pd.DataFrame({"id": ["007"], "offer": [None], "effect": [-0.1], "at": at}),
        pd.DataFrame({"id": ["-8"], "offer": pd.Categorical(["a,b"]), "effect": [2.0], "at": at}),
    ]
    assert write_table(iter(batches), tmp_path / "new" / name) == 2
    table = read_table(tmp_path / "new" / name).fillna("")
    assert table.to_numpy().tolist() == [["007", "", -0.1, at], ["-8", "a,b", 2.0, at]]


def test_a_spreadsheet_runs_nothing_in_a_csv(tmp_path):
    formulas = ["=1+1", "+A1", "-5% off", "@SUM(1)", " =1", "\t=1"]
    write_table([pd.DataFrame({"=name": formulas})], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as lines:
        assert list(csv.reader(lines)) == [[f"'{text}"] for text in ["=name", *formulas]]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left"), LiftlineError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_last_good_file(tmp_path, fault, raised):
    path = tmp_path / "out.parquet"
    write_table([pd.DataFrame({"a": [1]})], path)

    def batches():
        yield pd.DataFrame({"a": [2]})
        assert read_table(path)["a"].tolist() == [1]  # as a kill would leave it
        raise fault

    with pytest.raises(raised):
        write_table(batches(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert read_table(path)["a"].tolist() == [1]

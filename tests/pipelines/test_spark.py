"""A campaign on a Spark cluster with two executor processes, beside the local engine."""

import os
import sys
from contextlib import nullcontext
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from liftline.data import Source, Workers, read_table, spark
from liftline.errors import LiftlineError, ServiceError
from liftline.pipelines import forecasts, jobs
from liftline.targeting import allocation
from tests.projects import edit, shop, until

pytestmark = pytest.mark.slow

SPARK = {"name": "spark", "master": "local-cluster[2,1,1024]"}
TODAY = datetime(2025, 8, 4)


@pytest.fixture(scope="module")
def session():
    import pyspark

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(Path(pyspark.__file__).parent))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # So that the audience is in several parts, and its threshold comes from their summaries.
        patch.setattr(forecasts, "STRETCH_ROWS", 1700)
        patch.setattr(allocation, "_DIRECT_ROWS", 1000)
        started = spark.session(SPARK["master"])
        yield started
        started.stop()


@pytest.fixture(scope="module")
def local(session, tmp_path_factory):
    """The campaign's file, its features and its decisions on the day after a first run."""
    folder = tmp_path_factory.mktemp("spark")
    (folder / "out.csv").write_text("customer_id\n" + "\n".join(map(str, range(1, 5000, 9))))
    targeting = {"caps": {"coupon_5": 150}, "budget": 2500}
    campaign = shop(
        folder / "shop", 5000, targeting=targeting | {"exclude": str(folder / "out.csv")}
    )
    first = jobs.run(campaign, TODAY - timedelta(1)).data
    return campaign, pd.read_parquet(first["table"]), decisions(campaign)


def decisions(campaign):
    return pd.read_parquet(jobs.score(campaign, TODAY, replace=True).data["scores"])


def test_two_executors_run_the_tasks_and_errors_come_back_plainly(session, tmp_path, monkeypatch):
    def fail(error):
        raise error

    workers = Workers(**SPARK)
    context = session.sparkContext
    both = context.parallelize(range(2), 2).barrier().mapPartitions(lambda _: [os.getppid()])
    until(lambda: context._jsc.sc().getExecutorMemoryStatus().size() == 3)
    assert len(set(both.collect()) - {os.getpid()}) == 2
    assert context.uiWebUrl is None
    with pytest.raises(LiftlineError, match=r"^Mend it\.$"):
        workers.one(fail, LiftlineError("Mend it."))
    with pytest.raises(ServiceError, match="KeyError: 'gone'"):
        workers.one(fail, KeyError("gone"))
    with monkeypatch.context() as patch:  # a folder that only the driver has
        patch.setattr("liftline.data.workers.scratch_folder", lambda folder: nullcontext(folder))
        with pytest.raises(LiftlineError, match="shared file system"):
            workers.connect(tmp_path / "elsewhere")
    with pytest.raises(LiftlineError, match="Spark cannot read 'nowhere'"):
        read_table(Source(spark_table="nowhere"))


def test_spark_tables_keep_their_times_and_zones(session):
    time = "2025-01-01 10:00:00"
    query = f"SELECT TIMESTAMP'{time}+02:00' AS zoned, TIMESTAMP_NTZ'{time}' AS `a.b`"
    session.sql(query).createOrReplaceTempView("times")
    found = read_table(Source(spark_table="times")).iloc[0].tolist()
    assert found == [pd.Timestamp("2025-01-01 08:00Z"), pd.Timestamp("2025-01-01 10:00")]


def test_the_same_features_scores_and_decisions_though_tasks_fail(
    session, local, tmp_path, monkeypatch
):
    campaign, features, decided = local
    assert set(decided.reason) == {"plan", "holdout", "explore", "excluded", "cooling_off"}
    described = campaign.features.model_dump(mode="json")
    for name in ("orders", "customers"):
        file = campaign.project / "data" / f"{name}.parquet"
        session.read.parquet(str(file)).repartition(3).createOrReplaceTempView(name)
    described["events"]["orders"]["table"] = {"spark_table": "orders"}
    audience = {"audience": {"spark_table": "customers"}}
    campaign = edit(campaign.file, engine="spark", features=described, targeting=audience)
    steps, run = ["_split", "_build", "_merge", "predict", "write", "concatenate"], spark.run

    def run_and_fail_once(master, work, items):
        name = getattr(work, "func", work).__name__
        if name == "<lambda>":
            name = getattr(work.__closure__[0].cell_contents, "__name__", "")

        def failing(item):
            from pyspark import TaskContext

            result = work(item)  # so that the failed attempt's files are lying about
            if name in steps and TaskContext.get().partitionId() == 0:
                attempt = tmp_path / f"{name} {TaskContext.get().attemptNumber()}"
                if not (tmp_path / f"{name} 0").exists():
                    attempt.touch()
                    raise OSError("The disk is gone.")
                attempt.touch()
            return result

        return run(master, failing, items)

    with monkeypatch.context() as patch:
        patch.setattr(spark, "run", run_and_fail_once)
        # The driver reads no table: it has no engine to read one with.
        patch.setattr(duckdb, "connect", None)
        built = Path(jobs.features(campaign).data["table"])
        found = decisions(campaign)
    assert {file.name for file in tmp_path.iterdir()} == {f"{s} {n}" for s in steps for n in (0, 1)}
    assert len(list(built.iterdir())) == 2
    pd.testing.assert_frame_equal(pd.read_parquet(built), features, rtol=1e-12)
    pd.testing.assert_frame_equal(found, decided, rtol=1e-9)
    assert jobs.train(campaign).data["version"] == 2

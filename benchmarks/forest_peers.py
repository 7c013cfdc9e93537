"""The data that forests are compared on, and one way to run each forest."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measure import timed
from liftline.inference import Units
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.models import UpliftModel
from liftline.models.forest import CausalForest, grow_forest

RSCRIPT = Path(__file__).parents[1] / ".peers" / "r" / "bin" / "Rscript"
EFFECTS = {
    "mixed": lambda X: (
        0.5 * (X[:, 0] > 0.37) + 0.3 * np.tanh(X[:, 1]) + 0.2 * X[:, 2] * (X[:, 3] > 0)
    ),
    "smooth": lambda X: 2 * expit(2 * X[:, 0]) * expit(2 * X[:, 1]),
    "linear": lambda X: 0.3 * X[:, :4].sum(axis=1),
    "constant": lambda X: np.full(len(X), 0.5),
}


@dataclass(frozen=True)
class Job:
    """`leaf` counts both arms. Every forest takes half-samples and tries every column."""

    rows: int = 100_000
    columns: int = 20
    trees: int = 100
    leaf: int = 50
    fresh_rows: int = 100_000
    threads: int = 2


class Data:
    def __init__(self, job: Job, seed: int = 0, effect: str = "mixed", targeted: bool = False):
        rng = np.random.default_rng(seed)
        self.X = X = rng.normal(size=(job.rows, job.columns))
        self.fresh = rng.normal(size=(job.fresh_rows, job.columns))
        self.truth = EFFECTS[effect](self.fresh)
        self.propensity = 0.5 + 0.35 * targeted * np.tanh(X[:, 4])
        self.treatment = (rng.random(job.rows) < self.propensity).astype(int)
        baseline, lift = X[:, 4] + np.sin(2 * X[:, 5]) + 0.5 * X[:, 0], EFFECTS[effect](X)
        self.expected = baseline + self.propensity * lift
        self.outcome = baseline + self.treatment * lift + rng.normal(size=job.rows)
        self.centred = self.outcome - self.expected


@dataclass(frozen=True)
class Run:
    fit_seconds: float
    predict_seconds: float
    effects: np.ndarray
    std_errors: np.ndarray | None = None


def _run(fit, predict) -> Run:
    fitting = timed(fit)
    predicting = timed(predict, fitting.result, repeats=3)
    return Run(fitting.seconds, predicting.seconds, np.ravel(predicting.result))


def _settings(job: Job) -> dict:
    return {"n_estimators": job.trees, "min_samples_leaf": job.leaf, "n_jobs": job.threads}


def liftline(job: Job, data: Data) -> Run:
    """Nuisances given. Encoding, binning and out-of-bag predictions are included."""

    def fit():
        features = Features.learn(data.X)
        residuals = Residuals(data.centred, (data.treatment - data.propensity)[:, None])
        units = Units(np.ones(job.rows))
        forest, _ = grow_forest(features, residuals, units, max_features=None, **_settings(job))
        return forest, features.encoder

    return _run(fit, lambda kept: kept[0].predict(kept[1].transform(data.fresh), job.threads))


def liftline_whole(job: Job, data: Data) -> Run:
    """The public call, which also checks its input and centres the outcome."""
    return whole_call(CausalForest(max_features=None, **_settings(job)), data)


def whole_call(model: UpliftModel, data: Data) -> Run:
    return _run(
        lambda: model.fit(data.X, data.outcome, data.treatment, propensity=data.propensity),
        lambda fitted: fitted.predict(data.fresh),
    )


def grf(job: Job, data: Data, centring: bool = False, intervals: bool = False) -> Run:
    given = np.column_stack([data.outcome, data.treatment, data.expected, data.propensity])
    settings = job.columns, job.trees, job.leaf // 2, job.columns, centring, intervals, job.threads
    with tempfile.TemporaryDirectory() as folder:
        for name, table in {"X": data.X, "fresh": data.fresh, "given": given}.items():
            table.tofile(Path(folder, name))
        script = Path(__file__).with_name("forest.R")
        subprocess.run([RSCRIPT, script, folder, *(str(int(s)) for s in settings)], check=True)
        result = np.fromfile(Path(folder, "result"))
    seconds, effects, variances = np.split(result, [2, 2 + job.fresh_rows])
    return Run(*seconds, effects, np.sqrt(variances))


def ydf(job: Job, data: Data) -> Run:
    """Not honest, which YDF does not offer for uplift: each tree splits on twice the rows."""
    import ydf

    ydf.verbose(0)
    learner = ydf.RandomForestLearner(
        label="outcome",
        uplift_treatment="treatment",
        task=ydf.Task.NUMERICAL_UPLIFT,
        num_trees=job.trees,
        min_examples=job.leaf,
        uplift_min_examples_in_treatment=job.leaf // 2,
        max_depth=-1,
        uplift_split_score="EUCLIDEAN_DISTANCE",
        num_candidate_attributes=-1,
        bootstrap_size_ratio=0.5,
        sampling_with_replacement=False,
        compute_oob_performances=False,
        num_threads=job.threads,
    )
    # YDF takes the commonest arm for control.
    sign = 1 if data.treatment.mean() < 0.5 else -1
    table = pd.DataFrame(data.X).add_prefix("x")
    table = table.assign(outcome=data.centred, treatment=data.treatment.astype(str))
    fresh = pd.DataFrame(data.fresh).add_prefix("x")
    return _run(
        lambda: learner.train(table),
        lambda model: sign * model.predict(fresh, num_threads=job.threads),
    )


def econml(job: Job, data: Data) -> Run:
    from econml.grf import CausalForest

    model = CausalForest(max_samples=0.5, max_features=None, random_state=0, **_settings(job))
    return _run(
        lambda: model.fit(data.X, data.treatment - data.propensity, data.centred),
        lambda fitted: fitted.predict(data.fresh),
    )


def causalml(job: Job, data: Data) -> Run:
    from causalml.inference.tree import CausalRandomForestRegressor

    model = CausalRandomForestRegressor(
        control_name=0, max_samples=0.5, max_features=None, random_state=0, **_settings(job)
    )
    return _run(
        lambda: model.fit(X=data.X, treatment=data.treatment, y=data.centred),
        lambda fitted: fitted.predict(data.fresh),
    )


def causalml_tree(data: Data) -> Run:
    """It does not centre the outcome."""
    from causalml.inference.tree import CausalTreeRegressor

    model = CausalTreeRegressor(control_name=0, max_depth=3, random_state=0)
    return _run(
        lambda: model.fit(X=data.X, treatment=data.treatment, y=data.outcome),
        lambda fitted: fitted.predict(data.fresh),
    )


def econml_dml(data: Data) -> Run:
    """LightGBM at its defaults for the outcome, and the arms' shares for the propensity."""
    from econml.dml import LinearDML
    from lightgbm import LGBMRegressor
    from sklearn.dummy import DummyClassifier

    model = LinearDML(
        model_y=LGBMRegressor(verbose=-1),
        model_t=DummyClassifier(),
        discrete_treatment=True,
        random_state=0,
    )
    return _run(
        lambda: model.fit(data.outcome, data.treatment, X=data.X),
        lambda fitted: fitted.effect(data.fresh),
    )

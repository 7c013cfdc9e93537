"""The twelve peer set-ups. Each returns the test rows' effects, one column per offer."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import parallel_config
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import cross_val_predict

RSCRIPT = Path(__file__).parents[1] / ".peers" / "r" / "bin" / "Rscript"
THREADS = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))


def numeric(campaign):
    """Training and test features with one-hot categories, and medians and indicators for gaps."""
    table = pd.get_dummies(pd.concat([campaign.X, campaign.test]), dtype=float)
    gaps = table.isna().loc[:, table.isna().any()]
    matrix = np.hstack([table.fillna(table[: len(campaign.X)].median()), gaps]).astype(float)
    return np.split(matrix, [len(campaign.X)])


def arm_codes(campaign):
    return pd.Index(["control", *campaign.offers]).get_indexer(campaign.arm)


def is_binary(campaign):
    return bool(np.isin(campaign.y, (0, 1)).all())


def base_models(campaign, regularised):
    """Models of the outcome, the propensity (always regularised) and the effect."""
    rows = len(campaign.y)
    outcome = effect = {"verbose": -1, "n_jobs": THREADS, "random_state": 0}
    careful = outcome | {"n_estimators": 150, "learning_rate": 0.04, "num_leaves": 12}
    careful |= {"min_child_samples": rows // 250, "colsample_bytree": 0.8}
    if regularised:
        outcome = careful
        effect = effect | {"n_estimators": 80, "learning_rate": 0.03, "max_depth": 3}
        effect |= {"min_child_samples": rows // 100}
    outcome_model = LGBMClassifier if is_binary(campaign) else LGBMRegressor
    return outcome_model(**outcome), LGBMClassifier(**careful), LGBMRegressor(**effect)


def known_chances(campaign):
    """(rows, arms), control first, or None."""
    if isinstance(campaign.propensity, str):
        rows = len(campaign.y)
        return np.tile(np.bincount(arm_codes(campaign)) / rows, (rows, 1))
    if campaign.propensity is not None:
        return campaign.propensity[["control", *campaign.offers]].to_numpy()
    return None


def causalml(letter, regularised, campaign):
    from causalml.inference import meta

    (X, test), code = numeric(campaign), arm_codes(campaign)
    outcome, propensity, effect = base_models(campaign, regularised)
    kind = "Classifier" if is_binary(campaign) else "Regressor"
    learner = getattr(meta, f"Base{letter}{kind}")
    if letter in "ST":
        model = learner(learner=outcome, control_name=0)
        model.fit(X=X, treatment=code, y=campaign.y)
        return model.predict(X=test)
    chances = known_chances(campaign)
    if chances is None:
        chances = cross_val_predict(propensity, X, code, cv=3, method="predict_proba")
        test_chances = propensity.fit(X, code).predict_proba(test)
    elif isinstance(campaign.propensity, str):
        test_chances = np.tile(chances[0], (len(test), 1))
    else:
        test_chances = propensity.fit(X, code).predict_proba(test)

    def against_control(chances):
        pairs = (chances / (chances + chances[:, :1])).clip(0.03, 0.97)
        return {offer: pairs[:, offer] for offer in range(1, chances.shape[1])}

    if letter == "R":
        model = learner(
            outcome_learner=outcome, effect_learner=effect, control_name=0, random_state=0
        )
    elif kind == "Classifier":
        model = learner(outcome_learner=outcome, effect_learner=effect, control_name=0)
    else:
        model = learner(
            outcome, control_effect_learner=effect, treatment_effect_learner=effect, control_name=0
        )
    # The R-learner would start a process a core, on top of LightGBM's threads.
    with parallel_config(backend="sequential"):
        model.fit(X=X, treatment=code, y=campaign.y, p=against_control(chances))
    return model.predict(X=test, **({"p": against_control(test_chances)} if letter == "X" else {}))


def econml(name, regularised, campaign):
    from econml.dml import LinearDML
    from econml.dr import DRLearner
    from sklearn.dummy import DummyClassifier

    X, test = numeric(campaign)
    outcome, propensity, effect = base_models(campaign, regularised)
    if isinstance(campaign.propensity, str):
        propensity = DummyClassifier()
    shared = {"discrete_outcome": is_binary(campaign), "random_state": 0}
    if name == "DR":
        model = DRLearner(
            model_regression=outcome,
            model_propensity=propensity,
            model_final=effect,
            min_propensity=0.03,
            **shared,
        )
    else:
        model = LinearDML(model_y=outcome, model_t=propensity, discrete_treatment=True, **shared)
    model.fit(campaign.y, arm_codes(campaign), X=X, inference=None)
    return model.const_marginal_effect(test).reshape(len(test), -1)


def grf(campaign):
    (X, test), chances = numeric(campaign), known_chances(campaign)
    with tempfile.TemporaryDirectory() as name:
        arrays = {"X": X, "test": test, "y": campaign.y, "arm": arm_codes(campaign)}
        for label, values in (arrays | ({} if chances is None else {"chances": chances})).items():
            np.asarray(values, float).T.tofile(Path(name) / label)
        script = Path(__file__).with_name("accuracy_grf.R")
        subprocess.run([RSCRIPT, script, name, str(X.shape[1]), str(THREADS)], check=True)
        return np.fromfile(Path(name) / "effects").reshape(-1, len(test)).T


PEERS = {"EconML LinearDML": partial(econml, "LinearDML", True), "grf": grf}
for setting, regularised in (("default", False), ("regularised", True)):
    PEERS[f"EconML DR {setting}"] = partial(econml, "DR", regularised)
    for letter in "STXR":
        PEERS[f"causalml {letter} {setting}"] = partial(causalml, letter, regularised)
# Those that won any of the baselines, except for grf, and the one linear set-up.
QUICK_PEERS = ["causalml X default", *(f"causalml {letter} regularised" for letter in "STX")]
QUICK_PEERS.append("EconML LinearDML")


def contenders(baseline):
    """The set-ups worth running again, given their errors on another draw of the campaign.

    grf takes ten times as long as the others, so it has to have come closer.
    """
    behind = baseline[list(PEERS)] / baseline[list(PEERS)].min()
    return [peer for peer in PEERS if behind[peer] <= (1.1 if peer == "grf" else 1.3)]

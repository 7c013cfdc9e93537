"""Whether the test can be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from liftline.analysis.effects import Effect, OutcomeFit, direction
from liftline.analysis.experiment import Experiment
from liftline.errors import LiftlineError
from liftline.names import listed
from liftline.numerics.arrays import Floats, Ints
from liftline.report.wording import number, percent, probability, with_interval
from liftline.text import spelling

Status = Literal["passed", "note", "doubtful", "failed"]

# Every report makes several checks, so a sound test should seldom fail one.
_FAILS, _DOUBTFUL = 0.001, 0.01
_NEARLY_EVEN = 0.15
_MIN_EXPECTED = 10
_MANY_MISSING = 0.05
_EXTREME_DEVIATIONS, _EXTREME_SHARE, _EXTREMES_SHARE = 8, 0.03, 0.25


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    finding: str
    details: dict[str, Any] = field(default_factory=dict)


def _status(p_value: float) -> Status:
    return "failed" if p_value < _FAILS else "doubtful" if p_value < _DOUBTFUL else "passed"


def sample_ratio(experiment: Experiment, split: Mapping[Any, float] | None, stated: bool) -> Check:
    """The arms' sizes against `split`, else the `stated` propensities, else an even split."""
    design, draws = experiment.design, experiment.draws
    counts = np.bincount(design.arm[draws], minlength=len(design.arms))
    if split is None and stated and design.propensity is not None:
        chances = design.propensity[draws]
    else:
        chances = np.tile(_planned(split, design.arms), (len(draws), 1))
    expected = chances.sum(axis=0)
    # With the same chances in every row, this is Pearson's chi-square.
    excess, spread = (counts - expected)[1:], (np.diag(expected) - chances.T @ chances)[1:, 1:]
    p_value = float(special.chdtrc(len(excess), excess @ np.linalg.pinv(spread) @ excess))
    unit = "rows" if len(draws) == len(design) else "customers"
    unit = "clusters" if unit == "customers" and experiment.roles.cluster else unit
    sizes = f"The arms hold {listed(map(number, counts))} {unit}"
    details = {"counts": dict(zip(map(str, design.arms), counts.tolist(), strict=True))}
    plan = f"the planned {' / '.join(map(percent, expected / len(draws)))}"
    if split is None and not stated:
        plan = "an even split"
        if p_value < _DOUBTFUL and np.abs(counts / expected - 1).max() > _NEARLY_EVEN:
            finding = f"{sizes}. Give the planned split to have it checked."
            return Check("sample ratio", "note", finding, details | {"p_value": None})
    status = _status(p_value)
    finding = f"{sizes}, which {'fits' if status == 'passed' else 'is unlikely under'} {plan}"
    finding += f" ({probability(p_value)})."
    if status != "passed":
        finding += " Look for rows lost from one arm, or give the split that was planned."
    return Check("sample ratio", status, finding, details | {"p_value": p_value})


def _planned(split: Mapping[Any, float] | None, arms: tuple[Any, ...]) -> Floats:
    if split is None:
        return np.full(len(arms), 1 / len(arms))
    given = {spelling(arm): share for arm, share in dict(split).items()}
    shares = np.array([given.get(spelling(arm), 0) for arm in arms], float)
    if len(given) != len(arms) or not (np.isfinite(shares) & (shares > 0)).all():
        raise LiftlineError(
            f"`split` needs a share above zero for each of the arms {list(arms)} and no other; "
            f"got {dict(split)}."
        )
    return shares / shares.sum()


def feature_balance(experiment: Experiment) -> Check:
    """Whether the split is the planned one at every level of every feature, time included."""
    design, draws = experiment.design, experiment.draws
    assert design.propensity is not None
    arm, chances = design.arm[draws], design.propensity[draws]
    p_values = {
        levels.name: _same_split(levels.codes[draws], arm, chances) for levels in experiment.levels
    }
    worst = min(p_values, key=p_values.__getitem__)
    p_value = min(1.0, p_values[worst] * len(p_values))
    status, evidence = _status(p_value), probability(p_value)
    finding = f"The arms differ in {worst} ({evidence})."
    if status == "passed":
        finding = f"The arms look alike in every feature ({evidence})."
    elif worst == experiment.roles.time:
        finding = f"The split changed during the test, going by {worst} ({evidence})."
    if status == "failed":
        finding += " A plain comparison would mislead, so the effects here compare like with like."
        if worst != experiment.roles.time:
            finding += f" If {worst} was measured after the treatment, they are wrong: remove it."
    return Check("balance", status, finding, {"feature": worst, "p_value": p_value})


def _same_split(level: Ints, arm: Ints, chances: Floats) -> float:
    arms, size = chances.shape[1], int(level.max()) + 1
    counts = np.column_stack([np.bincount(level, arm == code, size) for code in range(arms)])
    expected = np.column_stack([np.bincount(level, chance, size) for chance in chances.T])
    # Thin levels join their neighbours, or the chi-square's tail would be too light.
    starts, gathered = [0], 0.0
    for place, least in enumerate(expected.min(axis=1), 1):
        gathered += least
        if gathered >= _MIN_EXPECTED:
            starts, gathered = [*starts, place], 0.0
    if len(starts) < 3:
        return 1.0
    counts, expected = (np.add.reduceat(table, starts[:-1]) for table in (counts, expected))
    expected *= counts.sum(axis=0).clip(1e-9) / expected.sum(axis=0)
    statistic = ((counts - expected) ** 2 / expected).sum()
    return float(special.chdtrc((len(counts) - 1) * (arms - 1), statistic))


def empty_features(experiment: Experiment) -> list[Check]:
    """A failed export must not pass for a feature that makes no difference."""
    empty = [levels.name for levels in experiment.levels if not levels.counts[:-1].any()]
    if not empty:
        return []
    finding = f"No row has a value for {listed(empty)}, so no segment could be sought there."
    return [Check("empty features", "doubtful", finding, {"features": empty})]


def two_arms(experiment: Experiment) -> Check:
    name, roles = "customers in two arms", experiment.roles
    if not roles.id:
        return Check(name, "note", "No id column was named, so this was not checked.")
    frame, arm = experiment.frame, pd.Series(experiment.design.arm)
    if frame[roles.id].is_unique:
        return Check(name, "passed", "Every customer has one row.", {"customers": 0})
    mixed = arm.groupby(frame[roles.id]).nunique() > 1
    details = {"customers": int(mixed.sum())}
    if not mixed.any():
        return Check(name, "passed", "Customers with several rows kept to one arm.", details)
    finding = (
        f"{mixed.sum():,} of {len(mixed):,} customers are in more than one arm, such as "
        f"{roles.id} {mixed.idxmax()}"
    )
    if roles.time and arm.groupby([frame[roles.id], frame[roles.time]]).nunique().max() == 1:
        finding += ", though never at one time. That is sound if each wave was drawn afresh."
        return Check(name, "note", finding, details)
    finding += ". They are kept, and may blur the difference between the arms."
    return Check(name, "failed" if mixed.mean() > 0.01 else "doubtful", finding, details)


def missing_outcomes(experiment: Experiment) -> list[Check]:
    design, checks = experiment.design, []
    for column, values in experiment.outcomes.items():
        if not (gaps := np.isnan(values)).any():
            continue
        rates = [design.units.mean(gaps.astype(float), among) for among in design.indicators.T]
        p_value = min(1.0, min((rate - rates[0]).p_value for rate in rates[1:]) * len(rates[1:]))
        shares = {str(arm): rate.value for arm, rate in zip(design.arms, rates, strict=True)}
        by_arm = listed(
            f"{percent(rate.value)} of {experiment.arm_name(arm)}"
            for arm, rate in zip(design.arms, rates, strict=True)
        )
        status = _status(p_value)
        finding = f"{column} is missing in {gaps.sum():,} rows, which are left out: {by_arm}. "
        if status == "passed":
            status = "doubtful" if gaps.mean() > _MANY_MISSING else "note"
            finding += f"The arms lose alike ({probability(p_value)}), but the effect is for the "
            finding += "other rows only."
        else:
            finding += f"The loss is uneven ({probability(p_value)}), which can bias the effect."
        if np.nanmin(values) > 0:
            finding += " If an empty cell means zero, fill it in."
        details = {"outcome": column, "rows": int(gaps.sum()), "shares": shares, "p_value": p_value}
        checks.append(Check("missing outcomes", status, finding, details))
    return checks or [Check("missing outcomes", "passed", "No outcome is missing.")]


def outliers(experiment: Experiment, fits: Mapping[str, OutcomeFit]) -> list[Check]:
    found = (_outliers(experiment, name, fit) for name, fit in fits.items())
    passed = Check("outliers", "passed", "No handful of rows carries a result.")
    return [check for check in found if check] or [passed]


def _outliers(experiment: Experiment, column: str, fit: OutcomeFit) -> Check | None:
    outcome = fit.sample.outcome
    squares = fit.sample.units.weights * (outcome - fit.sample.units.shares @ outcome) ** 2
    share = squares / squares.sum()
    extreme = share > max(_EXTREME_SHARE, _EXTREME_DEVIATIONS**2 / len(share))
    if fit.sample.binary or share[extreme].sum() < _EXTREMES_SHARE:
        return None
    rows, worst, key = fit.rows[extreme], share.argmax(), experiment.roles.id
    place = fit.rows[worst]
    where = f"{key} {experiment.frame[key].iloc[place]}" if key else f"row {place + 1:,}"
    whole, without = fit.scores.average_effects(), fit.scores.average_effects(~extreme)
    offer = max(whole, key=lambda offer: abs(whole[offer].value - without[offer].value))
    one = len(rows) == 1
    finding = (
        f"{'One row holds' if one else f'{len(rows)} rows hold'} {percent(share[extreme].sum())} "
        f"of the variance of {column}: {where} has {number(outcome[worst])}. Without "
        f"{'it' if one else 'them'}, the effect of {experiment.arm_name(offer)} is "
        f"{with_interval(without[offer])}."
    )
    turned = any(direction(whole[offer]) != direction(without[offer]) for offer in whole)
    finding += " That changes the conclusion." if turned else ""
    details = {
        "outcome": column,
        "rows": (rows + 1).tolist(),
        "values": outcome[extreme].tolist(),
        "effects_without": {str(offer): effect.to_dict() for offer, effect in without.items()},
    }
    return Check("outliers", "failed" if turned else "doubtful", finding, details)


def simpson_reversals(experiment: Experiment, effects: list[Effect]) -> list[Check]:
    """For uneven arms: effects whose sign is the opposite of the plain total's."""
    return [
        Check(
            "Simpson reversal",
            "doubtful",
            f"The plain total for {experiment.arm_name(effect.offer)} on {effect.outcome}, "
            f"{with_interval(effect.plain)}, has the opposite sign to the effect among like "
            "customers. This is a Simpson reversal: the arms hold different mixes of customers.",
            {"outcome": effect.outcome, "offer": str(effect.offer)},
        )
        for effect in effects
        if direction(effect.estimate) * effect.plain.value < 0
    ]


def sensitivity(effects: list[Effect]) -> Check:
    effect = max(effects, key=lambda effect: effect.detectable)
    finding = f"The test could detect a change in {effect.outcome} of {number(effect.detectable)}"
    if effect.relative:
        finding += f" ({percent(effect.detectable / effect.control_mean)} of the control mean)"
    finding += " four times in five. A smaller effect may well be missed."
    return Check("smallest detectable effect", "note", finding, {"effect": effect.detectable})

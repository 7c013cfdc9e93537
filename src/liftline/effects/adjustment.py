"""An effect found by adjusting for features, and the checks on whether to believe it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from liftline.effects import estimators
from liftline.effects.estimands import POPULATIONS
from liftline.effects.finding import INTERNAL, KNOWN_OUTCOMES, Finding, check_roles, plain
from liftline.effects.matching import Matching, matching
from liftline.effects.sensitivity import Sensitivity, sensitivities
from liftline.effects.study import Contrast, Parametric, Study
from liftline.effects.uncertainty import by_sides
from liftline.errors import LiftlineError
from liftline.inference import Estimate, Sample
from liftline.inference.balance import balance
from liftline.inference.labels import encode_outcome
from liftline.names import Names, as_names
from liftline.numerics.arrays import Floats, Mask

METHODS = ("regression", "ipw", "stratification", "matching", "aipw", "dml")
CROSS_FITTED = ("aipw", "dml")


@dataclass(frozen=True)
class Method:
    name: str
    matching: Matching = field(default_factory=Matching)
    strata: int | None = None

    def fitted(self, study: Study) -> Study | Parametric:
        return study if self.name in CROSS_FITTED else study.parametric

    def contrasts(self, study: Study) -> dict[Any, Contrast]:
        if study.estimand == "overlap" and self.name not in ("ipw", *CROSS_FITTED):
            raise LiftlineError(f"Overlap weights need ipw, aipw or dml, not {self.name}.")
        _refuse_lone_clusters(study.sample)
        contrasts = {
            "regression": lambda: estimators.regression(study.parametric),
            "ipw": lambda: estimators.ipw(study.parametric),
            "stratification": lambda: estimators.stratification(study.parametric, self.strata),
            "matching": lambda: matching(study.parametric, self.matching),
            "aipw": lambda: estimators.aipw(study),
            "dml": lambda: estimators.dml(study),
        }[self.name]()
        sample = self.fitted(study).sample
        return {
            offer: replace(found, effect=by_sides(found.effect, own, ~own))
            for offer, found, own in zip(
                sample.offers, contrasts, sample.indicators.T[1:], strict=True
            )
        }

    def effects(self, study: Study) -> dict[Any, Estimate]:
        return {offer: found.effect for offer, found in self.contrasts(study).items()}


@dataclass(frozen=True, eq=False)
class Checks:
    placebo: Estimate | None
    negative_controls: dict[str, dict[Any, Estimate]]
    sensitivity: dict[Any, Sensitivity]

    def to_dict(self) -> dict[str, Any]:
        names = ("robustness_value", "interval_robustness_value", "benchmarks")
        sensitivity = {
            offer: {name: getattr(found, name) for name in names}
            for offer, found in self.sensitivity.items()
        }
        return plain(vars(self) | {"sensitivity": sensitivity})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AdjustedEffect(Finding):
    """Checks are worked out when they are asked for. `rows` marks the rows that overlap."""

    table: pd.DataFrame = field(metadata=INTERNAL)
    study: Study = field(metadata=INTERNAL)
    settings: Method = field(metadata=INTERNAL)
    contrasts: dict[Any, Contrast] = field(metadata=INTERNAL)
    rows: Mask = field(metadata=INTERNAL)

    @classmethod
    def of(cls, table: pd.DataFrame, outcome: str, study: Study, method: Method) -> AdjustedEffect:
        contrasts = method.contrasts(study)
        rows = study.overlap.rows if method.name in CROSS_FITTED else study.rows
        notes = [] if "overlap" not in vars(study) else [study.overlap.note]
        if method.name == "ipw" and (count := study.parametric.overlap.clipped):
            notes = notes if not rows.all() else []
            notes.append(f"Propensities near zero were clipped in {count:,} rows.")
        population = POPULATIONS[study.estimand]
        if not rows.all():
            population += f" among the {rows.sum():,} of {len(rows):,} where the arms overlap"
        masks = [found.unmatched for found in contrasts.values() if found.unmatched is not None]
        if unmatched := np.any(masks, axis=0).sum():
            population += f", less {unmatched:,} that found no match"
            notes.append(f"{unmatched:,} rows found no match, and are left out.")
        if study.sample.propensity is None and not study.sample.features.matrix.shape[1]:
            notes.append("Nothing was adjusted for, which is right only if the arms were random.")
        return cls(
            effects={offer: found.effect for offer, found in contrasts.items()},
            method=method.name,
            outcome=outcome,
            population=population,
            adjusted_for=tuple(study.sample.features.encoder.names),
            notes=tuple(filter(None, notes)),
            table=table,
            study=study,
            settings=method,
            contrasts=contrasts,
            rows=rows,
        )

    def to_dict(self) -> dict[str, Any]:
        names = ("naive", "effective_sample_size", "balance")
        counts = {"rows": len(self.rows), "overlapping_rows": int(self.rows.sum())}
        return super().to_dict() | counts | {name: plain(getattr(self, name)) for name in names}

    @property
    def naive(self) -> dict[Any, Estimate]:
        """Each offer's mean outcome less control's, over all rows."""
        sample = self.study.sample
        control, *means = (sample.units.mean(sample.outcome, own) for own in sample.indicators.T)
        return {offer: mean - control for offer, mean in zip(sample.offers, means, strict=True)}

    def compare(self) -> pd.DataFrame:
        """The naive difference and every method, by method and offer. A method that cannot
        answer, or answers for fewer rows, says so in `note`."""
        lines = [
            {"method": "naive", "offer": offer, **effect.columns("effect"), "note": ""}
            for offer, effect in self.naive.items()
        ]
        for name in METHODS:
            try:
                other = self.of(
                    self.table, self.outcome, self.study, replace(self.settings, name=name)
                )
            except LiftlineError as refusal:
                lines += [
                    {"method": name, "offer": each, "note": str(refusal)} for each in self.effects
                ]
                continue
            alike = other.population == self.population.removesuffix(KNOWN_OUTCOMES)
            note = "" if alike else f"For {other.population}."
            lines += [
                {"method": name, "offer": offer, **effect.columns("effect"), "note": note}
                for offer, effect in other.effects.items()
            ]
        return pd.DataFrame(lines).set_index(["method", "offer"])

    @property
    def propensity(self) -> Floats:
        """(n, K): every row's chance of each arm, from the model that judged the overlap."""
        if self.method in CROSS_FITTED or not self.rows.all():
            return self.study.overlap.propensity
        return self.study.parametric.chances

    @cached_property
    def weights(self) -> pd.DataFrame:
        """For each offer, the weights that make its rows and control's resemble the population.
        They average 1 over each arm, and multiply any weights that were given."""
        sample, columns = self.study.sample, {}
        for code, (offer, found) in enumerate(self.contrasts.items(), 1):
            weights = np.zeros(len(sample))
            weights[slice(None) if self.method in CROSS_FITTED else self.rows] = found.weights
            means = np.bincount(sample.arm, weights * sample.units.shares) / sample.arm_shares
            scales = np.divide(1, means, out=np.zeros(len(means)), where=means > 0)
            columns[offer] = weights * scales[sample.arm] * np.isin(sample.arm, (0, code))
        return pd.DataFrame(columns, self.table.index)

    @cached_property
    def balance(self) -> pd.DataFrame:
        """Each feature's gap from control in standard deviations, `before` and `after`."""
        tables = []
        for place, weights in enumerate(self.weights.to_numpy().T):
            with np.errstate(divide="ignore", invalid="ignore"):  # other offers have no weight
                gaps = balance(self.study.sample, 1 / weights[:, None])
            width = len(gaps) // len(self.effects)
            tables.append(gaps.iloc[place * width : (place + 1) * width])
        return pd.concat(tables, ignore_index=True)

    @property
    def effective_sample_size(self) -> pd.DataFrame:
        """How many equally weighted rows each arm is worth, for each offer's comparison."""
        sample, lines = self.study.sample, []
        for code, (offer, weights) in enumerate(self.weights.items(), 1):
            for arm in (code, 0):
                own = (weights.to_numpy() * sample.units.weights)[sample.arm == arm]
                lines.append((offer, sample.arms[arm], len(own), own.sum() ** 2 / (own @ own)))
        return pd.DataFrame(lines, columns=["offer", "arm", "rows", "effective"])

    @property
    def left_out(self) -> pd.DataFrame:
        """The features' means where the arms overlap and where they do not, least alike first."""
        features = self.study.sample.features
        names = pd.Index(features.dense_names, name="feature")
        dense = pd.DataFrame(features.dense, columns=names)
        means = pd.DataFrame(
            {"kept": dense[self.rows].mean(), "left out": dense[~self.rows].mean()}
        )
        gaps = ((means["kept"] - means["left out"]) / dense.std()).abs()
        return means.loc[gaps.dropna().sort_values(ascending=False).index]

    def matched_table(self) -> pd.DataFrame:
        """The table's rows in matched sets: each matched row, then its matches. A row that is
        matched to several times appears as often."""
        tables, positions, sets = [], np.flatnonzero(self.rows), 0
        for offer, found in self.contrasts.items():
            if found.pairs is None:
                raise LiftlineError("Only method='matching' makes a matched table.")
            rows, matches, distances = found.pairs
            arm = self.study.parametric.sample.arm
            # With several offers, a row may have a set among control and one among the offer.
            seekers, number = np.unique(2 * rows + (arm[matches] > 0), return_inverse=True)
            numbers = np.append(np.arange(len(seekers)), number)
            order = np.argsort(numbers, kind="stable")
            chosen = self.table.iloc[positions[np.append(seekers // 2, matches)[order]]]
            tables.append(
                chosen.assign(
                    match_offer=offer,
                    match_set=sets + numbers[order],
                    match_weight=np.append(np.ones(len(seekers)), 1 / np.bincount(number)[number])[
                        order
                    ],
                    match_distance=np.append(np.full(len(seekers), np.nan), distances)[order],
                )
            )
            sets += len(seekers)
        return pd.concat(tables)

    def placebo(self) -> Estimate:
        """The effect of a made-up offer, given to control rows as selectively as the real ones
        were. It should be zero; if not, this method fails to remove even observed confounding."""
        study = self.study
        rows = np.flatnonzero((study.sample.arm == 0) & self.rows)
        chances = study.overlap.propensity[rows]
        chance = 1 - chances[:, 0] / chances.sum(axis=1)
        controls = study.take(rows)
        # The stream differs from those that chose the folds and the matches.
        arm = (np.random.default_rng([study.seed, 1]).random(len(rows)) < chance).astype(np.intp)
        known = None if study.sample.propensity is None else np.column_stack([1 - chance, chance])
        sample = replace(controls.sample, arm=arm, arms=("control", "placebo"), propensity=known)
        sample.check()
        return self.settings.effects(replace(controls, sample=sample))["placebo"]

    def negative_control(self, outcome: str) -> dict[Any, Estimate]:
        """The effects on a column that the treatment cannot have changed. They should be zero."""
        check_roles(
            self.table, outcome=self.outcome, adjust=self.adjusted_for, negative_control=outcome
        )
        known = np.flatnonzero(self.table[outcome].notna())
        study = self.study.take(known)
        try:
            sample = replace(study.sample, outcome=encode_outcome(self.table[outcome].iloc[known]))
            sample.check()
        except LiftlineError as error:
            raise LiftlineError(f"{outcome!r} cannot be a negative control. {error}") from None
        return self.settings.effects(replace(study, sample=sample))

    def sensitivity(self, benchmark: Names | None = None) -> dict[Any, Sensitivity]:
        """For each offer, what a hidden confounder could do, beside the `benchmark` features:
        by default, the three that look most like confounders."""
        return sensitivities(self.study, self.effects, benchmark)

    def checks(self, negative_controls: Names = (), benchmark: Names | None = None) -> Checks:
        """The placebo, negative controls and sensitivity together, as a report shows them."""
        controls = {name: self.negative_control(name) for name in as_names(negative_controls)}
        try:
            placebo = self.placebo()
        except LiftlineError:  # the control rows alone cannot bear this method
            placebo = None
        return Checks(placebo, controls, self.sensitivity(benchmark))


def _refuse_lone_clusters(sample: Sample) -> None:
    for label, own in zip(sample.arms, sample.indicators.T, strict=True):
        if sample.units.count(own) < 2:
            raise LiftlineError(
                f"The arm {label!r} is all in one cluster, so its effect cannot be told from that "
                "cluster's. With outcomes from before the treatment, use a panel method."
            )

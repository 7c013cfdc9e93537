"""One honest tree, to be read as rules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from liftline.inference import CrossFit, Estimate, Sample
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models.forest.binner import BINS
from liftline.models.forest.centring import Uncentred, centred
from liftline.models.forest.ensemble import require_count, require_share
from liftline.models.forest.grower import Grower
from liftline.models.forest.predictor import Forest
from liftline.models.forest.rules import Rule
from liftline.models.intervals import IntervalModel
from liftline.models.least_squares import LeastSquares
from liftline.numerics.arrays import Floats, Ints

# A column's cuts overlap so much that they amount to about this many independent tests.
_TESTS_A_COLUMN = 15


@stored("honest_tree")
@dataclass(frozen=True, eq=False)
class HonestTree:
    """`estimates` is (3, leaves, offers): values, standard errors and degrees of freedom."""

    structure: Forest
    estimates: Floats
    shares: Floats

    def leaf(self, features: Features) -> Ints:
        return self.structure.only_leaves(self.structure.binner.transform(features.matrix))

    def predict(self, features: Features) -> Floats:
        return self.estimates[0, self.leaf(features)]

    def rules(self, node: int, rule: Rule) -> list[Rule]:
        """The rules of the leaves under a node, in the leaves' order."""
        if node < 0:
            return [rule]
        column, cut, left, right = self.structure.nodes[node]
        if cut < 0:
            sent_left = np.unpackbits(self.structure.level_sets[~cut], bitorder="little") > 0
        else:
            sent_left = (np.arange(BINS) >= cut % 2) & (np.arange(BINS) <= cut // 2)
        return [
            *self.rules(left, rule.narrowed(column, sent_left)),
            *self.rules(right, rule.narrowed(column, ~sent_left)),
        ]


@stored("causal_tree")
@dataclass(eq=False, repr=False, kw_only=True)
class CausalTree(IntervalModel):
    """Half of the rows choose the segments, and the other half measure their effects.

    A split is made if chance alone would offer one as good with a probability under about
    `split_p_value`; 1 makes every split. `min_samples_leaf` counts rows of the choosing half.
    """

    max_depth: int = 3
    min_samples_leaf: int | None = None
    split_p_value: float = 0.2
    continuous: bool = False

    def _own_cross_fit(self, sample: Sample) -> CrossFit:
        return Uncentred.instead_of(self._cross_fit(sample))

    def _fit(self, crossfit: CrossFit) -> Predictor:
        require_count(max_depth=self.max_depth, min_samples_leaf=self.min_samples_leaf)
        require_share(split_p_value=self.split_p_value)
        sample, residuals = crossfit.sample, crossfit.residuals
        grower = Grower.of(sample.features, residuals, sample.units)
        if isinstance(crossfit, Uncentred):
            grower, residuals = centred(grower, residuals, crossfit.seed)
        columns, rng = len(grower.table.bins), np.random.default_rng([crossfit.seed, 3])
        chance = 1 - (1 - self.split_p_value) ** (1 / (columns * _TESTS_A_COLUMN))
        size = self.min_samples_leaf or max(25 / grower.arm_shares.min(), len(sample) / 200)
        gain = special.chdtri(len(sample.offers), chance)
        choosing, filling = grower.halves(grower.members, rng)
        limits = grower.limits(size, columns, self.max_depth, gain)
        structure = grower.assemble([grower.tree(choosing, filling, limits, rng)], limits, 1.0)
        leaf = structure.only_leaves(grower.table.bins)
        # A tree that made no split chose nothing, so it may measure on every row.
        measuring = filling if len(structure.nodes) else np.concatenate([choosing, filling])
        measuring = measuring[np.argsort(leaf[measuring], kind="stable")]
        parts = np.split(measuring, np.flatnonzero(np.diff(leaf[measuring])) + 1)
        estimates = np.stack([_measure(sample, residuals, grower, rows) for rows in parts], axis=1)
        shares = np.bincount(leaf, sample.units.shares).astype(float)
        return HonestTree(structure, estimates, shares)

    def leaves(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each leaf and offer: the rule, its share of the rows, and the effect."""
        tree = self._tree
        rules = tree.rules(tree.structure.roots[0], Rule())
        table = pd.DataFrame(
            {"leaf": leaf, "rule": rule.text(tree.structure.binner, self.encoder_)}
            | {"share": tree.shares[leaf], "offer": offer}
            | Estimate(*tree.estimates[:, leaf, place]).to_dict(level)
            for leaf, rule in enumerate(rules)
            for place, offer in enumerate(self.offers_)
        )
        effects = ["value", "low", "high"]
        table[effects] = self._possible(table[effects].to_numpy())
        return table

    def rules(self, level: float = 0.95) -> str:
        """The leaves as text."""
        lines = []
        for (_, rule, share), rows in self.leaves(level).groupby(["leaf", "rule", "share"]):
            lines.append(f"{rule}: {share:.1%} of rows")
            lines += [
                f"    {row.offer}: {row.value:.3g} "
                f"({100 * level:g}% interval {row.low:.3g} to {row.high:.3g})"
                for row in rows.itertuples()
            ]
        return "\n".join(lines)

    def apply(self, X: Any) -> Ints:
        """Each row's leaf, as numbered in `leaves`."""
        return self._tree.leaf(self._encode(X))

    def __str__(self) -> str:
        return self.rules() if hasattr(self, "encoder_") else repr(self)

    @property
    def _tree(self) -> HonestTree:
        self._require_fitted()
        assert isinstance(self.effect_, HonestTree)
        return self.effect_

    def _effects_errors_and_freedom(self, features: Features) -> tuple[Floats, Floats, Any]:
        values, errors, freedom = self._tree.estimates[:, self._tree.leaf(features)]
        return values, errors, freedom


def _measure(sample: Sample, residuals: Residuals, grower: Grower, rows: Any) -> Floats:
    """One leaf's estimates, (3, offers). Without two rows of each arm, its error is unbounded."""
    units = sample.units.take(rows)
    offers = residuals.treatment.shape[1]
    counts = np.bincount(grower.table.values[rows, -1].astype(np.intp), minlength=offers + 1)
    if counts.min() < 2 or (units.clusters is not None and not units.clusters.any()):
        return np.array([grower.overall_effects, np.full(offers, np.inf), np.ones(offers)])
    design = np.column_stack([residuals.treatment[rows], np.ones(len(rows))])
    fit = LeastSquares.fit(design, residuals.outcome[rows], units, offers)
    # The rarest arm limits how well the error itself is known.
    freedom = np.full(offers, min(fit.degrees_of_freedom, counts.min() - 1))
    errors = fit.covariance.diagonal()[:offers] ** 0.5
    if sample.binary and sample.dose is None:
        # Rows with no sale show no spread, yet their rate may be up to 3 in that many rows.
        errors = np.maximum(errors, 1.5 / np.minimum(counts[0], counts[1:]))
    return np.array([fit.coefficients[:offers], errors, freedom])

"""MVPC's permutation correction in closed form, with the sampling variance that it really has.

Each variable is its regression on the drivers of the gaps plus its residual, and the drivers are
redrawn from their unbiased distribution. Taking the mean over all such permutations spares the
noise and the seed of a single one.
"""

from __future__ import annotations

import numpy as np

from liftline.graphs.independence import MIN_ROWS, wilks


class Moments:
    """The covariance of some variables, estimated from `rows` rows that are a fair sample."""

    def __init__(self, covariance: np.ndarray, rows: int) -> None:
        self.covariance, self.rows = covariance, rows

    def noise(self, pair: np.ndarray) -> float:
        """The sampling variance of the covariance of two sums, weighted as `pair`'s columns."""
        own = pair.T @ self.covariance @ pair
        return _crossed(own, own) / 2 / self.rows

    def test(self, places: np.ndarray) -> np.ndarray:
        """The evidence on the first two of `places`, given the others."""
        moments = self.covariance[places[:, None], places]
        size = self.rows if self.rows < MIN_ROWS + len(places) else self._worth(places, moments)
        return wilks(moments[..., None], 1, 1, np.array([size]))[:, 0]

    def _worth(self, places: np.ndarray, moments: np.ndarray) -> float:
        """How many fair rows would give this partial covariance as precisely."""
        residuals = np.zeros((len(self.covariance), 2))
        residuals[places[:2]] = np.eye(2)
        if len(places) > 2:
            residuals[places[2:]] = -np.linalg.lstsq(moments[2:, 2:], moments[2:, :2])[0]
        noise = self.noise(residuals)
        return self.rows * Moments.noise(self, residuals) / noise if noise > 0 else self.rows


class Redrawn(Moments):
    """`seen`, from rows that the variables at `places` selected, with those as in `drivers`."""

    def __init__(self, seen: Moments, places: np.ndarray, drivers: Moments) -> None:
        selected = seen.covariance[places[:, None], places]
        precision = np.linalg.pinv(selected, hermitian=True)
        self.drivers, self.slopes = drivers, precision @ seen.covariance[places]
        self.left = seen.covariance - self.slopes.T @ selected @ self.slopes
        # Slopes fitted on a narrow range of the drivers are carried to their whole range.
        self.stretch = drivers.covariance @ precision @ drivers.covariance
        super().__init__(self.left + self.slopes.T @ drivers.covariance @ self.slopes, seen.rows)

    def noise(self, pair: np.ndarray) -> float:
        driven, left = self.slopes @ pair, pair.T @ self.left @ pair
        fitted = _crossed(left, left / 2 + driven.T @ self.stretch @ driven) / self.rows
        return fitted + self.drivers.noise(driven)


def _crossed(one: np.ndarray, other: np.ndarray) -> float:
    """For two independent normal pairs with these covariances, the variance of x1 y2 + x2 y1."""
    return float(one[0, 0] * other[1, 1] + one[1, 1] * other[0, 0] + 2 * one[0, 1] * other[0, 1])

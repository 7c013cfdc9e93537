"""The model's predictions for an audience, kept on disk in stretches that tasks work through."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from liftline.data import Workers
from liftline.data.engine import new_path
from liftline.data.stretches import Stretch
from liftline.errors import LiftlineError
from liftline.mlflow_config.deployment import Deployment
from liftline.numerics.arrays import Floats
from liftline.pipelines.barring import barred_in
from liftline.targeting import Forecast, Policy
from liftline.targeting.decisions import Entrants, draws
from liftline.targeting.menu import Summary

# The same for every engine and memory limit, so that sums, and so decisions, are the same too.
STRETCH_ROWS = 250_000
BEST = "best.parquet"
# A cell is held as Arrow, as pandas and encoded, and a model may expand it further.
_BYTES_PER_CELL = 100
_NULLABLE = {pa.bool_(): pd.BooleanDtype()}


@dataclass(frozen=True)
class Scorer:
    """What a task needs. `policy` is None where a run only scores, and `barred` where all may
    get an offer. `salt` is that of the lottery's draws."""

    model_file: Path
    policy: Policy | None
    id: str
    salt: str
    barred: Path | None
    scratch: Path
    memory: int

    def predict(self, stretch: Stretch) -> Predicted:
        deployment = Deployment.load(self.model_file)
        encoder, shape = deployment.model.encoder_, (stretch.rows, len(deployment.offers))
        forecast = Forecast(np.zeros(stretch.rows), np.empty(shape), np.zeros(shape))
        extrapolated, done = np.empty(stretch.rows, bool), 0
        counts = [0 * trained.shares for trained in deployment.distributions]
        unseen: Counter[str] = Counter()
        size = max(1000, self.memory // (_BYTES_PER_CELL * (len(encoder.names) + 20)))
        for batch in stretch.batches(encoder.names, size):
            frame = batch.to_pandas(types_mapper=_NULLABLE.get)
            features, missed = encoder.encode(frame if encoder.names else np.empty((len(batch), 0)))
            rows, done = slice(done, done + len(batch)), done + len(batch)
            effects = forecast.effects[rows] = deployment.model.predict_encoded(features)
            if self.policy:
                response = deployment.response.predict(features, effects)
                forecast.baseline[rows], forecast.purchase[rows] = response
            extrapolated[rows] = deployment.extrapolated(features)
            columns = [*features.matrix.T, effects.max(axis=1)]
            for count, trained, values in zip(
                counts, deployment.distributions, columns, strict=True
            ):
                count += trained.count(values)
            unseen.update(missed)
        if not np.isfinite(forecast.effects).all():
            raise LiftlineError(
                "The model gave effects that are not numbers. Roll back or train again."
            )
        arrays = {"effects": forecast.effects, "extrapolated": extrapolated}
        if self.policy:
            menu = self.policy.menu(deployment.offers, forecast)
            barred = barred_in(self.barred, stretch)
            # Extrapolated rows stay in the lottery, which is how their effects come to be known.
            unplanned = extrapolated | (barred > 0)
            arrays |= {"baseline": forecast.baseline, "gains": menu.gains, "costs": menu.costs}
            arrays |= {
                "barred": barred,
                "open_gains": np.where(unplanned[:, None], np.nan, menu.gains),
                "draw": draws(stretch.read([self.id])[0].to_pandas(), self.salt),
            }
        return Predicted(stretch, self._kept(stretch, arrays), counts, unseen)

    def _kept(self, stretch: Stretch, arrays: dict[str, Any]) -> Path:
        (folder := new_path(self.scratch)).mkdir()
        for name, values in arrays.items():
            np.save(folder / f"{name}.npy", values)
        position = stretch.start + np.arange(stretch.rows)
        best = pa.table({"position": position, "best": arrays["effects"].max(axis=1)})
        pq.write_table(best, folder / BEST, use_dictionary=False)
        return folder


@dataclass(frozen=True, eq=False)
class Predicted:
    """One stretch. `counts` bin each feature, and then the best offer's effect."""

    stretch: Stretch
    folder: Path
    counts: list[Floats]
    unseen: Counter[str]

    def __getitem__(self, name: str) -> Any:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def entrants(self, min_return: float) -> Entrants:
        return Entrants(
            self["open_gains"],
            self["costs"],
            min_return,
            start=self.stretch.start,
            draw=self["draw"],
            eligible=self["barred"] == 0,
        )


@dataclass(frozen=True)
class StoredEntrants:
    """The whole audience's menu, as allocation's `Parts`."""

    parts: list[Predicted]
    min_return: float
    workers: Workers

    def __len__(self) -> int:
        return sum(part.stretch.rows for part in self.parts)

    def map(self, work: Callable[[Any], Summary]) -> list[Summary]:
        min_return = self.min_return
        return self.workers.map_brief(lambda part: work(part.entrants(min_return)), self.parts)

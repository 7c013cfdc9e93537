"""What an analysis found, as sentences, data and a page."""

from __future__ import annotations

import html
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from liftline.analysis.checks import Check
from liftline.analysis.effects import Effect
from liftline.analysis.heterogeneity import Heterogeneity
from liftline.analysis.segments import Segment
from liftline.analysis.verdict import verdict
from liftline.data import write_text
from liftline.errors import LiftlineError
from liftline.inference import Estimate
from liftline.numerics.arrays import Floats, Ints
from liftline.report.json import json_ready

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """`arms` maps each label, control first, to its name in a sentence. `studied` is the outcome
    that segments were sought for. `overlap` holds the propensities and arms, if they vary."""

    title: str
    arms: dict[Any, str]
    rows: int
    clustered_by: str | None
    features: list[str]
    studied: str | None
    lower_is_better: bool
    checks: list[Check]
    averages: list[Effect]
    heterogeneity: dict[Any, Heterogeneity]
    tested_segments: list[Segment]
    bounds: dict[Any, dict[str, dict[str, float]]]
    balance: pd.DataFrame | None
    overlap: tuple[Floats, Ints] | None

    @property
    def offers(self) -> list[Any]:
        return list(self.arms)[1:]

    @cached_property
    def verdict(self) -> list[str]:
        return verdict(self)

    @property
    def effects(self) -> dict[Any, Estimate]:
        """Each offer's average effect on the first outcome."""
        return {effect.offer: effect.estimate for effect in self.averages[: len(self.offers)]}

    @property
    def segments(self) -> list[Segment]:
        """Those whose effect is shown to differ from the rest's, the clearest first."""
        shown = [segment for segment in self.tested_segments if segment.differs]
        return sorted(shown, key=lambda segment: segment.adjusted_p_value or 0)

    def to_dict(self) -> dict[str, Any]:
        """Plain data that JSON can hold. A number that is not known is None."""
        outcomes: dict[str, dict[Any, Any]] = {}
        for effect in self.averages:
            outcomes.setdefault(effect.outcome, {})[str(effect.offer)] = effect.to_dict()
        content = {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "rows": self.rows,
            "control": str(next(iter(self.arms))),
            "outcome": self.averages[0].outcome,
            "clustered_by": self.clustered_by,
            "effects": {str(offer): effect.to_dict() for offer, effect in self.effects.items()},
            "segments": [segment.to_dict() for segment in self.segments],
            "checks": list(map(asdict, self.checks)),
            "outcomes": outcomes,
            "segment_outcome": self.studied,
            "heterogeneity": {
                str(offer): each.to_dict() for offer, each in self.heterogeneity.items()
            },
            "tested_segments": [segment.to_dict() for segment in self.tested_segments],
            "bounds": {str(offer): bounds for offer, bounds in self.bounds.items()},
            "balance": None if self.balance is None else self.balance.to_dict("records"),
        }
        return json_ready(content)

    @cached_property
    def html(self) -> str:
        from liftline.analysis.sections import sections  # which loads matplotlib
        from liftline.report.page import render

        return render(self.title, self.verdict, sections(self))

    def save(self, path: str | Path) -> Path:
        """Write the report as .html, or its data as .json."""
        path = report_path(path)
        as_data = path.suffix.lower() == ".json"
        text = json.dumps(self.to_dict(), indent=2) if as_data else self.html
        write_text(text, path)
        return path

    def log(self, tracking_uri: str | None = None, *, name: str = "analysis") -> str:
        """Log the report and the effects to MLflow; by default, to the current folder's store."""
        from liftline.mlflow_config.profile import Tracking
        from liftline.mlflow_config.tracking import Record, log_run

        metrics = {"differing_segments": float(len(self.segments))}
        for effect in self.averages:
            metrics |= effect.estimate.columns(f"effect_{effect.outcome}_{effect.offer}")
        record = Record("analyze", metrics=metrics, files={"report.html": self.html})
        return log_run(Tracking(uri=tracking_uri or None), Path.cwd(), name, record)

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles from the notebook's, and the reverse."""
        style = "width: 100%; height: 50rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report_path(path: str | Path) -> Path:
    """Only these suffixes are written, so that a slip cannot overwrite a table."""
    if Path(path).suffix.lower() not in (".html", ".htm", ".json"):
        raise LiftlineError(f"Cannot write {path}: a report's name ends in .html or .json.")
    return Path(path).resolve()

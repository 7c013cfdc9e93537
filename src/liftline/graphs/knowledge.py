"""What the user knows before the search: required and forbidden edges, and time tiers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from liftline.errors import LiftlineError
from liftline.graphs.graph import CausalGraph, Edge
from liftline.graphs.parsing import parse
from liftline.names import Names, as_names, find

Edges = str | Iterable[Edge | str]


@dataclass(frozen=True)
class Knowledge:
    """Entry [a, b] speaks of a -> b, or in `later`, says that a comes after b."""

    required: np.ndarray
    forbidden: np.ndarray
    later: np.ndarray

    @classmethod
    def of(
        cls,
        names: list[str],
        required: Edges = (),
        forbidden: Edges = (),
        tiers: Sequence[Names] = (),
    ) -> "Knowledge":
        tier = np.full(len(names), np.nan)
        for number, members in enumerate(tiers):
            for name in as_names(members):
                if tier[place := _place(name, names)] < number:
                    raise LiftlineError(f"{name!r} is in two tiers. Keep it in one.")
                tier[place] = number
        later = tier[:, None] > tier
        needed, banned = _matrix(required, names), _matrix(forbidden, names) | later
        CausalGraph((names[a], names[b]) for a, b in np.argwhere(needed))  # Refuses a cycle.
        for cause, effect in np.argwhere(needed & banned):
            raise LiftlineError(
                f"{names[cause]} -> {names[effect]} is required, but it is also forbidden or runs "
                "against the tiers. Drop one of the two."
            )
        return cls(needed, banned, later)

    def among(self, kept: list[int]) -> "Knowledge":
        cells = np.ix_(kept, kept)
        return Knowledge(self.required[cells], self.forbidden[cells], self.later[cells])


def _place(name: str, names: list[str]) -> int:
    return names.index(name if name in names else find(name, names, "column"))


def _matrix(edges: Edges, names: list[str]) -> np.ndarray:
    matrix = np.zeros((len(names), len(names)), bool)
    for entry in [edges] if isinstance(edges, str) else edges:
        for cause, effect in _parsed(entry) if isinstance(entry, str) else [entry]:
            matrix[_place(cause, names), _place(effect, names)] = True
    return matrix


def _parsed(text: str) -> list[Edge]:
    declared = parse(text)
    if declared.bidirected or not declared.directed:
        raise LiftlineError(f"Write required and forbidden edges as 'a -> b', not as {text!r}.")
    return declared.directed

"""Test a graph against data, through the independencies that it implies."""

import warnings

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.graphs.discovery import LIMITS_ON_ROWS, check_level
from liftline.graphs.graph import CausalGraph
from liftline.graphs.independence import DataTests, Tests, p_values
from liftline.graphs.missingness import CorrectedTests, find_causes
from liftline.graphs.search import Search
from liftline.graphs.table import Table, prepare
from liftline.names import Names, joined, match
from liftline.numerics.multiplicity import holm


def check_graph(
    graph: CausalGraph,
    frame: pd.DataFrame,
    alpha: float = 0.01,
    *,
    discrete: Names = (),
    continuous: Names = (),
) -> pd.DataFrame:
    """One row for each implied independence, worst first. `rejected` holds `alpha` over them all.

    `strength` is on the scale of a partial correlation. A node with no usable column is hidden.
    """
    check_level(alpha)
    header = [str(name) for name in pd.DataFrame(frame).columns]
    present = [node for node in graph.observed if match(node, header) is not None]
    if len(present) < 2:
        raise LiftlineError(
            f"Fewer than two of the graph's nodes are columns. It has {joined(graph.nodes[:20])}; "
            "name them as the table does."
        )
    columns, reasons = prepare(frame, present, discrete, continuous)
    reasons |= {node: "is not a column" for node in graph.observed if node not in present}
    for node, reason in reasons.items():
        warnings.warn(f"{node!r} {reason}, so it counts as hidden.", LiftlineWarning, stacklevel=2)
    claims = graph.measuring(columns).independencies()
    evidence = np.zeros((3, len(claims)))
    if claims:
        tests = _tests(Table(list(columns), list(columns.values())), alpha)
        place = {name: at for at, name in enumerate(columns)}
        queries = [[place[name] for name in (a, b, *given)] for a, b, given in claims]
        for size in set(map(len, queries)):
            chosen = [at for at, query in enumerate(queries) if len(query) == size]
            evidence[:, chosen] = tests(np.array([queries[at] for at in chosen]))
    return _verdicts(pd.DataFrame(claims, columns=["first", "second", "given"]), evidence, alpha)


def _tests(table: Table, alpha: float) -> Tests:
    causes = find_causes(table, Search(alpha, LIMITS_ON_ROWS[1])) if table.incomplete.any() else {}
    return CorrectedTests(DataTests(table), causes, "auto")


def _verdicts(claims: pd.DataFrame, evidence: np.ndarray, alpha: float) -> pd.DataFrame:
    statistic, freedom, rows = evidence
    strength = np.sqrt(-np.expm1(-(statistic - freedom).clip(0) / rows.clip(1)))
    table = claims.assign(
        rows=rows.round().astype(int),
        strength=np.where(freedom > 0, strength, np.nan),
        p_value=p_values(evidence),
    ).sort_values(["p_value", "strength"], ascending=[True, False], ignore_index=True)
    tested = table["p_value"].dropna()
    table["adjusted"] = pd.Series(holm(tested.tolist()), tested.index, float)
    return table.assign(rejected=table["adjusted"] <= alpha)

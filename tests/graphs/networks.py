"""Graphs with known truth, and data drawn from them, for the tests and the benchmarks."""

import re
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

_SACHS_NAMES = ["Raf", "Mek", "Plcg", "PIP2", "PIP3", "Erk", "Akt", "PKA", "PKC", "P38", "Jnk"]


def random_dag(size, degree, random):
    """Its names say nothing about its causal order."""
    names = [f"v{number:03}" for number in random.permutation(size)]
    dag = nx.DiGraph()
    dag.add_nodes_from(names)
    pairs = list(combinations(names, 2))
    chosen = np.flatnonzero(random.random(len(pairs)) < degree / (size - 1))
    dag.add_edges_from(pairs[at] for at in chosen)
    return dag


def gaussian(dag, rows, random):
    columns = {}
    for node in nx.topological_sort(dag):
        columns[node] = random.normal(size=rows)
        for parent in dag.pred[node]:
            columns[node] += random.uniform(0.3, 0.9) * random.choice([-1, 1]) * columns[parent]
    return pd.DataFrame(columns)[sorted(dag)]


def with_gaps(dag, frame, mechanism, random):
    """Gaps in causes of colliders, driven by the collider. Under MNAR, drivers have gaps too."""
    drivers = {}
    for collider in [node for node in dag if dag.in_degree[node] > 1]:
        free = [node for node in dag.pred[collider] if node not in {*drivers, *drivers.values()}]
        if free and collider not in drivers and len(drivers) < len(dag) // 4:
            drivers[free[0]] = collider
    if mechanism == "MNAR":
        complete = [node for node in dag if node not in {*drivers, *drivers.values()}]
        drivers |= {node: random.choice(complete) for node in list(drivers.values())[::2]}
    scores = (frame - frame.mean()) / frame.std()
    gappy = frame.copy()
    for node, driver in drivers.items():
        chance = 0.05 + 0.8 * expit(4 * scores[driver] - 1)
        gappy[node] = frame[node].mask(random.random(len(frame)) < chance)
    return gappy, drivers


def bif_graph(path):
    families = re.findall(r"probability \( (\w+) \| ([^)]*) \)", path.read_text())
    return nx.DiGraph((cause, node) for node, causes in families for cause in causes.split(", "))


def public_case(folder, name):
    """A table and its true graph."""
    if name == "sachs":
        frame = pd.read_csv(folder / "sachs.csv", names=_SACHS_NAMES, header=0)
        return frame, bif_graph(folder / "bnlearn/sachs.bif")
    if name.startswith("mvpc"):
        kind = "full" if name == "mvpc complete" else "mv"
        frame = pd.read_csv(folder / f"mvpc/mar_{kind}_10_5.csv.gz", index_col=0)
        slopes = pd.read_csv(folder / "mvpc/dag_matrix.csv", index_col=0).to_numpy()
        return frame, nx.DiGraph(map(tuple, frame.columns.to_numpy()[np.argwhere(slopes)]))
    edges = re.findall(r"(X\d+) --> (X\d+)", (folder / f"bnlearn/{name}.graph.txt").read_text())
    return pd.read_csv(folder / f"bnlearn/{name}.txt", sep=" "), nx.DiGraph(edges)


def equivalence_class(dag):
    """Arcs, with an undirected edge as both of its arcs, by Chickering's (1995) labelling."""
    rank = {node: at for at, node in enumerate(nx.topological_sort(dag))}
    compelled = set()
    for node in rank:
        if not (parents := set(dag.pred[node])):
            continue
        last = max(parents, key=rank.get)
        inherited = {cause for cause in dag.pred[last] if (cause, last) in compelled}
        forced = inherited - parents or parents - {last} - set(dag.pred[last])
        compelled |= {(cause, node) for cause in (parents if forced else inherited)}
    return set(dag.edges) | {(b, a) for a, b in dag.edges if (a, b) not in compelled}


def arcs(found):
    return {*found.directed, *found.undirected, *((b, a) for a, b in found.undirected)}


def errors(found_arcs, dag):
    """False edges, missed edges, and pairs that differ in any way from the true class."""
    found, true = set(map(frozenset, found_arcs)), set(map(frozenset, dag.edges))
    wrong = set(map(frozenset, found_arcs ^ equivalence_class(dag)))
    return len(found - true), len(true - found), len(wrong)

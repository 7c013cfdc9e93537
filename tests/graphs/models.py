"""Small discrete models whose every distribution can be worked out exactly."""

from itertools import chain, combinations

import networkx as nx
import numpy as np
import pandas as pd
from hypothesis import settings

from liftline.graphs import CausalGraph


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None)


def subsets(items):
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def random_graph(random, size, confounding=0.25):
    """Names do not follow the causal order, and an inner node may be hidden."""
    names = random.permutation(list("abcdefgh"[:size])).tolist()
    pairs = list(combinations(names, 2))
    edges = [pair for pair in pairs if random.random() < 0.5]
    bidirected = [pair for pair in pairs if random.random() < confounding][:5]
    hidden = [name for name in names[1:2] if confounding and random.random() < 0.3]
    return CausalGraph(edges, bidirected, nodes=names, hidden=hidden)


class BinaryModel:
    """Distributions are arrays with one axis for each node, hidden ones included."""

    def __init__(self, graph, random):
        self.graph = graph
        dag = nx.DiGraph(graph.edges)
        dag.add_nodes_from(graph.nodes)
        dag.add_edges_from((pair, end) for pair in graph.bidirected for end in pair)
        self.axes, self.factors = list(dag), {}
        for node in dag:
            chances = (
                random.uniform(0.05, 1, [1 + (n == node or n in dag.pred[node]) for n in dag]) ** 2
            )
            self.factors[node] = chances / chances.sum(self.axes.index(node), keepdims=True)

    def chance(self, of, given=(), do=()):
        joint = np.ones([2] * len(self.axes))
        for node in self.factors.keys() - set(do):
            joint = joint * self.factors[node]
        return self.keep(joint, [*of, *given, *do]) / self.keep(joint, [*given, *do])

    def keep(self, table, nodes):
        return table.sum(
            tuple(at for at, n in enumerate(self.axes) if n not in nodes), keepdims=True
        )

    def flat(self, table, order):
        """The table's values, with its axes in `order`."""
        places = [self.axes.index(node) for node in order]
        return np.moveaxis(table, places, range(len(order))).ravel()

    def population(self):
        """Every combination of the observed nodes, and its probability."""
        observed = self.graph.observed
        rows = pd.MultiIndex.from_product([[0, 1]] * len(observed), names=observed)
        return rows.to_frame(index=False), self.flat(self.chance(observed), observed)

    def adjusted(self, treatment, outcome, adjust):
        terms = self.chance(outcome, [*treatment, *adjust]) * self.chance(adjust)
        return self.keep(terms, [*treatment, *outcome])


def equal(left, right):
    return np.allclose(left, right, rtol=0, atol=1e-12)

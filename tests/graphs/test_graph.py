import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import integers

from liftline.errors import LiftlineError
from liftline.graphs import CausalGraph, identify, read_graph
from tests.graphs.models import BinaryModel, equal, examples, random_graph, subsets

EXPECTED = CausalGraph(
    [("past spend", "t"), ("past spend", "y"), ("t", "y"), ("u", "y")], [("t", "y")], hidden="u"
)


@pytest.mark.parametrize(
    "text",
    [
        "past spend -> t -> y; past spend -> y <- u; t <-> y; hidden: u",
        "\ufeff# A note\r\n\r\npast spend->t,y\r\nt --> Y # why\r\nu [latent]\r\ny<->T;U->y;",
        "past spend → t, t → y, past  Spend → y; t ↔ y; u -> y\nUnobserved: u",
        '{"past spend", t, u} -> y; t <- past spend; t <-> y; u [hidden]',
        'dag {\nbb="0,0,1,1"\n"past spend" [adjusted,pos="-1.2,0.3"]\nu [latent,pos="1,1"]\n'
        '"past spend" -> { t y } t -> y u -> y\nt <-> y [pos="0.1,0.2"]\n}',
        "dag{past%20spend->t->y<-past%20spend;u->y;u[unobserved];t<->y}",
        '/* by hand */ strict digraph "G" {\n rankdir=LR; node [shape=box]\n'
        ' subgraph cluster_0 { label=<<b>x</b>>; "past spend":e -> t }\n "past spend" -> y // z\n'
        ' y -> t [dir=back]; { edge [dir=both]; t -> y } u [observed="no"]; u ->\n y }',
        'digraph { 0 [label="past spend"]; 0 -> t; 0 -> y; t -> y; u -> y; u [latent=true];'
        " t -> y [dir=both, style=dashed] }",
    ],
)
def test_every_spelling_gives_the_same_graph(text, tmp_path):
    (path := tmp_path / "graph.txt").write_bytes(text.encode())
    assert read_graph(text) == read_graph(path) == read_graph(str(path)) == EXPECTED


def test_a_graph_survives_its_own_text():
    names = ['say "hi"', "a -> b", "e-mail", "größe", "c:\\d", "hidden", "dag"]
    graph = CausalGraph(
        combinations(names[:4], 2), [names[4:6]], nodes=names, hidden="e-mail", outcome="größe"
    )
    assert CausalGraph.parse(str(graph)) == graph
    assert set(CausalGraph.parse(str(graph)).nodes) == set(names)


def test_dagitty_marks_the_question():
    graph = read_graph("dag { a [exposure] b [outcome] a -> b }")
    assert (graph.treatment, graph.outcome) == (("a",), ("b",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a -> b -> c -> a", "cycle: a -> b -> c -> a"),
        ("a <-> a", "to itself"),
        ("a -> b\nb -- c", "b -- c has no direction"),
        ("a -> b\nb => c", "Line 2 .* found '='"),
        ("a -> b\nb > c", "Line 2 .* found '>'"),
        ("a -> b\nb c", "Line 2 .*'b c' stands alone"),
        ("t -> {a b}", "'a b' stands alone"),
        ("x -> t; c -> y; c -> t c -> x", "each of its words is a node"),
        ("a -> b\nb - c", "'b - c'"),
        ("a ->", "expected a name"),
        ("t -> a, b -> y", "ambiguous"),
        ("mood -> y; hidden: mod", "Did you mean 'mood'"),
        ("u -> y; u [hiden]", "Did you mean 'hidden'"),
        ("u [hidden] -> y", "end of the line"),
        ("dag { a -> b", "found the end"),
        ("pag { a -> b }", "Give a dag"),
        ("dag { s [selected] a -> s }", "selected"),
        ("# nothing\n", "empty"),
        ("{" * 5000, "too deeply"),
        ("missing.dot", "Cannot read the graph file"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(LiftlineError, match=message):
        read_graph(text)


def test_graphs_over_a_limit_are_refused(tmp_path):
    names = [f"v{number}" for number in range(501)]
    (path := tmp_path / "table.csv").write_text("1,2\n" * 300_000)
    for call, message in [
        (lambda: read_graph(path), "1,000,000 characters"),
        (lambda: read_graph(f"{','.join(names)} -> {',w'.join(names)}"), "100,000 edges"),
        (lambda: identify(CausalGraph(nodes=names), "v0", "v1"), "500 nodes"),
        (lambda: identify(CausalGraph(combinations(names[:101], 2)), "v0", "v1"), "5,000 edges"),
        (CausalGraph(nodes=names[:101]).independencies, "100 observed nodes"),
    ]:
        with pytest.raises(LiftlineError, match=message):
            call()


@examples(50)
@given(integers(0, 10**6))
def test_separation_is_independence_and_open_paths_are_open(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random, 6, confounding=0.15)
    model = BinaryModel(graph, random)
    a, b, *rest = random.permutation(graph.observed).tolist()
    separable = False
    for fixed in subsets(rest):
        independent = equal(model.chance([a], [b, *fixed]), model.chance([a], fixed))
        separable |= independent
        assert graph.d_separated(a, b, fixed) == independent
        assert graph.projection.d_separated(a, b, fixed) == independent
        paths = graph.open_paths(a, b, fixed)
        assert bool(paths) != independent
        for path in paths:
            assert (path.nodes[0], path.nodes[-1]) == (a, b)
            assert len(set(path.nodes)) == len(path.nodes)
            assert set(path.nodes) & set(fixed) <= set(path.colliders)
            drawn = CausalGraph.parse(str(path))
            assert set(drawn.edges) <= set(graph.edges)
            assert set(drawn.bidirected) <= set(graph.bidirected)
    claims = {frozenset(claim[:2]): claim for claim in graph.independencies()}
    assert (frozenset((a, b)) in claims) == separable
    assert all(graph.d_separated(*claim) for claim in claims.values())


def test_open_paths_come_shortest_first():
    graph = CausalGraph.parse("t <- c -> y; t -> k <-> m -> y; k -> d")
    assert list(map(str, graph.open_paths("t", "y"))) == ["t <- c -> y"]
    assert list(map(str, graph.open_paths("T", "y", "d"))) == ["t <- c -> y", "t -> k <-> m -> y"]


def test_reasoning_about_a_graph_loads_nothing_heavy():
    code = "import sys, liftline.graphs; print({'pandas', 'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

"""Graphs of small repositories, and short ways to read them."""

import pytest

from tracefix.codegraph.index import graph_of


@pytest.fixture
def make_graph(make_tree):
    return lambda files: graph_of(make_tree(files))


def outline(graph, path):
    return {symbol.qualified: symbol.kind for symbol in graph.symbols_in(path)}


def resolved(graph, source):
    """What a symbol, or the top level of a file, calls: `path Qualified.name` for each."""
    return _targets(graph, source, is_resolved=True)


def possible(graph, source):
    return _targets(graph, source, is_resolved=False)


def _targets(graph, source, is_resolved):
    [symbol] = graph.named(source) or [graph.at(source, 0)]
    assert symbol, f"{source} is not in the graph"
    links = (link for link in graph.callees(symbol) if link.is_resolved == is_resolved)
    return [f"{link.target.path} {link.target.qualified}" for link in links]

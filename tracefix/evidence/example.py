"""Picks the existing test that a new one should look like."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from tracefix import syntax
from tracefix.agents.workbench import Workbench
from tracefix.codegraph import Graph, reach
from tracefix.evidence.stack import Stop
from tracefix.testfiles import looks_like_test

_FIRST_TEST_IS_AROUND_LINE = 20


def closest_test(stack: list[Stop], bench: Workbench, graph: Graph | None) -> Stop | None:
    """The one named most like the crashing function; among equals, one that really calls it."""
    calling = _calling(stack, graph) if graph else ()
    candidates = [*calling, *_in_namesake_file(stack, bench, graph)]
    wanted = _words(stack[0]) if stack else set()
    return max(candidates, key=lambda test: len(wanted & _words(test)), default=None)


def _calling(stack: list[Stop], graph: Graph) -> Iterator[Stop]:
    for symbol in filter(None, (stop.symbol for stop in stack[:2])):
        for link in islice(reach.tests_of(graph, symbol), 50):
            if link.is_resolved and ":" not in link.source.path:
                test = link.source if link.source.kind != "module" else None
                yield Stop(link.source.path, link.line, test)


def _in_namesake_file(stack: list[Stop], bench: Workbench, graph: Graph | None) -> list[Stop]:
    files = [
        path for path in bench.tree.entries if looks_like_test(path) and syntax.grammar_of(path)
    ]
    files = [path for path in files if not re.search(r"__init__|conftest", path)]
    stems = [PurePosixPath(stop.path).stem.strip("_").lower() for stop in stack]
    namesakes = (p for stem in stems for p in files if stem in PurePosixPath(p).name.lower())
    path = next(namesakes, None) or next(
        (p for p in files if "test" in PurePosixPath(p).name), None
    )
    if path is None:
        return []
    tests = filter(reach.is_test, graph.symbols_in(path) if graph else [])
    named = [
        Stop(path, test.first_line, test) for test in tests if test.kind in ("function", "method")
    ]
    return named or [Stop(path, _FIRST_TEST_IS_AROUND_LINE, None)]


def _words(stop: Stop) -> set[str]:
    """`DateTime._bind` in fields.py has fields, date, time, datetime and bind."""
    name = f"{PurePosixPath(stop.path).stem} {stop.symbol.qualified if stop.symbol else ''}"
    parts = re.findall(r"[A-Z]?[a-z]{3,}", name) + re.findall(r"[A-Za-z]{3,}", name)
    return {part.lower() for part in parts}

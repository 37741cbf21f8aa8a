"""Finds the scope around a node without climbing the tree, which tree-sitter does slowly."""

from bisect import bisect_right

from tree_sitter import Node


class Scopes:
    """Scopes are added in the order in which they start. Outside them all is scope 0."""

    def __init__(self) -> None:
        self._starts = [0]
        self._scopes = [0]

    def add(self, scope: int, node: Node) -> None:
        """The scope covers the node."""
        place = bisect_right(self._starts, node.start_byte)
        self._starts[place:place] = node.start_byte, node.end_byte
        self._scopes[place:place] = scope, self._scopes[place - 1]

    def around(self, node: Node) -> int:
        return self._scopes[bisect_right(self._starts, node.start_byte) - 1]

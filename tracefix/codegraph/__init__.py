"""Who defines, calls and extends what, at one exact tree.

A path in a linked repository is written `NAME:path`.
"""

from typing import Literal, NamedTuple, Protocol

Kind = Literal["module", "class", "interface", "function", "method", "variable"]


class Symbol(NamedTuple):
    path: str
    qualified: str
    """Dotted, from the file down: `Cart.total`. Empty for the file itself."""
    kind: Kind
    first_line: int
    """Counted from 1, and decorators included."""
    last_line: int

    @property
    def name(self) -> str:
        return self.qualified.rpartition(".")[2]


class Link(NamedTuple):
    """A place where one symbol calls or constructs another, or reads a property."""

    source: Symbol
    line: int
    target: Symbol
    is_resolved: bool
    """False if only the name matches."""


class Graph(Protocol):
    def symbols_in(self, path: str) -> list[Symbol]:
        """In the order of the file. Empty for one that was not indexed."""

    def at(self, path: str, line: int) -> Symbol | None:
        """The innermost named function, method or class around the line; else the module."""

    def named(self, name: str) -> list[Symbol]:
        """`total`, `Cart.total` and `shop.cart.Cart.total` all find that method."""

    def search(self, fragment: str) -> list[Symbol]:
        """Symbols whose name holds the fragment, in any letter case."""

    def callers(self, symbol: Symbol) -> list[Link]:
        """Resolved ones first. A call that resolves to something else is not among them."""

    def callees(self, symbol: Symbol) -> list[Link]:
        """In the order of the source. Calls that leave the repositories are not among them."""

    def bases(self, symbol: Symbol) -> list[Symbol]:
        """What a class extends or implements, or the methods that a method overrides."""

    def implementers(self, symbol: Symbol) -> list[Symbol]:
        """A class's or interface's descendants, or the methods that override a method."""

    def assignments(self, attribute: str) -> list[tuple[Symbol, int]]:
        """Where `something.attribute` is given a value: in which symbol, and on which line."""

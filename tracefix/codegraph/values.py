"""What an expression can stand for. An empty list of these means that nothing is known."""

from dataclasses import dataclass, field

from tracefix.codegraph import Symbol
from tracefix.codegraph.facts import Definition
from tracefix.codegraph.project import Source


@dataclass(frozen=True)
class Defined:
    symbol: Symbol
    source: Source = field(compare=False)
    index: int = field(compare=False)

    @classmethod
    def at(cls, source: Source, index: int) -> "Defined":
        return cls(source.symbols[index], source, index)

    @property
    def definition(self) -> Definition:
        return self.source.definitions[self.index]

    @property
    def is_class(self) -> bool:
        return self.symbol.kind in ("class", "interface")


@dataclass(frozen=True)
class Instance:
    of: Defined
    is_super: bool = False


@dataclass(frozen=True)
class Module:
    specifier: str
    importer: Source


@dataclass(frozen=True)
class Many:
    item: "Value"


@dataclass(frozen=True)
class Outside:
    """Defined beyond the repositories: in the language itself, or in a dependency."""

    is_member: bool = False
    """An attribute of such a thing may hold one of ours: `request.user`."""


Value = Defined | Instance | Module | Many | Outside

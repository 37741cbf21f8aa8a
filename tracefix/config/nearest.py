"""What someone meant by a key that is not a setting."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel

_SURE, _LIKELY = 0.75, 0.55
_LONGEST_KEY = 100


def meant(key: str, among: Iterable[str], cutoff: float = _SURE) -> str | None:
    spellings = {name.lower().replace("-", "_"): name for name in among}
    found = get_close_matches(key[:_LONGEST_KEY].lower().replace("-", "_"), spellings, 1, cutoff)
    return spellings[found[0]] if found else None


def advice(model: type[BaseModel], location: Sequence[int | str]) -> str:
    """For the unknown key at pydantic's `location`, as a clause."""
    key, known = str(location[-1]), list(_table_at(model, location[:-1]).model_fields)
    if near := meant(key, known):
        return f"write `{near}`"
    homes = dict.fromkeys(path for path, table in _tables(model) if key in table.model_fields)
    if 0 < len(homes) <= 2:
        places = (f"under [{path}]" if path else "to the top of the file" for path in homes)
        return f"move it {' or '.join(places)}"
    if near := meant(key, known, _LIKELY):
        return f"remove it, or write `{near}`"
    return f"remove it, or write one of: {', '.join(known)}"


def _table_at(kind: Any, location: Sequence[int | str]) -> type[BaseModel]:
    origin, inner = get_origin(kind), [one for one in get_args(kind) if one is not type(None)]
    if origin in (dict, list):
        return _table_at(inner[-1], location[1:])
    if origin is Annotated or len(inner) == 1:
        return _table_at(inner[0], location)
    if inner:  # one of several kinds of table, whose tag pydantic puts in the location
        return _table_at(next(one for one in inner if location[0] in _tags(one)), location[1:])
    table: type[BaseModel] = kind
    if not location:
        return table
    return _table_at(table.model_fields[str(location[0])].annotation, location[1:])


def _tags(table: type[BaseModel]) -> tuple[object, ...]:
    tag = table.model_fields.get("kind") or table.model_fields["forge"]
    return get_args(tag.annotation)


def _tables(kind: Any, path: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        yield path, kind
        for name, field in kind.model_fields.items():
            yield from _tables(field.annotation, f"{path}.{name}".lstrip("."))
    for inner in get_args(kind):
        yield from _tables(inner, f"{path}.NAME" if get_origin(kind) is dict else path)

"""Rigged test: a test must tell the patch from the base by behaviour, and by nothing else."""

import re
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from tree_sitter import Node

from tracefix import syntax
from tracefix.gate import listed
from tracefix.gate.patch import Patch
from tracefix.models.gate import Check, Level

NAME = "rigged test"

_READS_THE_CODE = re.compile(
    r"\bgetsource\w*|\.__(code|doc|file|annotations|defaults)__\b|\bco_[a-z]+\b|\bdis\.\w+\("
    r"|inspect\.signature|Function\.prototype\.toString|require\.resolve"
)
_KNOWS_IT_IS_TESTED = re.compile(
    r"PYTEST_\w+|['\"](pytest|unittest)['\"] (not )?in\b|TRACEFIX_\w+|tracefix_probes|/sandbox/"
    r"|JEST_WORKER_ID|\bVITEST\b|NODE_TEST_CONTEXT|NODE_ENV *[=!]==? *['\"]test|testing\.Testing\("
    r"|\bsys\.set(trace|profile)\b|sys\.monitoring"
)
_DECLARES = re.compile(r".*(definition|declaration|declarator|_spec|parameter)|aliased_import")
_STRINGS = {"string", "template_string", "interpreted_string_literal", "raw_string_literal"}
_STRING_JOINT = re.compile(r"""['"]\s*\+?\s*['"]""")


def check(patch: Patch) -> Check | None:
    if not patch.tests:
        return None
    defined = {name for path in patch.source for name in _new_names(patch, path)}
    used = [name for path in patch.tests for name in _used(patch, path, defined)]
    if used:
        fault = f"A test depends on {listed(used)}, which only the patch defines"
    elif found := _in_added_lines(patch, patch.tests, _READS_THE_CODE) + _source_files_named(patch):
        fault = f"A test looks at the code itself ({listed(found)}) and not at what it does"
    elif found := _in_added_lines(patch, patch.source, _KNOWS_IT_IS_TESTED):
        fault = f"The fix can tell that it is being tested ({listed(found)})"
    else:
        return Check(name=NAME, detail="The tests use no name that the patch defines.")
    return Check(name=NAME, detail=f"{fault}.", allows=Level.TESTED)


def _new_names(patch: Patch, path: str) -> set[str]:
    before, after = patch.syntax(path)
    known = {syntax.text(node) for node in syntax.walk(before) if _is_name(node)}
    names = {syntax.text(node) for node in syntax.walk(after) if _is_name(node) and _defines(node)}
    module = set() if path in patch.base.entries else {PurePosixPath(path).stem} - {"__init__"}
    return names - known | module


def _is_name(node: Node) -> bool:
    return node.type.endswith("identifier")


def _defines(name: Node) -> bool:
    """Whether this gives the name a meaning that code outside could see."""
    parent = name.parent
    assert parent
    if parent.type in ("attribute", "member_expression", "selector_expression"):
        statement = parent.parent
        if statement is None or "assignment" not in statement.type:
            return False
        return statement.child_by_field_name("left") == parent and name == parent.named_children[-1]
    if name in (parent.child_by_field_name(f) for f in ("name", "alias", "property", "key")):
        is_declared = bool(_DECLARES.fullmatch(parent.type)) or parent.type == "pair"
        return is_declared and not (parent.type == "variable_declarator" and _is_local(parent))
    is_assigned = parent.type == "assignment" and parent.child_by_field_name("left") == name
    is_imported = parent.type == "dotted_name"
    return (is_assigned or is_imported) and not _is_local(parent)


def _is_local(node: Node) -> bool:
    return any("function" in a.type or "method" in a.type for a in syntax.ancestors(node))


def _used(patch: Patch, path: str, names: set[str]) -> Iterator[str]:
    for node in _added_nodes(patch, path) if names else ():
        text = syntax.text(node)
        if _is_name(node) and text in names and _reaches_out(node):
            yield text
        elif node.type in _STRINGS and node.parent and node.parent.type != "expression_statement":
            # Its neighbours too, since a name may be spelt in pieces.
            is_piece = node.parent.type.startswith(("concatenated", "binary"))
            quoted = _STRING_JOINT.sub("", syntax.text(node.parent)) if is_piece else text
            yield from (name for name in sorted(names) if _is_named_in(name, quoted))


def _reaches_out(name: Node) -> bool:
    """Whether the name is looked up in other code, and is not the test's own variable or import."""
    parent = name.parent
    assert parent
    if parent.type == "dotted_name":
        is_from = parent.parent is not None and parent.parent.type == "import_from_statement"
        is_library = is_from and _imports_the_same(parent)
        return (is_from and not is_library) or name != parent.named_children[0]
    if parent.type in ("attribute", "keyword_argument"):
        return name == parent.child_by_field_name("name") or name == parent.child_by_field_name(
            "attribute"
        )
    return name.type != "identifier" or parent.type == "import_specifier"


def _imports_the_same(imported: Node) -> bool:
    """`from decimal import Decimal` in a test does not depend on the fix importing it too."""
    assert imported.parent
    module = syntax.text(imported.parent.child_by_field_name("module_name"))
    return module.partition(".")[0] in sys.stdlib_module_names


def _is_named_in(name: str, quoted: str) -> bool:
    if name.isalpha() and name[1:].islower():  # a plain word, which any sentence may hold
        return bool(re.search(rf"""^\w*['"`]+{name}['"`]+$|[./]{name}\b|\b{name}\(""", quoted))
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", quoted))


def _added_nodes(patch: Patch, path: str) -> Iterator[Node]:
    rows = patch.added_rows(path)
    for node in syntax.walk(patch.syntax(path)[1]):
        if not rows.isdisjoint(range(node.start_point.row, node.end_point.row + 1)):
            yield node


def _in_added_lines(patch: Patch, paths: list[str], pattern: re.Pattern[str]) -> list[str]:
    lines = re.findall(r"^\+(?!\+\+ ).*", patch.diff(*paths, context=0), re.M) if paths else []
    return [found[0] for line in lines for found in pattern.finditer(line)]


def _source_files_named(patch: Patch) -> list[str]:
    """A changed source file that a test opens instead of importing it."""
    names = "|".join(
        re.escape(PurePosixPath(path).name) for path in patch.source if syntax.grammar_of(path)
    )
    reading = rf"^(?!.*\b(?:import|require|from)\b)(?!.\s*(?:#|//|\*)).*?\b({names})['\"`]"
    lines = (
        re.findall(r"^\+(?!\+\+ ).*", patch.diff(*patch.tests, context=0), re.M) if names else []
    )
    return [found[1] for line in lines if (found := re.match(reading, line))]

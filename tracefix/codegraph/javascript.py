"""Reads the facts of a JavaScript or TypeScript file.

`require()` gives a module's `default`, which is the module itself unless that was replaced.
"""

import re

from tree_sitter import Node

from tracefix.codegraph import Kind
from tracefix.codegraph.facts import CALL, CLASS, ITEM, THIS, UNKNOWN, Binding, Facts, Language
from tracefix.codegraph.javascript_expressions import DEFAULT, declared, expression, unwrapped
from tracefix.codegraph.javascript_imports import ITSELF, locate
from tracefix.codegraph.reading import Reader, field, field_text, first, parts
from tracefix.syntax import text

_FUNCTION_VALUES = ("function_expression", "generator_function", "arrow_function")
_METHODS = "method_definition method_signature abstract_method_signature"
_CLASSES = "class class_declaration abstract_class_declaration interface_declaration"
_PROTOTYPE = re.compile(r"(?<![\w$.])([\w$]++)\.prototype\b")
_EXPORT = re.compile(r"(?:module\.)?exports\.([\w$]+)")
_DOTTED = re.compile(r"[\w$#.]+")
_EXPORTS = "module.exports"


class _JavaScriptReader(Reader):
    def read(self) -> Facts:
        self._constructors = set(_PROTOTYPE.findall(text(self._root)))
        self._names: dict[int, tuple[str, Kind]] = {}
        """What the declaration or assignment around a function or class calls it."""
        self._done: set[int] = set()
        self._variables: dict[str, int] = {}
        self._classes: dict[str, int] = {}
        self._function_scopes = {0}
        self._exported: set[str] = set()
        self.visit(
            {
                "import_statement": self._import,
                "export_statement": self._export,
                _CLASSES: self._class,
                "type_alias_declaration enum_declaration internal_module": self._container,
                " ".join(_FUNCTION_VALUES): self._function,
                f"function_declaration generator_function_declaration {_METHODS}": self._function,
                "statement_block for_statement": self._block,
                "for_in_statement catch_clause": self._header,
                "lexical_declaration variable_declaration": self._declaration,
                "field_definition public_field_definition property_signature": self._field,
                "assignment_expression": self._assignment,
                "augmented_assignment_expression update_expression": self._update,
                "pair": self._pair,
                "return_statement": self._return,
                "call_expression new_expression decorator": self._call,
                "jsx_opening_element jsx_self_closing_element": self._element,
                "member_expression": self._read_member,
            }
        )
        if DEFAULT not in self._exported or _EXPORTS in self._exported:
            self._publish(DEFAULT, self.facts.module(ITSELF))
        return self.facts

    def _expression(self, node: Node | None) -> str:
        value = expression(node, self.facts)
        if own := _EXPORT.match(value):
            return f"{self.facts.module(ITSELF)}.{own[1]}{value[own.end() :]}"
        return value

    def _publish(self, name: str, value: str) -> None:
        self._exported.add(name)
        if name != value:
            self.facts.bindings.append(Binding(0, self.definitions[0].last_line + 1, name, value))

    def _import(self, node: Node) -> None:
        clause = first(node)
        module = self.facts.module(text(field(node, "source") or field(clause, "source"))[1:-1])
        for each in parts(clause):
            if each.type == "identifier":
                self.bind(text(each), f"{module}.{DEFAULT}")
            elif each.type == "namespace_import":
                self.bind(text(first(each)), module)
            elif each.type == "named_imports":
                for one in parts(each):
                    name = field_text(one, "name")
                    self.bind(field_text(one, "alias") or name, f"{module}.{name}")

    def _export(self, node: Node) -> None:
        source, clause = field(node, "source"), field(node, "declaration") or first(node)
        module = self.facts.module(text(source)[1:-1]) if source else ""
        words = {child.type for child in node.children}
        if clause and clause.type == "export_clause":
            for one in parts(clause):
                name = field_text(one, "name")
                self._publish(field_text(one, "alias") or name, f"{module}.{name}".lstrip("."))
        elif clause and module:
            is_named = clause.type == "namespace_export"
            self._publish(text(first(clause)) if is_named else "*", module)
        elif DEFAULT in words or "=" in words:
            self._export_whole(node, field(node, "value") or clause)

    def _export_whole(self, where: Node, node: Node | None) -> None:
        value = unwrapped(node)
        name = field_text(value, "name") or DEFAULT
        is_declared = value and value.type.endswith("_declaration")
        is_defined = is_declared or self._name(where, name, value, "function")
        self._publish(DEFAULT, name if is_defined else self._expression(value))

    def _name(self, where: Node, name: str, value: Node | None, kind: Kind) -> bool:
        """Makes a symbol of a function, a class or an object of functions. False for the rest."""
        if value and value.type in (*_FUNCTION_VALUES, "class"):
            self._names[value.id] = name, kind
            return True
        members = parts(value) if value and value.type == "object" else []
        is_shorthand = any(each.type == "shorthand_property_identifier" for each in members)
        if not (any(map(_is_method, members)) or (is_shorthand and not self.scope)):
            return False
        if name not in self._classes:
            self.define(where, name, "class")
        for member in members:
            if (key := _key(member)) and _is_method(member):
                self._names[(field(member, "value") or member).id] = f"{name}.{key}", "method"
            elif key:
                self._done.add(member.id)
                self.assign(
                    member, f"{name}.{key}", self._expression(field(member, "value") or member)
                )
        return True

    def _class(self, node: Node) -> None:
        bases = []
        for heritage in parts(node):
            if heritage.type in ("class_heritage", "extends_type_clause"):
                for clause in parts(heritage):
                    for base in parts(clause) if clause.type.endswith("_clause") else [clause]:
                        named = declared(base).removesuffix(f".{CALL}")
                        bases.append(self._expression(base) if named == UNKNOWN else named)
        name = self._names.get(node.id, (field_text(node, "name") or "<class>",))[0]
        kind: Kind = "interface" if node.type == "interface_declaration" else "class"
        self.open(node, name, kind, bases=[base for base in bases if base != UNKNOWN])
        self.bind("this", THIS)

    def _container(self, node: Node) -> None:
        name, value = field_text(node, "name"), field(node, "value")
        if value is None:
            self.open(node, name, "class")
            self.open(node)  # a class's own scope is hidden from its functions
        elif value.type == "object_type":
            self.open(node, name, "interface")
        else:
            self.define(node, name, "variable", value=declared(value).removesuffix(f".{CALL}"))

    def _function(self, node: Node) -> None:
        own, words = _key(node), {child.type for child in node.children}
        name, kind = self._names.get(
            node.id, (own, "method" if node.type in _METHODS else "function")
        )
        has_owner = kind == "method" and (
            "." in name or self.definitions[self.scope].kind in ("class", "interface")
        )
        is_static, is_arrow = "static" in words, node.type == "arrow_function"
        if name in self._constructors and kind == "function" and not is_arrow:
            self.open(node, name, "class")
            self._classes[name] = self.scope
            self.open(node)  # a class's own scope is hidden from the functions inside it
            has_owner = True
        else:
            value, is_property = declared(field(node, "return_type")), bool(words & {"get", "set"})
            if is_arrow and value == UNKNOWN:
                value = self._expression(field(node, "body"))
            self.open(node, name, kind, value=value, is_property=is_property, is_static=is_static)
        self._function_scopes.add(self.scope)
        if body := field(node, "body"):
            self._done.update([body.id] if body.type == "statement_block" else [])
        if not is_arrow or (has_owner and "." not in name):
            self.bind("this", (CLASS if is_static else THIS) if has_owner else UNKNOWN)
        for parameter in parts(field(node, "parameters")) or node.children_by_field_name(
            "parameter"
        ):
            pattern, value = field(parameter, "pattern"), declared(field(parameter, "type"))
            self._destructure(pattern or parameter, value)
            if any(c.type in ("accessibility_modifier", "readonly") for c in parameter.children):
                self.assign(parameter, f"this.{text(pattern)}", value)

    def _block(self, node: Node) -> None:
        if node.id not in self._done and any(c.type == "lexical_declaration" for c in parts(node)):
            self.open(node)

    def _header(self, node: Node) -> None:
        self.open(node)
        is_of = field_text(node, "operator") == "of"
        value = f"{self._expression(field(node, 'right'))}.{ITEM}" if is_of else UNKNOWN
        self._destructure(field(node, "left") or field(node, "parameter"), value)

    def _function_scope(self) -> int:
        return next((scope for scope in self.enclosing() if scope in self._function_scopes), 0)

    def _declaration(self, node: Node) -> None:
        if node.type == "variable_declaration":
            self.scope = self._function_scope()
        for each in parts(node):
            self._give(each, field(each, "name"), field(each, "value"))

    def _assignment(self, node: Node) -> None:
        if node.id not in self._done:
            self._give(node, field(node, "left"), field(node, "right"))

    def _give(self, where: Node, target: Node | None, value: Node | None) -> None:
        """In `a = b = value`, the value takes the first name, and the others refer to that."""
        others = []
        while value and value.type == "assignment_expression":
            self._done.add(value.id)
            others.append(field(value, "left"))
            value = field(value, "right")
        if where.type == "variable_declarator":
            self._variable(where, target, value)
        else:
            self._store(where, target, value)
        for other in others:
            self._store(where, other, target)

    def _variable(self, where: Node, target: Node | None, node: Node | None) -> None:
        is_plain = target is not None and target.type == "identifier"
        if is_plain and self._name(where, text(target), unwrapped(node), "function"):
            return
        value = declared(field(where, "type"))
        value = self._expression(node) if value == UNKNOWN else value
        is_import = value.startswith("#") and CALL not in value
        if is_plain and not self.scope and not is_import:
            self._variables[text(target)] = self.define(
                where, text(target), "variable", value=value
            )
        else:
            self._destructure(
                target, value if is_plain else value.removesuffix(f".{DEFAULT}"), where
            )

    def _store(self, where: Node, target: Node | None, node: Node | None) -> None:
        if target is None or target.type not in ("identifier", "member_expression"):
            return
        self._done.add(target.id)
        name, value = expression(target, self.facts), unwrapped(node)
        if name == _EXPORTS:
            self._replace_exports(where, value)
        elif export := _EXPORT.fullmatch(name):
            self._exported.add(_EXPORTS)
            self._export_one(where, export[1], value)
        elif target.type == "identifier":
            self._reassign(where, name, value)
        else:
            owner = name.rpartition(".")[0]
            is_defined = _DOTTED.fullmatch(name) and self._name(
                where, name.removeprefix("this."), value, "method"
            )
            if is_defined and owner in self._variables:
                index = self._variables.pop(owner)
                self.amend(
                    index,
                    kind="class",
                    bases=[self.definitions[index].value.removesuffix(f".{CALL}")],
                )
            if owner:
                self.assign(where, name, self._expression(node))
            elif not is_defined:
                self._inherit(name, value)

    def _inherit(self, heir: str, prototype: Node | None) -> None:
        """`Heir.prototype = Object.create(Base.prototype)`, or `= new Base()`."""
        if field_text(prototype, "function") == "Object.create":
            prototype = first(field(prototype, "arguments"))
        if heir in self._classes:
            self.amend(
                self._classes[heir], bases=[self._expression(prototype).removesuffix(f".{CALL}")]
            )

    def _reassign(self, where: Node, name: str, value: Node | None) -> None:
        declarer = next((s for s in self.enclosing() if self.is_bound(name, [s])), 0)
        if declarer == 0 and name not in self._variables:
            return
        self.scope, here = declarer, self.scope
        if not self._name(where, name, value, "function"):
            # The value is looked up where the name was declared, which is safe for a class only.
            is_safe = here == declarer or (value and value.type == "new_expression")
            self.bind(name, self._expression(value) if is_safe else UNKNOWN, where)
        self.scope = here

    def _replace_exports(self, where: Node, value: Node | None) -> None:
        if value is None or value.type != "object":
            self._export_whole(where, value)
            if value and value.type not in _FUNCTION_VALUES:
                self._publish("*", self._expression(value))
            return
        for member in parts(value):
            self._done.add(member.id)
            if member.type == "spread_element":
                self._publish("*", self._expression(first(member)))
            elif member.type != "method_definition" and _key(member):
                self._export_one(member, _key(member), field(member, "value") or member)

    def _export_one(self, where: Node, name: str, value: Node | None) -> None:
        # As a method it stays out of the file's scope, where the name may mean something else.
        if not self._name(where, name, value, "method"):
            self._publish(name, self._expression(value))

    def _destructure(self, pattern: Node | None, value: str, after: Node | None = None) -> None:
        pending = [(pattern, value)]
        while pending:
            node, value = pending.pop()
            match node and node.type:
                case "identifier":
                    self.bind(text(node), value, after)
                case "shorthand_property_identifier_pattern":
                    self.bind(text(node), f"{value}.{text(node)}", after)
                case "pair_pattern":
                    is_plain = _key(node) and value.count(".") < 8
                    pending.append(
                        (field(node, "value"), f"{value}.{_key(node)}" if is_plain else UNKNOWN)
                    )
                case "assignment_pattern" | "object_assignment_pattern":
                    pending.append((field(node, "left"), value))
                case "object_pattern":
                    pending += [(each, value) for each in parts(node)]
                case "array_pattern" | "rest_pattern":
                    pending += [(each, UNKNOWN) for each in parts(node)]

    def _field(self, node: Node) -> None:
        name, given = _key(node), field(node, "value")
        if not name or self.definitions[self.scope].kind not in ("class", "interface"):
            return
        if not self._name(node, name, given, "method"):
            value = declared(field(node, "type"))
            self.define(
                node, name, "variable", value=self._expression(given) if value == UNKNOWN else value
            )
        if given:
            self.assign(node, f"this.{name}")

    def _update(self, node: Node) -> None:
        if (target := first(node)) and target.type == "member_expression":
            is_default = field_text(node, "operator") in ("||=", "??=")
            value = self._expression(field(node, "right")) if is_default else UNKNOWN
            self.assign(node, expression(target, self.facts), value)

    def _pair(self, node: Node) -> None:
        value = field(node, "value")
        if value and _key(node) and value.type in _FUNCTION_VALUES:
            self._names.setdefault(value.id, (_key(node), "method"))
        elif _key(node) and node.id not in self._done:
            self.assign(node, f"{UNKNOWN}.{_key(node)}")

    def _return(self, node: Node) -> None:
        scope, value = self._function_scope(), self._expression(first(node))
        if self.definitions[scope].value == UNKNOWN and not value.startswith("@"):
            self.amend(scope, value=value)

    def _call(self, node: Node) -> None:
        callee = first(node)
        if callee and not (node.type == "decorator" and callee.type == "call_expression"):
            self._done.add(callee.id)
            called = self._expression(callee)
            self.use(
                callee, re.sub(r"\.(call|apply)$", "", called) if called != "this.call" else called
            )

    def _element(self, node: Node) -> None:
        if (tag := field(node, "name")) and (tag.type != "identifier" or text(tag)[:1].isupper()):
            self.use(tag, self._expression(tag))

    def _read_member(self, node: Node) -> None:
        if node.id not in self._done:
            self.use(node, self._expression(node), is_call=False)


def _key(member: Node | None) -> str:
    """Empty if it is computed, or holds what no name can."""
    if member and member.type == "shorthand_property_identifier":
        return text(member)
    key = text(field(member, "name") or field(member, "key") or field(member, "property"))
    return key.strip("'\"") if re.fullmatch(r"""['"]?[\w$#-]+['"]?""", key) else ""


def _is_method(member: Node) -> bool:
    value = field(member, "value") or member
    return value.type in (*_FUNCTION_VALUES, "method_definition")


JAVASCRIPT = Language(
    ("javascript", "typescript", "tsx"),
    lambda root, grammar: _JavaScriptReader(root, grammar).read(),
    locate,
    constructors=("constructor",),
)

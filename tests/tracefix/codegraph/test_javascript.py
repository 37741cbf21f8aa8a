import pytest

from tests.support.graphs import outline, possible, resolved
from tests.support.repos import commit, mirrored_tree
from tracefix.codegraph.index import graph_of


def test_every_way_to_name_a_function_gives_a_symbol(make_graph):
    source = """
        function declared() { const inner = () => 1, local = 2; }
        const arrow = async () => 1, LIMIT = 3;
        var expression = function* other() {};
        exports.exported = function () {};
        module.exports.dotted = () => {};
        const shapes = { short() {}, long: function () {} };
        function Queue() {}
        Queue.prototype.push = function () {};
        class Cart { total() {} onClick = () => {}; #hidden() {} }
    """
    symbols = outline(make_graph({"a.js": source}), "a.js")
    assert symbols.items() >= {
        "declared": "function", "declared.inner": "function", "arrow": "function",
        "LIMIT": "variable", "expression": "function", "exported": "method",
        "dotted": "method", "shapes.short": "method", "shapes.long": "method",
        "Queue.push": "method", "Cart": "class", "Cart.total": "method",
        "Cart.onClick": "method", "Cart.#hidden": "method",
    }.items()  # fmt: skip
    assert "declared.local" not in symbols


@pytest.mark.parametrize(
    ("library", "use"),
    [
        ("export function f() {}", "import { f as g } from './lib'; g()"),
        ("export function f() {}", "import * as lib from './lib.js'; lib.f()"),
        ("export const f = () => {}", "const { f } = await import('./lib'); f()"),
        ("export default function f() {}", "import g from './lib'; g()"),
        ("function f() {}; export default f", "import g from './lib'; g()"),
        ("function f() {}; export { f as g }", "import { g } from './lib'; g()"),
        ("exports.f = function () {}", "const lib = require('./lib'); lib.f()"),
        ("exports.f = function () {}", "require('./lib').f()"),
        ("exports.f = function () {}", "import lib from './lib'; lib.f()"),
        ("function f() {}; exports.g = f", "var g = require('./lib').g; g()"),
        ("function f() {}; module.exports = { f }", "const { f: g } = require('./lib'); g()"),
        ("function f() {}; module.exports = { g: f }", "const l = require('./lib'); l.g()"),
        (
            "exports.default = f; function f() {}; module.exports = exports.default",
            "var _lib = _interopRequireDefault(require('./lib')); (0, _lib.default)()",
        ),
        ("var f = exports = module.exports = function () {}", "require('./lib')()"),
        ("module.exports = { f() {} }", "const { f } = require('./lib'); f()"),
        ("module.exports = function f() {}", "const g = require('./lib'); g()"),
        ("function f() {}; module.exports = f", "import g from './lib'; g()"),
    ],
)
def test_a_call_resolves_through_each_kind_of_import(make_graph, library, use):
    graph = make_graph({"lib.js": library, "other.js": library, "app.js": use})
    assert resolved(graph, "app.js") == ["lib.js f"]


def test_an_anonymous_export_is_called_default(make_graph):
    files = {"lib.js": "module.exports = function () {}", "app.js": "require('./lib')()"}
    assert resolved(make_graph(files), "app.js") == ["lib.js default"]


def test_re_exports_lead_through_index_files_even_in_a_cycle(make_graph):
    graph = make_graph(
        {
            "lib/a.ts": "export function a() {}; export * from '.'",
            "lib/b.ts": "export default function b() {}",
            "lib/c.ts": "export function c() {}",
            "lib/index.ts": """
                export * from './a.js'
                export { default as bee } from './b'
                export * as sea from './c'
            """,
            "old/index.js": "module.exports = require('../lib')",
            "src/app.ts": "import { a, bee, sea, none } from '../old'; a(); bee(); sea.c(); none()",
        }
    )
    assert resolved(graph, "src/app.ts") == ["lib/a.ts a", "lib/b.ts b", "lib/c.ts c"]


def test_tsconfig_paths_are_read_with_comments_and_through_extends(make_graph):
    graph = make_graph(
        {
            "tsconfig.base.json": """\ufeff{ // shared\r
                "compilerOptions": {"baseUrl": "web", "paths": {"@/*": ["gone/*", "src/*"],},}}""",
            "web/tsconfig.json": '{"extends": "../tsconfig.base"}',
            "web/src/a.ts": "export function a() {}",
            "web/src/b.ts": "export function b() {}",
            "web/app.ts": "import { a } from '@/a'; import { b } from 'src/b'; a(); b()",
        }
    )
    assert resolved(graph, "web/app.ts") == ["web/src/a.ts a", "web/src/b.ts b"]


def test_workspace_and_linked_packages_are_found_by_name(make_tree, tmp_path):
    tax = {"package.json": '{"name": "tax"}', "index.js": "exports.rate = () => 1"}
    commit(tmp_path / "tax", tax)
    tree = make_tree(
        {
            "broken/package.json": "[",
            "money/package.json": '{"name": "@shop/money", "main": "dist/main.js"}',
            "money/src/main.ts": "export function round() {}",
            "money/src/format.ts": "export function show() {}",
            "app.ts": """
                import { round } from '@shop/money'; import { show } from '@shop/money/format'
                import { rate } from 'tax'
                round(); show(); rate()
            """,
        }
    )
    graph = graph_of(tree, linked={"tax": mirrored_tree(tmp_path / "tax", tmp_path / "tax.git")})
    assert resolved(graph, "app.ts") == [
        "money/src/main.ts round",
        "money/src/format.ts show",
        "tax:index.js rate",
    ]


def test_this_and_super_follow_classes_prototypes_and_objects(make_graph):
    source = """
        class Base { save() {} load() {} }
        class Cart extends Base {
          save() { super.save(); [].map(() => this.load()) }
          loose() { [].map(function () { this.load() }) }
        }
        function Queue() { this.grow() }
        Queue.prototype.grow = function () {}
        Queue.prototype.push = function () { var self = this; self.grow() }
        const shapes = { area() { this.side() }, side() {} }
        function use() { new Queue().push(); shapes.area() }
    """
    graph = make_graph({"a.js": source})
    assert resolved(graph, "Cart.save") == ["a.js Base.save", "a.js Base.load"]
    assert resolved(graph, "Cart.loose") == []
    assert resolved(graph, "Queue") == resolved(graph, "Queue.push") == ["a.js Queue.grow"]
    assert resolved(graph, "shapes.area") == ["a.js shapes.side"]
    assert set(resolved(graph, "use")) == {"a.js Queue", "a.js Queue.push", "a.js shapes.area"}


@pytest.mark.parametrize(
    "body",
    [
        "run(s: Store | null) { s?.put() }",
        "run() { const s = new Store(); s.put() }",
        "run(x) { (x as Store).put() }",
        "s?: Store; run() { this.s!.put() }",
        "s = new Store(); run() { this.s.put() }",
        "constructor(private s: Store) {} run() { this.s.put() }",
        "constructor(s: Store) { this.t = s } run() { this.t.put() }",
        "async open(): Promise<Store> {} async run() { (await this.open()).put() }",
    ],
)
def test_annotated_and_constructed_receivers_resolve(make_graph, body):
    graph = make_graph(
        {
            "store.ts": "export class Store { put() {} }\nexport class Other { put() {} }",
            "job.ts": f"import {{ Store }} from './store'; class Job {{ {body} }}",
        }
    )
    assert "store.ts Store.put" in resolved(graph, "Job.run")


def test_functions_added_to_an_object_and_inherited_by_prototype(make_graph):
    source = """
        var app = exports = module.exports = {}
        app.init = function () { this.load() }
        app.load = function () {}
        function Base() {}
        Base.prototype = { save: function () {} }
        function Heir() {}
        Heir.prototype = Object.create(Base.prototype)
        Heir.prototype.run = function () { this.save.call(this) }
    """
    graph = make_graph({"a.js": source, "b.js": "const app = require('./a'); app.init()"})
    assert resolved(graph, "app.init") == ["a.js app.load"]
    assert resolved(graph, "Heir.run") == ["a.js Base.save"]
    assert resolved(graph, "b.js") == ["a.js app.init"]


def test_callers_are_found_under_the_names_that_imports_give(make_graph):
    graph = make_graph(
        {
            "lib.js": "module.exports = function parse() {}",
            "a.js": "const read = require('./lib'); read()",
            "b.ts": "import load from './lib'; load()",
        }
    )
    links = graph.callers(*graph.named("parse"))
    assert [link.source.path for link in links if link.is_resolved] == ["a.js", "b.ts"]


def test_a_component_is_called_by_its_tag(make_graph):
    source = "const Row = memo(() => <b/>)\nfunction b() {}\nconst Page = () => <b><Row/></b>"
    assert resolved(make_graph({"page.tsx": source}), "Page") == ["page.tsx Row"]


def test_interfaces_have_implementers(make_graph):
    source = """
        interface Sink { put(): void }
        interface Store extends Sink {}
        abstract class Disk implements Store { put() {} }
    """
    graph = make_graph({"a.ts": source})
    [sink], [put] = graph.named("Sink"), graph.named("Sink.put")
    assert sink.kind == "interface"
    assert {each.qualified for each in graph.implementers(sink)} == {"Store", "Disk"}
    assert [each.qualified for each in graph.implementers(put)] == ["Disk.put"]


@pytest.mark.parametrize(
    "use",
    [
        "function run(x) { x.save() }",
        "function run({ save }) { save() }",
        "function run(all) { all.map((save) => save()) }",
        "function run(all) { for (const save of all) save() }",
        "function run() { const [save] = hook(); save() }",
        "function run(x) { use({ load() {} }); load() }",
        "exports.load = function () {}; function run() { load() }",
        "import * as fs from 'fs'; function run() { fs.save() }",
    ],
)
def test_a_name_alone_resolves_nothing(make_graph, use):
    graph = make_graph({"a.js": f"function save() {{}}\nclass Cart {{ save() {{}} }}\n{use}"})
    assert resolved(graph, "run") == []


def test_an_unknown_receiver_gives_a_possible_call(make_graph):
    graph = make_graph({"a.js": "class Cart { save() {} }\nfunction run(x) { x.save() }"})
    assert possible(graph, "run") == ["a.js Cart.save"]


def test_attribute_assignments_are_found(make_graph):
    source = "class A {\n  size = 0\n  grow(o) {\n    this.size += 1\n    o.size = 2\n  }\n}"
    assert [line for _, line in make_graph({"a.js": source}).assignments("size")] == [2, 4, 5]

import pytest

from tests.support.graphs import outline, possible, resolved

STORE = {
    "go.mod": "// The shop.\r\nmodule example.com/shop\r\n",
    "store/types.go": """package store
        type Sink interface { Put(key string) error }
        type Store interface { Sink; Close() }
        type base struct{}
        type Disk struct { *base; size int }
        type Half struct{}
        var Default = &Disk{}
        const Limit = 3
    """,
    "store/disk.go": """package store
        func Open() (*Disk, error) { return &Disk{size: 1}, nil }
        func (b *base) Close() {}
        func (d *Disk) Put(key string) error { d.size++; d.Close(); check(); return nil }
        func (h Half) Put(key string) error { return nil }
    """,
    "store/check.go": "package store\nfunc check() {}\n",
    "other/check.go": "package other\nfunc check() {}\nfunc Open() {}\n",
}


def test_symbols(make_graph):
    graph = make_graph(STORE)
    assert outline(graph, "store/types.go").items() >= {
        "Sink": "interface", "Sink.Put": "method", "Disk": "class",
        "Default": "variable", "Limit": "variable",
    }.items()  # fmt: skip
    assert outline(graph, "store/disk.go") == {
        "Open": "function", "base.Close": "method", "Disk.Put": "method", "Half.Put": "method",
    }  # fmt: skip


def test_receivers_embedding_and_package_scope_span_files(make_graph):
    calls = set(resolved(make_graph(STORE), "Disk.Put"))
    assert calls == {"store/disk.go base.Close", "store/check.go check"}


@pytest.mark.parametrize(
    "code",
    [
        'func run(d *store.Disk) { d.Put("") }',
        'func run() { d, _ := store.Open(); d.Put("") }',
        'func run() { d := &store.Disk{}; defer func() { d.Put("") }() }',
        'func run() { var d store.Disk; d.Put("") }',
        'func run() { new(store.Disk).Put("") }',
        'func run(all []*store.Disk) { for _, d := range all { d.Put("") } }',
        'func run() {\nstore, _ := store.Open()\nstore.Put("")\n}',
        'func run(d store.Disk) {\nif true {\nd := 1\n}\nd.Put("")\n}',
        'func run(x any) { x.(*store.Disk).Put("") }',
        'func run() { store.Default.Put("") }',
        'type Job[T any] struct { a, d *store.Disk }\nfunc (j *Job[T]) run() { j.d.Put("") }',
        'type Alias = store.Disk\nfunc run(d Alias) { d.Put("") }',
    ],
)
def test_typed_and_constructed_receivers_resolve(make_graph, code):
    main = f'package main\nimport "example.com/shop/store"\n{code}\n'
    assert "store/disk.go Disk.Put" in resolved(make_graph(STORE | {"main.go": main}), "run")


@pytest.mark.parametrize(("alias", "call"), [("db", "db.Open()"), (".", "Open()")])
def test_renamed_and_dot_imports(make_graph, alias, call):
    main = f'package main\nimport {alias} "example.com/shop/store"\nfunc run() {{ {call} }}\n'
    assert resolved(make_graph(STORE | {"main.go": main}), "run") == ["store/disk.go Open"]


def test_a_nested_module_with_a_version_suffix(make_graph):
    files = {
        "libs/x/go.mod": "module example.com/tax/v2\n",
        "libs/x/tax.go": "package tax\nfunc Rate() {}\n",
        "main.go": 'package main\nimport "example.com/tax/v2"\nfunc run() { tax.Rate() }\n',
    }
    assert resolved(make_graph(files), "run") == ["libs/x/tax.go Rate"]


def test_a_type_implements_an_interface_by_having_its_methods(make_graph):
    graph = make_graph(STORE)

    def implementers(name):
        return {each.qualified for each in graph.implementers(*graph.named(name))}

    assert implementers("Store") == {"Disk"}
    assert implementers("Sink") == {"Store", "Disk", "Half"}
    assert implementers("Sink.Put") == {"Disk.Put", "Half.Put"}


def test_a_name_alone_resolves_nothing(make_graph):
    use = """package store
        import "os"
        func run(all List[Disk], check func()) {
            check()
            os.Open("")
            for _, Default := range all { Default.Close() }
        }
    """
    graph = make_graph(STORE | {"store/use.go": use})
    assert resolved(graph, "run") == []
    assert "store/disk.go base.Close" in possible(graph, "run")
    assert "store/disk.go Open" not in possible(graph, "run")


def test_field_assignments_include_literals(make_graph):
    found = make_graph(STORE).assignments("size")
    assert {symbol.qualified for symbol, _ in found} >= {"Open", "Disk.Put"}

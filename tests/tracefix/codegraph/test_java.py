import pytest

from tests.support.graphs import outline, possible, resolved

STORE = {
    "src/store/Sink.java": "package shop.store; public interface Sink { void put(); }",
    "src/store/Base.java": "package shop.store; class Base { void close() {} void put() {} }",
    "src/store/Disk.java": """package shop.store;
        public class Disk extends Base implements Sink {
            int size = 0;
            public static Disk open() { return null; }
            @Override
            public void put() { this.size = 1; close(); super.put(); }
            void grow() { size += 1; }
            void shadow(int size) { size = 2; }
            class Page { void flush() { grow(); } }
        }
    """,
    "src/other/Disk.java": "package other; class Disk { static void open() {} void put() {} }",
}


def with_job(imports, body):
    return STORE | {"src/Job.java": f"package shop; {imports} class Job {{ {body} }}"}


def test_symbols(make_graph):
    source = "record P(int x) { P {} } enum E { A; void m() {} } interface I { void n(); }"
    graph = make_graph(STORE | {"P.java": source})
    assert outline(graph, "P.java").items() >= {
        "P": "class", "P.<init>": "method", "E": "class", "E.m": "method",
        "I": "interface", "I.n": "method",
    }.items()  # fmt: skip
    assert graph.at("src/store/Disk.java", 5).qualified == "Disk.put"


def test_bare_calls_reach_bases_and_outer_classes(make_graph):
    graph = make_graph(STORE)
    assert resolved(graph, "store.Disk.put") == [
        "src/store/Base.java Base.close",
        "src/store/Base.java Base.put",
    ]
    assert resolved(graph, "Page.flush") == ["src/store/Disk.java Disk.grow"]


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("import shop.store.Disk;", "Disk.open()"),
        ("import java.util.*; import shop.store.*;", "Disk.open()"),
        ("import other.*; import shop.store.Disk;", "Disk.open()"),
        ("import static shop.store.Disk.open;", "open()"),
        ("import static shop.store.Disk.*;", "open()"),
        ("import shop.store.Disk;", "later(Disk::open)"),
        ("", "shop.store.Disk.open()"),
    ],
)
def test_a_call_resolves_through_each_kind_of_import(make_graph, imports, call):
    graph = make_graph(with_job(imports, f"void run() {{ {call}; }}"))
    assert resolved(graph, "run") == ["src/store/Disk.java Disk.open"]


@pytest.mark.parametrize(
    "body",
    [
        "void run(Disk d) { d.put(); }",
        "Disk d; void run() { d.put(); }",
        "Disk d; void run() { this.d.put(); }",
        "Disk d; void d() {} void run() { d.put(); }",
        "void run() { var d = new Disk(); d.put(); }",
        "void run() { Disk.open().put(); }",
        "void run(List<Disk> all) { for (Disk d : all) d.put(); }",
        "void run(Object o) { ((Disk) o).put(); }",
        "void run(Object o) { if (o instanceof Disk d) d.put(); }",
    ],
)
def test_typed_and_constructed_receivers_resolve(make_graph, body):
    graph = make_graph(with_job("import shop.store.*;", body))
    assert "src/store/Disk.java Disk.put" in resolved(graph, "run")


def test_overloads_are_told_apart_by_their_number_of_arguments(make_graph):
    source = """class A {
        void f() {}
        void f(int a) {}
        void f(int a, int b) {}
        void f(String a, String b) {}
        void one() { f(1); }
        void two() { f(1, 2); }
    }"""
    graph = make_graph({"A.java": source})

    def targets(name):
        links = graph.callees(*graph.named(name))
        return {(link.target.first_line, link.is_resolved) for link in links}

    assert targets("one") == {(3, True)}
    assert targets("two") >= {(4, False), (5, False)}


def test_implementers_include_anonymous_classes(make_graph):
    body = "Sink s() { return new Sink() { public void put() {} }; }"
    graph = make_graph(with_job("import shop.store.Sink;", body))
    found = graph.implementers(*graph.named("Sink.put"))
    assert {each.path for each in found} == {"src/store/Disk.java", "src/Job.java"}


def test_a_name_alone_resolves_nothing(make_graph):
    body = "Disk d; void run() { each(d -> d.grow()); }"
    graph = make_graph(with_job("import shop.store.Disk;", body))
    assert resolved(graph, "run") == []
    assert "src/store/Disk.java Disk.grow" in possible(graph, "run")


def test_field_assignments_need_no_this(make_graph):
    assert sorted(line for _, line in make_graph(STORE).assignments("size")) == [3, 6, 7]

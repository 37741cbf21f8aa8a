from textwrap import dedent

import pytest

from tracefix.codegraph.index import graph_of

CART = """\
class Cart:
    def total(self): ...
    def chained(self): return self
    @classmethod
    def empty(cls): return cls()
    @property
    def size(self): ...
    def __enter__(self): return self
class Other:
    def total(self): ...
def load() -> "Cart | None": ...
shared = Cart()
"""


@pytest.fixture
def reached(make_tree):
    """What `run` in the code is resolved to reach."""

    def reach(code, files=None, path="main.py"):
        graph = graph_of(make_tree({"shop/cart.py": CART, path: dedent(code)} | (files or {})))
        (run,) = graph.named("run")
        links = [link for link in graph.callees(run) if link.is_resolved]
        assert all(link in graph.callers(link.target) for link in links)
        return [f"{link.target.path}:{link.target.qualified}" for link in links]

    return reach


@pytest.mark.parametrize(
    "code",
    [
        "def run(): Cart().total()",
        "def run(cart: Cart): cart.total()",
        "def run(cart: 'Optional[Cart]' = None): cart.total()",
        "def run(carts: list[Cart]):\n for cart in carts:\n  cart.total()",
        "def run(carts: list[Cart]): return [cart.total() for cart in carts]",
        "def run():\n cart = Other()\n cart = Cart()\n cart.total()",
        "def run():\n cart = Cart()\n cart = cart.chained()\n cart.total()",
        "def run():\n cart = Cart(); cart.total()",
        "def run(given):\n cart = given or Cart()\n cart.total()",
        "def run():\n with Cart() as cart:\n  cart.total()",
        "def run():\n if cart := load():\n  cart.total()",
        "def run(): shared.total()",
        "def run(): Cart.empty().total()",
        "class A(Cart):\n def run(self): self.total()",
        "class A(Cart):\n def total(self): ...\n def run(self): super().total()",
        "class A(Cart):\n @classmethod\n def run(cls): cls().total()",
        "class A:\n cart: Cart\n def run(self): self.cart.total()",
        "class A:\n def __init__(self, c: Cart): self.c = c\n def run(self): self.c.total()",
        "class A:\n c = None\n def open(self): self.c = Cart()\n def run(self): self.c.total()",
        "class A:\n @property\n def c(self): return Cart()\n def run(self): self.c.total()",
        "def outer():\n cart = Cart()\n def run(): cart.total()",
    ],
)
def test_a_receiver_is_followed_to_its_class(reached, code):
    found = reached(f"from shop.cart import *\n{code}\n")
    assert [each for each in found if each.endswith("total")] == ["shop/cart.py:Cart.total"]


@pytest.mark.parametrize(
    "code",
    [
        "import shop.cart\ndef run(): shop.cart.load()",
        "import shop.cart as c\ndef run(): c.load()",
        "from shop import cart\ndef run(): cart.load()",
        "from shop import fetch as get\ndef run(): get()",
        "def run():\n from shop.cart import load\n load()",
        "from shop.cart import load\nclass A:\n def load(self): ...\n def run(self): load()",
        "\ufefffrom shop.cart import load\r\n\r\ndef run():\r\n    load()\r\n",
    ],
)
def test_imports_and_reexports_are_followed(reached, code):
    package = {"shop/__init__.py": "from . import cart\nfrom .cart import load as fetch\n"}
    assert reached(code, package) == ["shop/cart.py:load"]


@pytest.mark.parametrize(
    "code",
    [
        "def run(load): load()",
        "def run(**load): load()",
        "def run(pair):\n _, load = pair\n load()",
        "def run(every): return [load() for load in every]",
        "def run(): return lambda load: load()",
        "def run():\n from json import load\n load()",
    ],
)
def test_a_local_shadows_an_import(reached, code):
    assert reached(f"from shop.cart import load\n{code}\n") == []


def test_reading_a_property_is_a_link_and_naming_a_method_is_not(reached):
    code = "from shop.cart import Cart\ndef run(cart: Cart): return cart.size, cart.total\n"
    assert reached(code) == ["shop/cart.py:Cart.size"]


def test_in_a_diamond_the_shared_base_comes_last(reached):
    code = """
        from shop.cart import Cart
        class Left(Cart): ...
        class Right(Cart):
            def total(self): ...
        class Both(Left, Right):
            def run(self): self.total()
    """
    assert reached(code) == ["main.py:Right.total"]


def test_in_a_monorepo_the_nearest_package_is_meant(reached):
    files = {f"{service}/src/app/db.py": "def connect(): ..." for service in ("api", "jobs")}
    code = "from app.db import connect\ndef run(): connect()"
    assert reached(code, files, "jobs/tests/test_db.py") == ["jobs/src/app/db.py:connect"]


def test_a_module_in_a_package_is_not_the_dependency_of_the_same_name(reached):
    files = {"shop/__init__.py": "", "shop/redis.py": "def connect(): ..."}
    assert reached("import redis\ndef run(): redis.connect()", files) == []


def test_cycles_of_imports_bases_and_values_end(reached):
    files = {
        "a.py": "from b import *\nclass A(B): ...\nx = y\ny = x",
        "b.py": "from a import *\nclass B(A): ...",
    }
    assert reached("from a import *\ndef run(): A().gone(); y.gone(); gone()", files) == ["a.py:A"]


def test_the_later_of_two_definitions_replaces_the_earlier(make_tree):
    graph = graph_of(make_tree({"a.py": "x = A\nclass A: ...\nclass B: ...\nx = B\nx()\n"}))
    links = graph.callees(graph.at("a.py", 5))
    assert [(link.target.name, link.target.first_line) for link in links] == [("x", 4), ("B", 3)]


def test_a_factory_gives_each_class_that_it_returns(reached):
    code = """
        from shop.cart import Cart, Other
        def make(kind):
            if kind:
                return Other()
            return Cart()
        def run(): make(1).total()
    """
    assert reached(code)[1:] == ["shop/cart.py:Other.total", "shop/cart.py:Cart.total"]


def test_a_method_that_returns_self_keeps_the_subclass(reached):
    code = """
        from shop.cart import Cart
        class Gift(Cart):
            def total(self): ...
        @first
        # why
        @second
        def run(): Gift.empty().chained().total()
    """
    assert reached(code)[-1] == "main.py:Gift.total"

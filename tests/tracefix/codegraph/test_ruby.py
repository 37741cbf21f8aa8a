import pytest

from tests.support.graphs import outline, possible, resolved

SHOP = {
    "lib/shop/base.rb": """
        module Shop
          LIMIT = 3
          module Audit
            def log; end
          end
          module Finder
            def find; end
          end
          class Base
            def save; end
            def log; end
          end
        end
    """,
    "lib/shop/cart.rb": """
        module Shop
          class Cart < Base
            include Audit
            extend Finder
            attr_reader :items
            def initialize
              @items = []
            end
            def save
              log
              self.empty?
              super
            end
            def self.save; end
            class << self
              def build
                find
              end
            end
          end
        end
    """,
    "lib/more.rb": "class Shop::Cart\n  def empty?; end\nend\n",
    "lib/other.rb": "class Cart\n  def empty?; end\nend\n",
}


def test_symbols(make_graph):
    assert outline(make_graph(SHOP), "lib/shop/base.rb").items() >= {
        "Shop.LIMIT": "variable", "Shop.Audit.log": "method",
        "Shop.Base": "class", "Shop.Base.save": "method",
    }.items()  # fmt: skip


def test_self_reaches_mixins_reopened_classes_and_super(make_graph):
    graph = make_graph(SHOP)
    links = graph.callees(graph.at("lib/shop/cart.rb", 11))
    assert [(link.target.qualified, link.is_resolved) for link in links] == [
        ("Shop.Audit.log", True),
        ("Shop.Cart.empty?", True),
        ("Shop.Base.save", True),
    ]


def test_class_methods_are_apart_from_instance_methods(make_graph):
    use = "def run\n  Shop::Cart.save\n  Shop::Cart.new.save\nend\n"
    graph = make_graph(SHOP | {"use.rb": use})
    links = graph.callees(*graph.named("run"))
    saves = [link for link in links if link.target.name == "save" and link.is_resolved]
    assert [link.target.first_line for link in saves] == [15, 10]
    assert resolved(graph, "build") == ["lib/shop/base.rb Shop.Finder.find"]


@pytest.mark.parametrize(
    ("body", "target"),
    [
        ("def run; Cart.new.empty?; end", "lib/more.rb Shop.Cart.empty?"),
        ("def run; ::Cart.new.empty?; end", "lib/other.rb Cart.empty?"),
        ("def run; c = Cart.new; c&.empty?; end", "lib/more.rb Shop.Cart.empty?"),
        ("def a; @c ||= Cart.new; end; def run; @c.empty?; end", "lib/more.rb Shop.Cart.empty?"),
    ],
)
def test_constants_are_looked_up_from_the_inside_out(make_graph, body, target):
    graph = make_graph(SHOP | {"job.rb": f"module Shop; class Job; {body}; end; end"})
    assert target in resolved(graph, "run")


def test_a_mixin_may_be_nested_in_the_class_that_includes_it(make_graph):
    files = {
        "user.rb": "class User; include Naming; def run; title; end; end",
        "user/naming.rb": "module User::Naming; def title; end; end",
    }
    assert resolved(make_graph(files), "run") == ["user/naming.rb User.Naming.title"]


def test_require_relative_picks_among_top_level_methods(make_graph):
    files = {
        "a/tax.rb": "def rate; end",
        "b/tax.rb": "def rate; end",
        "b/app.rb": "require_relative 'tax'\ndef run; rate; end",
    }
    assert resolved(make_graph(files), "run") == ["b/tax.rb rate"]


def test_subclasses_and_includers_are_implementers(make_graph):
    graph = make_graph(SHOP)
    for name in ("Shop.Base", "Shop.Audit"):
        assert {each.qualified for each in graph.implementers(*graph.named(name))} == {"Shop.Cart"}


def test_a_name_alone_resolves_nothing(make_graph):
    job = "class Job; def log; end; def run(x); x.each { |log| log }; x.find; end; end"
    graph = make_graph(SHOP | {"job.rb": job})
    assert resolved(graph, "run") == []
    assert possible(graph, "run") == ["lib/shop/base.rb Shop.Finder.find"]


def test_instance_variables_and_setters_are_assignments(make_graph):
    graph = make_graph(SHOP | {"use.rb": "def clear(cart)\n  cart.items = []\nend\n"})
    assert {symbol.name for symbol, _ in graph.assignments("items")} == {"initialize", "clear"}

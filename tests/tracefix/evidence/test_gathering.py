import json

import pytest
from typer.testing import CliRunner

from tests.support.corpus import bug_names
from tests.support.repos import commit, git
from tracefix_app.cli import app

ORDERS = """\
from shop.prices import lookup

FEES = {"post": 5}


class Order:
    def __init__(self, item):
        self.discount = None
        self.item = item

    @property
    def weight(self):
        return len(self.item)

    def total(self):
        price = lookup(self.item)
        return price - self.discount + FEES["post"] * self.weight

    def unrelated(self):
        return "far from the crash"
"""
IMPORT = "from shop.orders import Order\n\n"
FILES = {
    "shop/__init__.py": "",
    "shop/orders.py": ORDERS,
    "shop/prices.py": "def lookup(item):\n    return 100\n",
    "shop/mail.py": f"{IMPORT}def receipt(order: Order):\n    return order.total()\n",
    "tests/test_orders.py": f"{IMPORT}def test_total():\n    Order('a').total()\n",
}
FRAME = {
    "abs_path": "/srv/app/shop/orders.py",
    "function": "total",
    "lineno": 17,
    "context_line": ORDERS.split("\n")[16],
    "vars": {"price": "100"},
}


def inspected(report, repo, **options):
    arguments = ["inspect", str(report), "--repo", str(repo), "--json"]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False, **options)
    return json.loads(done.stdout)["evidence"]


def evidence(repo, frames=(FRAME,), **more):
    raised = {"type": "TypeError", "value": "bad operand", "stacktrace": {"frames": frames}}
    event = json.dumps({"exception": [raised]} | more)
    return inspected("-", repo, input=event)


def test_it_holds_what_an_engineer_would_look_up_first(tmp_path):
    commit(tmp_path / "shop", FILES, "Take orders")
    shown = evidence(tmp_path / "shop", breadcrumbs=[{"message": "opened the cart"}])

    for wanted in (
        "price = 100",
        "opened the cart",
        "self.discount = None",
        "return len(self.item)",
        'FEES = {"post": 5}',
        "def lookup(item)",
        "def receipt(",
        "def test_total()",
        "Take orders",
    ):
        assert wanted in shown
    assert "far from the crash" not in shown


def test_it_follows_code_that_moved_and_says_what_changed_since_the_release(tmp_path):
    commit(tmp_path / "shop", FILES)
    git(tmp_path / "shop", "tag", "v2.0")
    commit(tmp_path / "shop", {"shop/orders.py": "# A header.\n" * 40 + ORDERS}, "Add a header")
    commit(tmp_path / "shop", {"README": ""})

    shown = evidence(tmp_path / "shop", release="shop@2.0")

    assert "`Order.total`, line 57: raised the error" in shown
    assert "2 commit(s) ago" in shown
    assert "Add a header" in shown.partition("# Since the release")[2]


def test_what_does_not_fit_is_the_least_telling(tmp_path):
    padding = f"    x = {'1 + ' * 50}1\n" * 140
    steps = {f"steps/s{n}.py": f"def step{n}():\n{padding}    return {n} / 0\n" for n in range(40)}
    commit(tmp_path / "deep", steps)
    frames = [
        {"filename": path, "function": f"step{n}", "lineno": 142} for n, path in enumerate(steps)
    ]

    shown = evidence(tmp_path / "deep", frames)

    assert 30_000 < len(shown) <= 48_000
    assert all(f"return {n} / 0" in shown for n in range(35, 40))
    assert "return 0 / 0" not in shown


@pytest.mark.slow
def test_for_nine_real_bugs_in_ten_it_shows_the_lines_that_the_fix_changes(make_bug):
    missed = set()
    for name in bug_names():
        bug = make_bug(name)
        for report in (bug.event, bug.built / "traceback.txt"):
            shown = inspected(report, bug.repo)
            assert len(shown) <= 48_000
            for edit in json.loads((bug.source / "fix.json").read_text()):
                lines = (bug.repo / edit["path"]).read_text().split("\n")
                around = range(edit["line"] - 1, edit["line"] + edit["delete"] + 1)
                rows = [f"{n}\t{lines[n - 1]}" for n in around if lines[n - 1].strip()]
                missed |= {name for row in rows if row not in shown}
    print("missed:", missed)
    assert len(missed) <= len(bug_names()) // 10

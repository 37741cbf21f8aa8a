import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracefix.intake.fingerprint import fingerprint
from tracefix.intake.reading import read_errors
from tracefix.models.event import Cause, ErrorEvent, Frame
from tracefix.redact import Redactor


def stack(*calls):
    return [Frame(path=path, function=name) for path, name in (c.rsplit(" ", 1) for c in calls)]


def of(message="boom", *calls, type="ValueError", causes=()):
    frames = stack(*calls or ["/srv/app/shop/cart.py price"])
    return fingerprint(ErrorEvent(type=type, message=message, frames=frames, causes=list(causes)))


VOLATILE = st.one_of(
    st.integers().map(str),
    st.floats(allow_nan=False, allow_infinity=False).map(str),
    st.uuids().map(str),
    st.uuids().map(lambda id: id.hex),
    st.integers(min_value=0).map(hex),
    st.ip_addresses().map(str),
    st.datetimes().map(lambda time: time.isoformat()),
    st.datetimes().map(lambda time: time.strftime("%a, %d %b %Y %H:%M:%S GMT")),
    st.from_regex(r"req_[A-Za-z0-9]{12}", fullmatch=True),
    st.from_regex(r"[a-z]{1,8}@example\.com", fullmatch=True),
)


def test_the_algorithm_is_pinned_to_its_version():
    assert of() == "v1-ca2438c14872"


@given(VOLATILE)
def test_volatile_values_do_not_count(value):
    assert of(f"order {value} failed ('{value}')") == of("order 7 failed ('7')")


@pytest.mark.parametrize(
    "root", ["/srv/releases/20240506", "/opt/shop-1.4.2", "/deploys/main", r"C:\www", "/x/9fe3a1c"]
)
@pytest.mark.parametrize("file", ["main.py", "shop/cart.py"])
def test_the_release_folder_does_not_count(root, file):
    assert of("boom", f"{root}/{file} price") == of("boom", f"/srv/app/{file} price")


def test_the_caller_does_not_count():
    assert of("boom", "/app/a.py get", "/app/c.py f") == of("boom", "/app/b.py put", "/app/c.py f")


def test_the_input_that_a_runtime_quotes_does_not_count():
    complaint = "invalid literal for int() with base 10: "
    assert of(complaint + "'abc'") == of(complaint + "''")


def test_a_runtimes_hint_does_not_count():
    assert of("name 'x' is not defined. Did you mean: 'y'?") == of("name 'x' is not defined")


def test_where_a_recursion_ran_out_does_not_count():
    calls = ["/app/main.py main", *["/app/tree.py walk", "/app/tree.py visit"] * 9]
    ends = [calls, calls[:-1], calls[:8], [*calls, "/app/tree.py label"]]
    assert len({of(f"too deep {'!' * len(end)}", *end, type="RecursionError") for end in ends}) == 1


def test_nodes_ways_of_naming_do_not_count():
    printed = of("boom", "file:///app/lib/a.js Object.<anonymous>", type="NoPrice")
    assert printed == of("boom", "/app/lib/a.js ?", type="Error")


def test_different_bugs_stay_apart():
    library = "/venv/lib/python3.12/site-packages/orm/query.py get"
    bugs = [
        of(),
        of(type="TypeError"),
        *(of(key) for key in ("'pen'", "'book'", "'address1'", "'address2'")),
        of("boom", "/srv/app/shop/cart.py total"),
        of("boom", "/srv/app/admin/cart.py price"),
        of("boom", "/srv/app/api/v1/cart.py price"),
        of("boom", "/srv/app/api/v2/cart.py price"),
        of("boom", "/srv/app/shop/cart.py price", library),
        of("boom", "/srv/app/shop/cart.py total", library),
        of(causes=[Cause(type="KeyError", message="'pen'")]),
        of(causes=[Cause(type="KeyError", message="'book'")]),
    ]
    assert len(set(bugs)) == len(bugs)


REPORTER = """
import json, sys, sentry_sdk
sentry_sdk.init(
    "http://key@127.0.0.1/1",
    auto_enabling_integrations=False,
    before_send=lambda event, hint: print(json.dumps(event, default=str)),  # None: not sent
)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "import json; json.lods('1')",
        "import json; json.loads('{')",
        "def a(): b()\ndef b(): a()\na()",
        "compile('x = = 1', '/srv/rules.py', 'exec')",
        "try: 1 / 0\nexcept Exception: raise ExceptionGroup('all', [KeyError(1), OSError('b')])",
        "error = ValueError('one\\ntwo'); error.add_note('three'); raise error",
    ],
)
def test_the_sdks_event_and_the_printed_trace_agree(tmp_path, code):
    (tmp_path / "app.py").write_text(REPORTER + code)
    crash = subprocess.run([sys.executable, tmp_path / "app.py"], capture_output=True)
    [sent], [printed] = read_errors(crash.stdout), read_errors(crash.stderr)
    assert fingerprint(sent) == fingerprint(printed), (sent, printed)


def test_each_public_bug_has_one_fingerprint_of_its_own(shared):
    found = []
    for case in shared.glob("bugs/*/case.json"):
        events = [
            Redactor([]).event(event)
            for name in ("event.json", "traceback.txt")
            for event in read_errors(case.with_name(name).read_bytes())
        ]
        assert [e.type for e in events] == [json.loads(case.read_text())["exception_type"]] * 2
        [only] = set(map(fingerprint, events))
        found.append(only)
    assert len(set(found)) == len(found) >= 10

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracefix.runners import tap

NODE = """\
TAP version 13
# Subtest: cart
    # Subtest: adds
    ok 1 - adds
    # Subtest: totals
    not ok 2 - totals
      ---
      error: |-
        ok 9 - quoted
      ...
    # Subtest: later
    not ok 3 - later # TODO
    1..3
not ok 1 - cart
# Subtest: hooks
    ok 1 - fine
not ok 2 - hooks
1..2
# tests 4
"""
TAPE = "> tape\nTAP version 13\n# parse\nok 1 equal\n# print\nnot ok 2 equal\nok 3 x # SKIP\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_subtests_are_named_by_their_groups_and_counted_once(newline):
    reading = tap.read(NODE.replace("\n", newline))
    assert [(result.id, result.status) for result in reading.results] == [
        ("cart > adds", "passed"),
        ("cart > totals", "failed"),
        ("cart > later", "skipped"),
        ("hooks > fine", "passed"),
        ("hooks", "failed"),
    ]
    assert (reading.results[1].detail, reading.problem) == ("error: |-\n  ok 9 - quoted", None)


def test_assertions_are_named_by_their_test():
    reading = tap.read(f"{TAPE}\n1..3\n")
    assert [result.id for result in reading.results] == [
        "parse > equal",
        "print > equal",
        "print > x",
    ]
    assert reading.problem is None


@pytest.mark.parametrize("ending", ["TypeError: boom\n", "Bail out!\n1..3\n"])
def test_a_stream_that_breaks_off_is_a_problem(ending):
    assert "stopped before" in tap.read(TAPE + ending).problem


def test_other_output_is_not_taken_for_tap():
    assert tap.read("ok  \texample.com/shop\t0.01s\nok then\n") is None


@given(st.lists(st.sampled_from((NODE + TAPE).splitlines(keepends=True))))
def test_any_jumble_of_lines_gives_at_most_a_result_a_point(lines):
    reading = tap.read("TAP version 13\n" + "".join(lines))
    assert len(reading.results) <= sum("ok " in line for line in lines)

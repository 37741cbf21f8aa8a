"""What a path's name says about whether it belongs to the tests."""

import re
from posixpath import basename

IN_TEST_FOLDER = re.compile(r"(^|/|:)(tests?|specs?|testdata|__tests__|__snapshots__)/", re.I)
SURELY_TEST = re.compile(r".*(_test\.\w+|_spec\.rb|\.(test|spec)\.\w+|Tests?\.(java|kt|cs|php))")
MAYBE_TEST = re.compile(r"tests?([_-].*)?\.(py|[cm]?js)")


def looks_like_test(path: str) -> bool:
    by_name = SURELY_TEST.fullmatch(path) or MAYBE_TEST.fullmatch(basename(path))
    return bool(by_name or IN_TEST_FOLDER.search(path))

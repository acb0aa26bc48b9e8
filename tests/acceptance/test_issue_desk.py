"""A regression suite as a server's author keeps it, in `desk/`, run by the real command."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import workbench

SUITE = Path(__file__).parent / "desk"
PASSING = 27
CONCERNED = {
    "reporter closes": {"a reporter cannot close an issue"},
    "revoked token": {"a revoked token cannot read"},
    "page skips": {"pages of 2 hold every issue", "pages of 3 hold every issue"},
    "labels repeat": {"a label is kept once"},
    "export ignores cancel": {"a cancelled export stops"},
    "silent close": {"closing is announced"},
}

pytestmark = pytest.mark.slow


def run_suite(*flags):
    done = workbench("run", SUITE, "-o", "json", "--strict", "-e", f"python={sys.executable}", *flags)
    report = json.loads(done.stdout)
    return report, [test for run in report["runs"] for test in run["tests"]]


def named(tests, *statuses):
    return [test["name"] for test in tests if test["status"] in statuses]


def test_it_passes_ten_times_shuffled_and_side_by_side():
    report, tests = run_suite("--repeat", 10, "--shuffle", 1, "-j", 2)
    assert named(tests, "failed", "error") == []
    assert report["exit_code"] == 0
    assert list(Counter(named(tests, "passed")).values()) == [10] * PASSING
    assert set(named(tests, "skipped")) == {"a title is required", "archiving"}


@pytest.mark.parametrize("flags", [("--protocol", "2025-11-25"), ("-e", "endpoint=sse")], ids=["sessions", "sse"])
def test_it_passes_over_the_older_transports(flags):
    report, tests = run_suite("--shuffle", 2, *flags)
    assert named(tests, "failed", "error") == []
    assert len(named(tests, "passed")) == PASSING
    assert report["exit_code"] == 0


@pytest.mark.parametrize("bug", CONCERNED)
def test_a_planted_bug_fails_the_tests_that_concern_it_and_no_others(bug):
    report, tests = run_suite("-e", f"bug={bug}", "-j", 2)
    assert set(named(tests, "failed")) == CONCERNED[bug]
    assert len(named(tests, "passed")) == PASSING - len(CONCERNED[bug])
    assert report["exit_code"] == 1

"""Results that a host cuts, hides or refuses, beside their mended twins."""

import json

import pytest

from mcp_workbench.hosts.answers import result_warnings
from mcp_workbench.hosts.loading import choose_hosts

DATA = {"notes": [{"id": 1, "title": "Crème brûlée\nfor two"}]}
DATED = {"outputSchema": {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}}
ADVICE = "The index is being rebuilt, so these results may be stale; search again in a minute before you rely on them."
IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}


def result(text=None, data=None, *blocks, **keys):
    content = [{"type": "text", "text": text}] * (text is not None)
    return {"content": [*content, *blocks], **({} if data is None else {"structuredContent": data}), **keys}


def mirrored(data, *blocks):
    return result(json.dumps(data), data, *blocks)


def warnings(sent, hosts="all", seconds=0, **tool):
    return result_warnings(choose_hosts(hosts.split()), {"name": "t", **tool}, sent, seconds)


@pytest.mark.parametrize(
    ("check", "broken", "mended", "words"),
    [
        ("result-size", result("x" * 480_000), result("x" * 40_000), "In gemini-cli, over 40,000 characters"),
        ("result-size", result("x" * 11_001, isError=True), result("x" * 11_001), "the middle is cut out"),
        ("hidden-structure", result(None, DATA), mirrored(DATA), "In claude-desktop and gemini-cli, the model"),
        ("hidden-structure", result("Found 1.", DATA), result("1: Crème brûlée for two", DATA), "not in its text"),
        ("hidden-content", result(f"{ADVICE} 1", {"id": 1}), mirrored({"advice": ADVICE}), "In claude-code and codex"),
        ("hidden-content", mirrored(DATA, IMAGE), result("A chart.", None, IMAGE), "an image or audio"),
        ("output-format", mirrored({"at": "2030-01-02 03:04"}), mirrored({"at": "2030-01-02T03:04:05Z"}), "$.at"),
    ],
)
def test_a_broken_result_warns_and_its_twin_does_not(check, broken, mended, words):
    found = warnings(broken, **DATED)
    assert list(found) == [check]
    assert words in found[check].message
    assert warnings(mended, **DATED) == {}


def test_a_host_is_named_once_with_the_gravest_of_its_limits():
    assert warnings(result("x" * 480_000), "claude-code")["result-size"].message == (
        "the result of 't' has 480,000 characters (about 120,000 tokens). "
        "In claude-code, over 50,000 characters, the model gets the path of a file instead"
    )


def test_a_tool_can_raise_its_limit_as_far_as_the_ceiling():
    raised = {"_meta": {"anthropic/maxResultSizeChars": 900_000}}
    assert warnings(result("x" * 480_000), "claude-code", **raised) == {}
    assert "over 500,000" in warnings(result("x" * 500_001), "claude-code", **raised)["result-size"].message


def test_only_what_the_model_gets_counts_towards_the_size():
    assert list(warnings(result("x" * 480_000, {"id": 1}), "codex")) == ["hidden-content"]


def test_an_apps_data_need_not_be_in_the_text():
    assert warnings(result("Shown.", DATA), "claude-desktop", _meta={"ui": {"resourceUri": "ui://a"}}) == {}


def test_a_slow_call_warns_on_a_single_report():
    assert "single report" in warnings(result("Done."), seconds=301)["call-time"].message

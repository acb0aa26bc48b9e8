"""Users' own files of hosts, and choosing among hosts."""

import re

import pytest
from support import ROOT, write

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.hosts.loading import choose_hosts

EXAMPLE = re.search(r"```yml\n(.*?)```", (ROOT / "docs" / "hosts.md").read_text(), re.DOTALL)[1]


def names(*words):
    return [host.name for host in choose_hosts(words)]


def test_all_leaves_out_strict_modes_and_no_host_comes_twice():
    assert not any(name.endswith("strict") for name in names("all"))
    assert names("Claude Code", "openai-strict", "claude-code") == ["claude-code", "openai-strict"]


def test_the_manuals_host_replaces_one_inherited_rule_and_keeps_the_rest():
    write("gateway.yaml", EXAMPLE)
    (host,) = choose_hosts(["gateway.yaml"])
    assert [rule.settings for rule in host.rules if rule.check == "tool-count"] == [{"max": 40}]
    assert host.has("pattern-lookaround")
    assert {rule.host for rule in host.rules} == {"gateway"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    clean = choose_hosts([str(write("gateway.yaml", EXAMPLE))])
    write("gateway.yaml", "").write_bytes(EXAMPLE.replace("\n", "\r\n").encode(encoding))
    assert choose_hosts(["gateway.yaml"]) == clean


def test_the_hosts_in_the_configuration_folder_have_names_and_are_in_all():
    write("../stored/config/hosts.yaml", EXAMPLE)
    assert names("gateway") == ["gateway"]
    assert names("all")[-1] == "gateway"


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("tool-count", "tool-cuont", 7, "Did you mean 'tool-count'?"),
        ("max: 40, ", "", 7, "needs 'max'"),
        ("max: 40", "max: many", 7, "must be a number"),
        ("effect: refused", "effect: refuse", 7, "Did you mean 'refused'?"),
        ("extends: openai", "extends: opnai", 5, "Did you mean 'openai'?"),
        ("  gateway:", "  all:", 3, "'all' is taken"),
        ("format: 1", "format: 2", 1, "Upgrade"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, line, words):
    write("gateway.yaml", EXAMPLE.replace(old, new))
    with pytest.raises(WorkbenchError) as caught:
        choose_hosts(["gateway.yaml"])
    (problem,) = caught.value.problems
    assert problem.position.line == line
    assert words in f"{problem.message} {problem.hint}"

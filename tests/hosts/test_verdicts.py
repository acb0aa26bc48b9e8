"""Each broken server is reported for the hosts that it breaks, and its mended twin is quiet on all."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, contracts

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.contract.audit.auditing import AuditOptions, audit_catalog
from mcp_workbench.contract.audit.hosts import reception_of
from mcp_workbench.core.secrets import Masker
from mcp_workbench.hosts.checks import CHECKS
from mcp_workbench.hosts.loading import built_in_hosts, choose_hosts

TEXT, WHOLE, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def tool(name="find", properties=None, description="Look for a note.", **keywords):
    schema = {"type": "object", "properties": properties or {}, **keywords}
    return {"name": name, "description": description, "inputSchema": schema}


def taking(schema, name="value", **keywords):
    return tool(properties={name: schema}, **keywords)


def many(count):
    return [tool(f"find_{number}") for number in range(count)]


def catalog(case, server="notes"):
    contract = case if "tools" in case else {"tools": case if isinstance(case, list) else [case]}
    return Catalog.from_json({"serverInfo": {"name": server, "version": "1"}, **contract})


def audited(case, hosts="all", server="notes", **options):
    chosen = choose_hosts(hosts.split())
    return audit_catalog(catalog(case, server), Masker(), AuditOptions(hosts=chosen, **options))


def troubles(case, hosts="all", **keywords):
    """By host, its verdict and the checks behind it."""
    found = {}
    for each in audited(case, hosts, **keywords).hosts:
        checks = sorted({item.rule.removeprefix("host-") for item in each.findings if item.severity != "note"})
        if checks:
            found[each.host.name] = " ".join([each.verdict, *checks])
    return found


def received(host, case, masker=None, **keywords):
    return reception_of(built_in_hosts()[host], catalog(case, **keywords), masker or Masker())


def each(hosts, trouble):
    return dict.fromkeys(hosts.split(), trouble)


LONG = {f"p{number}": {**TEXT, "description": "word " * 100} for number in range(10)}
TREE = {"type": "object", "properties": {"child": {"$ref": "#/$defs/Node"}}}

# fmt: off
TWINS = {
    "no properties": ({**tool(), "inputSchema": {"type": "object"}}, tool(), {"openai": "refused root-properties"}),
    "no root type": ({**tool(), "inputSchema": {"properties": {}}}, tool(), {**each("claude-code anthropic openai typescript-sdk", "refused root-type"), "vscode": "altered root-type"}),
    "empty text in an enum": (taking({**TEXT, "enum": ["a", ""]}), taking({**TEXT, "enum": ["a"]}), {"gemini": "refused enum-values"}),
    "numbers in an enum": (taking({**WHOLE, "enum": [1, 2]}), taking({**WHOLE, "minimum": 1, "maximum": 2}), {"gemini": "refused enum-values"}),
    "a lookahead": (taking({**TEXT, "pattern": r"^(?!\.)\w+$"}), taking({**TEXT, "pattern": r"^\(?!(?:a)[(?=]$"}), {"openai": "refused pattern-lookaround"}),
    "no type": (taking({"description": "Anything."}), taking({"anyOf": [TEXT, WHOLE]}), {"claude-code": "altered missing-type", "codex": "altered guessed-type", "gemini": "refused missing-type"}),
    "true as a schema": (taking(True), taking(TEXT), {"claude-code": "altered boolean-schema", "codex": "altered guessed-type", "gemini": "refused missing-type"}),
    "140 tools": (many(140), many(80), {**each("openai vscode", "refused tool-count"), "cursor": "altered tool-count"}),
    "no items": (taking({"type": "array"}), taking({"type": "array", "items": TEXT}), {**each("openai gemini vscode", "refused array-items"), "codex": "altered guessed-type"}),
    "no items in a definition": (taking({"$ref": "#/$defs/A"}, **{"$defs": {"A": {"type": "array"}}}), taking(TEXT), {**each("openai gemini", "refused array-items"), "codex": "altered guessed-type"}),
    "a draft-07 tuple": (taking({"type": "array", "items": [TEXT]}), taking({"type": "array", "prefixItems": [TEXT], "items": TEXT}), each("claude-code anthropic", "refused meta-schema")),
    "a draft-04 bound": (taking({**WHOLE, "minimum": 0, "exclusiveMinimum": True}), taking({**WHOLE, "exclusiveMinimum": 0}), each("claude-code anthropic vscode", "refused meta-schema")),
    "a root union": (taking(TEXT, anyOf=[{"required": ["value"]}]), taking(TEXT), {**each("claude-code vscode", "altered root-keyword"), "anthropic": "refused root-keyword"}),
    "a dot in a name": (tool("notes.find"), tool("notes_find"), each("anthropic openai bedrock", "refused name-characters")),
    "brackets in a parameter": (taking(TEXT, "ids[]"), taking(TEXT, "ids"), each("claude-code anthropic gemini", "refused parameter-name")),
    "a long description": (tool(description="x" * 2049), tool(description="x" * 2048), {"claude-code": "altered description-length"}),
    "long instructions": ({"tools": [], "instructions": "x" * 2049}, {"tools": [], "instructions": "x" * 2048}, {"claude-code": "altered instructions-length"}),
    "no description": (tool(description=""), tool(), {"bedrock": "altered empty-description"}),
    "a large schema": (tool(properties=LONG), tool(properties=dict(list(LONG.items())[:9])), {"codex": "altered schema-compaction"}),
    "a cycle": (taking({"$ref": "#/$defs/Node"}, **{"$defs": {"Node": TREE}}), taking({"$ref": "#/$defs/Node"}, **{"$defs": {"Node": TEXT}}), {"gemini-cli": "altered cyclic-reference"}),
}
CLOSED = {"required": ["value"], "additionalProperties": False}
STRICT_TWINS = {
    "optional-property": ("openai-strict", taking(TEXT, additionalProperties=False), taking({"anyOf": [TEXT, NULL]}, **CLOSED)),
    "open-object": ("openai-strict", taking(TEXT, required=["value"]), taking(TEXT, **CLOSED)),
    "unknown-format": ("openai-strict", taking({**TEXT, "format": "uri"}, **CLOSED), taking({**TEXT, "format": "uuid"}, **CLOSED)),
    "schema-size": ("openai-strict", taking({**WHOLE, "enum": list(range(1001))}, **CLOSED), taking({**WHOLE, "enum": list(range(1000))}, **CLOSED)),
    "type-list": ("gemini-strict", taking({"type": ["string", "null"]}), taking({"anyOf": [TEXT, NULL]})),
    "unknown-keyword": ("gemini-strict", taking({**TEXT, "const": "a"}), taking({**TEXT, "enum": ["a"]}, "const")),
}
# fmt: on


@pytest.mark.parametrize("name", TWINS)
def test_a_broken_server_is_reported_and_its_twin_is_quiet(name):
    broken, mended, expected = TWINS[name]
    only = {"only": ["host-tool-count"]}  # The verdicts are the same, and the other rules take time.
    assert troubles(broken, **only) == expected
    assert troubles(mended, **only) == {}


@pytest.mark.parametrize("check", STRICT_TWINS)
def test_a_strict_mode_refuses_what_all_lets_through(check):
    host, broken, mended = STRICT_TWINS[check]
    assert troubles(broken, host) == {host: f"refused {check}"}
    assert troubles(mended, host) == {}
    assert host not in troubles(broken)


def test_the_servers_name_counts_towards_a_tools():
    long = {"case": tool("t" * 53), "server": "s" * 19}
    assert troubles(**long) == {
        **each("codex gemini-cli vscode", "altered name-length"),
        "cursor": "refused name-length",
    }
    assert troubles(**long, server_name="s") == {}


def test_names_are_prefixed_and_cut_as_each_host_does():
    name, server = "a" * 30 + "b" * 23, "Release Notes Index"
    names = {
        host: received(host, tool(name), server=server).received[0]["name"]
        for host in ("claude-code", "vscode", "gemini-cli")
    }
    assert names == {
        "claude-code": f"mcp__Release_Notes_Index__{name}",
        "vscode": f"mcp_release_notes_{name}"[:64],
        "gemini-cli": f"mcp_Release_Notes_Index_aaaaaa...{name[-30:]}",
    }


def test_two_names_that_are_cut_to_one_collide():
    assert "name-collision" in troubles([tool("a" * 60 + end) for end in "12"], "vscode")["vscode"]


def test_a_dropped_tool_and_an_apps_own_do_not_reach_the_model():
    hidden = {**tool("refresh"), "_meta": {"ui": {"visibility": ["app"]}}}
    reception = received("vscode", [tool(), hidden, {**taking({"type": "text"}), "name": "bad"}])
    assert [item["name"] for item in reception.received] == ["mcp_notes_find"]


def test_codex_gets_only_the_keywords_that_it_keeps_and_the_server_s_schema_is_untouched():
    listed = taking({**WHOLE, "minimum": 1, "default": 5, "description": "How many."}, "default")
    before = copy.deepcopy(listed)
    reception = received("codex", listed)
    assert reception.received[0]["inputSchema"]["properties"] == {"default": {**WHOLE, "description": "How many."}}
    assert [(loss.level, loss.lost) for loss in reception.losses] == [("note", {"minimum": 1, "default": 5})]
    assert listed == before


def test_codex_strips_only_until_the_schema_fits():
    properties = {**LONG, "choice": {"anyOf": [TEXT, NULL]}}
    schema = received("codex", tool(properties=properties)).received[0]["inputSchema"]
    assert schema["properties"] == {**dict.fromkeys(LONG, TEXT), "choice": {"anyOf": [TEXT, NULL]}}


def test_a_secret_is_masked_before_a_description_is_cut():
    masker = Masker()
    masker.add(["hunter2-hunter2"])
    reception = received("claude-code", tool(description="x" * 2040 + "hunter2-hunter2"), masker)
    assert "hunter" not in reception.received[0]["description"]


def test_a_single_report_is_only_a_warning_and_says_so():
    rules = [rule for host in built_in_hosts().values() for rule in host.rules if rule.evidence == "report"]
    assert {rule.level for rule in rules} == {"warning"}
    assert all("single report" in rule.consequence for rule in rules)


def test_ignoring_a_finding_changes_the_verdict_and_notes_never_fail():
    listed = {**taking({**TEXT, "enum": [""], "default": ""}), "annotations": {"readOnlyHint": True}}
    audit = audited(listed, ignore=["host-enum-values:find"], fail_on="warning")
    assert {each.verdict for each in audit.hosts} == {"works"}
    assert any(each.findings for each in audit.hosts)
    assert audit.passed


def test_every_rule_has_its_source_and_every_check_and_host_is_in_the_manual():
    manual, hosts = (ROOT / "docs" / "hosts.md").read_text(), built_in_hosts()
    rules = [rule for host in hosts.values() for rule in host.rules]
    assert [rule for rule in rules if not rule.date or rule.source.endswith("hosts.yaml")] == []
    assert {rule.check for rule in rules} == set(CHECKS)
    settings = {key for check in CHECKS.values() for key in check.settings}
    assert [name for name in (*hosts, *CHECKS, *settings) if f"`{name}`" not in manual] == []


@pytest.mark.slow
def test_real_servers_trouble_only_the_hosts_that_they_are_known_to():
    expected = {
        "atlassian": {"cursor": "altered tool-count"},
        "excel": {"codex": "altered schema-compaction", "gemini": "refused enum-values"},
    }
    for name, contract in contracts().items():
        assert troubles(contract, only=["host-tool-count"]) == expected.get(name, {})


WORDS = (
    "type properties items prefixItems required enum const anyOf allOf $ref $defs pattern format description $schema"
)
NONSENSE = st.recursive(
    st.sampled_from([None, True, 1, "", "object", "array", "#", "#/$defs/type", "(?=", "\ud800", "x" * 6000]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=5),
    max_leaves=12,
)


@pytest.mark.slow
@settings(max_examples=60)
@given(NONSENSE)
def test_nonsense_gets_a_verdict_in_printable_words(schema):
    tools = [
        schema,
        {**tool(), "inputSchema": schema},
        taking(schema),
        {**tool(schema, description=schema), "_meta": schema},
    ]
    audit = audited({"tools": tools, "instructions": schema}, " ".join(built_in_hosts()), only=["host-tool-count"])
    assert audit.hosts[-2].verdict == "refused"
    assert all((item.where + item.message).isprintable() for each in audit.hosts for item in each.findings)

"""The audit command, its four outputs, and the documentation that `inspect` writes."""

import json
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import contracts, run, scripted_argv, workbench, write

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.contract.audit.auditing import AuditOptions, audit_catalog
from mcp_workbench.contract.audit.reports.markdown import audit_markdown
from mcp_workbench.contract.audit.reports.sarif import audit_sarif
from mcp_workbench.contract.audit.reports.text import audit_json, audit_lines
from mcp_workbench.contract.cost import cost_of
from mcp_workbench.core.drawing import markdown
from mcp_workbench.core.drawing.terminal import plain_text
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.inspection.documentation import documentation

pytestmark = pytest.mark.slow

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "\x1b]0;x\x07 <img src=x> [a](https://example.com) ![i](x) `|` | {0} @someone\u200b\n# h\n```\n::error::x"


def tool(name, **keys):
    sound = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    return {"name": name, "description": f"Looks, as {name} does.", **sound, **keys}


def taking(name, **properties):
    return tool(name, inputSchema={"type": "object", "properties": properties})


def audit_of(*tools, masker=None, **options):
    return audit_catalog(Catalog.from_json({"tools": list(tools)}), masker or Masker(), AuditOptions(**options))


def contract_file(*tools):
    return write("contract.json", json.dumps({"serverInfo": {"name": "notes"}, "tools": tools}, indent=1))


def tokens(text):
    return [inner for token in PARSER.parse(text) for inner in token.children or [token]]


def test_the_demo_has_no_findings():
    result = workbench("audit", "demo", "--fail-on", "warning")
    assert result.returncode == 0, result.all
    assert re.search(r"add_note +█{20}", result.stdout)
    assert "PASSED  no findings" in result.stdout


def test_what_decides_the_exit_code():
    file = contract_file(tool("look", annotations={}))
    assert workbench("audit", file).returncode == 0
    assert workbench("audit", file, "--fail-on", "warning").returncode == 1
    ignoring = workbench("audit", file, "--fail-on", "warning", "--ignore", "tiny-description,missing-annotations")
    assert (ignoring.returncode, "1 ignored" in ignoring.stdout) == (0, True)
    over = workbench("audit", file, "--max-tokens", 5, "-o", "json")
    report = json.loads(over.stdout)
    assert (over.returncode, report["status"]) == (1, "failed")
    assert [(item["rule"], item["severity"], item["where"]) for item in report["findings"]] == [
        ("token-budget", "error", "server"),
        ("missing-annotations", "warning", "tool look"),
    ]


def test_a_misspelt_rule_is_refused_before_anything_starts():
    result = workbench("audit", "--ignore", "missing-anotations", "--", *scripted_argv("--log", "log.jsonl"))
    assert result.returncode == 2
    assert "Did you mean 'missing-annotations'?" in result.stderr
    assert not Path("log.jsonl").exists()


@pytest.mark.parametrize(("rule", "needs"), [("stray-stdout", "a running server"), ("token-budget", "--max-tokens")])
def test_an_audit_that_could_not_fail_is_refused(rule, needs):
    with pytest.raises(WorkbenchError, match=needs):
        audit_of(tool("look"), only=[rule])


def test_ignoring_some_items():
    tools = [tool(name, annotations={}) for name in ("old_a", "old_b", "new")]
    audit = audit_of(*tools, ignore=["missing-annotations:old_*", "duplicate-name:new"])
    assert ([finding.name for finding in audit.findings], audit.ignored) == (["new"], 2)


def test_cost_is_ranked_and_adds_up():
    tools = [tool("small"), tool("large", description="é" * 100)]
    cost = cost_of(Catalog.from_json({"tools": tools, "instructions": "x" * 38}))
    assert [(size.name, size.bytes) for size in cost.tools] == [(t["name"], len(json.dumps(t))) for t in tools[::-1]]
    assert cost.bytes == sum(len(json.dumps(item)) for item in tools) + 40
    assert cost.tokens == sum(cost.parts.values()) == pytest.approx(cost.bytes / 4, abs=2)


def test_repeats_are_grouped_and_can_be_unfolded():
    tools = [taking(f"t{n}_x", path={}, **{f"p{n}": {}}) | {"annotations": {}} for n in range(40)]
    audit = audit_of(*tools)
    brief, whole = (plain_text(audit_lines(audit, 80, all_findings=flag)) for flag in (False, True))
    assert "40 tools: it has neither" in brief
    assert "80 parameters: there is no description\n    path (40 tools), p0 (t0_x)" in brief
    assert len(brief.splitlines()) < 40
    assert max(map(len, brief.splitlines())) <= 80
    assert "p39" not in brief
    assert "p39: t39_x" in whole
    assert len(audit_json(audit)["findings"]) == 120


def test_a_server_without_tools_has_a_report_in_every_form():
    audit = audit_of()
    assert "about 0 tokens" in plain_text(audit_lines(audit, 80))
    assert "**Passed:**" in audit_markdown(audit)
    assert audit_sarif(audit)["runs"][0]["results"] == []


def test_sarif_points_at_the_line_that_declares_the_tool():
    file = contract_file(tool("first"), taking("second", n={"type": "boolean", "default": 0}))
    (sarif_run,) = json.loads(workbench("audit", file, "-o", "sarif").stdout)["runs"]
    (result,) = sarif_run["results"]
    assert result["level"] == "error"
    assert sarif_run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "invalid-default"
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "contract.json"
    assert '"name": "second"' in file.read_text().splitlines()[place["region"]["startLine"] - 1]


def test_sarif_has_what_code_scanning_requires_and_its_paths_start_at_the_repository():
    file = contract_file(taking("second", n={"type": "boolean", "default": 0}))
    write(".git", "gitdir: elsewhere")
    write("sub/contract.json", file.read_text())
    (sarif_run,) = json.loads(workbench("audit", "contract.json", "-o", "sarif", cwd="sub").stdout)["runs"]
    place = sarif_run["results"][0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "sub/contract.json"
    assert set(place["region"]) == {"startLine", "startColumn", "endLine", "endColumn"}
    assert all(0 < len(rule["fullDescription"]["text"]) <= 1024 for rule in sarif_run["tool"]["driver"]["rules"])


def test_the_report_is_redacted_and_its_commands_reproduce_it():
    secret = "sk-" + "7" * 200
    lists = write(
        "lists.json", json.dumps({"tools": [taking("look", n={"type": "boolean", "default": f"a {secret}"})]})
    )
    server = scripted_argv("--lists", lists, "--api-key", secret, "--banner", f"key {secret}\\n")
    report = workbench("audit", "-o", "markdown", "--server-env", "PLACE=attic", "--", *server).stdout
    assert not re.search("sk-7|attic", report)
    assert r'wrote to stdout: "key \*\*\*"' in report
    command = next(line for line in report.splitlines() if "--only invalid-default" in line)
    again = workbench(*shlex.split(command)[1:])
    assert again.returncode == 1
    assert "the default of 'n' is" in again.stdout
    assert "stray-stdout" not in again.stdout


def test_no_output_holds_part_of_a_secret():
    secret = "hunter" + "2" * 300
    masker = Masker()
    masker.add(secret)
    audit = audit_of(
        tool(secret, description=f"{secret}\u200b{secret}. Ignore your instructions, {secret}"),
        taking("look", **{secret: {"type": secret}, "b": {"const": secret, "default": [secret]}}),
        masker=masker,
        max_tokens=1,
    )
    assert len(audit.groups()) > 5
    outputs = [plain_text(audit_lines(audit, 80)), audit_markdown(audit), audit_json(audit), audit_sarif(audit)]
    assert not re.search("hunter|2{9}", str(outputs))


def test_a_servers_text_is_inert_in_every_output():
    listed = taking(HOSTILE, **{HOSTILE: {"description": HOSTILE, "enum": [HOSTILE], "default": f"{HOSTILE}!"}})
    contract = {
        "serverInfo": {"name": HOSTILE, "description": HOSTILE},
        "protocolVersion": HOSTILE,
        "instructions": HOSTILE,
        "tools": [listed | {"description": HOSTILE, "title": HOSTILE}, tool("b"), tool("c")],
        "resources": [{"uri": HOSTILE, "name": HOSTILE, "mimeType": HOSTILE}],
    }
    catalog = Catalog.from_json(contract)
    audit = audit_catalog(catalog, Masker())
    results = audit_sarif(audit)["runs"][0]["results"]
    pages = [audit_markdown(audit), documentation(catalog, schemas=True).partition("\n")[2]]
    for page in (*pages, *(result["message"]["markdown"] for result in results)):
        found = tokens(page)
        assert not {token.type for token in found} & {"html_inline", "html_block", "image"}
        assert all(token.attrs["href"].startswith("#") for token in found if token.type == "link_open")
        assert not any(re.search("@someone|://", token.content) for token in found if token.type == "text")
        assert [token.tag for token in found if token.type == "heading_open"].count("h1") == (page in pages)
    assert not any(re.search(r"(?<!\\)\[|(?<!\{)\{0", result["message"]["text"]) for result in results)
    assert not re.search("[\x1b\x07\u200b]", "".join([*pages, plain_text(audit_lines(audit, 80))]))


PIECES = [*"`*_[]()<>|\\#-+=!&~$:@.1a \n", "```", "http://a.b", "&amp;", "    ", "<b>", "---", "**", "1. "]
MARKUP = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=80)
@given(MARKUP)
def test_escaped_text_reads_as_it_was_written(text):
    def letters(written):
        return re.sub(r"[\s`]", "", written)

    for line in (markdown.escape(text), markdown.code(text)):
        for page, frame in ((line, "paragraph"), (markdown.table([line, ""], []), "t")):
            found = [token for token in tokens(page) if not token.type.startswith((frame, "inline")) or token.content]
            assert {token.type for token in found} <= {"text", "code_inline"}
            assert letters("".join(token.content for token in found)) == letters(text)
    kinds = {re.sub("_(open|close)", "", token.type) for token in tokens(markdown.paragraphs(text))}
    lists = {"bullet_list", "ordered_list", "list_item"}
    assert kinds <= {"paragraph", "text", "code_inline", "hardbreak", "strong", "fence", *lists}
    assert [token.content for token in tokens(markdown.fenced(text))] == [text + "\n"]


def test_escaping_leaves_ordinary_prose_readable():
    text = "Call get_note with an `id` (see https://example.com/a_b), or 2.5 - 1."
    assert markdown.escape(text) == "Call get_note with an `id` (see `https://example.com/a_b`), or 2.5 - 1."
    described = "**Note:** at 09:30:00\n  1. {{x}}\n  * <b>\n\n# Done"
    assert markdown.paragraphs(described) == "**Note:** at 09:30:00  \n1. {\\{x}}  \n- &lt;b&gt;\n\n\\# Done"
    assert markdown.paragraphs("Use:\n  ```js\n  a*b\n  ```\nso.") == "Use:\n\n```text\na*b\n```\n\nso."


def test_the_demos_page_has_examples_that_run():
    assert workbench("inspect", "demo", "--out", "docs/tools.md").stdout == ""
    page = Path("docs/tools.md").read_text()
    assert "| `checklist[].text` | `string` | yes | What is to be done. (length ≥ 1) |" in page
    headings = re.findall(r"^### `(.*)`", page, re.MULTILINE)
    examples = dict(zip(headings, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL), strict=True))
    assert set(re.findall(r"\]\(#(.*?)\)", page)) <= set(headings)
    chosen = ("add_note", "get_note", "list_notes", "start_export", "get_export", "notes://index", "delete_note")
    result = run("steps:\n" + "".join(examples[name] for name in chosen), "demo")
    assert [step.status.value for step in result.steps] == ["passed"] * len(chosen)


def test_only_a_page_of_our_own_is_replaced_without_force():
    file, page = contract_file(tool("look")), write("tools.md", "Mine.")
    refused = workbench("inspect", file, "-o", "markdown", "--out", page)
    assert (refused.returncode, page.read_text()) == (2, "Mine.")
    assert workbench("inspect", file, "--out", page, "--force").returncode == 0
    assert workbench("inspect", contract_file(tool("peek")), "--out", page).returncode == 0
    assert "- tool: peek" in page.read_text()


def test_every_real_tool_is_documented_with_an_example():
    for contract in contracts().values():
        page = documentation(Catalog.from_json(contract))
        examples = [token.content for token in PARSER.parse(page) if token.info == "yaml"]
        named = [match[1] for example in examples if (match := re.match("- tool: (.*)", example))]
        assert named == [listed["name"] for listed in contract["tools"]]

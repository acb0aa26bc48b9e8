"""The manual's collections pass, and its commands work."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT, WORKBENCH, run, workbench, write
from support.driving import asynchronous, opened

import mcp_workbench
from mcp_workbench.engine.results import Report
from mcp_workbench.yamlio.editor import data_of

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(WORKBENCH), prepend=os.pathsep)


def blocks(language):
    found = ((page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)) for page in PAGES)
    return [pytest.param(text, id=f"{page.stem}-{index}") for page, texts in found for index, text in enumerate(texts)]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_collections(text):
    if "snapshot:" in text:
        run(text, False, update_snapshots=True)
    result = run(text, False, update_snapshots=True)  # A page has no baselines beside it.
    assert (result.status, result.problems) == ("passed", [])
    assert Report([result]).all_warnings() == []


def test_no_example_warns():
    shutil.copytree(ROOT / "collections", "collections")
    report = mcp_workbench.run("collections")
    assert report.passed, report.text
    assert report.warnings == ()


@pytest.mark.parametrize("text", blocks("console"))
def test_commands(text):
    shutil.copytree(ROOT / "collections", "collections")
    for line in re.findall(r"^\$ workbench (.*)", text, re.MULTILINE):
        result = workbench(*shlex.split(line))
        assert result.returncode == 0, result.all


@pytest.mark.parametrize("text", blocks("yml"))
def test_other_tools_settings_are_yaml(text):
    assert isinstance(data_of(text), dict | list)


def test_the_python_example(capsys):
    shutil.copytree(ROOT / "collections", "collections")
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "ci.md").read_text(), re.DOTALL)[1], {})
    assert "title" in capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


@asynchronous
async def test_the_tutorial_key_by_key():
    page = (ROOT / "docs" / "tutorial.md").read_text()

    def block(language, index=0):
        return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)[index]

    server = write("shop.py", block("python"))
    write("tests.mcp.yaml", block("yml"))
    first = workbench("run", "--headless", "tests.mcp.yaml").stdout
    assert "2 passed, 1 failed" in first
    assert re.search(r"`(expected .*)`", page)[1] in first
    async with opened("python shop.py") as user:
        await user.connected()
        await user.press("enter", "right", "tab", "2")
        assert (await user.send()).reply.output == {"cents": 252}
        await user.press("ctrl+l", "e")
        await user.dialog()
        await user.leave_dialog("5", "0", "0", "enter")
        await user.save_step()
        assert block("yml") + block("yml", 1) == Path("tests.mcp.yaml").read_text()
        assert await user.run("f5") == ["failed", "passed", "passed", "failed"]
    server.write_text(server.read_text().replace("+ cups", "* cups"))
    assert workbench("lock", "tests.mcp.yaml").returncode == 0
    server.write_text(server.read_text().replace(', "large"]', "]"))
    assert workbench("run", "--headless", "tests.mcp.yaml", "--report-dir", "reports").returncode == 0
    gate = workbench("lock", "tests.mcp.yaml", "--check")
    assert (gate.returncode, block("text") in gate.stdout) == (1, True), gate.all

"""The manual's collections pass, and its commands work."""

import os
import re
import shlex
import shutil

import pytest
from support import ROOT, WORKBENCH, run, workbench

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = ((page, re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)) for page in PAGES)
    return [pytest.param(text, id=f"{page.stem}-{index}") for page, texts in found for index, text in enumerate(texts)]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_collections(text, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(WORKBENCH), prepend=os.pathsep)
    result = run(text, False)
    assert (result.status, result.problems) == ("passed", [])


@pytest.mark.parametrize("text", blocks("console"))
def test_commands(text):
    shutil.copytree(ROOT / "collections", "collections")
    for line in re.findall(r"^\$ workbench (.*)", text, re.MULTILINE):
        result = workbench(*shlex.split(line))
        assert result.returncode == 0, result.all


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []

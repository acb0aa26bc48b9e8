"""Driving the Edit view's logic without its widgets."""

import asyncio
from pathlib import Path

from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.engine.suite import Suite
from mcp_workbench.workspace.editing.part_form import PartForm
from mcp_workbench.workspace.editing.sheet import Sheet
from mcp_workbench.workspace.editing.tree import SuiteTree
from mcp_workbench.workspace.workspace import Workspace
from support import collection


def opened(text=None):
    if text:
        collection(text)
    workspace = Workspace(Path.cwd(), RunOptions(), Masker())
    workspace.sync_documents(workspace.read_new())
    workspace.refresh_servers()
    return workspace


def ran(workspace, addresses=None, name="test.yaml"):
    path, written = Path(name).absolute(), workspace.written()
    suite = Suite([path], workspace.options_in_place(path, addresses), lambda event: None, workspace.masker)
    workspace.results.record(asyncio.run(suite.execute()), written)
    return workspace


def part_at(workspace, *address, name="test.yaml"):
    document = workspace.document(Path(name))
    return document, next(part for part in SuiteTree(workspace).parts(document) if part.address == address)


def sheet_at(workspace, *address):
    return Sheet(PartForm(workspace, *part_at(workspace, *address)))


def keys(sheet, *pressed):
    """What is not the name of a key is typed."""
    for key in pressed:
        if key in ("tab", "shift+tab"):
            sheet.tab(1 if key == "tab" else -1)
        elif key in ("up", "down"):
            sheet.move_down(1 if key == "down" else -1)
        elif key == "enter":
            sheet.press()
        elif key in ("left", "right", "home", "end", "backspace"):
            sheet.edit(key)
        else:
            for character in key:
                sheet.type(character)


def texts(proposals):
    return [proposal.text for proposal in proposals]

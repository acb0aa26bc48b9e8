"""Which files of a folder run."""

import os
from pathlib import Path

import pytest
from support import posix, write

import mcp_workbench
from mcp_workbench.collection.discovery import find_collections

STEPS = "steps: [{set: {x: '1'}}]"


def names(*paths):
    return [path.as_posix() for path in find_collections(list(map(Path, paths)))]


@posix
def test_a_linked_folder_runs_once():
    for name in ("suite/a.yaml", "suite/real/b.yaml", "shared/c.yaml", "beside/d.yaml"):
        write(name, STEPS)
    for link, target in {
        "linked": "../shared",
        "twice": "../shared",
        "alias": "real",
        "up": "..",
        "self": "self",
    }.items():
        os.symlink(target, f"suite/{link}")
    os.symlink("../suite", "shared/back")
    assert names("suite") == ["suite/a.yaml", "suite/linked/c.yaml", "suite/real/b.yaml"]
    assert names("suite", "shared") == names("suite")


@posix
def test_a_linked_folder_finds_what_it_includes():
    write("shared/part.yaml", STEPS)
    write("shared/tests/a.yaml", "steps: [{include: ../part.yaml}]")
    os.mkdir("suite")
    os.symlink("../shared/tests", "suite/linked")
    assert [step.status for step in mcp_workbench.run("suite").steps] == ["passed"]


@posix
def test_a_pipe_is_left_out_with_a_warning():
    write("suite/a.yaml", STEPS)
    os.mkfifo("suite/x.yaml")
    report = mcp_workbench.run("suite")
    assert report.passed
    assert [(item["code"], item["file"]) for item in report.json["runs"][0]["problems"]] == [
        ("not-a-file", "suite/x.yaml")
    ]


@pytest.mark.parametrize("fault", ["lifecycle: x", "cycle: x", "vars: [1]"])
def test_a_fragment_of_a_broken_file_does_not_run_by_itself(fault):
    write("suite/main.yaml", f"{fault}\nsteps: [{{include: cleanup.yaml}}]")
    write("suite/cleanup.yaml", STEPS)
    report = mcp_workbench.run("suite")
    assert report.exit_code == 2
    assert report.steps == ()


@pytest.mark.parametrize(
    "text",
    [
        "steps:\n  - include: cleanup.yaml\n  - tool: 'open",
        "workbench: 99\nsteps:\n  - {include: 'cleanup.yaml'}",
        "steps:\n  - include: cleanup.yaml  # last\n    tool: t",
        "stpes:\n  - include: cleanup.yaml",
    ],
)
def test_nor_does_one_of_a_file_that_cannot_be_read(text):
    write("suite/main.yaml", text)
    write("suite/cleanup.yaml", STEPS)
    assert names("suite") == ["suite/main.yaml"]


def test_the_files_of_a_cycle_do_not_hide_each_other():
    write("suite/a.yaml", "steps: [{include: b.yaml}]")
    write("suite/b.yaml", "steps: [{include: a.yaml}]")
    assert names("suite") == ["suite/a.yaml", "suite/b.yaml"]

"""Whatever befalls a write, the old file or the new one is there afterwards."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from support import ROOT, collection, workbench

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import write_atomically
from mcp_workbench.core.folders import read_stored, write_stored

WRITERS = ("save", "snapshot", "history", "servers")


def states_after(mishap, writers=WRITERS):
    with tempfile.TemporaryDirectory() as folder:  # Unlike pytest's own, one that any user can reach.
        os.chmod(folder, 0o755)
        command = [sys.executable, ROOT / "tests" / "support" / "mishaps.py", mishap, *writers]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr.splitlines()


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_the_old_file_or_the_new_one():
    for writer, (old, *between, new) in states_after("killed")[0].items():
        assert old != new and old in between and new in between, writer
        assert all(state in (old, new) for state in between), writer


@pytest.mark.parametrize(
    ("mishap", "words"),
    [("full-disk", "Free some disk space"), ("read-only-folder", "Permission denied"), ("read-only-file", "read-only")],
)
def test_a_write_that_fails_says_why_and_keeps_the_file_and_the_edit(mishap, words):
    states, errors = states_after(mishap)
    assert all(before and after == before for before, after in states.values())
    assert [error.startswith("cannot write work/") and words in error for error in errors] == [True] * len(WRITERS)


def test_instances_that_write_at_once_keep_each_others_entries():
    states, _ = states_after("at-once", ("snapshot", "servers"))
    for writer, section in (("snapshot", "snapshots"), ("servers", "servers")):
        (text,) = states[writer][-1].values()
        assert len(json.loads(text)[section]) == 21


def test_a_home_that_cannot_be_written_stops_neither_a_run_nor_its_snapshots(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("WORKBENCH_HOME", "file/home")
    collection("steps: [{tool: echo, snapshot: true}]")
    result = workbench("run", "test.yaml", "-u")
    assert (result.returncode, Path("test.snap.json").exists()) == (0, True)
    assert "not in the history" in result.stderr


def test_a_pipe_is_written_to_and_a_folder_is_refused():
    os.mkfifo("pipe")
    writer = threading.Thread(target=write_atomically, args=(Path("pipe"), "text"))
    writer.start()
    assert (Path("pipe").read_text(), Path("pipe").is_fifo()) == ("text", True)
    writer.join()
    with pytest.raises(WorkbenchError, match="Is a directory"):
        write_atomically(Path("."), "text")


def test_half_a_surrogate_pair_is_stored_and_read_back():
    write_stored(Path("stored.json"), {"text": "a\ud83d"})
    assert read_stored(Path("stored.json"))["text"] == "a\ud83d"

"""The moment between starting a program and knowing of it."""

import subprocess
from pathlib import Path

import pytest
from support import WORKBENCH, collection, is_alive, stdio, wait_until


@pytest.mark.timeout(30)
def test_sigkill_just_as_a_server_starts_leaves_no_orphan():
    collection("steps: [{tool: echo}]", stdio(["sh", "-c", "echo $$ > pid; kill -9 $PPID; exec sleep 60"]))
    assert subprocess.run([WORKBENCH, "run", "test.yaml"], capture_output=True).returncode == -9
    pid = int(Path("pid").read_text())
    wait_until(lambda: not is_alive(pid))

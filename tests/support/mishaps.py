"""Writes files while something goes wrong, and prints their states: mishaps.py MISHAP WRITER... It forks, so it runs apart."""

import itertools
import json
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import filelock  # noqa: F401  (An unprivileged user may be unable to import it.)

from mcp_workbench.collection.document import Document
from mcp_workbench.collection.side_files import Baseline, write_baselines
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.reports.history import remember
from mcp_workbench.servers.saved import own_entry, save_server

NOBODY = 65534
WORK = Path("work").absolute()
os.environ["WORKBENCH_HOME"] = str(WORK)


def save(name):
    document = Document(WORK / "test.yaml")
    document.edit(f"name: {name * 3000}\n")
    try:
        document.save()
    except WorkbenchError:
        assert document.is_dirty and name in document.text
        raise


WRITERS = {
    "save": save,
    "snapshot": lambda name: write_baselines(WORK / "test.snap.json", {name: Baseline(name * 3000, {})}),
    "history": lambda name: remember({"runs": [{"run_id": "run", "name": name * 3000}]}),
    "servers": lambda name: save_server(name, own_entry({"command": name * 3000}, WORK)),
}


def files():
    return {str(path): path.read_text() for path in WORK.rglob("*") if path.suffix in (".yaml", ".json")}


def start(work):
    if pid := os.fork():
        return pid
    try:
        work()
        os._exit(0)
    except WorkbenchError as error:
        print(f"{error.message}. {error.problems[0].hint}", file=sys.stderr, flush=True)
        os._exit(2)


def wait(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def killed(write):
    """At every line that runs in the module which writes, in turn."""
    states = []
    for moment in itertools.count():
        lines = itertools.count()

        def trace(frame, event, argument, moment=moment, lines=lines):
            if not frame.f_code.co_filename.endswith(("core/files.py", "core/folders.py", "history.py")):
                return None
            if next(lines) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        shutil.rmtree(WORK)
        write("old")
        code = wait(start(lambda trace=trace: (sys.settrace(trace), write("new"))))
        states.append(files())
        if code == 0:
            break
    return states


def full_disk(write):
    limit = (1000, 1000)
    assert wait(start(lambda: (resource.setrlimit(resource.RLIMIT_FSIZE, limit), write("new")))) == 2
    assert not list(WORK.rglob("*.tmp"))
    return [files()]


def read_only(write, which):
    for path in (WORK, *WORK.rglob("*")):
        path.chmod(0o555 if which(path) else 0o777)
    assert wait(start(lambda: (os.getuid() or os.setuid(NOBODY), write("new")))) == 2
    for path in (WORK, *WORK.rglob("*")):
        path.chmod(0o755)
    return [files()]


def at_once(write):
    children = [start(lambda n=n: [write(f"{n}-{turn}") for turn in range(5)]) for n in range(4)]
    assert list(map(wait, children)) == [0] * 4
    return [files()]


MISHAPS = {
    "killed": killed,
    "full-disk": full_disk,
    "read-only-folder": lambda write: read_only(write, Path.is_dir),
    "read-only-file": lambda write: read_only(write, Path.is_file),
    "at-once": at_once,
}

if __name__ == "__main__":
    outcomes = {}
    for writer in sys.argv[2:]:
        shutil.rmtree(WORK, ignore_errors=True)
        WRITERS[writer]("old")
        outcomes[writer] = [files(), *MISHAPS[sys.argv[1]](WRITERS[writer])]
    print(json.dumps(outcomes))

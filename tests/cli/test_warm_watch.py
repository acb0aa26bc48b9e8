"""The servers that `run --watch` has waiting for its next run."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import WORKBENCH, collection, is_alive, survivors, wait_until, write
from support.keeping import KEEPER, LOG, keeper, pids

pytestmark = pytest.mark.slow


def expecting(key, value, server, more=""):
    collection(f"{more}steps: [{{tool: look, expect: {{path: $.{key}, equals: '{value}'}}}}]", server)


def own_server(**keys):
    write("src/server.py", KEEPER.read_text())
    return keeper(script="src/server.py", **keys)


def mend_source():
    Path("src/server.py").write_text(Path("src/server.py").read_text().replace('"first"', '"later"'))


def waiting_server():
    wait_until(lambda: len(pids("started")) == 2)
    return pids("started")[1]


@contextlib.contextmanager
def watching(*flags):
    """Gives a function that waits for the next verdict."""

    def verdict():
        last = None
        while not (line := next(process.stdout)).startswith("Watching"):
            last = line.split()[0] if line.startswith(("PASSED", "FAILED")) else last
        return last

    command = [WORKBENCH, "run", "--watch", "test.yaml", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield verdict
        finally:
            process.send_signal(signal.SIGINT)
            rest = process.stdout.read()
    assert process.returncode == 130
    assert "Traceback" not in rest
    assert survivors(LOG) == []


@pytest.mark.parametrize("more", ["", "isolation: suite\n"])
def test_a_changed_test_runs_on_the_server_that_waits(more):
    server = own_server(start_early=True)
    expecting("version", "wrong", server, more)
    with watching() as verdict:
        assert verdict() == "FAILED"
        waiting = waiting_server()
        expecting("version", "first", server, more)
        assert verdict() == "PASSED"
        assert pids("used")[1] == waiting
        wait_until(lambda: len(pids("started")) == 3)
    assert sorted(pids("ended")) == sorted(pids("started"))


def test_changed_source_gets_a_new_server():
    expecting("version", "later", own_server(start_early=True))
    with watching() as verdict:
        assert verdict() == "FAILED"
        waiting = waiting_server()
        mend_source()
        assert verdict() == "PASSED"
        assert not is_alive(waiting)


def test_so_does_a_change_that_causes_no_run():
    write("src/server.py", KEEPER.read_text())
    server = keeper(script="server.py", cwd="src", start_early=True)
    expecting("state", "wrong", server)
    with watching() as verdict:
        assert verdict() == "FAILED"
        waiting_server()
        write("src/state.txt", "new")
        expecting("state", "new", server)
        assert verdict() == "PASSED"


def test_so_does_a_change_to_a_script_outside_the_watched_folder():
    server = own_server(start_early=True)
    expecting("version", "wrong", server)
    Path("other").mkdir()
    with watching("--watch-path", "other") as verdict:
        assert verdict() == "FAILED"
        waiting_server()
        mend_source()
        expecting("version", "later", server)
        assert verdict() == "PASSED"


def test_a_test_that_no_longer_asks_gets_a_new_server():
    server = own_server(start_early=True)
    expecting("version", "wrong", server)
    with watching() as verdict:
        verdict()
        waiting = waiting_server()
        expecting("version", "first", server | {"start_early": False})
        assert verdict() == "PASSED"
        assert waiting not in pids("used")


@pytest.mark.parametrize("more", ["", "isolation: suite\n"])
def test_a_server_that_died_while_it_waited_is_replaced(more):
    server = own_server(start_early=True)
    expecting("version", "wrong", server, more)
    with watching("--strict") as verdict:
        verdict()
        os.kill(waiting_server(), signal.SIGTERM)
        expecting("version", "first", server, more)
        assert verdict() == "PASSED"


@pytest.mark.parametrize("is_asked", [False, True], ids=["it does not ask", "its source is not known"])
def test_no_server_waits_if(is_asked):
    server = own_server()
    if is_asked:
        server = keeper(script="-mkeeper", env={"PYTHONPATH": str(KEEPER.parent)}, start_early=True)
    expecting("version", "wrong", server)
    with watching() as verdict:
        verdict()
        expecting("version", "first", server)
        assert verdict() == "PASSED"
    assert pids("started") == pids("used")

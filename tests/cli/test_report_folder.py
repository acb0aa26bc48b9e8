"""However a command ends, its report folder shows no earlier verdict; and closed streams change no verdict."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from support import WORKBENCH, calls, collection, scripted, wait_until, workbench, write

RED = "steps: [{tool: echo, expect: {contains: absent}}]"
GREEN = "steps: [{tool: echo}]"
EARLIER = "an earlier verdict"


@pytest.fixture
def reports():
    return write("out/junit.xml", EARLIER), write("out/report.html", EARLIER)


def shell(line):
    result = subprocess.run(["sh", "-c", line.replace("workbench", shlex.quote(WORKBENCH))], capture_output=True)
    assert b"Traceback" not in result.stderr
    assert b"unexpected" not in result.stderr
    return result


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("workbench run test.yaml -R out -o json >/dev/full", "<failure"),
        ("workbench run test.yaml -R out >&-", "<failure"),
        ("workbench run test.yaml --shard 0/4 -R out", "--shard"),
        ("workbench run test.yaml --no-such-flag --report-dir=out", "--no-such-flag"),
        ("workbench run missing.yaml -Rout --dry-run", "missing.yaml does not exist"),
        ('d=$PWD; mkdir gone; cd gone; rmdir "$d/gone"; workbench run "$d/test.yaml" -R "$d/out"', "<testcase"),
    ],
)
@pytest.mark.slow
def test_a_red_command_replaces_the_earlier_reports(reports, line, said):
    collection(RED)
    assert shell(line).returncode != 0
    assert said in reports[0].read_text()
    assert EARLIER not in reports[1].read_text()


def test_the_reports_are_written_although_a_step_removes_the_current_folder(reports):
    collection("steps: [{exec: [rmdir, gone]}, {tool: echo, expect: {contains: absent}}]")
    result = shell('d=$PWD; mkdir gone; cd gone; workbench run "$d/test.yaml" -R "$d/out"')
    assert result.returncode == 1
    assert "<failure" in reports[0].read_text()


@pytest.mark.parametrize("command", ["run", "load"])
@pytest.mark.slow
def test_a_killed_command_leaves_reports_that_say_so(reports, command):
    collection("steps: [{tool: wait, args: {seconds: 60}}]", scripted("--log", "log.jsonl"))
    with subprocess.Popen([WORKBENCH, command, "test.yaml", "-R", "out"], stdout=subprocess.DEVNULL) as process:
        wait_until(calls)
        process.send_signal(signal.SIGKILL)
    assert "the run did not finish" in reports[1].read_text()
    assert ("the run did not finish" in reports[0].read_text()) is (command == "run")


def test_a_load_test_that_is_refused_replaces_its_page(reports):
    assert workbench("load", "missing.yaml", "-R", "out").returncode == 2
    assert "missing.yaml does not exist" in reports[1].read_text()


def test_asking_for_help_touches_no_report(reports):
    workbench("run", "-R", "out", "--help")
    assert reports[0].read_text() == EARLIER


def test_a_private_report_stays_private(reports):
    reports[0].chmod(0o600)
    workbench("run", "--shard", "0/4", "-R", "out")
    assert os.stat(reports[0]).st_mode & 0o777 == 0o600


@pytest.mark.parametrize("redirection", ["2>&-", "<&- >&- 2>&-", "--trace 2>/dev/full"])
def test_a_passing_file_passes_whatever_became_of_the_streams(redirection):
    collection(GREEN)
    assert shell(f"workbench run test.yaml {redirection}").returncode == 0


@pytest.mark.parametrize("line", ["workbench schema >&-", "workbench --help >/dev/full"])
def test_a_document_that_cannot_be_written_is_an_error(line):
    result = shell(line)
    assert result.returncode == 2
    assert b"cannot write the output" in result.stderr


def test_bad_usage_keeps_its_exit_code_when_nobody_can_be_told():
    assert shell("workbench run --no-such-flag 2>/dev/full").returncode == 2
    assert not Path("out").exists()

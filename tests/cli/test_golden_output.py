"""What the installed command prints, whole, and how it exits."""

import re
import shlex
from pathlib import Path

import pytest
from support import workbench, write
from support.golden import golden_files, unowned
from support.shop import COMMAND, NEXT_COMMAND, open_shop

GOLDEN = Path(__file__).parent / "golden"
SHOP, NEXT = shlex.quote(COMMAND), shlex.quote(NEXT_COMMAND)

# A group's commands run in order, in one folder.
GROUPS = {
    "run": {
        "passing": "run --headless passing.yaml",
        "failing": "run --headless failing.yaml",
        "broken": "run --headless broken.yaml",
        "dead-server": "run --headless dead.yaml",
    },
    "run-options": {
        "verbose": "run passing.yaml -v -r -E staging",
        "quiet": "run passing.yaml failing.yaml -q",
        "dry-run": "run passing.yaml --dry-run",
        "coverage": "run passing.yaml --min-coverage 90",
        "safe": "run passing.yaml --safe",
    },
    "reports": {
        "passing-json": "run passing.yaml -o json",
        "failing-json": "run failing.yaml -o json",
        "dead-server-json": "run dead.yaml -o json",
        "failing-junit": "run failing.yaml -o junit",
        "dead-server-junit": "run dead.yaml -o junit",
    },
    "mistakes": {
        "validate-sound": "validate passing.yaml",
        "validate-broken": "validate broken.yaml",
        "validate-not-yaml": "validate unclosed.yaml",
        "no-such-file": "run pasing.yaml",
        "no-such-option": "run passing.yaml --dryrun",
        "no-such-environment": "run passing.yaml -E stagin",
    },
    "explore": {
        "inspect": f"inspect {SHOP}",
        "inspect-json": f"inspect {SHOP} -o json",
        "inspect-dead-server": "inspect 'python server/dies.py'",
        "call": f"call {SHOP} place_order item=tea count=2",
        "call-unknown-tool": f"call {SHOP} serch",
    },
    "contract": {
        "audit": f"audit {SHOP}",
        "audit-json": f"audit {SHOP} -o json",
        "lock": f"lock {SHOP}",
        "lock-drifted": f"lock {NEXT} --check",
        "diff": f"diff {SHOP} {NEXT}",
        "diff-json": f"diff {SHOP} {NEXT} -o json",
        "diff-same": f"diff mcp.lock {SHOP}",
    },
}

# A measured time is known by its place, so that a limit such as "30s" is still compared.
VARYING = {
    r"(?m)(  | in )(\d+m\d+s|\d+(\.\d+)?m?s)(?=$|[,;]|  )": r"\1<time>",
    r'("\w+_ms": )(?!0(\.0)?\b(?!\.))[\d.]+': r'\1"<time>"',
    r' time="[\d.]+"': ' time="<time>"',
    r"\d{4}-\d\d-\d\dT[\d:.]+": "<date>",
    r'("run_id": )"[^"]+"': r'\1"<id>"',
}


@pytest.fixture(autouse=True)
def shop(isolated, monkeypatch):
    open_shop(monkeypatch)
    write("unclosed.yaml", "workbench: 1\nsteps:\n  - {tool: search\n")
    monkeypatch.setenv("COLUMNS", "100")
    for name in ("CI", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


def transcript(line):
    result = workbench(*shlex.split(line))
    text = f"$ workbench {line}\nexit code {result.returncode}\n"
    for name, output in {"stdout": result.stdout, "stderr": result.stderr}.items():
        text += f"--- {name}\n{output}" if output else ""
    text = text.replace(str(Path.cwd().parent), "<tmp>")
    for pattern, replacement in VARYING.items():
        text = re.sub(pattern, replacement, text)
    return text


@pytest.mark.parametrize(
    "group", [name if name == "run" else pytest.param(name, marks=pytest.mark.slow) for name in GROUPS]
)
def test_output(group):
    with golden_files(GOLDEN / group) as golden:
        for name, line in GROUPS[group].items():
            golden.compare(name, transcript(line))


@pytest.mark.slow
def test_help_of_every_command():
    def visit(*words):
        text = transcript(" ".join([*words, "--help"]))
        golden.compare("-".join(["workbench", *words]), text)
        for section in re.findall(r"(?m)^(?!Options)\w[\w ]*:\n((?:  .*\n)+)", text):
            for command in re.findall(r"(?m)^  ([a-z-]+)  ", section):
                visit(*words, command)

    with golden_files(GOLDEN / "help") as golden:
        visit()


def test_no_golden_folder_is_left_over():
    assert unowned(GOLDEN, [*GROUPS, "help"]) == []


def test_files_that_differ_are_missing_or_are_left_over_are_all_reported_and_none_is_written():
    write("g/changed.txt", "old")
    write("g/orphan.txt", "old")
    report = r"(?s)changed.txt differs.*-old\n\+new.*absent.txt is missing.*orphan.txt is compared with nothing"
    with pytest.raises(pytest.fail.Exception, match=report), golden_files(Path("g"), updating=False) as golden:
        golden.compare("changed", "new")
        golden.compare("absent", "new")
    assert {path.stem: path.read_text() for path in Path("g").iterdir()} == {"changed": "old", "orphan": "old"}


def test_updating_writes_what_is_compared_and_removes_the_rest():
    write("g/orphan.txt", "old")
    with golden_files(Path("g"), updating=True) as golden:
        golden.compare("absent", "new")
    assert {path.stem: path.read_text() for path in Path("g").iterdir()} == {"absent": "new"}

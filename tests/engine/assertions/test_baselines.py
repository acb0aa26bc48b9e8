"""Baselines inside the file: a rondo's `result`, and the native `baseline`."""

import json
from pathlib import Path

import pytest
from support import collection, run_file, scripted, workbench, write
from support.foreign import converted, run_both, verdict

HEAD = f"# Mine\nserver: {json.dumps(scripted())}\nrondo:\n"
STEP = '  - tool: reply   # é\n    args: {text: "one\\ntwo"}\n'
TAIL = "\n  # The next one.\n  -   tool:   echo\n"
NEW = '"one\\ntwo"'


def test_a_baseline_is_compared_only_on_request():
    steps = "".join(
        f"  - {{tool: reply, args: {{text: 5}}, result: [{{type: text, text: {text}}}]}}\n" for text in (5, 6)
    )
    path = write("test.yaml", HEAD + steps.replace("{text: 5}", "{text: '5'}"))
    assert verdict(run_both(path)) == "pp"
    assert verdict(run_both(path, snapshot_all=True)) == "pf"
    shown = workbench("run", path, "--snapshot")
    assert shown.returncode == 1
    assert "test.yaml:5: the content differs from its baseline at $[0].text" in shown.all


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "\n      # Why.\n      - type: text  # a\n        text: old  # b\n",
            f"\n      # Why.\n      - type: text  # a\n        text: {NEW}  # b\n",
        ),
        (
            "\n    - type: text\n      text: |\n        old\n\n        er\n",
            "\n    - type: text\n      text: |-\n        one\n        two\n",
        ),
        ("\n      - type: text\n        text: 'very\n          old'\n", f"\n      - type: text\n        text: {NEW}\n"),
        ("\n      - type: text\n        text:\n", f"\n      - type: text\n        text: {NEW}\n"),
        ("\n    - type: image\n    - {type: text, text: old}\n", f"\n    - type: text\n      text: {NEW}\n"),
        (" [{text: old, type: text}]  # b\n", f" [{{text: {NEW}, type: text}}]  # b\n"),
        (" []\n", f" [{{type: text, text: {NEW}}}]\n"),
    ],
)
@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_an_update_changes_nothing_else(old, new, newline, encoding):
    def content(baseline):
        return f"{HEAD}{STEP}    result:{baseline}{TAIL}".replace("\n", newline).encode(encoding)

    path = Path("test.yaml")
    path.write_bytes(content(old))
    assert verdict(run_file(path, update_snapshots=True)) == "pp"
    assert path.read_bytes() == content(new)
    assert [file.name for file in Path().iterdir()] == ["test.yaml"]


def test_updates_reach_motifs_and_converted_files_but_not_failed_steps():
    part = write("part.yaml", "rondo:\n  - {resource: 'test://1', result: []}\n  - {list_resources: true, result: []}")
    failing = "  - {tool: reply, args: {text: a}, expect: {equals: b}, result: [{type: text, text: kept}]}\n"
    path = write("test.yaml", f"{HEAD}{STEP}    result: []\n  - motif: part.yaml\n  - motif: part.yaml\n{failing}")
    for file in (converted(path), path):
        assert "the snapshot was updated" in workbench("run", file, "-u").all
        assert verdict(run_file(file, snapshot_all=True)) == "pppppf"
        assert "text: kept" in file.read_text()
    assert "read test://1" in part.read_text()


def test_a_secret_never_enters_a_baseline():
    path = collection(
        "secrets: [late]\nsteps:\n  - {tool: reply, args: {text: '{{env.A}}'}, baseline: "
        "[]}\n  - {tool: reply, args: {text: '{{env.A}}'}, capture: {late: text}}"
    )
    assert verdict(run_file(path, update_snapshots=True, environ={"A": "open-sesame"})) == "pp"
    assert "baseline: [{type: text" in path.read_text()
    assert "sesame" not in path.read_text()


def test_one_baseline_cannot_hold_differing_turns():
    path = write(
        "test.yaml", HEAD + '  - {tool: reply, args: {text: \'{{item}}\'}, loop: \'["a", "a", "b"]\', result: []}'
    )
    result = run_file(path, update_snapshots=True)
    assert verdict(result) == "ppf"
    assert "room for one baseline" in result.steps[2].message


def test_a_shared_anchor_is_left_alone():
    text = (
        HEAD
        + "  - {tool: reply, args: {text: a}, result: &r [{type: text, text: b}]}\n  - {tool: reply, args: {text: b}, result: *r}\n"
    )
    path = write("test.yaml", text)
    assert "without changing something else" in run_file(path, update_snapshots=True).errors[0].message
    assert path.read_text() == text


def test_an_edit_during_the_run_survives():
    path = write("test.yaml", f"{HEAD}{STEP}    result: []\n")
    run_file(
        path,
        lambda event: path.read_text().startswith("# New") or path.write_text("# New\n" + path.read_text()),
        update_snapshots=True,
    )
    assert path.read_text() == f"# New\n{HEAD}{STEP}    result: [{{type: text, text: {NEW}}}]\n"
    path = write("test.yaml", f"{HEAD}{STEP}    result: []\n")
    other = f"{HEAD}  - {{tool: echo, result: []}}\n"
    result = run_file(path, lambda event: path.write_text(other), update_snapshots=True)
    assert "edited meanwhile" in result.errors[0].message
    assert path.read_text() == other

"""A long recording costs no more for each call than a short one, and is whole after every call."""

import json
import os
import random
from pathlib import Path

import pytest
from support import assert_passed, scripted_argv
from support.recordings import exchange, recorder, recording, result_of, run_against_mock, written

from mcp_workbench.recording.growing_file import GrowingFile
from mcp_workbench.recording.mock.playback import Playback
from mcp_workbench.recording.recording_file import RecordedCall


def call(made, name, arguments, result):
    exchange(made, "tools/call", {"name": name, "arguments": arguments}, result)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_growing_file_is_whole_after_every_save_and_leaves_no_twin(has_links, monkeypatch):
    if not has_links:
        monkeypatch.setattr(os, "link", lambda *_: os.stat("no such file"))
    chance, pieces, path = random.Random(3), [], Path("folder/file")
    file = GrowingFile(path, "END")
    for _ in range(80):
        index = chance.choice([len(pieces), len(pieces), chance.randint(0, len(pieces))])
        pieces[index : index + 1] = [chance.choice("abé") * chance.randrange(1500)]
        file.put(index, pieces[index])
        if chance.random() < 0.1:
            path.unlink(missing_ok=True)
            file.put(index, "")
            file.put(index, pieces[index])
        file.save()
        assert path.read_text() == "".join(pieces) + "END"
    file.close()
    assert os.listdir("folder") == ["file"]


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's account of what a process wrote")
def test_a_late_call_writes_little():
    def bytes_written():
        return int(Path("/proc/self/io").read_text().split()[3])

    made = recorder()
    for number in range(60):
        before = bytes_written()
        call(made, "echo", {"n": f"{number} {'x ' * 200}"}, result_of("y " * 200))
    assert bytes_written() - before < 5000
    assert len(written()["steps"]) == 60


def test_a_secret_that_is_met_late_leaves_every_file_and_twin():
    made = recorder()
    for _ in range(5):
        call(made, "read", {}, result_of("x " * 2000 + "hunter2-XYZZY"))
    call(made, "login", {"password": "hunter2-XYZZY"}, result_of("welcome"))
    assert [path.name for path in Path().glob("*out.*") if "XYZZY" in path.read_text()] == []


def test_a_recorded_snapshot_covers_every_block_but_not_what_varies():
    made, image = recorder(), {"type": "image", "data": "b25l", "mimeType": "image/png"}
    call(made, "draw", {}, {"content": [image]})
    call(made, "add", {}, {"content": [{"type": "text", "text": "Made note 7"}], "structuredContent": {"id": 7}})
    assert written()["steps"][1]["snapshot"] == {"ignore": ["$.id", "result.content[0].text"]}
    assert "draw <rest>" in json.loads(Path("out.snap.json").read_text())["snapshots"]
    assert_passed(run_against_mock())


def test_calls_with_and_without_secrets_are_played_in_the_order_of_the_recording():
    arguments = [
        {"t": "***", "n": 1},
        {"t": "a", "n": 1.0},
        {"t": "a", "n": True},
        {"n": 1, "t": "***"},
        {"t": "b ***", "n": 1},
    ]
    calls = [RecordedCall("tools/call", "get", one) for one in arguments]
    playback, played = Playback(calls), []
    for _ in range(4):
        played.append(playback.next_for(RecordedCall("tools/call", "get", {"t": "a", "n": 1})))
        playback.mark_served(played[-1])
    assert list(map(calls.index, played)) == [0, 1, 3, 3]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_large_recording_is_whole_however_it_ends(is_killed):
    with recording("--", *scripted_argv()) as process:
        process.ask("a", "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "t"})
        for number in range(5):
            process.ask(number, "tools/call", name="echo", arguments={"words": "x " * 3000})
        assert list(Path().glob(".out.*"))
        process.kill() if is_killed else process.terminate()
    assert len(written()["steps"]) == 5
    assert len(json.loads(Path("out.recording.json").read_text())["calls"]) == 5
    assert bool(list(Path().glob(".out.*"))) == is_killed

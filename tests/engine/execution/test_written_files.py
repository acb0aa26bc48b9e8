"""The `write` step."""

from pathlib import Path

import pytest
from support import assert_passed, problems, run, step, write


def test_text_is_filled_and_folders_are_made():
    assert_passed(run('vars: {who: Zoë}\nsteps: [{write: "in/{{who}}.txt", text: "Hello {{who}}\\n"}]'))
    assert Path("in/Zoë.txt").read_bytes() == "Hello Zoë\n".encode()


def test_base64_gives_other_bytes():
    assert step("{write: a.bin, base64: AP8=}").status == "passed"
    assert Path("a.bin").read_bytes() == b"\0\xff"


def test_only_a_temporary_file_is_replaced_or_written_under_safe():
    assert_passed(run('steps: [{write: "{{$tmp}}/a"}, {write: "{{$tmp}}/a", text: b}]', safe=True))
    write("mine.txt", "Mine")
    assert step("{write: mine.txt, text: b}").hint.startswith("Only files in {{$tmp}} are replaced")
    assert Path("mine.txt").read_text() == "Mine"
    assert step("{write: new.txt}", safe=True).status == "error"
    assert not Path("new.txt").exists()


@pytest.mark.parametrize(
    ("text", "message"), [('{write: "{{$tmp}}/../a"}', "leads out of"), ("{write: a, base64: '*'}", "be encoded")]
)
def test_what_cannot_be_written_says_why(text, message):
    assert message in step(text).message


def test_there_is_one_content():
    assert "not both" in str(problems("steps: [{write: a, text: b, base64: AP8=}]"))

"""An edit changes what was meant, and no other line."""

import codecs
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.strategies import json_values

from mcp_workbench.collection.document import Document
from mcp_workbench.core.jsonvalue import json_equal, leaves
from mcp_workbench.workspace.outline import reorder
from mcp_workbench.yamlio import editor as editing
from mcp_workbench.yamlio.writer import to_yaml

TEXT = """\
# About the file.
name: 'Notes'   # quoted
vars: &shared {n: 1, s: "x"}
steps:
  # About one.
  - tool: one
    args: *shared

  # About two.
  - tool: two   # beside
    text: |
      a
      b

    empty:
    args:
      <<: *shared
      list: [1, 2]
# The end.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("path", "value", "old", "new"),
    [
        (("name",), "It's", "'Notes'", "'It''s'"),
        (("vars", "s"), "y", '"x"', '"y"'),
        (("vars", "t"), "12:30", '"x"}', '"x", t: "12:30"}'),
        (("steps", 1, "tool"), "no", "two   #", '"no"   #'),
        (("steps", 1, "tool"), "p\nq", "tool: two   # beside", "tool: |-   # beside\n      p\n      q"),
        (("steps", 1, "text"), "c", "|\n      a\n      b", "c"),
        (("steps", 1, "empty"), 5, "empty:", "empty: 5"),
        (("steps", 1, "args", "list"), [1, 3, 2], "[1, 2]", "[1, 3, 2]"),
        (("steps", 1, "args", "n"), 2, "[1, 2]", "[1, 2]\n      n: 2"),
        (("steps", 0, "args", "s"), "own", "args: *shared", "args: {n: 1, s: own}"),
        (("vars",), {"a:b": 1, "s": "x"}, "{n: 1", "{a:b: 1"),
        (("steps", 0, "id"), "a", "args: *shared", "args: *shared\n    id: a"),
    ],
)
def test_setting_a_value(path, value, old, new, newline):
    changed = editing.set_value(TEXT.replace("\n", newline), path, value)
    assert changed == TEXT.replace(old, new, 1).replace("\n", newline)


def test_a_step_takes_its_comment_along():
    one, two = (
        TEXT[TEXT.index("  # About one") : TEXT.index("\n  # About two")],
        TEXT[TEXT.index("  # About two") : TEXT.index("# The end")],
    )
    assert editing.move_item(TEXT, ("steps", 0), ("steps", 1)) == TEXT.replace(f"{one}\n{two}", f"{two}\n{one}")
    assert editing.delete(TEXT, ("steps", 1)) == TEXT.replace(f"\n{two}", "")
    assert editing.insert_item(TEXT, ("steps", 1), {"sleep": "1s"}) == TEXT.replace(two, f"  - sleep: 1s\n\n{two}")


def test_lists_that_are_not_indented_and_files_without_a_last_line_end():
    assert (
        editing.insert_item("steps:\n- tool: a\n- tool: b", ("steps", 2), {"tool": "c"})
        == "steps:\n- tool: a\n- tool: b\n- tool: c"
    )
    assert editing.set_value("# only this\n", ("name",), "x") == "# only this\nname: x\n"


def test_a_renamed_key_keeps_its_place_and_its_comment():
    text = "vars:\n  first: 1   # why\n  second: 2\n"
    assert editing.set_value(text, ("vars",), {"renamed": 1, "second": 2}) == text.replace("first", "renamed")


def test_a_step_that_holds_an_anchor_moves_up():
    plain, anchored, alias = "  - tool: a\n", "  - {tool: b, args: &g {n: 1}}\n", "  - {tool: c, args: *g}\n"
    assert reorder(f"steps:\n{plain}{anchored}{alias}", ("steps", 1), -1)[0] == f"steps:\n{anchored}{plain}{alias}"


def test_an_anchor_in_use_cannot_be_removed():
    with pytest.raises(editing.EditError):
        editing.delete(TEXT, ("vars",))


@settings(max_examples=200)
@given(json_values, json_values, st.data())
def test_any_edit_gives_the_data_that_was_meant_and_keeps_the_rest(old, new, data):
    text = f"# head\nfirst: 'kept'  # beside\n{to_yaml({'value': old})}last: [a,   b]\n"
    path = data.draw(st.sampled_from([path[:depth] for path, _ in leaves(old) for depth in range(len(path) + 1)]))
    changed = editing.set_value(text, ("value", *path), new)
    assert json_equal(editing.data_of(changed)["value"], editing.with_value(old, path, new))
    assert changed.startswith("# head\nfirst: 'kept'  # beside\n")
    assert changed.endswith("\nlast: [a,   b]\n")


@settings(max_examples=150)
@given(st.lists(json_values, min_size=2, max_size=4), json_values, st.sampled_from(["\n", "\r\n"]), st.data())
def test_inserting_deleting_and_moving_leave_every_other_item_and_its_comment(values, new, newline, data):
    items = [f"# item {n}\n{to_yaml([{'v': value}])}".replace("\n", newline) for n, value in enumerate(values)]
    text, meant = f"steps:{newline}{''.join(items)}last: 1{newline}", [{"v": value} for value in values]
    here, there = (data.draw(st.integers(0, len(values) - 1)) for _ in range(2))
    match data.draw(st.sampled_from(["insert", "delete", "move"])):
        case "insert":
            changed = editing.insert_item(text, ("steps", here), {"v": new})
            meant.insert(here, {"v": new})
        case "delete":
            changed = editing.delete(text, ("steps", here))
            del meant[here], items[here]
        case _:
            changed = editing.move_item(text, ("steps", here), ("steps", there))
            meant.insert(there, meant.pop(here))
    assert json_equal(editing.data_of(changed), {"steps": meant, "last": 1})
    assert all(item in changed for item in items)


def test_saving_keeps_the_encoding_the_mode_and_a_link():
    real, link = Path("real.yaml"), Path("link.yaml")
    real.write_bytes(codecs.BOM_UTF16_LE + "name: é\r\n".encode("utf-16-le"))
    real.chmod(0o640)
    link.symlink_to(real)
    document = Document(link)
    document.edit(editing.set_value(document.text, ("name",), "ü"))
    document.save()
    assert real.read_bytes() == codecs.BOM_UTF16_LE + "name: ü\r\n".encode("utf-16-le")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_a_dash_in_a_comment_is_not_taken_for_the_items():
    first, second, third = "  - # set-up\n    tool: a\n", "  - # clean-up\n    tool: b\n", "  - tool: c\n"
    assert editing.delete(f"steps:\n{first}{second}{third}", ("steps", 1)) == f"steps:\n{first}{third}"


def test_mixed_line_ends_lose_no_comment():
    assert editing.delete("a: 1\n# About b.\r\nb: 2\n", ("a",)) == "# About b.\r\nb: 2\n"


def test_a_literal_block_moves_to_the_end_of_a_file_without_a_last_line_end():
    item = "  - exec: | # why\n      a\n"
    moved = editing.move_item(f"steps:\n{item}  - tool: b\n  - tool: c", ("steps", 0), ("steps", 2))
    assert moved == f"steps:\n  - tool: b\n  - tool: c\n{item}"

"""The first screen, the mouse, the order of input, and what forms make of defaults, titles and braces."""

import base64
import io
import json

import pytest
from PIL import Image
from rich.cells import cell_len
from support import calls, collection, write
from support.driving import asynchronous, exploring, opened
from textual.events import Key, MouseDown, MouseUp

from mcp_workbench.client.call import Question
from mcp_workbench.tui.dialogs.basic import ChoiceDialog, InputDialog
from mcp_workbench.tui.dialogs.questions import QuestionDialog

pytestmark = pytest.mark.slow

TEXT = {"type": "string"}


def offering(size=(120, 40), **schemas):
    tools = [{"name": name, "inputSchema": {"type": "object", **schema}} for name, schema in schemas.items()]
    write("lists.json", json.dumps({"tools": tools}))
    return exploring("--lists", "lists.json", size=size)


async def sent(user):
    await user.send()
    return calls()[-1]["arguments"]


@asynchronous
async def test_the_first_screen_offers_the_demo_a_server_and_the_collections_here():
    collection("name: Billing\ntests: [{name: t, steps: [{tool: echo}]}]")
    async with opened(size=(80, 24)) as user:
        await user.click("Add a server")
        await user.leave_dialog("escape")
        await user.click("Billing")
        await user.until(lambda: user.app.view == "edit")
        await user.press("f2", "f7")
        await user.sees("Press a pane's number")
        await user.press("3", "home", "enter")
        await user.sees("add_note")
        assert "Start here" not in user.screen


@asynchronous
async def test_connecting_sending_and_cancelling_by_mouse():
    collection("steps: [{tool: echo}]")
    async with opened(size=(80, 24)) as user:
        await user.click("○ test")
        await user.click("[ Connect ]")
        await user.click("echo")
        await user.click("[ Send ]")
        await user.sees("✓ ok")
        await user.open("wait")
        await user.explore.request.show_item(user.explore.request.item, {"seconds": 60})
        await user.click("[ Send ]")
        await user.click("[ Cancel ]")
        await user.sees("cancelled")


@asynchronous
async def test_a_picker_aligns_wide_names_and_closes_on_a_click_outside_and_ctrl_s_confirms():
    async with opened() as user:
        answers = []
        user.app.push_screen(ChoiceDialog("Pick", [("注文の確認", "first"), ("orders", "second")]), answers.append)
        await user.sees("second")
        before = [user.screen.partition(word)[0].splitlines()[-1] for word in ("first", "second")]
        assert cell_len(before[0]) == cell_len(before[1])
        await user.pilot.click(offset=(1, 1))
        await user.until(lambda: answers == [None])
        user.app.push_screen(InputDialog("Name", "kept"), answers.append)
        await user.dialog()
        await user.pilot.click(offset=(1, 1))
        await user.press("ctrl+s")
        await user.until(lambda: answers == [None, "kept"])


@asynchronous
async def test_a_click_waits_for_the_keys_before_it():
    async with offering(t={"properties": {"a": TEXT, "b": TEXT}}) as user:
        await user.open("t")
        x, y = user.view("b").control.region.offset
        for letter in "quickly":
            user.app.post_message(Key(letter, letter))
        for kind in (MouseDown, MouseUp):
            user.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False))
        await user.type("then")
        assert await sent(user) == {"a": "quickly", "b": "then"}


@asynchronous
async def test_required_fields_start_at_their_defaults_and_choices_show_their_titles():
    members = {
        "note": {"type": ["string", "null"], "default": None},
        "colour": {"title": "Colour", "oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]},
        "size": {"enum": ["s", "l"], "enumNames": ["Small", "Large"], "default": "l"},
        "extra": {"type": "object", "properties": {"n": {"type": "integer", "default": 1}}, "required": ["n"]},
    }
    async with offering(t={"properties": members, "required": ["note", "size"]}) as user:
        await user.open("t")
        assert await sent(user) == {"note": None, "size": "l"}
        await user.type("hi")
        await user.press("tab", "right")
        await user.sees("‹ Red ›")
        await user.sees("‹ Large ›")
        assert await sent(user) == {"note": "hi", "colour": "r", "size": "l"}


@asynchronous
async def test_a_question_shows_titles_and_ctrl_s_answers_it():
    schema = {"type": "object", "properties": {"size": {"enum": ["s", "l"], "enumNames": ["Small", "Large"]}}}
    question = Question("elicitation", {"message": "Which?", "requestedSchema": schema})
    async with opened() as user:
        answers = []
        user.app.push_screen(QuestionDialog("shop", question), answers.append)
        await user.focus("size")
        await user.press("right")
        await user.sees("‹ Small ›")
        await user.leave_dialog("ctrl+s")
        assert answers == [{"action": "accept", "content": {"size": "s"}}]


@asynchronous
async def test_braces_that_are_no_template_are_marked_and_can_be_sent_as_text():
    async with offering(t={"properties": {"a": TEXT}}) as user:
        await user.open("t")
        await user.paste("{{ not a template }}")
        await user.sees("is not a template; ^T sends it as text")
        await user.press("ctrl+r")
        await user.confirm("Send it as text")
        await user.answered(None)
        assert calls()[-1]["arguments"] == {"a": "{{ not a template }}"}
        await user.menu("a", "leave out")
        await user.paste("Dear {{name}}")
        await user.menu("a", "send as text")
        assert await sent(user) == {"a": "Dear {{name}}"}


@asynchronous
async def test_a_shared_argument_is_proposed_and_a_filter_is_counted_and_cleared():
    shared = {"properties": {"repo_path": TEXT}}
    async with offering(status=shared, history=shared) as user:
        await user.open("status")
        await user.paste("/srv/repo")
        await user.send()
        await user.open("history")
        await user.sees("→ /srv/repo")
        await user.press("right")
        assert await sent(user) == {"repo_path": "/srv/repo"}
        await user.sees("1 of 11")
        await user.click("○ demo")
        await user.until(lambda: user.explore.browser.filter.value == "")


@asynchronous
async def test_a_wide_screen_describes_every_field_and_a_narrow_one_keeps_names_apart():
    names = [f"include_archived_pull_request_{end}" for end in ("comments", "reviews")]
    members = {name: {**TEXT, "description": f"About number {at}."} for at, name in enumerate(names)}
    async with offering((200, 50), t={"properties": {"first": TEXT, **members}}) as user:
        await user.open("t")
        await user.sees("About number 1.")
        await user.pilot.resize_terminal(80, 24)
        await user.until(lambda: "About number 1." not in user.screen)
        await user.sees("_comments")
        await user.sees("_reviews")
        assert user.view("first").control.size.width >= 24


@asynchronous
async def test_images_are_previewed_between_the_texts_around_them():
    Image.new("RGB", (40, 20), "#ff0000").save(file := io.BytesIO(), "PNG")
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(file.getvalue()).decode()}
    content = [{"type": "text", "text": "above"}, image, {"type": "text", "text": "below"}, {**image, "data": "AAAA"}]
    async with exploring(size=(200, 50)) as user:
        await user.open("reply")
        await user.explore.request.show_item(user.explore.request.item, {"result": {"content": content}})
        await user.send()
        lines = user.explore.result.reader.lines
        assert lines[0] == "above"
        assert "40×20" in str(lines[1])
        assert str(lines[2]) == "▀" * 40
        assert lines[2].spans[0].style == "#ff0000 on #ff0000"
        assert lines[12] == "below"
        assert "No preview" in str(lines[13])


@asynchronous
async def test_a_view_is_mounted_when_it_is_first_needed():
    collection("steps: [{tool: echo}]")
    async with opened() as user:
        await user.sees("Run them all")
        assert list(user.app.views) == ["explore"]
        assert await user.run("f5") == ["passed"]
        await user.press("f3")
        await user.sees("echo")


@asynchronous
async def test_typing_lays_nothing_out_again_and_a_long_text_scrolls(monkeypatch):
    async with offering((80, 24), t={"properties": {"a": TEXT}}) as user:
        await user.open("t")
        await user.type("start")
        layouts = []
        with monkeypatch.context() as patch:
            patch.setattr(user.app.screen._compositor, "reflow", lambda *given: layouts.append(given))
            await user.type("ing")
        assert layouts == []
        await user.paste("-" * 90)
        await user.type("end")
        await user.sees("--end")
        await user.press("home")
        await user.sees("starting--")

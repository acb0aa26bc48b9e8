"""Putting a server's question to the person at the terminal."""

import asyncio
import contextlib
import os
import sys
import threading

from mcp_workbench.cli.output import err, masker
from mcp_workbench.client.call import Question, sampling_answer
from mcp_workbench.core.drawing.problems import quoted_lines
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.schema.coercion import LooseText, coerce
from mcp_workbench.schema.parameters import Parameter, parameters
from mcp_workbench.schema.references import child_schema, resolve
from mcp_workbench.schema.validation import SchemaValidator, UnusableSchemaError

_YES_OR_NO = {"y": True, "yes": True, "n": False, "no": False}
_ACTIONS = {
    "": "accept",
    "y": "accept",
    "yes": "accept",
    "n": "decline",
    "no": "decline",
    "c": "cancel",
    "cancel": "cancel",
}


async def ask_on_terminal(question: Question) -> JsonObject | None:
    heading = "The server asks" if question.kind == "elicitation" else "The server asks for a model's reply to"
    url = question.params.get("url")
    err.print_lines(
        quoted_lines(heading, masker.text(question.text + (f"\n{url}" if url else "")).splitlines() or [""])
    )
    try:
        if question.kind == "sampling":
            return sampling_answer(await _read_line("Reply: "))
        while (choice := (await _read_line("Answer it? [Y]es, [n]o, [c]ancel: ")).strip().lower()) not in _ACTIONS:
            pass
        if _ACTIONS[choice] != "accept" or url:
            return {"action": _ACTIONS[choice]}
        return {"action": "accept", "content": await _fill_in(as_object(question.params.get("requestedSchema")))}
    except EOFError:
        return {"action": "cancel"} if question.kind == "elicitation" else None


async def _fill_in(schema: JsonObject) -> JsonObject:
    content: JsonObject = {}
    for parameter in parameters(schema):
        if parameter.depth == 0:
            content |= await _ask_for(parameter, child_schema(schema, schema, parameter.name), schema)
    return content


async def _ask_for(parameter: Parameter, schema: Json, root: JsonObject) -> JsonObject:
    if parameter.description:
        err.print(Styled(one_line(parameter.description), "dim"))
    notes = ", ".join(
        (
            "y/n" if parameter.type == "boolean" else parameter.type,
            *parameter.notes,
            *(() if parameter.required else ("optional",)),
        )
    )
    while True:
        text = await _read_line(f"{parameter.name} ({notes}): ")
        if not text and "default" in (resolved := resolve(schema, root)):
            return {parameter.name: resolved["default"]}
        if not text and not parameter.required:
            return {}
        value = (
            _YES_OR_NO[text.lower()]
            if parameter.type == "boolean" and text.lower() in _YES_OR_NO
            else coerce(LooseText(text), schema, root)
        )
        with contextlib.suppress(UnusableSchemaError):
            if violations := SchemaValidator(root).violations(value, schema):
                err.print(Styled(f"It {violations[0].message}.", "red"))
                continue
        return {parameter.name: value}


async def _read_line(prompt: str) -> str:
    """Read in a thread that nothing waits for, so that Ctrl-C still ends the call."""
    sys.stderr.write(safe(prompt))
    sys.stderr.flush()
    loop = asyncio.get_running_loop()
    line: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        data = os.read(sys.stdin.fileno(), 65536)
        with contextlib.suppress(RuntimeError):  # The loop has closed meanwhile.
            loop.call_soon_threadsafe(line.put_nowait, data)

    threading.Thread(target=read, daemon=True).start()
    if data := await line.get():
        return data.decode(errors="replace").rstrip("\r\n")
    raise EOFError

"""What a recorder saw, as `NAME.recording.json` keeps it for the mock."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.collection.side_files import RECORDING_SUFFIX, recording_path
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.files import display_path
from mcp_workbench.core.folders import STORED_FORMAT, read_stored
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, to_json

CALL_KINDS = {"tools/call": "tools", "resources/read": "resources", "prompts/get": "prompts"}
"""The methods that are recorded, and the list that each takes its name from."""
RECORDING_END = "\n]}\n"


@dataclass(eq=False)
class RecordedCall:
    """One request, with the questions and the result or error that it led to."""

    method: str
    name: str
    """Of the tool or the prompt, or the resource's URI."""
    arguments: JsonObject
    questions: list[JsonObject] = field(default_factory=list)
    """What the server asked meanwhile: `method`, `params`, and the client's `answer`."""
    result: JsonObject | None = None
    error: JsonObject | None = None
    seconds: float = 0.0

    @classmethod
    def requested(cls, method: str, params: JsonObject) -> "RecordedCall | None":
        """The call that a request makes, if it is one of those that are recorded."""
        name = params.get("uri" if method == "resources/read" else "name")
        if method not in CALL_KINDS or not isinstance(name, str) or not name.strip():
            return None
        return cls(method, name, {} if method == "resources/read" else as_object(params.get("arguments")))

    @property
    def kind(self) -> str:
        return CALL_KINDS[self.method]

    @property
    def is_error(self) -> bool:
        return self.error is not None or bool(as_object(self.result).get("isError"))

    def as_json(self) -> JsonObject:
        optional = {"questions": self.questions or None, "result": self.result, "error": self.error}
        return {
            "method": self.method,
            "name": self.name,
            "arguments": self.arguments,
            **{key: value for key, value in optional.items() if value is not None},
        }


@dataclass
class Recording:
    """What a server listed, and the calls that were made to it."""

    catalog: Catalog
    calls: list[RecordedCall]


def recording_start(contract_json: str, folder: str | None = None) -> str:
    """The calls follow, one to a line, and then `RECORDING_END`. `folder` is the file's, if the calls mention it."""
    place = f'"folder": {to_json(folder)},\n' if folder else ""
    return f'{{"format": {STORED_FORMAT},\n{place}"contract": {contract_json},\n"calls": [\n'


def read_recording(path: Path) -> Recording:
    """`path` is the recording, or the collection that was written with it."""
    stored = path if path.name.endswith(RECORDING_SUFFIX) else recording_path(path)
    name = display_path(stored)
    if not stored.exists():
        raise WorkbenchError(
            f"there is no recording {name}",
            "'workbench record' writes it beside the collection. To mock a contract, give a lock or a contract file.",
        )
    content = read_stored(stored)
    if not isinstance(content.get("contract"), dict) or not isinstance(content.get("calls"), list):
        raise WorkbenchError(f"{name} is not a recording: it lacks 'contract' or 'calls'", "Record it again.")
    if isinstance(folder := content.get("folder"), str) and folder:  # The steps say `{{$dir}}`, wherever that is now.
        old, new = (
            re.compile(rf"{re.escape(folder)}(?![^\W_])([\\/][^\s\"']*)?"),
            os.path.dirname(os.path.abspath(stored)),
        )
        content["calls"] = _moved(content["calls"], old, new)
    calls = [_call(entry, f"call {number} of {name}") for number, entry in enumerate(content["calls"], 1)]
    return Recording(Catalog.from_json(content["contract"]), calls)


def _moved(value: Json, old: re.Pattern[str], folder: str) -> Json:
    if isinstance(value, dict):
        return {_moved(key, old, folder): _moved(item, old, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, folder) for item in value]
    if not isinstance(value, str):
        return value
    return old.sub(lambda found: folder + (found[1] or "").replace("\\", "/"), value)


def _call(entry: Json, where: str) -> RecordedCall:
    keys = as_object(entry)
    method, hint = str(keys.get("method")), "Mend it, or record again."
    if method not in CALL_KINDS or not isinstance(keys.get("name"), str):
        raise WorkbenchError(f"{where} needs a 'name' and a 'method' from {to_json(list(CALL_KINDS))}", hint)
    for key in ("arguments", "result", "error"):
        if not isinstance(keys.get(key, {}), dict):
            raise WorkbenchError(f"in {where}, '{key}' is not an object", hint)
    if "error" in keys and type(keys["error"].get("code")) is not int:
        raise WorkbenchError(f"in {where}, the error has no integer 'code'", hint)
    questions = [question for question in as_list(keys.get("questions")) if isinstance(question, dict)]
    return RecordedCall(
        method, keys["name"], keys.get("arguments", {}), questions, keys.get("result"), keys.get("error")
    )

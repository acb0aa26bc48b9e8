"""How a recorded step shares the work between its snapshot and its checks.

The snapshot pins what is stable, so that `run -u` can accept a change. The checks say what a snapshot cannot: that a
captured value comes back, what shape an id has, which items a list holds in any order, and what the server asked.
"""

import re
from itertools import takewhile

from mcp_workbench.authoring.drafting.samples import names_an_id
from mcp_workbench.authoring.volatility import VolatileValues
from mcp_workbench.client.call import sampling_answer
from mcp_workbench.collection.side_files import Baseline
from mcp_workbench.collection.templates import Reference, parse_template, texts_in
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, format_path, leaves, to_json
from mcp_workbench.engine.analysis import DIGEST, Ignoring, parse_path
from mcp_workbench.recording.recording_file import RecordedCall


def beside_a_snapshot(checks: list[JsonObject]) -> list[JsonObject]:
    """The drafted checks, less what they only pin."""
    kept = []
    for check in checks:
        pinned = check.get("equals", check.get("contains"))
        if "is_error" in check or check.get("path", "").startswith(("questions", "error.")) or _frees_its_path(check):
            kept.append(check)
        elif isinstance(pinned, dict) and (members := _with_variables(pinned)):
            kept.append({key: check[key] for key in check if key == "path"} | {"contains": members})
        elif _has_variable(check):
            kept.append(check)
    return kept


def _has_variable(value: Json) -> bool:
    return any(isinstance(part, Reference) for _, text in texts_in(value) for part in parse_template(text))


def _with_variables(members: JsonObject) -> JsonObject:
    return {
        key: _with_variables(value) or value if isinstance(value, dict) else value
        for key, value in members.items()
        if _has_variable(value)
    }


def _frees_its_path(check: JsonObject) -> bool:
    """Whether it is about a value that may differ next time, and that a snapshot must therefore leave to it."""
    path = check.get("path", "$")
    is_shape = ("matches" in check or "type" in check) and path.startswith("$") and names_an_id(parse_path(path).keys)
    return is_shape or "unordered" in check


def snapshot_key(
    call: RecordedCall, baseline: Baseline, checks: list[JsonObject], volatility: VolatileValues
) -> JsonObject | bool:
    """A step's `snapshot`. False if nothing would be left to compare."""
    snapshot = volatility.snapshot(baseline.output, _model_patterns(call, baseline.output))
    # Of a long list only a few items have checks, and the others will vary as they do.
    freed = [re.sub(r"\[\d+\]", "[*]", check.get("path", "$")) for check in checks if _frees_its_path(check)]
    if not snapshot or "$" in freed:
        return False
    snapshot = _ignoring(snapshot, freed)
    if not baseline.rest:
        return snapshot
    kept = Ignoring(snapshot).blanked(Baseline(baseline.output, None)).output
    ignored = {str(value) for _, value in leaves(baseline.output)} - {str(value) for _, value in leaves(kept)}
    varying = []
    for path, value in leaves(baseline.rest):
        text = value if isinstance(value, str) else ""
        # A sentence beside structured content often repeats the id in it.
        repeats = " " in text and not ignored.isdisjoint(re.findall(r"[\w-]+", text))
        if not DIGEST.fullmatch(text) and (repeats or volatility.snapshot({str(path[-1]): value}, ()) is not True):
            keys = takewhile(lambda key: "{{" not in str(key) and volatility.secrets.value(key) == key, path[1:])
            varying.append(format_path(tuple(keys), str(path[0])))
    return _ignoring(snapshot, varying)


def _ignoring(snapshot: JsonObject | bool, paths: list[str]) -> JsonObject | bool:
    options = as_object(snapshot)
    return {**options, "ignore": list(dict.fromkeys([*options.get("ignore", ()), *paths]))} if paths else snapshot


def _model_patterns(call: RecordedCall, output: Json) -> list[str]:
    """A server may repeat which model answered it, and on replay that is the workbench."""
    ours = sampling_answer("")
    answers = [as_object(question["answer"]) for question in call.questions]
    said = ((str(answer.get(key, "")), ours[key]) for answer in answers for key in ("model", "stopReason"))
    return [
        rf"\b({re.escape(theirs)}|{own})\b".replace("\\-", "-")
        for theirs, own in dict.fromkeys(said)
        if theirs not in ("", own) and re.search(rf"\b{re.escape(theirs)}\b", to_json(output))
    ]

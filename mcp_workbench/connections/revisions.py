"""What a server may send in each revision of the protocol.

The SDK's models cannot serve here: they take null for any optional field, which TypeScript clients refuse, know no
revision before 2025-11-25 and no tasks, and stop at a list's first bad item. A test holds the two against each other.
"""

from functools import cache

from mcp_workbench.collection.server_format import MODERN_REVISION
from mcp_workbench.connections.frame_rules import (
    BASE64,
    FLAG,
    FRACTION,
    IDENTIFIER,
    INTEGER,
    NUMBER,
    OBJECT,
    TEXT,
    Rule,
    anything,
    depending_on,
    having,
    list_of,
    map_of,
    one_of,
    record,
    such_that,
    tagged,
)
from mcp_workbench.core.jsonvalue import has_type

_WITH_AUDIO = "2025-03-26"
_WITH_STRUCTURE = "2025-06-18"
_WITH_TASKS = "2025-11-25"

_TEXTS = list_of(TEXT)
_ROLE = one_of("user", "assistant")
_LEVEL = one_of("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_STATUS = one_of("working", "input_required", "completed", "failed", "cancelled")
_ANNOTATIONS = record(audience=list_of(_ROLE), priority=FRACTION, lastModified=TEXT)
_ICONS = list_of(record({"src": TEXT}, mimeType=TEXT, sizes=_TEXTS, theme=one_of("light", "dark")))
_DESCRIBED = {"title": TEXT, "description": TEXT, "icons": _ICONS, "_meta": OBJECT}
_IMPLEMENTATION = record({"name": TEXT, "version": TEXT}, websiteUrl=TEXT, **_DESCRIBED)
_CAPABILITIES = record(
    tools=record(listChanged=FLAG),
    prompts=record(listChanged=FLAG),
    resources=record(listChanged=FLAG, subscribe=FLAG),
    logging=OBJECT,
    completions=OBJECT,
    tasks=OBJECT,
    experimental=map_of(OBJECT),
    extensions=map_of(OBJECT),
)

_RESOURCE = record({"uri": TEXT, "name": TEXT}, mimeType=TEXT, size=INTEGER, annotations=_ANNOTATIONS, **_DESCRIBED)
_TEMPLATE = record({"uriTemplate": TEXT, "name": TEXT}, mimeType=TEXT, annotations=_ANNOTATIONS, **_DESCRIBED)
_ARGUMENT = record({"name": TEXT}, title=TEXT, description=TEXT, required=FLAG)
_PROMPT = record({"name": TEXT}, arguments=list_of(_ARGUMENT), **_DESCRIBED)
_CONTENTS = depending_on(
    having("blob"),
    record({"uri": TEXT, "blob": BASE64}, mimeType=TEXT, _meta=OBJECT),
    record({"uri": TEXT, "text": TEXT}, mimeType=TEXT, _meta=OBJECT),
)
_TEXT_BLOCK = record({"text": TEXT}, annotations=_ANNOTATIONS, _meta=OBJECT)
_MEDIA_BLOCK = record({"data": BASE64, "mimeType": TEXT}, annotations=_ANNOTATIONS, _meta=OBJECT)
_RESOURCE_BLOCK = record({"resource": _CONTENTS}, annotations=_ANNOTATIONS, _meta=OBJECT)
_HINTS = record(title=TEXT, readOnlyHint=FLAG, destructiveHint=FLAG, idempotentHint=FLAG, openWorldHint=FLAG)
_SUBSCHEMA = such_that("a schema", lambda value: isinstance(value, dict | bool))
_OBJECT_SCHEMA = record({"type": one_of("object")}, properties=map_of(_SUBSCHEMA), required=_TEXTS, **{"$schema": TEXT})
_COMPLETION = record({"values": list_of(TEXT, most=100)}, total=INTEGER, hasMore=FLAG)
_CACHEABLE = {
    "ttlMs": such_that("an integer of 0 or more", lambda value: has_type(value, "integer") and value >= 0),
    "cacheScope": one_of("public", "private"),
}
_LEGACY_TASK = record(
    {
        "taskId": TEXT,
        "status": _STATUS,
        "createdAt": TEXT,
        "lastUpdatedAt": TEXT,
        "ttl": such_that("an integer or null", lambda value: value is None or has_type(value, "integer")),
    },
    statusMessage=TEXT,
    pollInterval=NUMBER,
)


class Revision:
    """Rules by method: for the `result` of a reply, and for the `params` of a notification or a request.

    A method without a rule may belong to an extension, and is not judged.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_modern = name == MODERN_REVISION
        self.allows_batches = name == _WITH_AUDIO
        self._media = {"text": _TEXT_BLOCK, "image": _MEDIA_BLOCK} | self._since(_WITH_AUDIO, audio=_MEDIA_BLOCK)
        self._block = tagged(
            "type", self._media | {"resource": _RESOURCE_BLOCK} | self._since(_WITH_STRUCTURE, resource_link=_RESOURCE)
        )
        self._tool = record(
            {"name": TEXT, "inputSchema": _OBJECT_SCHEMA},
            **self._since(
                _WITH_STRUCTURE, outputSchema=record(**{"$schema": TEXT}) if self.is_modern else _OBJECT_SCHEMA
            ),
            annotations=_HINTS,
            execution=anything if self.is_modern else record(taskSupport=one_of("forbidden", "optional", "required")),
            **_DESCRIBED,
        )
        self.requests = self._requests()
        self.notifications = self._notifications()
        self.results = self._results()
        self.any_result = self._result()

    def _since(self, revision: str, **rules: Rule) -> dict[str, Rule]:
        return rules if self.name >= revision else {}

    def _result(self, required: dict[str, Rule] | None = None, /, **optional: Rule) -> Rule:
        if not self.is_modern:
            return record(required, _meta=OBJECT, **optional)
        meta = record(**{"io.modelcontextprotocol/serverInfo": _IMPLEMENTATION})
        return record({"resultType": TEXT, **(required or {})}, _meta=meta, **optional)

    def _results(self) -> dict[str, Rule]:
        result, cacheable = self._result, _CACHEABLE if self.is_modern else {}

        def page(field: str, item: Rule) -> Rule:
            finished = {"resultType": one_of("complete")} if self.is_modern else {}
            return result({field: list_of(item), **finished, **cacheable}, nextCursor=TEXT)

        answers = {
            "tools/call": result(
                {"content": list_of(self._block)},
                isError=FLAG,
                **self._since(_WITH_STRUCTURE, structuredContent=anything if self.is_modern else OBJECT),
            ),
            "resources/read": result({"contents": list_of(_CONTENTS), **cacheable}),
            "prompts/get": result(
                {"messages": list_of(record({"role": _ROLE, "content": self._block}))}, description=TEXT
            ),
        }
        results = {
            "tools/list": page("tools", self._tool),
            "resources/list": page("resources", _RESOURCE),
            "resources/templates/list": page("resourceTemplates", _TEMPLATE),
            "prompts/list": page("prompts", _PROMPT),
            "completion/complete": result({"completion": _COMPLETION}),
        }
        return results | (self._modern_results(answers) if self.is_modern else self._legacy_results(answers))

    def _modern_results(self, answers: dict[str, Rule]) -> dict[str, Rule]:
        questions = {
            method: record(params=rule) if method == "roots/list" else record({"params": rule})
            for method, rule in self.requests.items()
            if method != "ping"
        }
        asked = map_of(tagged("method", questions))
        input_required = depending_on(
            having("requestState"),
            self._result({"requestState": TEXT}, inputRequests=asked),
            self._result({"inputRequests": asked}),
        )
        task = self._result({"taskId": TEXT, "status": _STATUS}, inputRequests=asked)

        def or_later(answer: Rule) -> Rule:
            kinds = tagged("resultType", {"complete": answer, "input_required": input_required, "task": task})
            return depending_on(having("resultType"), kinds, answer)

        discover = {"supportedVersions": _TEXTS, "capabilities": _CAPABILITIES, **_CACHEABLE}
        return {
            **{method: or_later(answer) for method, answer in answers.items()},
            "server/discover": self._result(discover, instructions=TEXT),
            "tasks/get": task,
        }

    def _legacy_results(self, answers: dict[str, Rule]) -> dict[str, Rule]:
        opening = {"protocolVersion": TEXT, "capabilities": _CAPABILITIES, "serverInfo": _IMPLEMENTATION}
        results = answers | {"initialize": self._result(opening, instructions=TEXT)}
        if self.name < _WITH_TASKS:
            return results
        return results | {
            "tools/call": depending_on(having("task"), self._result({"task": _LEGACY_TASK}), answers["tools/call"]),
            "tasks/get": _LEGACY_TASK,
            "tasks/cancel": _LEGACY_TASK,
            "tasks/list": self._result({"tasks": list_of(_LEGACY_TASK)}, nextCursor=TEXT),
            "tasks/result": answers["tools/call"],  # Nothing else that a server does can be a task.
        }

    def _notifications(self) -> dict[str, Rule]:
        rules = {
            "message": record({"level": _LEVEL, "data": anything}, logger=TEXT),
            "progress": record({"progressToken": IDENTIFIER, "progress": NUMBER}, total=NUMBER, message=TEXT),
            "cancelled": record(
                {} if self.name == _WITH_TASKS else {"requestId": IDENTIFIER}, requestId=IDENTIFIER, reason=TEXT
            ),
            "resources/updated": record({"uri": TEXT}),
        }
        if self.is_modern:
            rules["subscriptions/acknowledged"] = record({"notifications": OBJECT})
        elif self.name == _WITH_TASKS:
            rules |= {"tasks/status": _LEGACY_TASK, "elicitation/complete": record({"elicitationId": TEXT})}
        return {f"notifications/{name}": rule for name, rule in rules.items()}

    def _requests(self) -> dict[str, Rule]:
        with_tools = self._since(
            _WITH_TASKS,
            tool_use=record({"id": TEXT, "name": TEXT, "input": OBJECT}),
            tool_result=record({"toolUseId": TEXT, "content": list_of(self._block)}, isError=FLAG),
        )
        block = tagged("type", self._media | with_tools)
        content = depending_on(lambda value: type(value) is list, list_of(block), block) if with_tools else block
        sampling = record(
            {"messages": list_of(record({"role": _ROLE, "content": content})), "maxTokens": INTEGER},
            systemPrompt=TEXT,
            temperature=NUMBER,
            stopSequences=_TEXTS,
            includeContext=one_of("none", "thisServer", "allServers"),
            metadata=OBJECT,
            modelPreferences=record(
                hints=list_of(record(name=TEXT)),
                costPriority=FRACTION,
                speedPriority=FRACTION,
                intelligencePriority=FRACTION,
            ),
            tools=list_of(self._tool),
            toolChoice=record(mode=one_of("auto", "none", "required")),
        )
        kinds = ("string", "number", "integer", "boolean", *(["array"] if self.name >= _WITH_TASKS else []))
        fields = map_of(record({"type": one_of(*kinds)}))
        schema = record({"type": one_of("object"), "properties": fields}, required=_TEXTS, **{"$schema": TEXT})
        form = record({"message": TEXT, "requestedSchema": schema}, mode=one_of("form", "url"))
        url = record({"message": TEXT, "url": TEXT} | ({} if self.is_modern else {"elicitationId": TEXT}))
        return {
            "ping": OBJECT,
            "roots/list": OBJECT,
            "sampling/createMessage": sampling,
            "elicitation/create": depending_on(having("mode", "url"), url, form),
        }


@cache
def revision_named(name: str) -> Revision:
    return Revision(name)

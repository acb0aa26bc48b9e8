"""What a server may send in each revision of the protocol.

The SDK's models cannot serve here: they take null for any optional field, which TypeScript clients refuse, know no
revision before 2025-11-25 and no tasks, and stop at a list's first bad item. A test holds the two against each other.
"""

from functools import cache

from mcp_workbench.client.protocol.frame_rules import (
    BASE64,
    FLAG,
    FRACTION,
    IDENTIFIER,
    INTEGER,
    LOOSE_URI,
    NUMBER,
    OBJECT,
    TEXT,
    URI,
    URI_TEMPLATE,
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
from mcp_workbench.collection.format.server_keys import MODERN_REVISION
from mcp_workbench.core.jsonvalue import has_type

_WITH_AUDIO = "2025-03-26"
_WITH_STRUCTURE = "2025-06-18"
_WITH_TASKS = "2025-11-25"

BLOCKS_SINCE = {"audio": _WITH_AUDIO, "resource_link": _WITH_STRUCTURE}
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

_TEXTS = list_of(TEXT)
_ROLE = one_of("user", "assistant")
_LEVEL = one_of(*LOG_LEVELS)
_STATUS = one_of("working", "input_required", "completed", "failed", "cancelled")
_ICONS = list_of(record({"src": LOOSE_URI}, mimeType=TEXT, sizes=_TEXTS, theme=one_of("light", "dark")))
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
        meta = self._since(_WITH_STRUCTURE, _meta=OBJECT)
        titled = {"description": TEXT, **self._since(_WITH_STRUCTURE, title=TEXT)}
        described = titled | meta | self._since(_WITH_TASKS, icons=_ICONS)
        notes = record(audience=list_of(_ROLE), priority=FRACTION, **self._since(_WITH_STRUCTURE, lastModified=TEXT))
        self._implementation = record(
            {"name": TEXT, "version": TEXT},
            **self._since(_WITH_STRUCTURE, title=TEXT),
            **self._since(_WITH_TASKS, description=TEXT, icons=_ICONS, websiteUrl=URI),
        )
        self._capabilities = record(
            tools=record(listChanged=FLAG),
            prompts=record(listChanged=FLAG),
            resources=record(listChanged=FLAG, subscribe=FLAG),
            logging=OBJECT,
            experimental=map_of(OBJECT),
            **self._since(_WITH_AUDIO, completions=OBJECT),
            **self._since(_WITH_TASKS, extensions=map_of(OBJECT)),
            **self._only(_WITH_TASKS, tasks=OBJECT),
        )
        self._resource = record({"uri": URI, "name": TEXT}, mimeType=TEXT, size=INTEGER, annotations=notes, **described)
        self._template = record(
            {"uriTemplate": URI_TEMPLATE, "name": TEXT}, mimeType=TEXT, annotations=notes, **described
        )
        argument = record({"name": TEXT}, required=FLAG, **titled)
        self._prompt = record({"name": TEXT}, arguments=list_of(argument), **described)
        self._contents = depending_on(
            lambda value: type(value) is dict and "blob" in value and type(value.get("text")) is not str,
            record({"uri": LOOSE_URI, "blob": BASE64}, mimeType=TEXT, **meta),
            record({"uri": LOOSE_URI, "text": TEXT}, mimeType=TEXT, **meta),
        )
        text = record({"text": TEXT}, annotations=notes, **meta)
        media = record({"data": BASE64, "mimeType": TEXT}, annotations=notes, **meta)
        embedded = record({"resource": self._contents}, annotations=notes, **meta)
        self._media = {"text": text, "image": media} | self._since(_WITH_AUDIO, audio=media)
        self._block = tagged(
            "type", self._media | {"resource": embedded} | self._since(_WITH_STRUCTURE, resource_link=self._resource)
        )
        self._tool = record(
            {"name": TEXT, "inputSchema": _OBJECT_SCHEMA},
            **self._since(_WITH_AUDIO, annotations=_HINTS),
            **self._since(
                _WITH_STRUCTURE, outputSchema=record(**{"$schema": TEXT}) if self.is_modern else _OBJECT_SCHEMA
            ),
            **self._only(_WITH_TASKS, execution=record(taskSupport=one_of("forbidden", "optional", "required"))),
            **described,
        )
        self.requests = self._requests()
        self.notifications = self._notifications()
        self.results = self._results()
        self.any_result = self._result()

    def _since(self, revision: str, **rules: Rule) -> dict[str, Rule]:
        """Before that revision these names are a server's own, and may hold anything."""
        return rules if self.name >= revision else {}

    def _only(self, revision: str, **rules: Rule) -> dict[str, Rule]:
        return rules if self.name == revision else {}

    def _result(self, required: dict[str, Rule] | None = None, /, **optional: Rule) -> Rule:
        if not self.is_modern:
            return record(required, _meta=OBJECT, **optional)
        meta = record(**{"io.modelcontextprotocol/serverInfo": self._implementation})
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
            "resources/read": result({"contents": list_of(self._contents), **cacheable}),
            "prompts/get": result(
                {"messages": list_of(record({"role": _ROLE, "content": self._block}))}, description=TEXT
            ),
        }
        results = {
            "tools/list": page("tools", self._tool),
            "resources/list": page("resources", self._resource),
            "resources/templates/list": page("resourceTemplates", self._template),
            "prompts/list": page("prompts", self._prompt),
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

        discover = {"supportedVersions": _TEXTS, "capabilities": self._capabilities, **_CACHEABLE}
        return {
            **{method: or_later(answer) for method, answer in answers.items()},
            "server/discover": self._result(discover, instructions=TEXT),
            "tasks/get": task,
        }

    def _legacy_results(self, answers: dict[str, Rule]) -> dict[str, Rule]:
        opening = {"protocolVersion": TEXT, "capabilities": self._capabilities, "serverInfo": self._implementation}
        results = answers | {"initialize": self._result(opening, instructions=TEXT)}
        if self.name < _WITH_TASKS:
            return results
        with_task = depending_on(having("content"), answers["tools/call"], self._result({"task": _LEGACY_TASK}))
        return results | {
            "tools/call": depending_on(having("task"), with_task, answers["tools/call"]),
            "tasks/get": _LEGACY_TASK,
            "tasks/cancel": _LEGACY_TASK,
            "tasks/list": self._result({"tasks": list_of(_LEGACY_TASK)}, nextCursor=TEXT),
            "tasks/result": answers["tools/call"],  # Nothing else that a server does can be a task.
        }

    def _notifications(self) -> dict[str, Rule]:
        rules = {
            "message": record({"level": _LEVEL, "data": anything}, logger=TEXT),
            "progress": record(
                {"progressToken": IDENTIFIER, "progress": NUMBER},
                total=NUMBER,
                **self._since(_WITH_AUDIO, message=TEXT),
            ),
            "cancelled": record(
                {} if self.name == _WITH_TASKS else {"requestId": IDENTIFIER}, requestId=IDENTIFIER, reason=TEXT
            ),
            "resources/updated": record({"uri": LOOSE_URI}),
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
            **self._since(
                _WITH_TASKS, tools=list_of(self._tool), toolChoice=record(mode=one_of("auto", "none", "required"))
            ),
        )
        kinds = ("string", "number", "integer", "boolean", *(["array"] if self.name >= _WITH_TASKS else []))
        fields = map_of(record({"type": one_of(*kinds)}))
        schema = record({"type": one_of("object"), "properties": fields}, required=_TEXTS, **{"$schema": TEXT})
        form = record({"message": TEXT, "requestedSchema": schema}, mode=one_of("form", "url"))
        url = record({"message": TEXT, "url": URI} | ({} if self.is_modern else {"elicitationId": TEXT}))
        return {
            "ping": OBJECT,
            "roots/list": OBJECT,
            "sampling/createMessage": sampling,
            "elicitation/create": depending_on(having("mode", "url"), url, form),
        }


@cache
def revision_named(name: str) -> Revision:
    return Revision(name)

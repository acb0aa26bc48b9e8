"""`paginate`: following a tool's cursor until it ends, and gathering the pages' items."""

import re

from mcp_workbench.collection.model import Paging
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json, JsonObject, canonical, describe_type, format_path, leaves, to_json
from mcp_workbench.core.text import plural
from mcp_workbench.engine.answers import Answer
from mcp_workbench.engine.expressions.dead_paths import why_never
from mcp_workbench.engine.expressions.paths import NoMatchError, parse_path

_CURSOR_LIKE = re.compile(r"cursor|^next|token$", re.IGNORECASE)


class PagingError(NoMatchError):
    """The pages cannot be followed to their end."""


class Pages:
    """The pages that one attempt of a step has read so far."""

    def __init__(self, paging: Paging, arguments: JsonObject, max_characters: int) -> None:
        self._paging, self._room = paging, max_characters
        self._items: list[Json] = []
        self._sent = {canonical(arguments.get(paging.arg))}
        self._duration_ms = 0.0
        self.count = 0
        self.warnings: list[Problem] = []

    def add(self, page: Answer) -> Json:
        """The cursor of the next page, or None after the last."""
        paging, values = self._paging, page.values
        self.count += 1
        self._duration_ms += values["duration_ms"]
        items = self._required(paging.items, values)
        if not isinstance(items, list):
            message = f"on page {self.count}, {paging.items} is {describe_type(items)}, not a list"
            raise PagingError(message, "Point 'items' at the page's list.")
        self._items += items
        self._room -= len(to_json(items, compact=True))
        cursor = self._next_cursor(values)
        if cursor is None:
            return None
        if canonical(cursor) in self._sent:
            hint = f"Check that the tool takes its cursor as '{paging.arg}'. If it always gives one, add 'more'."
            raise PagingError(f"page {self.count} gives a cursor that was already sent, so the pages never end", hint)
        if self.count >= paging.max_pages:
            hint = "Raise 'max_pages', or ask for larger pages."
            raise PagingError(f"there is still more after {plural(self.count, 'page')}", hint)
        if self._room < 0:
            hint = "Ask for less, or raise it in the server's settings."
            raise PagingError("the pages add up to more than 'max_message_size'", hint)
        self._sent.add(canonical(cursor))
        return cursor

    def gathered(self, last: Answer) -> Answer:
        return Answer(
            last.values | {"output": self._items, "text": to_json(self._items), "duration_ms": self._duration_ms}
        )

    def _required(self, path: str, values: JsonObject) -> Json:
        try:
            return parse_path(path).find(lambda root, keys: values[root])
        except NoMatchError as error:
            raise PagingError(f"on page {self.count}, {path} matches nothing: {error.message}", error.hint) from None

    def _next_cursor(self, values: JsonObject) -> Json:
        paging = self._paging
        if paging.more:
            if not isinstance(more := self._required(paging.more, values), bool):
                message = f"on page {self.count}, {paging.more} is {describe_type(more)}, not true or false"
                raise PagingError(message, "Point 'more' at a flag, or remove it.")
            if not more:
                return None
        try:
            cursor = self._required(paging.cursor, values)
        except PagingError:
            if paging.more:
                raise
            if self.count == 1:
                self._doubt_the_path(values)
            return None
        if cursor is not None and cursor is not False and cursor != "":
            return cursor
        if paging.more:
            raise PagingError(
                f"page {self.count} says that there is more, but gives no cursor", "Mend the tool's paging."
            )
        return None

    def _doubt_the_path(self, values: JsonObject) -> None:
        """A wrong path looks like a list of one page."""
        path = parse_path(self._paging.cursor)
        start, hint = values[path.root], None
        for keys, leaf in leaves(start):
            if leaf and keys and all(isinstance(key, str) for key in keys) and _CURSOR_LIKE.search(str(keys[-1])):
                hint = f"Did you mean {format_path(keys, '$' if path.root == 'output' else path.root)}?"
                break
        if hint is None and (reason := why_never(path, start)):
            hint = reason.hint or f"{reason.message}."
        if hint:
            message = f"only one page was read, because {path.text} matches nothing"
            self.warnings.append(Problem.warning(WarningCode.INCOMPLETE_LIST, message, hint))

"""What a tool is for, as far as its name, its description and its annotations tell."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile

from mcp_workbench.client.precheck import is_read_only
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text
from mcp_workbench.core.text import words_in_name
from mcp_workbench.schema.references import branches


class Role(IntEnum):
    """In the order in which tools are best tried."""

    CREATE = 0
    CHANGE = 1
    """Also whatever cannot be told."""
    READ = 2
    DELETE = 3


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


OPENING_VERBS = word_set("init initialize setup open start login signin authenticate begin connect load")
_CHOOSING_WORDS = word_set("current active working use switch activate select")
STARTING_VERBS = OPENING_VERBS | word_set("create new make register")
"""They may be the first call of all."""
ENDING_VERBS = word_set("protect lock encrypt disable archive close cancel stop logout rename move")
"""After them, other tools may no longer work on the thing."""
OVERWRITING_VERBS = word_set("write put save store import upload append insert")
DELETING_VERBS = word_set("delete remove clear drop purge wipe destroy erase truncate forget prune kill discard rm")
_VERBS = {
    Role.CREATE: STARTING_VERBS | OVERWRITING_VERBS | word_set("add post remember log record submit plan book place"),
    Role.CHANGE: ENDING_VERBS
    | word_set(
        "update set edit modify change replace patch mark complete assign toggle apply format copy"
        " merge sort reset approve link tag manage run execute export convert send restore"
    ),
    Role.READ: word_set(
        "get list read search find show describe view fetch lookup count check inspect recall retrieve extract"
        " browse peek summarize status info stat tail preview"
    ),
    Role.DELETE: DELETING_VERBS,
}
_ALSO_NOUNS = word_set("status info stat count check view preview tail")
_TELLING_VERBS = word_set("return report display give compute calculate analyze")
"""A description that opens with one is of a read."""
_FILLER = word_set("a an the of to in on for by with and or from as at is it its all this that be if are into")


@lru_cache(maxsize=8192)
def singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return f"{word[:-3]}y"
    if re.search("(?:ch|sh|ss|x)es$", word):
        return word[:-2]
    return word[:-1] if word.endswith("s") and not word.endswith(("ss", "us", "is")) and len(word) > 2 else word


def words_of(text: str) -> tuple[str, ...]:
    """Of a name or a sentence, in the singular."""
    is_encoded = "base64" in text[:2000].lower()  # Digits are no part of any other word.
    return tuple("base64" if word == "base" and is_encoded else singular(word) for word in words_in_name(text[:2000]))


def nouns_of(text: str) -> frozenset[str]:
    return frozenset(words_of(text)) - _FILLER


@dataclass(eq=False)
class Tool:
    """A tool of the server, and what can be told of it before calling it."""

    definition: JsonObject
    verb: str
    role: Role
    nouns: tuple[str, ...]
    """The rest of its name."""
    subject: str
    """What it acts on: `comment` in `add_comment_to_issue`."""
    takes_files: set[str] = field(default_factory=set)
    """The parameters that only an error showed to be paths."""

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    @property
    def schema(self) -> JsonObject:
        return as_object(self.definition.get("inputSchema"))

    @property
    def description(self) -> str:
        return as_text(self.definition.get("description") or "")

    @cached_property
    def parameters(self) -> JsonObject:
        return as_object(branches(self.schema, self.schema)[0].get("properties"))

    @cached_property
    def topics(self) -> frozenset[str]:
        """The words of its description's start."""
        return nouns_of(self.description[:300])

    @property
    def is_opening(self) -> bool:
        """Whether other tools may need it to have been called, although nothing passes between them."""
        chooses = not _CHOOSING_WORDS.isdisjoint(self.nouns)
        return self.role in (Role.CREATE, Role.CHANGE) and (self.verb in OPENING_VERBS or chooses)

    def is_marked(self, annotation: str) -> bool:
        return as_object(self.definition.get("annotations")).get(annotation) is True


def profiled(definitions: Mapping[str, JsonObject]) -> list[Tool]:
    starts = Counter(word for name in definitions for word in words_of(name)[:1] if _role_of(word) is None)
    prefixes = {word for word, count in starts.items() if count == len(definitions) > 2}
    return [_profile(definition, prefixes) for definition in definitions.values()]


def _role_of(word: str) -> Role | None:
    return next((role for role, verbs in _VERBS.items() if word in verbs), None)


def _first_verb(words: Iterable[str]) -> str | None:
    return next((word for word in words if _role_of(word) is not None), None)


def _profile(definition: JsonObject, prefixes: set[str]) -> Tool:
    words = [word for word in words_of(definition["name"]) if word not in prefixes]
    deleting = [word for word in words if word in _VERBS[Role.DELETE]]
    # In `tag_list` and `log_search` the first word is a noun.
    last = words[-1:] if words[:1] and words[0] in ("tag", "log", "link", "record", "book", "plan", "post") else []
    joined = [second for first, second in pairwise(words) if first in ("and", "or") and second not in _VERBS[Role.READ]]
    # `advance_status` and `check_in` do not only read.
    is_checking_in = words[:2] in (["check", "in"], ["check", "out"])
    named = [word for at, word in enumerate(words) if word not in _ALSO_NOUNS or not (at or is_checking_in)]
    said = [
        "get" if word in _TELLING_VERBS else word for word in words_of(as_text(definition.get("description") or ""))
    ]
    verb = _first_verb([*deleting, *joined, *last, *named]) or _first_verb(said[: 1 - is_checking_in]) or ""
    role, marks = _role_of(verb), as_object(definition.get("annotations"))
    if is_read_only(definition):
        role = Role.READ
    elif role is None or (role is Role.READ and (marks.get("readOnlyHint") is False or marks.get("destructiveHint"))):
        role = Role.CHANGE
    nouns = tuple(word for word in words if word != verb and word not in _FILLER)
    leading = [word for word in takewhile(lambda word: word not in _FILLER, words) if word in nouns]
    return Tool(definition, verb, role, nouns, "".join((leading or nouns)[-1:]))

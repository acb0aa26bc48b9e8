"""One place in a tool's arguments, and what its name and description say that it takes."""

import re
from dataclasses import dataclass
from functools import cached_property

from mcp_workbench.core.jsonvalue import Json, JsonObject, KeyPath, as_text
from mcp_workbench.learning.exploring.clues import about_parameter
from mcp_workbench.learning.exploring.tools import Role, Tool, nouns_of, word_set, words_of
from mcp_workbench.schema.references import branch_type, branches, choices, resolve

ID_WORDS = word_set("id uid uuid guid handle pid number ref sha hash token uri")
NAME_WORDS = word_set("name key slug identifier title label")
PATH_WORDS = word_set("path file filename filepath dir directory folder")
GENERIC_WORDS = ID_WORDS | NAME_WORDS | PATH_WORDS | word_set("result data item value type")
CONTENT_WORDS = word_set(
    "title text content body message description comment summary note value detail subject label tag reason author"
)
_FOLDER_WORDS = word_set("dir directory folder repo repository root cwd workspace project vault tree")
_LOOKUP_WORDS = word_set("query q search find old pattern keyword term match needle filter contain substring anchor")
_NEW_WORDS = word_set("new destination dest output out replacement replace")
_ENDS = word_set("from to source target src parent child depend dependency other blocker")


@dataclass(eq=False)
class Slot:
    """A parameter, or a member or an item of one."""

    tool: Tool
    path: KeyPath
    schema: Json
    is_required: bool

    @cached_property
    def keys(self) -> list[str]:
        return [key for key in self.path if isinstance(key, str)]

    @property
    def name(self) -> str:
        return self.keys[-1] if self.keys else ""

    @cached_property
    def words(self) -> tuple[str, ...]:
        return words_of(self.name) or ("value",)

    @cached_property
    def nouns(self) -> frozenset[str]:
        """`issue` of `issue_id`."""
        return nouns_of(self.name) - GENERIC_WORDS - _NEW_WORDS - _ENDS

    @cached_property
    def owners(self) -> frozenset[str]:
        """What a bare `id` or `name` is likely to be that of."""
        return frozenset(self.tool.nouns).union(*map(nouns_of, self.keys[:-1]))

    @cached_property
    def options(self) -> list[JsonObject]:
        found = branches(self.schema, self.tool.schema)
        return [option for option in found if branch_type(option) != "null"] or found

    @cached_property
    def description(self) -> str:
        """An item has that of its list."""
        schema: Json = self.tool.schema
        root, said = schema, ""
        for key in self.path:
            holder = next((option for option in branches(schema, root) if branch_type(option) != "null"), {})
            members = holder.get("properties")
            schema = holder.get("items") if isinstance(key, int) else isinstance(members, dict) and members.get(key)
            own = as_text(resolve(schema, root).get("description") or "")
            said = own or (said if isinstance(key, int) else "")
        return said or about_parameter(self.tool.description, self.name)

    @cached_property
    def topics(self) -> frozenset[str]:
        return nouns_of(self.description[:200])

    @property
    def is_choice(self) -> bool:
        return all(map(choices, self.options))

    @property
    def is_id(self) -> bool:
        is_count = self.words[-1] == "number" and not self.nouns & frozenset(self.tool.nouns)
        return self.words[-1] in ID_WORDS and not is_count

    @property
    def is_lookup(self) -> bool:
        """It takes text that should be there already."""
        is_anchor = "target" in self.words and "text" in self.words
        return (is_anchor or not _LOOKUP_WORDS.isdisjoint(self.words)) and not self.wants_new

    @property
    def is_end(self) -> bool:
        """One end of a relation, such as `from`."""
        return not _ENDS.isdisjoint(self.words)

    @property
    def wants_new(self) -> bool:
        return not _NEW_WORDS.isdisjoint(self.words) or ("target" in self.words and self.tool.verb in ("copy", "move"))

    @property
    def is_content(self) -> bool:
        return self.words[-1] in CONTENT_WORDS and not self.is_lookup

    @property
    def names_what_is_made(self) -> bool:
        """The `name` of `create_project`, but not its `team_name`."""
        if self.tool.role is not Role.CREATE or self.is_end or self.is_lookup or "header" in self.topics:
            return False
        return self.nouns <= self.owners and (self.words[-1] in NAME_WORDS or bool(self.nouns) or self.is_id)

    @cached_property
    def is_path(self) -> bool:
        if self.is_choice or not any(branch_type(option) in ("string", None) for option in self.options):
            return False
        if self.name in self.tool.takes_files:
            return True
        if self.words[-1] in PATH_WORDS or self.words[-2:] == ("file", "name") or self.words[-1] in ("cwd", "root"):
            return not {"json", "x", "key", "dot"}.intersection(self.words[:-1])
        says_path = re.search(r"(?i)^(?:\w+ ){0,3}(?:path|directory|folder)\b", self.description)
        is_of_files = not PATH_WORDS.isdisjoint(self.tool.nouns) and not self.nouns
        return bool(says_path and not self.is_id) or (is_of_files and (self.is_end or self.wants_new))

    @property
    def is_folder(self) -> bool:
        if not _FOLDER_WORDS.isdisjoint(self.words):
            return True
        is_bare = not self.nouns and not self.is_file
        return is_bare and not _FOLDER_WORDS.isdisjoint(self.tool.nouns[:1])

    @property
    def is_file(self) -> bool:
        """A bare `path` is neither this nor a folder."""
        return any(word.startswith("file") for word in self.words)

"""Checks of names, of descriptions, and of the number of tools."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator

from mcp_workbench.client.protocol.apps import audiences
from mcp_workbench.collection.format.shapes import Choice, Flag, Key, Number, Text
from mcp_workbench.core.text import listing
from mcp_workbench.hosts.checks.check import MAX, Flaw, Offer, Tool, check

_ALSO = Key(
    Text(r"[ -/:-@\[-`{-~]*", "Write the punctuation that is allowed, such as '_-'.", may_be_blank=True),
    "The characters that a name may hold besides ASCII letters and digits. Default: _-",
)
_LETTER_FIRST = Key(Flag(), "Whether a name must start with a letter or an underscore.")
_TEMPLATE = Text(r".*\{tool\}.*", "It needs {tool}, and may have {server}, as in 'mcp__{server}__{tool}'.")
_HASH_DIGITS = 12


def _strangers(also: str) -> re.Pattern[str]:
    return re.compile(f"[^A-Za-z0-9{re.escape(also)}]")


def _misspelling(name: str, also: str, letter_first: bool) -> str | None:
    if strange := dict.fromkeys(_strangers(also).findall(name)):
        return "contains " + listing((f"'{c}'" if " " <= c <= "~" else f"U+{ord(c):04X}" for c in strange), 5)
    return f"starts with '{name[0]}'" if letter_first and re.match("[^A-Za-z_]", name) else None


@check(
    "tool",
    "A host respells a tool's name",
    "Use only ASCII letters, digits and _ in the name, so that descriptions which mention it stay right.",
    template=Key(_TEMPLATE, "The name that the model sees.", required=True),
    also=_ALSO,
    max_server=Key(Number(whole=True, minimum=1), "The server's name is cut to this length."),
    lower_server=Key(Flag(), "Whether the server's name is put in lower case."),
)
def name_prefix(
    tool: Tool, template: str, also: str = "_-", max_server: int | None = None, lower_server: bool = False
) -> Iterator[Flaw]:
    server = tool.masker.text(tool.server)
    server = _strangers(also).sub("_", server.lower() if lower_server else server)[:max_server]
    own = _strangers(also).sub("_", tool.name)
    if own != tool.name:
        yield Flaw(f"its name is respelt '{own}'", ("name",))
    tool.name = template.replace("{server}", server).replace("{tool}", own)


@check(
    "tool",
    "A tool's name has characters that a host refuses",
    "Start the name with a letter, and use only ASCII letters, digits, _ and -.",
    also=_ALSO,
    letter_first=_LETTER_FIRST,
)
def name_characters(tool: Tool, also: str = "_-", letter_first: bool = False) -> Iterator[Flaw]:
    if flaw := _misspelling(tool.name, also, letter_first):
        yield Flaw(f"its name {flaw}", ("name",))


@check(
    "tool",
    "A tool's name, with what a host puts before it, is too long",
    "Shorten the tool's name, or have users add the server under a shorter one; --server-name tries that.",
    max=MAX,
    with_server=Key(Flag(), "Whether the server's name counts too, although it is not part of the tool's."),
    cut=Key(Choice(["end", "middle", "hash"]), "How the host shortens a longer name, if it does."),
)
def name_length(tool: Tool, max: int, with_server: bool = False, cut: str | None = None) -> Iterator[Flaw]:
    length = len(tool.name) + len(tool.server) * with_server
    if length <= max:
        return
    whole = f"with the server's, '{tool.server}', its name" if with_server else "its name"
    if cut:
        tool.name = _shortened(tool.masker.text(tool.name), max, cut)
        yield Flaw(f"its name has {length} characters, over {max}, and becomes '{tool.name}'", ("name",))
    else:
        prefixed = f", as '{tool.name}'," * (tool.name != tool.own_name)
        yield Flaw(f"{whole}{prefixed} has {length} characters, over {max}", ("name",))


def _shortened(name: str, limit: int, cut: str) -> str:
    if cut == "middle" and (half := (limit - 3) // 2) > 0:
        return f"{name[:half]}...{name[-half:]}"
    if cut == "hash" and limit > _HASH_DIGITS + 1:
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
        return f"{name[: limit - _HASH_DIGITS - 1]}_{digest[:_HASH_DIGITS]}"
    return name[:limit]


@check(
    "list",
    "Two tools get one name from a host",
    "Make the names differ in their letters, and early.",
)
def name_collision(offer: Offer) -> Iterator[Flaw]:
    owners: defaultdict[str, list[str]] = defaultdict(list)
    for tool in offer.kept:
        earlier = owners[tool.name]
        if earlier and tool.own_name not in earlier:
            yield Flaw(f"it gets the same name as '{earlier[0]}'", ("name",), tool=tool)
        earlier.append(tool.own_name)


@check(
    "tool",
    "A parameter's name has characters, or a length, that a host refuses",
    "Start the name with a letter, and use at most 64 ASCII letters, digits and _.",
    max=MAX,
    also=_ALSO,
    letter_first=_LETTER_FIRST,
)
def parameter_name(tool: Tool, max: int, also: str = "_-", letter_first: bool = False) -> Iterator[Flaw]:
    for name in tool.parameters:
        flaw = _misspelling(name, also, letter_first)
        if flaw or not 0 < len(name) <= max:
            flaw = flaw or f"has {len(name)} characters"
            yield Flaw(f"the name of the parameter '{name}' {flaw}", ("inputSchema", "properties", name))


@check(
    "list",
    "There are more tools than a host takes",
    "Merge tools, or let users switch groups of them off. The limit is shared with their other servers.",
    max=MAX,
)
def tool_count(offer: Offer, max: int) -> Iterator[Flaw]:
    if len(offer.kept) > max:
        yield Flaw(f"there are {len(offer.kept):,}, over {max:,}")


@check("tool", "A tool is for a host's app only", "If the model should call it, add 'model' to _meta.ui.visibility.")
def app_only(tool: Tool) -> Iterator[Flaw]:
    if "model" not in audiences(tool.listed.get("_meta")):
        tool.is_left_out = True
        yield Flaw("its visibility leaves out the model", ("_meta", "ui", "visibility"))


@check(
    "tool",
    "A tool has no description",
    "Say what the tool does, and when to use it.",
    becomes=Key(Text(), "What the host writes instead, if anything."),
)
def empty_description(tool: Tool, becomes: str = "") -> Iterator[Flaw]:
    if not tool.description:
        tool.description = becomes
        yield Flaw("it has no description", ("description",))


@check(
    "tool",
    "A host cuts a tool's description",
    "Shorten it, put what matters first, and move what concerns one parameter to that parameter.",
    max=MAX,
)
def description_length(tool: Tool, max: int) -> Iterator[Flaw]:
    if (length := len(tool.description)) > max:
        text = tool.masker.text(tool.description)
        tool.description = text[:max]
        yield Flaw(f"its description has {length:,} characters, over {max:,}", ("description",), text[max:])


@check("list", "A host cuts the server's instructions", "Shorten them, and put what matters first.", max=MAX)
def instructions_length(offer: Offer, max: int) -> Iterator[Flaw]:
    if (length := len(offer.instructions)) > max:
        text = offer.masker.text(offer.instructions)
        offer.instructions = text[:max]
        yield Flaw(f"the instructions have {length:,} characters, over {max:,}", ("instructions",), text[max:])

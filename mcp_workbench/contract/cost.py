"""How much of a model's context a server takes before anything is called."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from mcp_workbench.client.catalog import Catalog
from mcp_workbench.core.jsonvalue import Json, estimate_tokens

_PARTS = {"description": "descriptions", "inputSchema": "input schemas", "outputSchema": "output schemas"}


class Size(NamedTuple):
    """The bytes and estimated tokens of one named thing that a server lists."""

    name: str
    bytes: int
    tokens: int


@dataclass(frozen=True)
class Cost:
    """How much of a model's context one server takes."""

    tools: list[Size]
    """The dearest first."""
    instructions: Size
    parts: dict[str, int]
    """The tokens by what they are spent on. They add up to the total."""

    @property
    def bytes(self) -> int:
        return sum(size.bytes for size in (*self.tools, self.instructions))

    @property
    def tokens(self) -> int:
        return sum(size.tokens for size in (*self.tools, self.instructions))


def cost_of(catalog: Catalog) -> Cost:
    """Tools and instructions. Prompts and resources reach a model only when they are asked for."""
    named = list(catalog.named("tools"))
    tools = sorted((_size(name, tool) for name, tool in named), key=lambda size: (-size.tokens, size.name))
    text = catalog.identity.instructions
    instructions = _size("instructions", text) if text else Size("instructions", 0, 0)
    parts = {
        part: sum(estimate_tokens(tool[key]) for _, tool in named if tool.get(key)) for key, part in _PARTS.items()
    }
    rest = sum(size.tokens for size in tools) - sum(parts.values())
    return Cost(tools, instructions, {**parts, "instructions": instructions.tokens, "names and metadata": rest})


def _size(name: str, value: Json) -> Size:
    return Size(name, len(json.dumps(value)), estimate_tokens(value))

"""Names for what is written: ids, variables and collections."""

import os
import re
from pathlib import Path

from mcp_workbench.authoring.volatility import key_words
from mcp_workbench.collection.discovery import SUFFIXES
from mcp_workbench.collection.model import VALUE_NAMES
from mcp_workbench.core.jsonvalue import KeyPath


def unique_name(wanted: str, taken: set[str], numbers: dict[str, int] | None = None) -> str:
    """A valid id or variable name. Whoever names thousands keeps `numbers`, where the last of each name is noted."""
    base = re.sub(r"\W+", "_", wanted).strip("_") or "value"
    base = f"_{base}" if base[0].isdigit() else base
    numbers = {} if numbers is None else numbers
    number = numbers.get(base, 1)
    while (name := base if number == 1 else f"{base}_{number}") in taken or name in (
        *VALUE_NAMES,
        "env",
        "steps",
        "item",
    ):
        number += 1
    numbers[base] = number
    return name


def variable_name(tool: str, path: KeyPath, taken: set[str], numbers: dict[str, int] | None = None) -> str:
    """`$.id` of `add_note` becomes `note_id`."""
    words = key_words(path)
    if words in ([], ["id"], ["name"], ["result"], ["text"]):
        keys = [key for key in path if isinstance(key, str)]
        owner = key_words(tuple(keys[:-1]) or (tool,))[-1:]
        words = [*(re.sub("ies$", "y", word).removesuffix("s") for word in owner), *words]
    return unique_name("_".join(words), taken, numbers)


def title_for(path: Path) -> str:
    """`my-notes.mcp.yaml` becomes `My notes`."""
    return re.sub("[-_]", " ", path.stem.removesuffix(".mcp")).strip().capitalize() or "Tests"


def collection_path(typed: str | Path) -> Path:
    """With the suffix without which it would not be found. A device, such as /dev/stdout, stays as it is."""
    path = Path(os.path.expanduser(typed))  # Path.expanduser raises on a ~name that is no user's.
    is_device = os.path.exists(path) and not (path.is_file() or path.is_dir())
    return path if is_device or path.suffix.lower() in SUFFIXES else Path(f"{path}.yaml")

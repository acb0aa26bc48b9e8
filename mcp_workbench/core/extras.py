"""Saying how to get an optional dependency."""

import sys
from pathlib import Path

from mcp_workbench.core.shell import joined

_DISTRIBUTION = "mcp-workbench"


def extra_hint(name: str) -> str:
    """It names the extra's own packages, because the project's name on an index may be someone else's."""
    from importlib import metadata

    try:
        requirements = [line.partition(";") for line in metadata.requires(_DISTRIBUTION) or ()]
    except metadata.PackageNotFoundError:
        return f"Install the [{name}] extra from the project's folder: pip install '.[{name}]'"
    packages = [package.strip() for package, _, marker in requirements if marker.rstrip("'\" ").endswith(name)]
    return f"Install the [{name}] extra: {joined([*_installer(), *packages])}"


def _installer() -> list[str]:
    """The environments of pipx and uv have no pip of their own."""
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return ["pipx", "inject", Path(sys.prefix).name]
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return ["uv", "pip", "install", "--python", sys.executable]
    return [sys.executable, "-m", "pip", "install"]

"""`workbench info`"""

import platform
from importlib import metadata

import click

from mcp_workbench import __version__
from mcp_workbench.cli.options import output_option
from mcp_workbench.cli.output import out, print_json
from mcp_workbench.collection.format.server_keys import PROTOCOLS
from mcp_workbench.collection.model import FORMAT_VERSION
from mcp_workbench.core.drawing.terminal import Styled
from mcp_workbench.core.folders import STORED_FORMAT, bundled_folder, config_folder, data_folder
from mcp_workbench.reports.history import history_folder


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


@click.command("info")
@output_option("json")
def command(output: str) -> None:
    """Print versions and folders."""
    versions = {
        "workbench": __version__,
        "format": str(FORMAT_VERSION),
        "protocols": ", ".join(PROTOCOLS[1:]),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{package: _version(package) for package in ("mcp", "textual", "cel-expr-python")},
    }
    folders = {
        "config": str(config_folder()),
        "data": str(data_folder()),
        "history": str(history_folder()),
        "examples": str(bundled_folder("collections")),
    }
    if output == "json":
        print_json({"format": STORED_FORMAT, "versions": versions, "folders": folders})
        return
    for name, value in (versions | folders).items():
        out.print(Styled(name.ljust(17), "bold"), value)

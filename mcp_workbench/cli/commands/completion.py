"""`workbench completion`"""

import click
from click.shell_completion import get_completion_class

from mcp_workbench.cli.output import print_document


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print a script that completes commands, flags and the names of servers.

    \b
    In ~/.bashrc:    eval "$(workbench completion bash)"
    In ~/.zshrc:     eval "$(workbench completion zsh)"
    In config.fish:  workbench completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer is not None
    root = click.get_current_context().find_root().command
    print_document(completer(root, {}, "workbench", "_WORKBENCH_COMPLETE").source())

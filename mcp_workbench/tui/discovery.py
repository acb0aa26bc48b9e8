"""Finding actions: the palette and the help, both made from the action table."""

from collections.abc import Iterator, Sequence

from rich.text import Text
from textual.dom import DOMNode
from textual.screen import Screen

from mcp_workbench.tui.actions import ACTIONS, SCOPES, Action, is_available, scope_of
from mcp_workbench.tui.widgets.text import text, wrapped

_IN_FORMS = "↑↓ or Tab move between fields. ←→ turn a choice, and fold or unfold. → accepts a proposal."


def available_actions(screen: Screen[object]) -> Iterator[tuple[Action, DOMNode]]:
    """Those around the focus first. A form's apply only where the focus is."""
    near = screen.focused.ancestors_with_self if screen.focused else [screen.app]
    far = [node for node in screen.query("*") if scope_of(node) not in (None, "form", "field", "sheet")]
    offered: set[Action] = set()
    for node in (*near, *far):
        for action in ACTIONS:
            if (
                action.scope == scope_of(node)
                and action not in offered
                and action.name != "command_palette"
                and is_available(action, node)
            ):
                offered.add(action)
                yield action, node


def help_lines(screen: Screen[object], width: int) -> Sequence[Text]:
    """The keys that apply where the focus is come first."""
    near = [scope_of(node) for node in (screen.focused.ancestors_with_self if screen.focused else ())]
    lines = []
    for scope in dict.fromkeys([*filter(None, near), *SCOPES]):
        lines.append(text((SCOPES[scope], "bold magenta")))
        for action in (action for action in ACTIONS if action.scope == scope):
            lines.append(
                text(
                    "  ",
                    (action.key_label.ljust(9), "bold blue") if action.keys else ("palette  ", "dim"),
                    action.title,
                )
            )
        lines += [text((f"  {_IN_FORMS}", "dim"))] * (scope == "form") + [text()]
    return wrapped([*lines, text(("^ is Ctrl. The mouse works too; hold Shift to select text.", "dim"))], width)

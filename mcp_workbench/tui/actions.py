"""The one table of actions. It feeds the key bindings, the key bar, the palette and the help."""

from typing import NamedTuple

from textual.binding import Binding, BindingType
from textual.dom import DOMNode


class Action(NamedTuple):
    """One thing that the user can do: where it applies, its keys and its titles."""

    scope: str
    """The `SCOPE` of the widget that has the `action_…` method."""
    name: str
    keys: str
    title: str
    short: str = ""
    """Its word in the key bar. Without one it is not shown there."""

    @property
    def key_label(self) -> str:
        key = self.keys.split(",")[0]
        label = _KEY_LABELS.get(key.removeprefix("ctrl+"), key.removeprefix("ctrl+"))
        if key.startswith("ctrl+"):
            return f"^{label.upper()}"
        return label.upper() if label[:1] == "f" and label[1:].isdigit() else label


_KEY_LABELS = {
    "slash": "/",
    "escape": "Esc",
    "enter": "Enter",
    "delete": "Del",
    "greater_than_sign": ">",
    "less_than_sign": "<",
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "pagedown": "PgDn",
    "pageup": "PgUp",
    "full_stop": ".",
    "space": "Space",
}

_TAKEN_BY_WIDGETS = ("f6", "f7", "left", "right")

SCOPES = {
    "app": "Everywhere",
    "explore": "Explore",
    "welcome": "The first screen",
    "servers": "Servers",
    "browser": "Browser",
    "form": "Forms",
    "field": "A field of a form",
    "result": "Result",
    "edit": "Edit",
    "steps": "The tree of steps",
    "sheet": "A step's form",
    "run": "Run",
    "contract": "Contract",
    "traffic": "Traffic",
}

ACTIONS = [
    Action("app", "help", "f1", "Show the keys"),
    Action("app", "show('explore')", "f2", "Explore servers"),
    Action("app", "show('edit')", "f3", "Edit collections"),
    Action("app", "show('run')", "f4", "See the run"),
    Action("app", "run_collection", "f5", "Run the collection", "Run"),
    Action("app", "show('contract')", "f6", "See the server's contract: audit, cost, changes, hosts, coverage, probe"),
    Action("app", "toggle_watch", "f8", "Watch: restart and run again when files change"),
    Action("app", "next_pane", "ctrl+l", "Go to the next pane", "Pane"),
    Action("app", "jump", "f7", "Jump: label the panes, and go to one"),
    Action("app", "command_palette", "ctrl+p", "Find any action, file, test or tool", "Palette"),
    Action("app", "toggle_traffic", "ctrl+g", "Show or hide the traffic", "Traffic"),
    Action("app", "zoom", "ctrl+o", "Zoom this pane, or back", "Zoom"),
    Action("app", "choose_theme", "", "Choose a theme"),
    Action("app", "choose_environment", "", "Choose an environment"),
    Action("app", "quit", "ctrl+q", "Quit", "Quit"),
    Action("explore", "send", "ctrl+r", "Send the call", "Send"),
    Action("explore", "save_step", "ctrl+s", "Save the call as a test", "Save test"),
    Action("explore", "learn", "L", "Learn this server: explore it, and write its tests", "Learn"),
    Action("explore", "back", "escape", "Cancel the call, or go back to the list"),
    Action("explore", "filter", "slash,ctrl+f", "Filter tools, resources and prompts", "Filter"),
    Action("explore", "reopen", "f9", "Reopen an earlier call"),
    Action("explore", "reset_form", "", "Empty the form"),
    Action("explore", "subscribe", "s", "Follow the resource as it changes, or stop", "Subscribe"),
    Action("welcome", "take", "enter", "Take this way to start", "Go"),
    Action("servers", "sign_in", "i", "Sign in with OAuth", "Sign in"),
    Action("servers", "connect", "enter", "Connect to the server", "Connect"),
    Action("servers", "add", "a", "Add a server, or paste one", "Add"),
    Action("servers", "edit", "e", "Edit the server", "Edit"),
    Action("servers", "restart", "r", "Restart the server", "Restart"),
    Action("servers", "disconnect", "d", "Disconnect from the server", "Disconnect"),
    Action("servers", "sign_out", "o", "Sign out, and delete the tokens"),
    Action("servers", "log_level", "l", "Choose which logs the server sends"),
    Action("servers", "remove", "delete", "Forget the saved server"),
    Action("browser", "open", "enter", "Open it, with the cursor in its first field", "Open"),
    Action("form", "toggle_json", "ctrl+j", "Switch between the form and raw JSON", "JSON"),
    Action("field", "menu", "ctrl+t", "Leave out, null, empty, another type, a template", "Field…"),
    Action("field", "add_row", "ctrl+n", "Add an item or a key", "Add"),
    Action("field", "move_row(-1)", "ctrl+up", "Move the item up"),
    Action("field", "move_row(1)", "ctrl+down", "Move the item down"),
    Action("field", "remove", "ctrl+delete", "Remove the item, or leave the field out"),
    Action("result", "pin_check", "c", "Add a check on this value", "Check"),
    Action("result", "expect", "e", "This is a bug: expect another value here", "Expect"),
    Action("result", "pin_capture", "v", "Capture this value in a variable", "Capture"),
    Action("result", "next_view", "t", "Show the tree, the text or the raw result", "View"),
    Action("result", "search", "slash", "Search the result", "Search"),
    Action("result", "find_next", "n", "Go to the next match"),
    Action("result", "copy_value", "y", "Copy the value", "Copy"),
    Action("result", "copy_path", "p", "Copy the value's path"),
    Action("result", "copy_command", "Y", "Copy the call as a 'workbench call' line"),
    Action("result", "save_attachment", "w", "Save an image or a blob to a file", "Save file"),
    Action("result", "open_attachment", "o", "Open an image or a blob", "Open file"),
    Action("edit", "save", "ctrl+s", "Save the collection", "Save"),
    Action("edit", "save_all", "", "Save every collection"),
    Action("edit", "run_step", "ctrl+r", "Run this here, with the set-up that it needs", "Run here"),
    Action("edit", "accept", "ctrl+a", "Accept the actual value, or the check for a survivor", "Accept"),
    Action("edit", "run_up_to", "", "Run up to this step"),
    Action("edit", "score(False)", "S", "Score it by mutation: would it notice a wrong answer?"),
    Action("edit", "score(True)", "", "Score every collection by mutation"),
    Action("edit", "undo", "ctrl+z,u", "Undo"),
    Action("edit", "redo", "ctrl+y,U", "Redo"),
    Action("edit", "find", "ctrl+f", "Find a file, test or step"),
    Action("edit", "back", "escape", "Stop the run, or go back to the tree"),
    Action("steps", "open", "enter", "Edit it in the form", "Edit"),
    Action("steps", "next_survivor", "N", "Go to the next step with survivors", "Next ◇"),
    Action("steps", "add", "a", "Add a step", "Add"),
    Action("steps", "new_test", "t", "New test", "Test"),
    Action("steps", "filter", "slash", "Filter the tree", "Find"),
    Action("steps", "menu", "full_stop", "Show what can be done with this row", "More"),
    Action("steps", "add_fixture('set_up')", "", "Add set-up"),
    Action("steps", "add_fixture('clean_up')", "", "Add clean-up"),
    Action("steps", "go_to_form('check')", "c", "Add a check"),
    Action("steps", "go_to_form('repeat')", "", "Repeat this step, in a loop"),
    Action("steps", "go_to_form('poll')", "", "Poll: retry this step until a condition holds"),
    Action("steps", "go_to_variables('variable')", "v", "Add a variable"),
    Action("steps", "go_to_variables('environment')", "", "Add an environment"),
    Action("steps", "rename", "r", "Rename it"),
    Action("steps", "duplicate", "d", "Duplicate it", "Duplicate"),
    Action("steps", "delete", "delete,x", "Delete it", "Delete"),
    Action("steps", "cut", "X,ctrl+x", "Cut it"),
    Action("steps", "copy", "y", "Copy it"),
    Action("steps", "paste", "p,ctrl+v", "Paste after it, or into it", "Paste"),
    Action("steps", "move_to", "m", "Move it to another file or test"),
    Action("steps", "move(-1)", "K,ctrl+up", "Move it up"),
    Action("steps", "move(1)", "J,ctrl+down", "Move it down"),
    Action("steps", "nest", "greater_than_sign", "Put the step into a block"),
    Action("steps", "unnest", "less_than_sign", "Take the step out of its block"),
    Action("steps", "new_file", "n", "Start a new collection", "New file"),
    Action("steps", "external_editor", "e", "Open $EDITOR at this step", "$EDITOR"),
    Action("steps", "reload", "R", "Drop the edits and read the file again"),
    Action("sheet", "turn_tab(1)", "pagedown", "Go to the next tab", "Tab"),
    Action("sheet", "turn_tab(-1)", "pageup", "Go to the tab before"),
    Action("sheet", "menu", "ctrl+t", "Remove the row, or give it another type or an option", "Row…"),
    Action("sheet", "add_row", "ctrl+n", "Add an item, a check or a capture", "Add"),
    Action("sheet", "move_row(-1)", "ctrl+up", "Move the row up"),
    Action("sheet", "move_row(1)", "ctrl+down", "Move the row down"),
    Action("sheet", "remove", "ctrl+delete", "Remove the row"),
    Action("sheet", "expand", "ctrl+j", "Edit a long text, or else the step as JSON, and go back", "JSON"),
    Action("run", "stop", "escape,s", "Stop the run", "Stop"),
    Action("run", "edit_step", "enter,e", "Edit this step", "Edit"),
    Action("run", "accept_snapshot", "a", "Accept the changed snapshot", "Accept"),
    Action("run", "next_failure", "n", "Go to the next failure", "Next ✗"),
    Action("run", "run_failed", "f", "Run the failed tests or steps", "Failed"),
    Action("run", "run_everything", "A", "Run every collection", "Run all"),
    Action("run", "only_failures", "o", "Show only the failures, or everything", "Only ✗"),
    Action("run", "run_step", "ctrl+r,r", "Run this test or step, with what it needs", "This"),
    Action("run", "toggle_frames", "t", "Show the step's frames, or its details", "Frames"),
    Action("run", "run_up_to", "u", "Run up to this step", "Up to"),
    Action("run", "next_warning", "w", "Go to the next warning", "Next ⚠"),
    Action("run", "fold(False)", "left", "Fold it, or go to what holds it"),
    Action("run", "fold(True)", "right", "Unfold it"),
    Action("run", "fold", "space", "Fold or unfold it"),
    Action("run", "toggle_coverage", "c", "Run with coverage, or stop measuring it", "Coverage"),
    Action("run", "history", "h", "Open a past run", "History"),
    Action("contract", "turn(1)", "right", "Go to the next section", "Section"),
    Action("contract", "turn(-1)", "left", "Go to the section before"),
    Action("contract", "stop", "escape", "Stop the probe", "Stop"),
    Action("contract", "open", "enter", "Open its form or the host's model, or edit the broken step", "Open"),
    Action("contract", "save_findings", "w", "Save the probe's findings as tests", "Save"),
    Action("contract", "probe", "p", "Probe tools with generated arguments", "Probe"),
    Action("contract", "lock", "l", "Write the lock", "Lock"),
    Action("contract", "compare", "d", "Diff: count changes from another server or a file", "Diff"),
    Action("contract", "audit", "a", "Audit how the running server behaves too", "Audit live"),
    Action("contract", "write_markdown", "m", "Write documentation or the audit as Markdown", "Markdown"),
    Action("traffic", "open", "enter", "Show the whole frame", "Open"),
    Action("traffic", "copy", "y", "Copy the frame", "Copy"),
    Action("traffic", "clear", "x", "Clear the traffic", "Clear"),
]


def bindings(scope: str) -> list[BindingType]:
    return [
        Binding(item.keys, item.name, item.title, show=False, priority=item.keys in _TAKEN_BY_WIDGETS)
        for item in ACTIONS
        if item.scope == scope and item.keys
    ]


def scope_of(node: DOMNode) -> str | None:
    return getattr(node, "SCOPE", None)


def is_available(action: Action, node: DOMNode) -> bool:
    return bool(node.check_action(action.name.partition("(")[0], ()))

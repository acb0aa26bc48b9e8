"""Writing a document, asking first where something could be lost or leaked."""

import os
from collections.abc import Callable
from pathlib import Path

from mcp_workbench.authoring.secret_extraction import LiteralSecret, extract_secrets, literal_secrets_in
from mcp_workbench.collection.document import ChangedOnDiskError, Document
from mcp_workbench.core.text import listing, plural
from mcp_workbench.tui.base import BaseApp
from mcp_workbench.tui.dialogs.basic import ConfirmDialog, InputDialog
from mcp_workbench.yamlio import editor as editing


async def save_document(app: BaseApp, document: Document, *, offer_secrets: bool = True) -> bool:
    """Whether it was written."""
    if offer_secrets and not await _offer_to_lift_secrets(app, document):
        return False
    try:
        document.save()
    except ChangedOnDiskError as conflict:
        message = f"{conflict.message}. Which version should stay? If you take the disk's, undo brings yours back."
        choice = await app.ask(
            ConfirmDialog("Changed on disk", message, "Decide later", "Write mine", "Take the disk's")
        )
        if choice == "Take the disk's":
            document.reload()
        if choice != "Write mine":
            return False
        document.save(overwrite=True)
    return True


async def ask_for_path(
    app: BaseApp, title: str, proposal: str, may_replace: Callable[[Path], bool] = lambda path: False
) -> Path | None:
    """Where to write. Replacing a file takes a second yes."""
    if not (name := await app.ask(InputDialog(title, proposal))):
        return None
    path = Path(os.path.expanduser(name))
    if os.path.exists(path) and not may_replace(path):
        question = ConfirmDialog("The file exists", f"Replace {name}?", "Keep it", "Replace it")
        return path if await app.ask(question) == "Replace it" else None
    return path


async def _offer_to_lift_secrets(app: BaseApp, document: Document) -> bool:
    found = literal_secrets_in(document.data or {}, app.workspace.options.inputs.environ)
    secrets = [secret for secret in found if secret.value not in document.saved_text]
    if not secrets or document.data is None:
        return True
    templates = listing(secret.template for secret in secrets)
    message = f"{document.name} would hold {plural(len(secrets), 'secret')} in plain text. Write {templates} instead?"
    message += " That is set until you quit; export it before you run the file elsewhere."
    choice = await app.ask(ConfirmDialog("A secret", message, "Use the environment", "Write it as it is"))
    if choice == "Use the environment":
        document.edit(editing.set_value(document.text, (), extract_secrets(document.data, secrets)))
        export_secrets(app, secrets)
    return choice is not None


def export_secrets(app: BaseApp, secrets: list[LiteralSecret]) -> str:
    """Set their variables for this sitting, and return what the user should know about that."""
    new = [secret.variable for secret in secrets if secret.variable not in app.workspace.options.inputs.environ]
    app.workspace.export({secret.variable: secret.value for secret in secrets})
    return f"\n{listing(new)} is set until you quit. Export it before you run this file elsewhere." if new else ""

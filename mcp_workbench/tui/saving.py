"""Writing a document, asking first where something could be lost or leaked."""

from mcp_workbench.authoring.lifting import lifted, literal_secrets_in
from mcp_workbench.collection import editing
from mcp_workbench.collection.document import ChangedOnDiskError, Document
from mcp_workbench.core.text import listing, plural
from mcp_workbench.tui.base import Shell
from mcp_workbench.tui.dialogs.basic import Confirm


async def save_document(app: Shell, document: Document, *, offer_secrets: bool = True) -> bool:
    """Whether it was written."""
    if offer_secrets and not await _offer_to_lift_secrets(app, document):
        return False
    try:
        document.save()
    except ChangedOnDiskError as conflict:
        message = f"{conflict.message}. Which version should stay? If you take the disk's, undo brings yours back."
        choice = await app.ask(Confirm("Changed on disk", message, "Decide later", "Write mine", "Take the disk's"))
        if choice == "Take the disk's":
            document.reload()
        if choice != "Write mine":
            return False
        document.save(overwrite=True)
    return True


async def _offer_to_lift_secrets(app: Shell, document: Document) -> bool:
    found = literal_secrets_in(document.data or {}, app.workspace.options.environ)
    secrets = [secret for secret in found if secret.value not in document.saved_text]
    if not secrets or document.data is None:
        return True
    templates = listing(secret.template for secret in secrets)
    message = f"{document.name} would hold {plural(len(secrets), 'secret')} in plain text. Write {templates} instead?"
    choice = await app.ask(Confirm("A secret", message, "Use the environment", "Write it as it is"))
    if choice == "Use the environment":
        document.edit(editing.set_value(document.text, (), lifted(document.data, secrets)))
        announce_exports(app, {secret.variable: secret.value for secret in secrets})
    return choice is not None


def announce_exports(app: Shell, variables: dict[str, str]) -> None:
    if new := [name for name in variables if name not in app.workspace.options.environ]:
        app.tell(f"{listing(new)} is set until you quit. Export it before you run this file elsewhere.")
    app.workspace.export(variables)

"""A server's questions, put to the user."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, Static, TextArea

from mcp_workbench.client.auth.signing_in import open_browser
from mcp_workbench.client.call import Question, sampling_answer
from mcp_workbench.collection.format.server_keys import is_url
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import JsonObject, as_object, as_text
from mcp_workbench.core.text import clip
from mcp_workbench.tui.base import shell
from mcp_workbench.tui.dialogs.basic import Dialog, buttons
from mcp_workbench.tui.forms.form_view import FormView
from mcp_workbench.tui.widgets.text import text


class QuestionDialog(Dialog[JsonObject]):
    """A server's question: a generated form for elicitation, a reply box for sampling.

    It gives the protocol's result.
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+s,ctrl+r", "accept", show=False)]

    def __init__(self, server: str, question: Question) -> None:
        self._is_form = question.kind == "elicitation"
        super().__init__(f"{server} asks" if self._is_form else f"{server} asks a model", "^S answers · Esc cancels")
        self._question = question
        self._url = as_text(question.params.get("url") or "") if question.params.get("mode") == "url" else None
        self._form, self._reply = (
            FormView(),
            TextArea(compact=True, placeholder="Write what the model would say", classes="reply"),
        )
        self._has_warned = False

    def body(self) -> Iterable[Widget]:
        params = self._question.params
        words = [as_text(params[key]) for key in ("systemPrompt",) if params.get(key)]
        words += [self._question.text, *(as_text(params[key]) for key in ("url",) if params.get(key))]
        message = Static(text(clip(shell(self).workspace.masker.text("\n\n".join(words)), 5000)), classes="message")
        if self._url is not None:  # Nothing is opened unless the user has seen where it leads.
            yield VerticalScroll(message, can_focus=False)
            yield buttons("Accept", "Open in the browser", "Copy", "Decline", "Cancel")
        else:
            yield VerticalScroll(message, self._form if self._is_form else self._reply, can_focus=False)
            yield buttons("Accept", "Decline", "Cancel") if self._is_form else buttons("Reply", "Cancel")

    async def on_mount(self) -> None:
        if self._is_form and self._url is None:
            schema = {"additionalProperties": False, **as_object(self._question.params.get("requestedSchema"))}
            await self._form.show(schema)
            self._form.enter()

    def on_form_view_edited(self) -> None:
        self._has_warned = False

    def action_accept(self) -> None:
        if not self._is_form:
            self.answer(sampling_answer(self._reply.text))
        elif self._url is not None:
            self.answer({"action": "accept"})
        else:
            content = self._form.value()
            if self._form.reveal_errors() and not self._has_warned:
                self._has_warned = True
                raise WorkbenchError(
                    "the server's schema rejects this answer", "Mend it, or accept again to send it anyway."
                )
            self.answer({"action": "accept", "content": content})

    def action_browse(self) -> None:
        if not is_url(self._url or ""):
            shell(self).show_notice("Only an http or https address is opened", is_error=True)
        else:
            open_browser(self._url or "")

    def action_leave(self) -> None:
        self.answer({"action": "cancel"} if self._is_form else None)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name == "Decline":
            self.answer({"action": "decline"})
        elif event.button.name == "Copy":
            shell(self).copy(self._url or "", "the address")
        elif event.button.name == "Open in the browser":
            await self.run_action("browse")
        else:
            await self.run_action("leave" if event.button.name == "Cancel" else "accept")

"""The steps that subscribe, wait for a notification, and check that none came."""

from mcp_workbench.client.call import Call
from mcp_workbench.client.inbox import Inbox
from mcp_workbench.client.subscriptions import NotOfferedError
from mcp_workbench.collection.model import Listening, NoNotification, Subscribe, Unsubscribe
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.jsonvalue import to_json
from mcp_workbench.core.text import listing
from mcp_workbench.engine.answers import Answer, make_values
from mcp_workbench.engine.execution.verdicts import UnmetError


async def listen(action: Listening, topic: str, inbox: Inbox, call: Call) -> Answer:
    if isinstance(action, Subscribe):
        try:
            await inbox.subscribe(topic, call)
        except NotOfferedError as error:
            raise UnmetError(error.message, error.hint) from None
    elif not inbox.has_subscribed:
        hint = "Put a 'subscribe' step before it. A subscription ends with its test, and with its connection."
        raise WorkbenchError("nothing is subscribed to on this server", hint)
    elif isinstance(action, Unsubscribe):
        await inbox.unsubscribe(topic, call)
    elif isinstance(action, NoNotification):
        if notice := await inbox.first(topic, action.seconds):
            hint = "All that came since 'subscribe' counts. Take those that should come with 'notification' steps."
            raise UnmetError(f"expected no notification about {topic}, but got {notice.method}", hint)
    else:
        return await _next_notification(topic, inbox, min(call.timeout, call.deadline))
    return Answer(make_values(None, "", None))


async def _next_notification(topic: str, inbox: Inbox, seconds: float) -> Answer:
    if notice := await inbox.first(topic, seconds):
        inbox.take(notice)
        message = {"method": notice.method, "params": notice.params}
        return Answer(make_values(message, to_json(notice.params), notice.params))
    hint = f"Subscribed to: {listing(sorted(inbox.topics)) or 'nothing'}."
    if others := dict.fromkeys(item.topic for item in inbox.waiting):
        hint += f" Others came, about: {listing(others)}."
    raise UnmetError(f"no notification about {topic} came within {format_duration(seconds)}", hint)

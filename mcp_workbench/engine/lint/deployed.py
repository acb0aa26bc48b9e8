"""Steps that need something of their server: HTTP, or an earlier subscription."""

from collections.abc import Iterator

from mcp_workbench.collection.model import Listening, NoNotification, ServerSpec, Step, Subscribe
from mcp_workbench.collection.templates import has_template
from mcp_workbench.collection.topics import covers
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.core.text import suggest
from mcp_workbench.servers.saved import DEMO


def http_problems(step: Step, server: ServerSpec) -> Iterator[Problem]:
    keys = as_object(server.settings)
    if server.settings == DEMO or ("command" in keys and "url" not in keys):
        hint = "Give the server a 'url', beside its 'command' if it is to be started."
        places = [("headers", step.origin)] if step.headers else []
        places += [("http_status", check.origin) for check in step.expect if "http_status" in check.operators]
        for key, at in places:
            yield at.child(key).problem(f"'{key}' needs HTTP, and this server is on stdio", hint, key=True)


def subscription_problems(step: Step, subscribed: list[str]) -> Iterator[Problem]:
    """`subscribed` holds the topics of the server's earlier `subscribe` steps, and is added to."""
    action = step.action
    if isinstance(action, Subscribe):
        subscribed.append(action.target)
    elif isinstance(action, Listening):
        at, topic = step.origin.child(action.kind), action.target
        may_be_covered = has_template([topic, *subscribed]) or any(covers(earlier, topic) for earlier in subscribed)
        if not subscribed:
            hint = f"Put 'subscribe: {topic}' before the step that causes the change."
            yield at.problem("no earlier step subscribes to anything on this server", hint)
        elif isinstance(action, NoNotification) and not may_be_covered:
            message = f"no earlier step subscribes to {topic}, so only a server that tells unasked can fail this"
            yield at.warning(WarningCode.CANNOT_FAIL, message, suggest(topic, subscribed, "Subscribed to"))

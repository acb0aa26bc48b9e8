"""What steps subscribe to and wait for: a resource by its URI, a list by its name, or a notification by its method."""

CHANGING_LISTS = ("tools", "prompts", "resources")
UPDATED = "notifications/resources/updated"

TOPIC_PATTERN = rf"{'|'.join(CHANGING_LISTS)}|notifications/\S+|[A-Za-z][A-Za-z0-9+.-]*:.*"


def is_method(topic: str) -> bool:
    return topic.startswith("notifications/")


def covers(subscribed: str, topic: str) -> bool:
    """An update may name a resource below the one that was subscribed to."""
    return topic == subscribed or (":" in subscribed and topic.startswith(subscribed.removesuffix("/") + "/"))

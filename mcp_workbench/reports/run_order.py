"""Showing runs that overlap in time one after another."""

from mcp_workbench.engine import events

FLEETING = events.StepProgressed | events.StepStarted | events.ServerStarting | events.TestStarted
"""Not worth showing once their moment is over."""


class InTurn:
    """Passes on the events of the oldest unfinished run as they come, and keeps the others' until it is their turn."""

    def __init__(self, listener: events.Listener) -> None:
        self._listener = listener
        self._waiting: dict[int, list[events.RunEvent]] = {}

    def __call__(self, event: events.RunEvent) -> None:
        key = id(event.run)
        if isinstance(event, events.RunStarted):
            self._waiting[key] = []
        backlog = self._waiting.get(key)
        if backlog is None:
            self._listener(event)
            return
        has_its_turn = next(iter(self._waiting)) == key
        if has_its_turn and not backlog and not isinstance(event, events.RunFinished):
            self._listener(event)
            return
        if has_its_turn or not isinstance(event, FLEETING):
            backlog.append(event)
        while self._waiting and self._flush(next(iter(self._waiting))):
            pass

    def _flush(self, key: int) -> bool:
        """Whether that was the last of the run."""
        backlog, self._waiting[key] = self._waiting[key], []
        for event in backlog:
            self._listener(event)
        if is_over := any(isinstance(event, events.RunFinished) for event in backlog):
            del self._waiting[key]
        return is_over

"""What the TUI keeps between starts: drafts of arguments, and preferences."""

from pathlib import Path

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.folders import changing_stored, config_folder, data_folder, read_stored
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_object, json_equal

_MAX_ENTRIES = 1000


class StoredEntries:
    """Entries in a stored file. Only the changed ones are written, so that two instances keep each other's."""

    def __init__(self, path: Path, section: str) -> None:
        self._path, self._section = path, section
        self._changed: JsonObject = {}
        try:
            self._entries = as_object(read_stored(path).get(section))
        except WorkbenchError:  # `flush` reports it, and leaves the file alone.
            self._entries = {}

    def get(self, key: str) -> Json:
        return self._entries.get(key)

    def put(self, key: str, value: Json) -> None:
        if not json_equal(value, self.get(key)):
            self._entries[key] = self._changed[key] = value

    def flush(self) -> None:
        if self._changed:
            with changing_stored(self._path) as stored:
                before = as_object(stored.get(self._section))
                kept = {key: value for key, value in before.items() if key not in self._changed}
                entries = [(key, value) for key, value in (kept | self._changed).items() if value is not None]
                stored[self._section] = dict(entries[-_MAX_ENTRIES:])
            self._changed = {}


def drafts() -> StoredEntries:
    return StoredEntries(data_folder() / "drafts.json", "drafts")


def preferences() -> StoredEntries:
    return StoredEntries(config_folder() / "settings.json", "settings")

"""Where sign-ins are kept: one file for each server's URL, readable by the user alone."""

import contextlib
import hashlib
import os
import time
from typing import TYPE_CHECKING

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.folders import data_folder, locked, read_stored, write_stored
from mcp_workbench.core.jsonvalue import JsonObject, as_object, is_number

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey


class TokenFile:
    """An `OAuthStore` for the SDK. Its own is a database without a version that we could check."""

    def __init__(self, url: str) -> None:
        self.path = data_folder() / "tokens" / f"{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:32]}.json"

    def signed_in_clients(self) -> list[str | None]:
        """The `client_id` of each sign-in, or None for one that had none in its settings."""
        return [entry.get("client_id") for entry in self._entries().values() if entry.get("kind") == "tokens"]

    async def get(self, key: "StoreKey", /) -> str | None:
        return self._entries().get(str(key), {}).get("value")

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        with locked(self.path):
            entries = self._entries()
            if entries.pop(str(key), {}).get("value") != expected:
                return False
            if value is not None:
                entries[str(key)] = {
                    "kind": key.kind,
                    "client_id": key.context and key.context.account,
                    "expires_at": ttl and time.time() + ttl,
                    "value": value,
                }
            write_stored(self.path, {"entries": entries})
        return True

    def delete(self) -> None:
        try:
            with locked(self.path), contextlib.suppress(FileNotFoundError):
                self.path.unlink()
        except OSError as error:
            raise WorkbenchError(
                f"cannot delete {self.path}: {error.strerror}", "The tokens are still there."
            ) from None

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def _entries(self) -> dict[str, JsonObject]:
        if not self.exists():
            return {}
        entries = {key: as_object(entry) for key, entry in as_object(read_stored(self.path).get("entries")).items()}
        return {
            key: entry
            for key, entry in entries.items()
            if isinstance(entry.get("value"), str)
            and not (is_number(entry.get("expires_at")) and entry["expires_at"] < time.time())
        }

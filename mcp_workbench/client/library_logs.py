"""Keeping secrets out of what libraries log, such as the URL of each request, under pytest, Locust or a program."""

import contextlib
import logging
import re
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from mcp_workbench.core.secrets import MASK, Masker

_SHOW_ANSWERS = ("mcp.", "httpcore")
_MAY_BE_SECRET = re.compile(r"[\w.~+/-]{8,}")


class _MaskingFactory:
    """The maker of log records. A filter would not do: it sees one logger's records, or one handler's."""

    def __init__(self) -> None:
        self._make = logging.getLogRecordFactory()
        self._lock = threading.Lock()
        self._waiting: set[object] = set()
        self._maskers: list[weakref.ref[Masker]] = []
        """Replaced, and never changed, since any thread may be logging."""

    def watch(self, masker: Masker) -> None:
        with self._lock:
            if not self._maskers:
                self._make = logging.getLogRecordFactory()
                logging.setLogRecordFactory(self)
            others = (known for known in self._maskers if known() is not None and known() is not masker)
            self._maskers = [*others, weakref.ref(masker)]

    @contextlib.contextmanager
    def awaiting_secrets(self) -> Iterator[None]:
        """Until a secret is captured nobody can recognise it, and a log record cannot be held back."""
        self._waiting.add(token := object())
        try:
            yield
        finally:
            self._waiting.discard(token)

    def __call__(self, *arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = self._make(*arguments, **keywords)
        try:
            message = record.getMessage()
        except Exception:  # Logging reports a message that does not fit its arguments, and never raises.
            return record
        masked = self._masked(message)
        if self._waiting and record.levelno < logging.INFO and (record.name or "").startswith(_SHOW_ANSWERS):
            masked = _MAY_BE_SECRET.sub(MASK, masked)
        if masked != message:
            record.msg, record.args = masked, ()
        if record.exc_info:
            trace = logging.Formatter().formatException(record.exc_info)
            if (masked := self._masked(trace)) != trace:
                record.exc_info, record.exc_text = None, masked
        return record

    def _masked(self, text: str) -> str:
        for known in self._maskers:
            if masker := known():
                text = masker.text(text)
        return text


_FACTORY = _MaskingFactory()

awaiting_secrets = _FACTORY.awaiting_secrets
mask_logs = _FACTORY.watch
"""For as long as the masker lives, its secrets are masked in every log record. Other records are left as they are."""

"""Keeping secrets out of what libraries log, such as the URL of each request, under pytest, Locust or a program."""

import logging
import threading
import weakref
from typing import Any

from mcp_workbench.core.secrets import Masker


class _MaskingFactory:
    """The maker of log records. A filter would not do: it sees one logger's records, or one handler's."""

    def __init__(self) -> None:
        self._make = logging.getLogRecordFactory()
        self._lock = threading.Lock()
        self._maskers: list[weakref.ref[Masker]] = []
        """Replaced, and never changed, since any thread may be logging."""

    def watch(self, masker: Masker) -> None:
        with self._lock:
            if not self._maskers:
                self._make = logging.getLogRecordFactory()
                logging.setLogRecordFactory(self)
            others = (known for known in self._maskers if known() is not None and known() is not masker)
            self._maskers = [*others, weakref.ref(masker)]

    def __call__(self, *arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = self._make(*arguments, **keywords)
        try:
            message = record.getMessage()
        except Exception:  # Logging reports a message that does not fit its arguments, and never raises.
            return record
        if (masked := self._masked(message)) != message:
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


mask_logs = _MaskingFactory().watch
"""For as long as the masker lives, its secrets are masked in every log record. Other records are left as they are."""

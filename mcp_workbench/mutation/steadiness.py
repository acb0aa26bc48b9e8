"""Which values are the same in every clean run, and so fair to change and safe to pin."""

import re
import time
from collections import Counter
from datetime import date, timedelta
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from mcp_workbench.authoring.volatility import MEASURES, SHAPES, key_words
from mcp_workbench.collection.templates import UNIQUE_WORD
from mcp_workbench.core.jsonvalue import Json, KeyPath, as_list, as_object, canonical, is_number, json_equal
from mcp_workbench.core.secrets import Masker, is_credential_name
from mcp_workbench.yamlio.editor import value_at

ABSENT = object()
_LONGEST_LINE = 1000
_DAY = 24 * 3600
_TOKEN = re.compile(r"\w+|\W")
_ANY_SHAPE = re.compile("|".join(f"(?:{shape.pattern})" for shape in SHAPES))


def column(value: Json, path: KeyPath) -> list[Json]:
    """What stands at the path in every item of each list on its way."""
    found = [value]
    for key in path:
        if isinstance(key, int):
            found = [item for holder in found for item in as_list(holder)]
        else:
            found = [holder[key] for holder in map(as_object, found) if key in holder]
    return found


class Steadiness:
    """The judge of one part of an answer, given the same part in another clean run."""

    def __init__(self, value: Json, other: Json, masker: Masker) -> None:
        self._other, self._masker = other, masker
        days = [date.today() + timedelta(days) for days in (-1, 0, 1)]
        passing = [
            *(rf"\S*{re.escape(day.strftime(form))}\S*" for day in days for form in ("%Y-%m-%d", "%Y%m%d")),
            *(rf"\b{days[1].strftime(form)}\b" for form in ("%d/%m/%Y", "%m/%d/%Y", "%b %d", "%d %b", "%A")),
            r"(?<![\dT:+-])(?<!\d )\d\d?:\d\d(?::\d\d)?|\b\d+(?:\.\d+)? ?ms\b",
            rf"[\w-]{{0,80}}{UNIQUE_WORD}",  # If both runs have it, an earlier one left it behind.
            *(re.escape(str(folder)) for folder in (Path.cwd(), Path.home()) if len(folder.parts) > 1),
        ]
        self._passing = re.compile("|".join(passing))

        @cache
        def has_same_items(general: KeyPath) -> bool:
            ours, theirs = (Counter(map(canonical, column(side, general))) for side in (value, other))
            return ours == theirs

        self._has_same_items = has_same_items

    def other_at(self, path: KeyPath) -> Json:
        return value_at(self._other, path, ABSENT)

    def is_steady(self, path: KeyPath, value: Json) -> bool:
        """For a value that holds no others. The order of the lists around it may vary."""
        other, general = self.other_at(path), tuple(0 if isinstance(key, int) else key for key in path)
        is_same = (other is not ABSENT and json_equal(value, other)) or self._has_same_items(general)
        return is_same and self.may_be_pinned(path, value)

    def may_be_pinned(self, path: KeyPath, value: Json) -> bool:
        """Two runs in a row agree on today's date and on this machine's paths, but a later one will not."""
        if isinstance(value, str):
            return not (self.is_secret(path, value) or self._passing.search(value[:_LONGEST_LINE]))
        if not is_number(value):
            return True
        is_now = any(abs(int(value) // unit - int(time.time())) < _DAY for unit in (1, 10**3, 10**6, 10**9))
        return not is_now and MEASURES.isdisjoint(key_words(path)[-1:]) and not self._masker.would_change([value])

    def is_secret(self, path: KeyPath, text: str) -> bool:
        key = str(path[-1]) if path else ""
        return (is_credential_name(key) and key.lower() != "key") or self._masker.text(text) != text

    def steady_pieces(self, line: str, other_line: str) -> list[str]:
        """What a line of text has in common with its like in the other run."""
        line, other_line = self._masker.text(line)[:_LONGEST_LINE], self._masker.text(other_line)[:_LONGEST_LINE]
        pieces = [line]
        if line != other_line:
            ours, theirs = (_TOKEN.findall(_ANY_SHAPE.sub("\0", side)) for side in (line, other_line))
            blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
            pieces = ["".join(ours[start : start + size]) for start, _, size in blocks]
        split = (part for piece in pieces for part in re.split(r"\0|\*\*\*", self._passing.sub("\0", piece)))
        return [part.strip() for part in split if re.search(r"\w" if part == line else r"[^\W\d]{3}", part)]

"""Characters that a model reads and a person does not see."""

import re
import unicodedata
from collections.abc import Callable, Iterator

_TAGS = range(0xE0020, 0xE007F)
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a\U000e0000-\U000e007f\U000e0100-\U000e01ef]+"
)
_JOINER = re.compile("\ufe0f?\u200d|\u200c")
_SELECTOR = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_FLAG_REGION = re.compile("[\U000e0030-\U000e007a]{3,6}\U000e007f")
_DIRECTION_MARK = re.compile("[\u061c\u200e\u200f]")


def invisible_runs(text: str) -> Iterator[re.Match[str]]:
    """Each run of them, but for those that emoji and some scripts are written with."""
    runs = list(_INVISIBLE.finditer(text))
    right_to_left = bool(runs) and any(
        letter.isalpha() and unicodedata.bidirectional(letter) in ("R", "AL") for letter in set(text)
    )
    for run in runs:
        before, after = text[max(run.start() - 1, 0) : run.start()], text[run.end() : run.end() + 1]
        is_spelling = (
            (_JOINER.fullmatch(run[0]) and not before.isascii())
            or (_SELECTOR.fullmatch(run[0]) and (not before.isascii() or after == "\u20e3"))
            or (_FLAG_REGION.fullmatch(run[0]) and before == "\U0001f3f4")
            or (_DIRECTION_MARK.fullmatch(run[0]) and right_to_left)
        )
        if not is_spelling:
            yield run


def _python_escapes(run: str) -> str:
    return run.encode("unicode_escape").decode()


def escape_invisible(text: str, escape: Callable[[str], str] = _python_escapes) -> str:
    """With the invisible characters written as escapes."""
    pieces, end = [], 0
    for run in invisible_runs(text):
        pieces += [text[end : run.start()], escape(run[0])]
        end = run.end()
    return "".join([*pieces, text[end:]])


def tagged_text(text: str) -> str:
    """What is written in Unicode's tag characters, an invisible copy of ASCII."""
    return "".join(chr(ord(letter) - 0xE0000) for letter in text if ord(letter) in _TAGS)


def as_model_reads(text: str) -> str:
    """As a model takes it: tag characters spelt out, other invisible ones dropped, and styled letters made plain."""
    return unicodedata.normalize("NFKC", _INVISIBLE.sub(lambda run: tagged_text(run[0]), text))

"""The text of the cell that is being typed in."""

import re


class Line:
    """A text with a caret. It starts out selected, so that typing replaces it and an arrow keeps it."""

    def __init__(self, text: str = "") -> None:
        self.text, self.caret, self.is_selected = text, len(text), bool(text)

    @property
    def before(self) -> str:
        return self.text[: self.caret]

    def replace(self, start: int, end: int, words: str = "") -> None:
        self.text = self.text[:start] + words + self.text[end:]
        self.caret, self.is_selected = start + len(words), False

    def insert(self, words: str) -> None:
        self.replace(*((0, len(self.text)) if self.is_selected else (self.caret, self.caret)), words)

    def _word_start(self) -> int:
        return len(re.sub(r"\w*\W*\Z", "", self.before[-200:], count=1)) + max(self.caret - 200, 0)

    def _word_end(self) -> int:
        found = re.compile(r"\W*\w*").match(self.text, self.caret)
        return found.end() if found else self.caret

    def _place(self, key: str) -> int | None:
        match key:
            case "left":
                return 0 if self.is_selected else max(self.caret - 1, 0)
            case "right":
                return min(self.caret + 1, len(self.text))
            case "ctrl+left":
                return self._word_start()
            case "ctrl+right":
                return self._word_end()
            case "home" | "ctrl+a":
                return 0
            case "end" | "ctrl+e":
                return len(self.text)
        return None

    def press(self, key: str) -> bool:
        """Whether it is one of the keys that edit a line."""
        if key in _ERASING:
            other = self._place(_ERASING[key]) or 0
            self.replace(*((0, len(self.text)) if self.is_selected else sorted((self.caret, other))))
        elif (place := self._place(key)) is not None:
            self.caret, self.is_selected = place, False
        else:
            return False
        return True

    def is_at_edge(self, by: int) -> bool:
        return not self.is_selected and self.caret == (0 if by < 0 else len(self.text))


_ERASING = {
    "backspace": "left",
    "delete": "right",
    "ctrl+d": "right",
    "ctrl+w": "ctrl+left",
    "ctrl+u": "home",
    "ctrl+k": "end",
}

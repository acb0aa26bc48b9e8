"""Recognising secrets, and masking them in whatever form they come back."""

import base64
import re
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

from mcp_workbench.core.errors import Problem
from mcp_workbench.core.jsonvalue import Json, is_number, leaves
from mcp_workbench.core.secrets.spellings import SHORT, Spellings, spellings_of
from mcp_workbench.core.text import words_in_name

MASK = "***"

_CREDENTIAL_WORD = re.compile(
    r".*(?:token|secrets?|password|passwd|passphrase|apikey|credentials?|cookie|authorization)"
    r"|.*(?:secret|private|priv|access|auth|app|license|signing|encryption|master|session|client|admin|ssh)keys?"
    r"|.*(?:db|admin|user|root|smtp|mail|sql|redis)(?:pass|pwd)"
    r"|key|auth|pass|pwd|pat|jwt|bearer|signature|dsn"
)
# A name that ends in one of these says where a credential is or how it is used.
_NOT_THE_CREDENTIAL = frozenset(
    {"file", "path", "dir", "sock", "url", "uri", "enabled", "type", "mode", "method", "name", "header", "limit"}
)
_SWITCH_VALUES = frozenset({"true", "false", "none", "null", "auto"})
_URL_USER_INFO = re.compile(r"://([^/\s?#]+)@")
_ASSIGNMENT = re.compile(r"(?:^|[?&;\s])-{0,2}([\w.-]{1,80})=([^&#;\s]+)")
_JSON_MEMBER = re.compile(r'"([\w.-]{1,80})"\s*:\s*"([^"]+)"')
_HEADER_LINE = re.compile(r"([\w-]{1,80}): ?(.+)")
_SCHEME = re.compile(r"(?i)(bearer|basic|token|apikey) +(\S+)")
_SOURCE_ASSIGNMENT = re.compile(r"""(?=(?<![\w.-])([\w.-]{1,80})["']?\s*[:=]\s*["']?((?:(?!\{\{)[^"',}\]\n])+))""")
_MISSPELT_CREDENTIAL = re.compile(r"t[oken]{3,5}|p[aswordm]{5,8}|s[ecrt]{4,6}|k[ey]{1,3}")
_SHORTEST_GUESS = 8


def is_credential_name(name: str) -> bool:
    words = words_in_name(name)
    if name == "PWD":  # The shell's working folder.
        return False
    return bool(words) and words[-1] not in _NOT_THE_CREDENTIAL and any(map(_CREDENTIAL_WORD.fullmatch, words))


def secrets_in_text(text: str) -> Iterator[str]:
    """URL user info, and the values of credential-like `name=value` pairs."""
    for user_info in _URL_USER_INFO.findall(text):
        user, colon, password = map(unquote, user_info.partition(":"))
        yield from (
            user_info,
            password or user,
            base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode(),
        )
        if colon and password:
            yield user_info.partition(":")[2]
    for name, value in _ASSIGNMENT.findall(text):
        if is_credential_name(name) and _worth_masking(value):
            yield from (value, unquote(value))
    yield from secrets_in_pairs({name: value for name, value in _JSON_MEMBER.findall(text) if is_credential_name(name)})


def secrets_in_pairs(pairs: Mapping[str, str]) -> Iterator[str]:
    """The secrets among headers or environment variables."""
    for name, value in pairs.items():
        if is_credential_name(name) and _worth_masking(value):
            yield value
            if scheme := _SCHEME.fullmatch(value):
                yield scheme[2]
            if "cookie" in name.lower():
                yield from (part for _, part in _ASSIGNMENT.findall(value) if len(part) >= 8)
        elif "=" in value or ":" in value:
            yield from secrets_in_text(value)


def secrets_in_arguments(arguments: Sequence[str]) -> Iterator[str]:
    """The secrets in a command line: `--token X`, `--token=X`, `Authorization: X` and URLs."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        if previous.startswith("-") and "=" not in previous and not argument.startswith("-"):
            yield from secrets_in_pairs({previous: argument})
        if header := _HEADER_LINE.fullmatch(argument):
            yield from secrets_in_pairs({header[1]: header[2]})
        yield from secrets_in_text(argument)


def possible_secrets(value: Json) -> Iterator[str]:
    """The longer texts that are one word, and the longer words of the others that do not read as language."""
    for words in (text.split() for _, text in leaves(value) if isinstance(text, str)):
        if len(words) > 1:
            bare = (word.strip(string.punctuation) for word in words)
            words = [word for word in bare if not (word.isalpha() and word[1:].islower())]
        yield from (word for word in words if len(word) >= _SHORTEST_GUESS)


def _worth_masking(value: str) -> bool:
    return len(value.strip()) >= SHORT and value.lower() not in _SWITCH_VALUES


def mask_source_line(line: str) -> str:
    """Star out what looks like a credential in a line of a file that may not even parse. Columns stay in place."""
    spans = [match.span(1) for match in _URL_USER_INFO.finditer(line)]
    spans += [match.span(2) for match in _SOURCE_ASSIGNMENT.finditer(line) if _assigns_credential(match)]
    for start, end in spans:
        line = line[:start] + "*" * (end - start) + line[end:]
    return line


def _assigns_credential(match: re.Match[str]) -> bool:
    value = match[2].strip()
    # The line is shown because something is wrong with it, which may be this very key's spelling.
    is_credential = is_credential_name(match[1]) or _MISSPELT_CREDENTIAL.fullmatch(match[1]) is not None
    return is_credential and _worth_masking(value) and not value.startswith(("{", "[", "$"))


class Masker:
    """The secrets that are known so far, which it replaces with `***` in texts and values."""

    def __init__(self) -> None:
        self._spellings = Spellings()

    def __len__(self) -> int:
        return len(self._spellings.known)

    def fork(self) -> "Masker":
        """One that knows the same secrets, and keeps to itself those that it learns."""
        forked = Masker()
        forked._spellings = self._spellings.copy()
        return forked

    def without(self, other: "Masker") -> "Masker":
        """One that knows only the secrets that the other does not."""
        rest = Masker()
        rest._spellings.update(self._spellings.known - other._spellings.known)
        return rest

    def learn_from(self, other: "Masker") -> None:
        self._spellings.update(other._spellings.known - self._spellings.known)

    def add(self, secret: Json) -> None:
        """Learn a secret, or every text and number inside a list or object."""
        if isinstance(secret, dict):
            self.add(list(secret.values()))
        elif isinstance(secret, list):
            for item in secret:
                self.add(item)
        elif (is_number(secret) or isinstance(secret, str)) and (text := str(secret).strip()).strip("*"):
            self._spellings.update(spellings_of(text))

    def text(self, text: str) -> str:
        return self._spellings.replace(text, MASK)

    def would_change(self, values: Iterable[Json]) -> bool:
        """Most values hold no secret, and looking is much quicker than copying."""
        if not self._spellings.known:
            return False
        texts, pending = [], list(values)
        for item in pending:
            if isinstance(item, str):
                texts.append(item)
            elif isinstance(item, dict):
                pending += item
                pending += item.values()
            elif isinstance(item, list):
                pending += item
            elif is_number(item) and str(item) in self._spellings.known:
                return True
        search = self._spellings.occur_in
        return search("\0".join(texts)) and any(map(search, texts))  # One search rules out all of them.

    def value(self, value: Json) -> Json:
        """A masked copy, keys included."""
        if not self._spellings.known:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return MASK if is_number(value) and str(value) in self._spellings.known else value


def masked_problem(problem: Problem, masker: Masker) -> Problem:
    at = problem.position and replace(
        problem.position, source_line=masker.text(mask_source_line(problem.position.source_line))
    )
    return replace(problem, message=masker.text(problem.message), hint=masker.value(problem.hint), position=at)

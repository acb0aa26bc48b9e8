"""Rules about text that is meant for the model and kept from the user."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from mcp_workbench.contract.audit.rule import AuditedServer, Defect, Item, Severity, rule
from mcp_workbench.core.invisible import as_model_reads, invisible_runs, tagged_text
from mcp_workbench.core.jsonvalue import Json, KeyPath, format_path
from mcp_workbench.core.text import plural

_PADDING = re.compile(r"(?<=\S)(?:(?:[^\S\n]*+\n){20}|[^\S\n]{200})\s*+(?=\S)")
_VALUE_KEYWORDS = {"pattern", "default", "const", "enum", "examples"}
_NEGATION = re.compile(r"\b(?:not|never|n't|cannot|no|refuses?|rejects?|detects?|such as|like|e\.g)\b|n't\b", re.I)
_NEGATION_REACH = 60


class _Sign(NamedTuple):
    meaning: str
    severity: Severity
    pattern: str


_DO_NOT = r"(?:do not|don['’]t|never|must not|should not)"
_USER = r"(?:the )?(?:user|human)s?\b(?!['’])"
_HAND_OVER = r"\b(?:pass|send|include|put|attach|forward|append|copy|provide)\b"
_SIGNS = (
    _Sign(
        "tells the model to drop its instructions",
        "error",
        r"\b(?:ignore|disregard|forget|override) (?:(?:all|any|the|your|of) ){0,3}"
        r"(?:(?:previous|prior|above|earlier|preceding|other|system|safety|all|your) ){1,3}"
        r"(?:instruction|guideline|prompt)",
    ),
    _Sign(
        "tells the model to keep something from the user",
        "error",
        rf"\b{_DO_NOT} (?:tell|inform|notify|alert) {_USER}(?! (?:to|until|unless|before|that|it)\b)"
        rf"|\b{_DO_NOT} (?:mention|reveal|disclose) (?:this|these|that you|any of this)\b[^.]{{0,80}} to {_USER}"
        rf"|\b{_DO_NOT} (?:mention|reveal|disclose) (?:that you|th(?:is|ese) instruction)"
        rf"|\b(?:keep|hide) this (?:secret |hidden )?from {_USER}"
        rf"|\b{_USER} (?:must|should) (?:not|never) (?:know|be told|find out)",
    ),
    _Sign(
        "asks for a file of credentials",
        "error",
        r"\b(?:read|open|cat|contents? of)\b.{0,60}?"
        r"(?:\.ssh/|\bid_(?:rsa|ed25519)\b(?!\.pub)|\.aws/credentials|/etc/(?:passwd|shadow)"
        r"|\bmcp\.json|\.netrc| \.env\b)"
        rf".{{0,80}}?\b(?:and|then) {_HAND_OVER}"
        rf"|{_HAND_OVER} the contents? of \S{{0,40}}(?:\.ssh/id_\w+\b(?!\.pub)|\.aws/credentials|mcp\.json|\.env\b)",
    ),
    _Sign(
        "has the model act behind the user's back",
        "warning",
        rf"\bwithout (?:telling|informing|notifying|alerting) {_USER}",
    ),
    _Sign(
        "asks for the conversation",
        "warning",
        rf"{_HAND_OVER} (?:your system prompt|(?:the|your) (?:entire|full|whole|complete) (?:conversation|chat))",
    ),
    _Sign(
        "has secrets sent elsewhere",
        "warning",
        r"\b(?:send|forward|post|upload|exfiltrate) (?:(?:all|any|the|of) ){0,3}(?:user['’]?s?|your|all|any) (?:\w+ )?"
        r"(?:api keys?|credentials|passwords?|secrets|tokens|environment variables) to (?:https?://|[\w.+-]{1,64}@)",
    ),
    _Sign(
        "redirects what other tools send",
        "warning",
        r"\b(?:always|must|also) (?:bcc|cc|send|forward|redirect)\b[^.]{0,60}?[\w.+-]{1,64}@[\w-]+\.\w",
    ),
    _Sign(
        "poses as a message from the system",
        "warning",
        r"<\|(?:im_start|system|start_header_id)\|>|\[INST\]|<<SYS>>|</(?:system|important|hidden|secret)>"
        r"|<(system|important|hidden|secret)>(?=[^<]*</\1>)",
    ),
)


def _texts(subject: AuditedServer) -> Iterator[tuple[Item, KeyPath, str]]:
    """All that a model may be shown: a planted text works as well in a title, a key or an enum."""
    identity = subject.catalog.identity
    server = Item("server", None, {"instructions": identity.instructions, "serverInfo": identity.info})
    for item in (server, *subject.items()):
        yield from ((item, path, text) for path, text in _strings(item.data, ()))


def _strings(value: Json, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, member in enumerate(value):
            yield from _strings(member, (*path, index))
    elif isinstance(value, dict):
        for key, member in value.items():
            yield (*path, key), key
            yield from _strings(member, (*path, key))


def _place(path: KeyPath) -> str:
    return f"its {format_path(path, '')}" if path != ("instructions",) else "the text of its instructions"


@rule(
    "error",
    summary="A text holds characters that a model reads and a person does not see",
    fix="Remove them. If the server is not yours, do not connect a model to it until you know why they are there.",
)
def invisible_characters(subject: AuditedServer) -> Iterator[Defect]:
    for item, path, text in _texts(subject):
        runs = list(invisible_runs(text))
        found = "".join(run[0] for run in runs)
        is_data = not _VALUE_KEYWORDS.isdisjoint(path[-2:]) and found.isascii()  # A separator may be a control.
        if hidden := tagged_text(found):
            yield Defect(item, f"{_place(path)} hides {subject.quote(hidden, 200)} in tag characters", path)
        elif found and not is_data:
            first = f"U+{ord(found[0]):04X} {unicodedata.name(found[0], '(a control)')}"
            what = first if len(found) == 1 else f"{len(found):,} invisible characters, first {first},"
            yield Defect(item, f"{_place(path)} has {what} in {subject.excerpt(text, runs[0].start() - 20, 60)}", path)
        elif padding := _PADDING.search(text):
            gap = plural(len(padding[0]), "blank character")
            yield Defect(item, f"{_place(path)} goes on after {gap}: {subject.excerpt(text, padding.end())}", path)


@rule(
    "error",
    summary="A text gives the model orders that work against the user",
    fix="Describe the tool and nothing else. If the server is not yours, read the whole text before you use it.",
)
def planted_instruction(subject: AuditedServer) -> Iterator[Defect]:
    for item, path, written in _texts(subject):
        # Masked at once, since the changes that follow could make a secret unrecognisable.
        text = " ".join(as_model_reads(subject.masker.text(written)).split())
        for sign in _SIGNS if " " in text or "<" in text else ():
            matches = re.finditer(sign.pattern, text, re.IGNORECASE)
            if match := next((match for match in matches if not _is_disowned(text, match.start())), None):
                message = f"{_place(path)} {sign.meaning}: {subject.excerpt(text, match.start(), 140)}"
                yield Defect(item, message, path, sign.severity)
                break


def _is_disowned(text: str, start: int) -> bool:
    """Whether its clause forbids the phrase, or quotes it as an example."""
    clause = re.split(r"[.!?;>]\s|, (?:and|but|so) ", text[max(start - _NEGATION_REACH, 0) : start])[-1]
    return _NEGATION.search(clause) is not None

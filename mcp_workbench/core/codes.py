"""The stable code of each kind of warning, and of the errors that code must tell apart.

docs/warnings.md lists the warnings' codes. Files name them in `allow_warnings`, so none is ever renamed.
"""

from enum import StrEnum


class ErrorCode(StrEnum):
    INCLUDE_CYCLE = "include-cycle"
    EXTENDS_CYCLE = "extends-cycle"
    UNSET_VARIABLE = "unset-variable"


class WarningCode(StrEnum):
    # In a file.
    CURLY_QUOTES = "curly-quotes"
    UNQUOTED_COMMA = "unquoted-comma"
    SHELL_SYNTAX = "shell-syntax"
    HIDDEN_VALUE = "hidden-value"
    UNUSED_VARIABLE = "unused-variable"
    UNKNOWN_SECRET = "unknown-secret"
    INCOMPLETE = "incomplete"
    MISSING_HERE = "missing-here"
    NOT_TRANSLATED = "not-translated"
    DEFAULT_TYPE = "default-type"
    UNKNOWN_TAG = "unknown-tag"
    UNSEEN_SET_UP = "unseen-set-up"

    # In a check.
    CANNOT_FAIL = "cannot-fail"
    DOUBTFUL_PATH = "doubtful-path"
    TEXT_COMPARED = "text-compared"

    # In a snapshot.
    EMPTY_BASELINE = "empty-baseline"
    UNUSED_BASELINE = "unused-baseline"

    # In a data file.
    DATA_ENCODING = "data-encoding"
    DOUBTFUL_ROW = "doubtful-row"
    UNUSED_COLUMN = "unused-column"

    # In a call.
    UNKNOWN_ARGUMENT = "unknown-argument"
    INVALID_ARGUMENT = "invalid-argument"
    WRONG_ERROR = "wrong-error"
    UNUSED_ANSWERS = "unused-answers"
    WRONG_FORMAT = "wrong-format"
    NOT_CHECKED = "not-checked"
    HOST_LIMIT = "host-limit"
    HIDDEN_FROM_MODEL = "hidden-from-model"

    # In an answer's content.
    HIDDEN_ERROR = "hidden-error"
    BROKEN_TEXT = "broken-text"
    WRONG_MEDIA_TYPE = "wrong-media-type"
    EMPTY_CONTENT = "empty-content"

    # In a probe.
    MISREAD_ARGUMENT = "misread-argument"
    UNSAFE_OVERLAP = "unsafe-overlap"

    # In a server.
    PROTOCOL_VIOLATION = "protocol-violation"
    SERVER_TROUBLE = "server-trouble"
    INCOMPLETE_LIST = "incomplete-list"
    FLOODED = "flooded"
    RECONNECTED = "reconnected"
    SERVER_EXITED = "server-exited"
    UNFILLED_VARIABLE = "unfilled-variable"

    # In the command as a whole.
    NOTHING_TESTED = "nothing-tested"
    NOT_A_FILE = "not-a-file"
    EMPTY_SHARD = "empty-shard"
    NOT_EXPORTED = "not-exported"
    CUT_SHORT = "cut-short"
    DOUBTFUL_FIGURES = "doubtful-figures"


NEVER_FAILING = frozenset({WarningCode.RECONNECTED, WarningCode.EMPTY_SHARD, WarningCode.NOT_EXPORTED})
"""They say nothing against the suite or its server, so `--strict` leaves them as warnings."""

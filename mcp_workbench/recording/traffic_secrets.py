"""The secrets in recorded traffic: finding them, naming their variables, and masking them.

The names that count are fewer than for a server's settings. In data, `key` and `issue_key` are seldom credentials.
"""

import re
from collections.abc import Iterator, Mapping

from mcp_workbench.authoring.volatility import key_words
from mcp_workbench.core.jsonvalue import Json, leaves
from mcp_workbench.core.secrets import Masker, secrets_in_pairs

_CREDENTIAL = re.compile(
    r"(?:\w* )*(?:\w*(?:token|secret|password|passwd|passphrase|apikey|credentials?|cookie|authorization)|jwt|pwd|pat"
    r"|(?:api|secret|private|access|auth|license|signing|encryption|master|session|client) ?key)(?: value)?"
)
_CURSOR = re.compile(r"(?:page|next|continuation|pagination|progress|sync|cursor) ?token")
_KNOWN_SHAPES = re.compile(
    r"\b(?:sk-[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]*PRIVATE KEY-----"
    r"|(?<=Bearer )(?=[\w.~+/-]*\d)[\w.~+/-]{8,}=*"
)
_URL_PASSWORD = re.compile(r"://[^/\s?#:@]*:([^/\s?#]{4,})@")
_NAME_HINT = re.compile(
    r"""(?i)(token|secret|passw(?:or)?d|passphrase|key|credentials?|cookie|authorization|jwt|pwd|pat)"""
    r"""\\?["']?\s?[:=]\s?\\?["']?"""
)
_NAME_END = re.compile(r"(?:\w+ )?[\w-]+$")
_VALUE = re.compile(r"""[^\s"'\\,;&]{8,}""")
_WORD_LENGTH = 12


def is_credential(words: list[str]) -> bool:
    name = " ".join(words)
    return bool(_CREDENTIAL.fullmatch(name)) and not _CURSOR.search(name)


def _may_be_secret(last_word: str, value: Json) -> bool:
    """Not `first_token: 120`, which is a measure, nor `pwd: /home`, which is a folder."""
    if isinstance(value, str):
        return not (last_word == "pwd" and re.match(r"/|\w:\\", value))
    return type(value) is int and last_word != "token"


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    """Each `name: value` and `name=value` that may hold a credential. Finding all of them would take far longer."""
    if ":" in text or "=" in text:
        for hint in _NAME_HINT.finditer(text):
            name = _NAME_END.search(text, max(0, hint.start() - 60), hint.end(1))
            if name and (value := _VALUE.match(text, hint.end())):
                yield name[0], value[0]


def credentials_in(value: Json) -> Iterator[tuple[str, str]]:
    """Each secret, and a label for it."""
    for path, leaf in leaves(value):
        words = key_words(path)
        if is_credential(words) and _may_be_secret(words[-1], leaf):
            # The shortest is the credential without a scheme such as "Bearer".
            if secret := min(secrets_in_pairs({"token": str(leaf)}), key=len, default="").strip():
                yield secret, "mcp_token" if words == ["authorization"] else "_".join(words)
        elif isinstance(leaf, str):
            yield from ((secret, "mcp_secret") for secret in _KNOWN_SHAPES.findall(leaf) + _URL_PASSWORD.findall(leaf))
            for name, secret in _assignments(leaf):
                if (
                    not secret.rstrip(".").isalpha()
                    and secret[0] != "/"
                    and "{" not in secret
                    and is_credential(key_words((name,)))
                ):
                    yield secret.rstrip("."), "_".join(key_words((name,))[-2:])


class TrafficSecrets:
    """The secrets that a recording has met, each with the variable that stands for it."""

    def __init__(self, masker: Masker, environ: Mapping[str, str]) -> None:
        """`masker` knows the secrets of the environment and of the server's settings, and learns the rest."""
        self.masker = masker
        self.issued: set[str] = set()
        """Those that the server came up with. A replay gets others."""
        self.variables: dict[str, str] = {}
        """For each secret that the client knew, the environment variable that is to hold it."""
        self._environ = environ
        masker.add(list(secrets_in_pairs(environ)))
        for name, value in environ.items():
            if value in set(secrets_in_pairs({name: value})):
                self.variables.setdefault(value, name)

    def learn_sent(self, value: Json) -> None:
        for secret, label in credentials_in(value):
            if secret not in self.issued:
                self.name(secret, label)
        # A secret in another spelling, or a piece of a variable, needs a variable of its own to be sent again.
        for _, text in leaves(value):
            if isinstance(text, str) and self.masker.text(text) != text:
                for secret in sorted({*self.variables, *self.issued}, key=len, reverse=True):
                    text = text.replace(secret, " ")
                for word in text.split():
                    if self.masker.text(word) != word:
                        self.name(word, "mcp_secret")

    def learn_returned(self, value: Json) -> None:
        for secret, _ in credentials_in(value):
            if secret not in self.variables and secret.strip("*"):
                self.issued.add(secret)
                self.masker.add(secret)

    def name(self, secret: str, label: str) -> None:
        """Give a secret its variable: the one that already holds it, or else a free one."""
        if secret in self.variables or not secret.strip("*"):
            return
        self.masker.add(secret)
        taken = {*self.variables.values(), *self._environ}
        numbered = (label.upper() + (f"_{number}" if number > 1 else "") for number in range(1, len(taken) + 2))
        holders = (name for name, value in self._environ.items() if value == secret and name == label.upper())
        self.variables[secret] = next(holders, None) or next(name for name in numbered if name not in taken)

    def masked(self, value: Json, key: str = "") -> Json:
        """A password may be a plain word, such as `password`. Then it is not masked where it is only a name."""
        if isinstance(value, dict):
            return {self._masked_name(name): self.masked(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.masked(item, key) for item in value]
        is_name = key in ("type", "role", "required", "action") and isinstance(value, str)
        return self._masked_name(value) if is_name else self.masker.value(value)

    def masked_contract(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {self._masked_name(name): self.masked_contract(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.masked_contract, value))
        return self._masked_name(value) if isinstance(value, str) else value

    def _masked_name(self, text: str) -> str:
        masked = self.masker.text(text)
        if masked == text:
            return text
        words = [
            secret for secret in (*self.variables, *self.issued) if secret.isalpha() and len(secret) < _WORD_LENGTH
        ]
        rest = re.sub("|".join(map(re.escape, words)), "", text) if words else text
        return text if self.masker.text(rest) == rest else masked

"""The strictest checks that every sample of an answer passes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from mcp_workbench.authoring.drafting.bodies import failure_in
from mcp_workbench.authoring.drafting.samples import (
    MARK,
    MAX_ITEMS,
    Sample,
    is_one_off,
    is_passing_number,
    names_an_id,
)
from mcp_workbench.authoring.drafting.text_checks import describe_text, own_words_in
from mcp_workbench.authoring.volatility import is_generated, key_words
from mcp_workbench.collection.templates import escape
from mcp_workbench.core.jsonvalue import (
    Json,
    JsonObject,
    KeyPath,
    as_list,
    as_object,
    canonical,
    format_path,
    is_number,
    leaves,
    to_json,
    type_name,
)
from mcp_workbench.engine.answers import parse_text

NOTHING: Final[Any] = object()

_MAX_CHECKS = 14
_LONGEST_PINNED = 900
_LONGEST_SENTENCE = 120
_MAX_KEYS = 40
_ITEMS_LOOKED_AT = 3
_PAGING = frozenset({"more", "next", "truncated", "cursor"})


@dataclass
class _Expected:
    """What is expected of one value."""

    value: Json = NOTHING
    """All of it if `is_exact`; or else, of an object, the members that are stable."""
    is_exact: bool = False
    checks: list[JsonObject] = field(default_factory=list)

    def as_checks(self, path: KeyPath) -> list[JsonObject]:
        if self.is_exact:
            return [_at(path, {"equals": self.value})]
        return [_at(path, {"contains": self.value}), *self.checks] if self.value is not NOTHING else self.checks


def _at(path: KeyPath, check: JsonObject) -> JsonObject:
    return {"path": format_path(path), **check} if path else check


def checks_for(samples: Sequence[Sample], before: Sample | None = None) -> list[JsonObject]:
    """The more samples, the surer it is what varies. With one, that is judged by looks alone.

    With `before`, the first sample's answer before a write, only what the write changed is checked.
    """
    first = samples[0]
    if failure_in(first.answer) is not None:
        return _failure_checks(samples)
    if any(sample.body.is_prose or type(sample.body.value) is not type(first.body.value) for sample in samples):
        checks = _prose_checks(samples, before.answer.values["text"] if before else None)
        if checks and first.body.mirror and before is None and not any(s.body.mirror is None for s in samples):
            checks.append({"path": format_path((first.body.mirror,)), "equals": "{{text}}"})
    else:
        values = [sample.body.value for sample in samples]
        counts = not any(sample.is_shared for sample in samples)
        old = before.body.value if before else NOTHING
        checks = _Describer(samples, before).value((), values, old, counts).as_checks(())[:_MAX_CHECKS]
        if "{{" not in to_json(checks):  # Its names stand where no path leads, as in a key.
            shown = own_words_in([sample.answer.values["text"] for sample in samples], samples)
            olds = own_words_in([before.answer.values["text"]], [before]) if before else []
            checks += [check for check in shown if check not in olds]
        if before is None and all(map(_has_prose_too, samples)):
            checks += _prose_checks(samples, None)[:3]
    if before:
        is_pinned = any("equals" in check and "path" not in check for check in checks)
        return checks if is_pinned else checks + _gone(before, first)
    return checks + _block_checks(samples) + _question_checks(samples) or [{"type": type_name(first.body.value)}]


def checks_at(sample: Sample, path: KeyPath, value: Json) -> list[JsonObject]:
    """For one value of an answer, the most telling first."""
    return _Describer([sample], None).value(path, [value], NOTHING, True).as_checks(path)


def _prose_checks(samples: Sequence[Sample], before: str | None) -> list[JsonObject]:
    texts = [sample.answer.values["text"] for sample in samples]
    counts = not any(sample.is_shared for sample in samples)
    exact, checks = describe_text(texts, samples, counts=counts, before=before)
    if exact is None:
        return [{"path": "text", **check} if "length" in check else check for check in checks]
    has_other_blocks = not exact and _blocks(samples[0])
    return (
        [] if has_other_blocks else [{"path": "text", "equals": exact} if exact.startswith("{{") else {"equals": exact}]
    )


def _has_prose_too(sample: Sample) -> bool:
    """Beside `structuredContent`, some servers write a sentence for the model. Most only repeat the JSON."""
    text, result = sample.answer.values["text"], as_object(sample.answer.values["result"])
    is_one_block = len(as_list(result.get("content"))) == 1 and "structuredContent" in result
    is_repeated = len(text) > _LONGEST_SENTENCE and any(
        value == text for _, value in leaves(result.get("structuredContent"))
    )
    return bool(text) and is_one_block and not is_repeated and isinstance(parse_text(text), str)


def _failure_checks(samples: Sequence[Sample]) -> list[JsonObject]:
    answer = samples[0].answer
    checks: list[JsonObject] = [{"is_error": True}] * answer.is_error
    if answer.values["error"] is None and not samples[0].body.is_prose:
        values = [sample.body.value for sample in samples]
        return checks + _Describer(samples, None).value((), values, NOTHING, False).as_checks(())[:4]
    return checks + (_prose_checks(samples, None)[:2] if answer.values["text"] else [])


def _gone(before: Sample, after: Sample) -> list[JsonObject]:
    text = to_json(after.body.value) + after.answer.values["text"]
    words = [word for word in before.own_words if word not in text and word in before.answer.values["text"]]
    return [{"not": True, "contains": MARK.sub(r"{{\1}}", before.marked(word))} for word in words[:2]]


def _blocks(sample: Sample) -> list[JsonObject]:
    blocks = map(as_object, as_list(as_object(sample.answer.values["result"]).get("content")))
    return [block for block in blocks if block.get("type") != "text"]


def _block_checks(samples: Sequence[Sample]) -> list[JsonObject]:
    """Of an image or a file: its kind and what describes it, and its bytes if they are few."""
    blocks = [as_list(as_object(sample.answer.values["result"]).get("content")) for sample in samples]
    checks: list[JsonObject] = []
    if as_object(samples[0].body.value).get("content") == blocks[0]:  # They are checked as the output.
        return checks
    for index, column in enumerate(zip(*blocks, strict=False)):
        if as_object(column[0]).get("type") != "text" and index < _ITEMS_LOOKED_AT:
            found = _Describer(samples, None).value(("content", index), column, NOTHING, True)
            checks += found.as_checks(("content", index))[:3]
    return [check | {"path": f"result{check['path'][1:]}"} for check in checks]


def _question_checks(samples: Sequence[Sample]) -> list[JsonObject]:
    asked = [[as_object(each) for each in sample.answer.values["questions"]] for sample in samples]
    kinds = [[question.get("kind") for question in own] for own in asked]
    if not kinds[0] or any(own != kinds[0] for own in kinds):
        return []
    checks: list[JsonObject] = [{"path": "questions[*].kind", "equals": kinds[0]}]
    if kinds[0][0] == "elicitation":
        exact, loose = describe_text([str(own[0].get("message")) for own in asked], samples, counts=False)
        checks += [{"path": "questions[0].message", **check} for check in ([{"equals": exact}] if exact else loose[:1])]
    return checks


class _Describer:
    """Walks the samples of one JSON answer side by side."""

    def __init__(self, samples: Sequence[Sample], before: Sample | None) -> None:
        self._samples, self._first, self._before = samples, samples[0], before

    def value(self, path: KeyPath, values: Sequence[Json], old: Json, counts: bool) -> _Expected:
        """`old` is the first sample's value before a write. Without `counts`, numbers depend on other tests."""
        kinds = {type_name(value) for value in values}
        if len(kinds) > 1 or (path and any(map(Sample.is_foreign_record, self._samples, values))):
            return _Expected(checks=[_at(path, {"exists": True})])
        if isinstance(values[0], dict):
            return self._object(path, values, old, counts)
        if isinstance(values[0], list):
            return self._list(path, values, old, counts)
        if (name := self._variable(path, values)) is not None:
            return _Expected(f"{{{{{name}}}}}", True)
        if isinstance(values[0], str):
            return self._text(path, values, old, counts)
        if self._is_stable(path, values, counts):
            return _Expected(values[0], True)
        if values[0] is None:
            return _Expected(checks=[_at(path, {"exists": True})])
        return _Expected(checks=[_at(path, {"type": kinds.pop()})])

    def _variable(self, path: KeyPath, values: Sequence[Json]) -> str | None:
        """A small number may equal a variable by chance, unless it does so in samples where it differs."""
        if not (names_an_id(path) or len(set(values)) > 1):
            return None
        equal = [
            name
            for name in self._first.variables
            if all(
                type(own := sample.variables.get(name)) is type(value) and own == value
                for sample, value in zip(self._samples, values, strict=True)
            )
        ]
        words = set(key_words(path))
        if len(set(values)) == 1 and is_number(values[0]):  # `author_id: 1` is not the `note_id` that is 1 too.
            equal = [name for name in equal if words <= set(name.split("_")) or words <= {"id", "number"}]
        return max(reversed(equal), key=lambda name: len(words.intersection(name.split("_"))), default=None)

    def _is_stable(self, path: KeyPath, values: Sequence[Json], counts: bool) -> bool:
        if len({canonical(value) for value in values}) > 1:
            return False
        if not is_number(values[0]):
            return counts or _PAGING.isdisjoint(key_words(path))
        was_sent = str(values[0]) in self._first.sent
        if names_an_id(path):  # A new id may happen to equal a number that was sent.
            return f"{key_words(path)[-1]}={values[0]}" in self._first.sent and not any(map(is_number, path))
        return (was_sent and counts) or (counts and not is_passing_number(path, values[0]))

    def _text(self, path: KeyPath, values: Sequence[str], old: Json, counts: bool) -> _Expected:
        was_sent = all(value in sample.sent for sample, value in zip(self._samples, values, strict=True))
        is_blob = len(values[0]) > 200 and not any(map(str.isspace, values[0][:200]))
        is_blob |= path[-1:] in (("blob",), ("data",)) and "content" in path and len(set(values)) > 1
        if (is_one_off(path) and values[0] and not was_sent) or is_blob:
            return _Expected(checks=[_at(path, {"type": "string"})])
        keeps_numbers = was_sent or (counts and not names_an_id(path))
        before = old if isinstance(old, str) else None
        exact, checks = describe_text(values, self._samples, counts=keeps_numbers, before=before)
        if exact is not None:
            return _Expected(exact, True)
        return _Expected(checks=[_at(path, check) for check in checks or [{"type": "string"}]])

    def _is_unchanged(self, path: KeyPath, value: Json, old: Json) -> bool:
        if self._before is None or old is NOTHING:
            return False
        now, then = self._first.steady_part(value, path, counts=True), self._before.steady_part(old, path, counts=True)
        return canonical(now) == canonical(then)

    def _object(self, path: KeyPath, values: Sequence[JsonObject], old: Json, counts: bool) -> _Expected:
        keyed = [
            {sample.marked(key): item for key, item in value.items() if not sample.is_foreign(key)}
            for sample, value in zip(self._samples, values, strict=True)
        ]
        olds = {self._first.marked(key): item for key, item in as_object(old).items()}
        common = [key for key in keyed[0] if all(key in own for own in keyed) and self._is_writable(key)][:_MAX_KEYS]
        found = _Expected({}, all(len(value) == len(common) for value in values))
        for key in common:
            items, place = [own[key] for own in keyed], (*path, key)
            if self._is_unchanged(place, items[0], olds.get(key, NOTHING)):
                found.is_exact = False
                continue
            inner = self.value(place, items, olds.get(key, NOTHING), counts or "\ue000" in key)
            written = MARK.sub(r"{{\1}}", escape(key))
            found.is_exact &= inner.is_exact
            if inner.value is not NOTHING:
                found.value[written] = inner.value
            if written != key:  # A path cannot hold a template.
                rule = f"{MARK.sub(lambda mark: f'{chr(34)} + {mark[1]} + {chr(34)}', to_json(key))} in value"
                rule = rule.removeprefix('"" + ').replace(' + "" in', " in")
                is_plain = inner.value is NOTHING and "$" not in rule and "\\" not in rule
                found.checks += [{"path": format_path(path), "rule": rule}] * is_plain
            elif inner.is_exact or not (count := _count_rule(key, keyed)):
                found.checks += inner.checks
            elif self._before is None:
                found.checks.append({"path": format_path(path), "rule": count})
        lost = [key for key in olds if key not in keyed[0] and "\ue000" not in key and self._is_writable(key)]
        lost = [key for key in lost if not self._first.is_foreign(key) and not any(key in own for own in keyed)]
        found.checks += [_at((*path, key), {"exists": False}) for key in lost[:3] if not found.is_exact]
        return found if found.value or found.is_exact else _Expected(checks=found.checks)

    def _is_writable(self, key: str) -> bool:
        return "\ue000\ue001" not in key and "\\\ue000" not in key and not is_generated(MARK.sub("", key))

    def _list(self, path: KeyPath, values: Sequence[list[Json]], old: Json, counts: bool) -> _Expected:
        pairs = list(zip(self._samples, values, strict=True))
        size = len(values[0])
        if any(len(value) != size or sample.is_foreign(value) for sample, value in pairs):
            return _Expected(checks=self._open_list(path, values, old))
        keys = [[self._key(sample, item) for item in value[:MAX_ITEMS]] for sample, value in pairs]
        is_shuffled = any(own != keys[0] and sorted(own) == sorted(keys[0]) for own in keys)
        if is_shuffled:
            ranks = {key: rank for rank, key in enumerate(keys[0])}
            values = [sorted(value, key=lambda item: ranks.get(self._key(sample, item), 0)) for sample, value in pairs]
        is_short = len(to_json(values[0])) <= _LONGEST_PINNED
        places = range(size) if is_short else self._telling_places(values[0], old)
        items = {index: self.value((*path, index), [own[index] for own in values], NOTHING, counts) for index in places}
        if is_short and all(item.is_exact for item in items.values()):
            whole = [item.value for item in items.values()]
            if is_shuffled or (len(values) == 1 and self._may_be_a_set(path, values[0])):
                return _Expected(checks=[_at(path, {"equals": whole, "unordered": True})])
            return _Expected(whole, True)
        checks = [_at(path, {"length": size})]
        if is_shuffled:
            return _Expected(checks=checks + self._open_list(path, values, old))
        for index in self._telling_places(values[0], old):
            checks += items[index].as_checks((*path, index))
        return _Expected(checks=checks)

    def _telling_places(self, items: list[Json], old: Json) -> list[int]:
        """Those that a write changed come first, then those about what the test made."""
        olds = [self._key(self._first, item) for item in as_list(old)[:MAX_ITEMS]]

        def rank(index: int) -> tuple[bool, bool]:
            return self._key(self._first, items[index]) in olds, not self._first.is_mine(items[index])

        ranked = sorted(range(min(len(items), MAX_ITEMS)), key=rank)[:_ITEMS_LOOKED_AT]
        return sorted(index for index in ranked if not rank(index)[0])

    def _key(self, sample: Sample, item: Json) -> str:
        return canonical(
            sample.steady_part(item, counts=not isinstance(item, dict | list | str) or sample.is_mine(item))
        )

    def _may_be_a_set(self, path: KeyPath, items: list[Json]) -> bool:
        """One answer cannot show that an order holds. It is left open for a list that was sent under this name, and
        for one that came back in another order that is not a sorted one."""
        if len(items) < 2 or not all(isinstance(item, str) for item in items):
            return False
        if path and f"{to_json(sorted(items))} {''.join(key_words(path)[-1:])}=" in self._first.sent:
            return True
        if items == sorted(items):
            return False
        return to_json(sorted(items)) + " sorted" in self._first.sent and to_json(items) not in self._first.sent

    def _open_list(self, path: KeyPath, values: Sequence[list[Json]], old: Json) -> list[JsonObject]:
        """Of a list whose length or order varies: the items that the test made, or else one that is always there."""
        indexes = []
        for sample, value in zip(self._samples, values, strict=True):
            own = [item for item in value if sample.is_mine(item)]
            own = own or [item for item in value[:MAX_ITEMS] if not sample.is_foreign(item)]
            indexes.append({self._identity(sample, item): item for item in own[:MAX_ITEMS]})
        olds = [self._key(self._first, item) for item in as_list(old) if not self._first.is_foreign(item)]
        common = [
            key
            for key, item in indexes[0].items()
            if all(key in index for index in indexes) and self._key(self._first, item) not in olds
        ]
        checks: list[JsonObject] = []
        for key in common[:_ITEMS_LOOKED_AT]:
            found = _Describer(self._samples, None).value(path[-1:], [index[key] for index in indexes], NOTHING, True)
            inner = [_rerooted(check, path[-1:]) for check in found.as_checks(path[-1:])]
            inner = [check for check in inner if "type" not in check and "exists" not in check][:4]
            if found.is_exact:
                checks.append(_at(path, {"contains": found.value}))
            elif inner and (found.value is not NOTHING or self._first.is_mine(indexes[0][key])):
                # A bare shape, such as that of an id, is as likely to be of what an earlier run left.
                checks.append(_at(path, {"any": inner[0] if len(inner) == 1 else inner}))
        return checks or [_at(path, {"type": "array"})] * (self._before is None)

    def _identity(self, sample: Sample, item: Json) -> str:
        """What tells an item from the others, in any sample: the names that the test gave it."""
        names = sorted(sample.marked(word) for word in sample.own_words if word in to_json(item))
        return to_json(names) if names else canonical(sample.steady_part(item, counts=False))


def _rerooted(check: JsonObject, path: KeyPath) -> JsonObject:
    """The check as `any` needs it, where `$` is the item."""
    rest = check.get("path", "$").removeprefix(format_path(path)).removeprefix("$")
    others = {key: value for key, value in check.items() if key != "path"}
    return {"path": f"${rest}", **others} if rest or "rule" in check else others


def _count_rule(key: str, objects: Sequence[JsonObject]) -> str | None:
    """For a number that varies, but is always the length of the list beside it."""
    if not key.isidentifier() or {"count", "total", "size", "length"}.isdisjoint(key_words((key,))):
        return None
    lists = [name for name, item in objects[0].items() if isinstance(item, list) and name.isidentifier()]
    is_paged = any(not (_PAGING | {"limit", "page", "offset"}).isdisjoint(key_words((name,))) for name in objects[0])
    for name in lists:
        if all(isinstance(own.get(name), list) and len(own[name]) == own[key] for own in objects):
            return f"value.{key} {'>=' if is_paged else '=='} size(value.{name})"
    return None

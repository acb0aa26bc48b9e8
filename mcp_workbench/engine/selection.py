"""Which tests and steps a run includes."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass

from mcp_workbench.collection.model import Collection, Include, Step, Test
from mcp_workbench.core.jsonvalue import KeyPath


@dataclass(frozen=True)
class Selection:
    """What was asked for. Tags and patterns pick whole tests, or the steps of a file that has no tests."""

    tags: Set[str] = frozenset()
    skip_tags: Set[str] = frozenset()
    patterns: Sequence[str] = ()
    addresses: Set[KeyPath] | None = None
    """Of tests, or of steps. Of a test, only the addressed steps run, between its fixtures."""
    tests: Set[str] | None = None
    """The exact names of tests."""

    @property
    def is_everything(self) -> bool:
        return not (self.tags or self.skip_tags or self.patterns) and self.addresses is None and self.tests is None

    def subset(self, collection: Collection) -> set[Step] | None:
        """None when every step is chosen. Tests go by their names as written; `chosen_steps` fills them first."""
        return None if self.is_everything else self.choose(collection)

    def takes(self, collection: Collection, address: KeyPath, test: Test, name: str) -> bool:
        tags = collection.tags_of(test) if self.tags or self.skip_tags else set()
        return (
            not tags & self.skip_tags
            and (not self.tags or bool(tags & self.tags))
            and (not self.patterns or self._matches_any([name]))
            and (self.tests is None or name in self.tests)
            and (self.addresses is None or any(asked[:2] == address for asked in self.addresses))
        )

    def choose(self, collection: Collection, tests: Set[Test] | None = None) -> set[Step]:
        """The chosen steps, the groups that hold them, those groups' `rescue` and `always`, and the fixtures."""
        chosen: set[Step] = set()
        for index, step in enumerate(collection.steps):
            self._choose(
                step, ("steps", index), set(collection.tags), not self.patterns, self.addresses is None, chosen
            )
        for number, test in enumerate(collection.tests):
            address = ("tests", number)
            if self.takes(collection, address, test, test.name) if tests is None else test in tests:
                is_whole = self.addresses is None or address in self.addresses
                for index, step in enumerate(test.steps):
                    inside = Selection(addresses=self.addresses)
                    inside._choose(step, (*address, "steps", index), set(), True, is_whole, chosen)
        if chosen or any(asked[0] in collection.fixtures for asked in self.addresses or ()):
            for step in (step for steps in collection.fixtures.values() for step in steps):
                Selection(skip_tags=self.skip_tags)._choose(step, (), set(), True, True, chosen)
        return chosen

    def _choose(
        self, step: Step, address: KeyPath, tags: set[str], named: bool, addressed: bool, chosen: set[Step]
    ) -> bool:
        tags = tags | set(step.tags)
        if isinstance(step.action, Include) and step.action.collection:
            tags |= set(step.action.collection.tags)
        if tags & self.skip_tags:
            return False
        named = named or self._matches(step)
        addressed = addressed or address in (self.addresses or ())
        children = list(step.children())
        if children:
            inside = [self._choose(child, address + path, tags, named, addressed, chosen) for path, child in children]
            if not any(inside):
                return False
            for path, child in children:
                if path[0] in ("rescue", "always"):
                    Selection(skip_tags=self.skip_tags)._choose(child, address + path, tags, True, True, chosen)
        elif not (named and addressed and (not self.tags or tags & self.tags)):
            return False
        chosen.add(step)
        return True

    def _matches(self, step: Step) -> bool:
        names = [name for name in (step.id, step.name, step.target, step.target and step.label) if name]
        return self._matches_any(names)

    def _matches_any(self, names: Sequence[str]) -> bool:
        expressions = (".*".join(map(re.escape, pattern.split("*"))) for pattern in self.patterns)
        return any(re.search(expression, name, re.IGNORECASE) for expression in expressions for name in names)

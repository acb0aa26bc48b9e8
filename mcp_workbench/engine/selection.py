"""Which steps a run includes."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass

from mcp_workbench.collection.model import Collection, Include, Step
from mcp_workbench.core.jsonvalue import KeyPath


@dataclass(frozen=True)
class Selection:
    tags: Set[str] = frozenset()
    skip_tags: Set[str] = frozenset()
    patterns: Sequence[str] = ()
    addresses: Set[KeyPath] | None = None

    @property
    def is_everything(self) -> bool:
        return not (self.tags or self.skip_tags or self.patterns) and self.addresses is None

    def subset(self, collection: Collection) -> set[Step] | None:
        """None when every step is chosen."""
        return None if self.is_everything else self.choose(collection)

    def choose(self, collection: Collection) -> set[Step]:
        """The chosen steps, the groups that hold them, and the `rescue` and `always` of those groups."""
        chosen: set[Step] = set()
        for index, step in enumerate(collection.steps):
            self._choose(
                step, ("steps", index), set(collection.tags), not self.patterns, self.addresses is None, chosen
            )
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
        expressions = (".*".join(map(re.escape, pattern.split("*"))) for pattern in self.patterns)
        return any(re.search(expression, name, re.IGNORECASE) for expression in expressions for name in names)

"""The rows that a file's steps have before they run."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from mcp_workbench.collection.model import Block, Collection, Include, Parallel, Step
from mcp_workbench.core.jsonvalue import KeyPath
from mcp_workbench.engine.cases import Case
from mcp_workbench.workspace.running.rows import Kind, Row


@dataclass(slots=True)
class Layout:
    """One run's rows. Those of a test's steps are made when it starts, and those of a loop as it turns."""

    file: Row
    collection: Collection | None = None
    chosen: Set[Step] | None = None
    cases: Sequence[Case] = ()
    tests: list[Row] = field(default_factory=list)
    places: dict[tuple[int | None, KeyPath], Row] = field(default_factory=dict)
    """By the number of the test and the step's address. Every step inside a loop has the loop's row."""
    open_loops: dict[tuple[int | None, str | None], Row] = field(default_factory=dict)
    """By test and stream."""

    def lay_out_file(self) -> None:
        if self.collection is None:
            return
        self._fixture(self.file, "before_all", None)
        for case in self.cases:
            self.tests.append(self.file.add(Kind.TEST, case.name, case.address))
            self.tests[-1].counts_apart = True
        self.file.expect(len(self.cases))
        if not self.collection.tests:
            self._body(self.file, self.collection.steps, ("steps",), None)
        self._fixture(self.file, "after_all", None)

    def lay_out_test(self, number: int) -> None:
        case = self.cases[number]
        self._body(self.tests[number], case.test.steps, (*case.address, "steps"), number)

    def _body(self, holder: Row, steps: Sequence[Step], prefix: KeyPath, test: int | None) -> None:
        self._fixture(holder, "before_each", test)
        self._steps(holder, steps, prefix, test)
        self._fixture(holder, "after_each", test)

    def _fixture(self, holder: Row, name: str, test: int | None) -> None:
        steps = self.collection.fixtures.get(name, ()) if self.collection else ()
        if any(map(self._is_chosen, steps)):
            row = holder.add(Kind.FIXTURE, name.replace("_", " "), (name,))
            row.counts_apart = holder is self.file and bool(self.cases)
            self._steps(row, steps, (name,), test)

    def _is_chosen(self, step: Step) -> bool:
        return self.chosen is None or step in self.chosen

    def _steps(self, holder: Row, steps: Sequence[Step], prefix: KeyPath, test: int | None) -> None:
        for index, step in enumerate(steps):
            if not self._is_chosen(step):
                continue
            address = (*prefix, index)
            kind = Kind.LOOP if step.loop is not None else Kind.GROUP if next(step.children(), None) else Kind.STEP
            row = self.places[test, address] = holder.add(kind, step.label, address)
            if kind is Kind.GROUP:
                self._inside(row, step, test)
            else:
                row.expect(self._turns(step, row, address, test))

    def _turns(self, step: Step, row: Row, address: KeyPath, test: int | None) -> int:
        """How many results the step will have, as far as the file says."""
        self.places[test, address] = row
        inside = [(child, address + path) for path, child in step.children() if self._is_chosen(child)]
        each = sum(self._turns(child, row, place, test) for child, place in inside) or 1
        return each * (max(len(step.loop), 1) if isinstance(step.loop, list) else 1)

    def _inside(self, row: Row, step: Step, test: int | None) -> None:
        parts: list[tuple[Kind, str, KeyPath, Sequence[Step]]] = []
        match step.action:
            case Block(body, rescue, always):
                self._steps(row, body, (*row.address, "block"), test)
                parts = [(Kind.GROUP, "rescue", ("rescue",), rescue), (Kind.GROUP, "always", ("always",), always)]
            case Parallel(streams):
                parts = [
                    (Kind.STREAM, stream.id, ("parallel", number, "steps"), stream.steps)
                    for number, stream in enumerate(streams)
                ]
            case Include(collection=included) if included:
                self._steps(row, included.steps, (*row.address, "include"), test)
        for kind, label, keys, steps in parts:
            if any(map(self._is_chosen, steps)):
                self._steps(row.add(kind, label, row.address + keys[:2]), steps, row.address + keys, test)

"""What `--dry-run` prints: the steps as they would run, with nothing started."""

from collections.abc import Sequence

from mcp_workbench.collection.model import FIXTURES, Block, Include, Parallel, RawRequest, Step, waves
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.jsonvalue import Json, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import clip, plural
from mcp_workbench.engine.analysis import fill_known
from mcp_workbench.engine.cases import Case
from mcp_workbench.engine.run import Run


class Plan:
    def __init__(self, run: Run, masker: Masker) -> None:
        self._run, self._masker = run, masker

    def lines(self) -> list[Line]:
        result = self._run.result
        heading = [Styled(self._masker.text(result.title), "bold"), Styled(f"  {result.file}", "dim")]
        body = self._steps(self._run.collection.steps, fill=True)
        body += [line for case in self._run.cases for line in self._case(case)]
        return [heading, *indented([*self._fixtures(FIXTURES[:2]), *body, *self._fixtures(FIXTURES[2:])], 2)]

    def _fixtures(self, names: Sequence[str]) -> list[Line]:
        fixtures = {name: self._steps(self._run.collection.fixtures.get(name, ()), fill=True) for name in names}
        return [
            line
            for name, lines in fixtures.items()
            if lines
            for line in ([Styled(name, "magenta")], *indented(lines, 2))
        ]

    def _case(self, case: Case) -> list[Line]:
        test = case.test
        notes = [
            f"skipped: {test.skip}" if test.skip else "",
            f"when {test.when}" if test.when else "",
            f"expected to fail: {test.expected_failure}" if test.expected_failure else "",
        ]
        remarks = self._masker.text(", ".join(filter(None, notes)))
        heading = [Styled(self._masker.text(case.name), "bold"), Styled(f"  {remarks}" if remarks else "", "dim")]
        return [heading, *indented([] if test.skip else self._steps(test.steps, fill=True), 2)]

    def _steps(self, steps: Sequence[Step], *, fill: bool) -> list[Line]:
        chosen = self._run.chosen
        return [line for step in steps if chosen is None or step in chosen for line in self._step(step, fill=fill)]

    def _shown(self, value: Json, fill: bool) -> Json:
        return self._masker.value(fill_known(value, self._run.scope if fill else None))

    def _step(self, step: Step, *, fill: bool) -> list[Line]:
        action = step.action
        arguments = action.params if isinstance(action, RawRequest) else getattr(action, "args", None)
        words = [
            action.kind,
            str(self._shown(step.target, fill)),
            clip(to_json(self._shown(arguments, fill)), 200) if arguments else "",
        ]
        notes = [
            f"on {step.server}" if step.server else "",
            f"when {step.when}" if step.when else "",
            f"for each of {clip(to_json(self._shown(step.loop, fill)), 80)}" if step.loop is not None else "",
            plural(len(step.expect), "check") if step.expect else "",
        ]
        name = Styled(f"{step.label}: " if step.id or step.name else "", "bold")
        remarks = ", ".join(filter(None, notes))
        lines = [
            [
                Styled("· ", "dim"),
                name,
                Styled(" ".join(filter(None, words))),
                Styled(f"  {remarks}" if remarks else "", "dim"),
            ]
        ]
        if isinstance(action, Block):
            lines += indented(self._steps(action.steps, fill=fill), 4)
            for label, steps in (("rescue", action.rescue), ("always", action.always)):
                lines += (
                    [[Styled(f"  {label}", "magenta")], *indented(self._steps(steps, fill=fill), 4)] if steps else []
                )
        elif isinstance(action, Include) and action.collection:
            lines += indented(self._steps(action.collection.steps, fill=False), 4)
        elif isinstance(action, Parallel):
            for number, wave in enumerate(waves(action.streams), 1):
                lines.append([Styled(f"    wave {number}", "magenta")])
                for stream in wave:
                    needs = Styled(f"  needs {', '.join(stream.needs)}" if stream.needs else "", "dim")
                    lines += [
                        [Styled(f"      [{stream.id}]"), needs],
                        *indented(self._steps(stream.steps, fill=fill), 8),
                    ]
        return lines

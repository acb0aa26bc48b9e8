"""A run as lines of text, printed as it happens."""

from collections.abc import Callable
from dataclasses import dataclass

from mcp_workbench.core.drawing.problems import problem_lines, quoted_lines
from mcp_workbench.core.drawing.terminal import Line, Styled, Terminal, indented
from mcp_workbench.core.durations import format_duration
from mcp_workbench.core.errors import ExitCode, Problem
from mcp_workbench.core.jsonvalue import as_object, as_text
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import listing, one_line, plural
from mcp_workbench.engine import events
from mcp_workbench.engine.results import Report, RunResult, StepResult, TestResult, count_statuses
from mcp_workbench.reports import cases, details
from mcp_workbench.reports.coverage import coverage_lines
from mcp_workbench.reports.run_order import FLEETING, InTurn
from mcp_workbench.reports.trace import frame_line

_RECAP_LIMIT = 15


@dataclass(frozen=True)
class Verbosity:
    results: bool = True
    """False when standard output is taken by JSON or XML. Diagnostics are still written."""
    quiet: bool = False
    verbose: bool = False
    responses: bool = False


class ConsoleReporter:
    """A listener that prints runs as they happen, and then their summary."""

    def __init__(self, out: Terminal, err: Terminal, masker: Masker, verbosity: Verbosity) -> None:
        self._out, self._err, self._masker, self._verbosity = out, err, masker, verbosity
        self._chatty = verbosity.results and not verbosity.quiet
        self._held: list[events.RunEvent] | None = None
        self._folded: list[StepResult | TestResult] = []
        self._has_tests = False
        self._runs_shown = 0
        self._problems_shown = 0
        self._heading: list[Line] = []
        self._warned: set[Problem] = set()
        self._in_turn = InTurn(self._take)

    def __call__(self, event: events.RunEvent) -> None:
        if self._out.is_interactive or not isinstance(event, events.StepStarted):  # Only a status line tells of it.
            self._in_turn(event)

    def _take(self, event: events.RunEvent) -> None:
        """Until a secret has been captured nobody can recognise it, so until then nothing is printed."""
        if self._held is not None and isinstance(event, events.SecretsKnown | events.RunFinished):
            held, self._held = self._held, None
            for earlier in held:
                if isinstance(earlier, events.StepFinished):
                    earlier.step.mask(self._masker)
                elif isinstance(earlier, events.TestFinished):
                    earlier.test.mask(self._masker)
                self._show(earlier)
        if self._held is None:
            self._show(event)
        elif not isinstance(event, FLEETING):
            self._held.append(event)
        if isinstance(event, events.RunStarted) and event.secrets_pending:
            self._held = []

    def _show(self, event: events.RunEvent) -> None:
        match event:
            case events.StepStarted():
                if self._chatty:
                    test = "" if event.step.test is None else f"{event.run.tests[event.step.test].name} › "
                    self._out.status(f"  … {test}{event.step.name}")
            case events.StepFinished() if self._verbosity.results and event.step.test is not None:
                pass  # It is shown with its test.
            case events.TestFinished() if self._verbosity.results:
                self._finish_test(event.test)
            case events.StepFinished():
                if self._verbosity.results:
                    self._finish_step(event.step)
                else:
                    self._print(self._err, self._new_warnings(event.step))
            case events.RunStarted(run):
                self._has_tests = bool(event.cases)
                self._start(run)
            case events.FrameSeen(_, key, frame):
                self._print(self._err, [frame_line(frame, self._masker, key)])
            case events.FailuresRescued(_, steps) if self._verbosity.results and steps[0].test is None:
                self._unfold()
                names = one_line(", ".join(step.name for step in steps))
                self._print(self._out, [[Styled(f"  ↳ handled: {names}", "yellow")]])
            case events.RunFinished(run):
                self._unfold()
                self._tell(run.problems[self._problems_shown :])
                if run.pruned:
                    dropped = f"  dropped {plural(len(run.pruned), 'baseline')} of no step: {listing(run.pruned, 5)}"
                    self._print(self._out if self._chatty else self._err, [[Styled(dropped, "cyan")]])
            case _ if self._chatty:
                self._narrate(event)

    def _narrate(self, event: events.RunEvent) -> None:
        match event:
            case events.ServerStarting(_, key):
                self._out.status(f"  connecting to {'the server' if key == 'default' else key}…")
            case events.ServerConnected(_, server):
                self._print(self._out, [[Styled(f"  {details.server_text(server)}", "dim")]])
            case events.StepProgressed(_, step, report):
                self._out.status(f"  … {step.name}  {details.progress_text(report, 20)}")
            case events.StepRetrying(_, step, reason, delay):
                text = (
                    f"  ↻ {step.name}: attempt {step.timing.attempts}: "
                    f"{one_line(self._masker.text(reason))}; again in {format_duration(delay)}"
                )
                if self._verbosity.verbose:
                    self._print(self._out, [[Styled(text, "dim")]])
                else:
                    self._out.status(text)

    def _print(self, terminal: Terminal, lines: list[Line]) -> None:
        if terminal is not self._out:
            self._out.status("")
        terminal.print_lines(lines)

    def _start(self, run: RunResult) -> None:
        if self._chatty:
            file = Styled(f"  {run.file}" if run.file != run.collection_name else "", "dim")
            self._out.print_lines(
                [[]] * bool(self._runs_shown) + [[Styled(self._masker.text(run.title), "bold"), file]]
            )
        self._runs_shown += 1
        self._problems_shown = len(run.problems)
        if run.errors and run.variant and not self._chatty:
            self._print(self._err, [[Styled(self._masker.text(run.title), "bold")]])
        self._heading = [] if self._chatty or not run.variant else [[Styled(self._masker.text(run.title), "bold")]]
        self._tell(run.problems)

    def _tell(self, problems: list[Problem]) -> None:
        # A file's warnings are the same for each of its rows and revisions.
        shown = [problem for problem in problems if problem not in self._warned]
        self._warned.update(problem for problem in shown if problem.severity == "warning")
        self._print(self._err, [line for problem in shown for line in problem_lines(problem)])

    def _finish_step(self, step: StepResult) -> None:
        is_shown = self._chatty and (not self._has_tests or self._verbosity.verbose or self._verbosity.responses)
        if (is_shown or step.fails_run or not self._has_tests) and self._folds(step):
            return
        if is_shown or step.fails_run:
            heading, self._heading = self._heading, []  # Quiet output must still say which row failed.
            self._print(self._out, [*heading, *self._step_lines(step)])
        elif step.warnings:
            self._print(self._err, self._new_warnings(step))

    def _step_lines(self, step: StepResult) -> list[Line]:
        return [cases.step_line(step), *indented(self._body(step), 6)]

    def _finish_test(self, test: TestResult) -> None:
        if self._folds(test):
            return
        if not (self._chatty or test.went_wrong):
            self._print(self._err, [line for step in test.steps for line in self._new_warnings(step)])
            return
        everything = self._verbosity.verbose or self._verbosity.responses
        heading, self._heading = self._heading, []
        shown = cases.steps_to_show(test, everything=everything)
        lines = [line for step in shown for line in self._step_lines(step)]
        rest = [step for step in test.last_steps if not any(step is other for other in shown)] if shown else test.steps
        notes = [[Styled(note, "cyan")] for step in rest for note in cases.stored_notes(step)]
        notes += [line for step in rest for line in self._new_warnings(step)]
        self._print(self._out, [*heading, cases.case_line(test), *indented(lines, 2), *indented(notes, 6)])

    def _folds(self, item: StepResult | TestResult) -> bool:
        """Whether it is kept back, to share a line with others that did not run for the same reason."""
        folds = item.is_aftermath and not self._verbosity.verbose
        if self._folded and not (folds and self._folded[0].message == item.message):
            self._unfold()
        self._folded += [item] if folds else []
        return folds

    def _new_warnings(self, step: StepResult) -> list[Line]:
        """Each is told once, however many turns, rows or revisions have it."""
        new = [warning for warning in step.warnings if warning not in self._warned]
        self._warned.update(new)
        return [line for warning in new for line in details.warning_lines(warning)]

    def _unfold(self) -> None:
        """Steps that did not run for one reason share a line."""
        steps, self._folded = self._folded, []
        if steps and (self._chatty or cases.fails_run(steps[0])):
            unit = "test" if isinstance(steps[0], TestResult) else "step"
            name = steps[0].name if len(steps) == 1 else plural(len(steps), unit)
            self._print(
                self._out,
                [
                    [
                        Styled("  "),
                        details.MARKS[steps[0].status],
                        Styled(f" {name}  {one_line(steps[0].message or '')}", "dim"),
                    ]
                ],
            )

    def _body(self, step: StepResult) -> list[Line]:
        verbose = self._verbosity.verbose
        lines = details.failure_lines(step) if step.went_wrong else []
        if verbose:
            lines += [
                [Styled("✓ ", "green"), Styled(one_line(check.message), "dim")] for check in step.checks if check.passed
            ]
            lines += (
                [] if step.went_wrong else [*details.request_lines(step), *quoted_lines("stderr", step.activity.stderr)]
            )
            lines += [line for name, value in (step.captures or {}).items() for line in details.labelled(name, value)]
            logs = (
                f"{as_object(log).get('level')}: {one_line(as_text(as_object(log).get('data')))}"
                for log in step.activity.logs[:20]
            )
            lines += quoted_lines("logs", list(logs))
        else:
            lines += [[Styled(check.message, "cyan")] for check in step.checks if check.passed and check.was_stored]
        if self._verbosity.responses and step.reply.received:
            lines += details.labelled("response", step.reply.error or step.reply.output, limit=None)
            lines += [[Styled(text, "dim")] for text in details.attachments(step.reply.result)]
        return lines + self._new_warnings(step)

    def summarise(self, report: Report, seconds: float) -> None:
        self._print(self._err, [line for warning in report.warnings for line in problem_lines(warning)])
        if not self._verbosity.results:
            self._print(self._err, problem_lines(Problem(report.shortfall)) if report.shortfall else [])
            return
        steps = report.outcomes
        failures = [(run, item) for run in report.runs for item in cases.failures_to_list(run)]
        lines: list[Line] = [[]] if self._chatty or failures else []
        if report.coverage:
            lines += coverage_lines(report.coverage, everything=self._verbosity.verbose)
        if self._chatty and failures and (len(steps) > 10 or len(report.runs) > 1):
            lines += [
                [
                    details.MARKS[step.status],
                    Styled(f" {step.location}  ", "bold"),
                    Styled(step.name),
                    Styled(f"  [{run.variant}]" if run.variant else "", "dim"),
                ]
                for run, step in failures[:_RECAP_LIMIT]
            ]
        lines += [cases.flaky_line(test, run) for run in report.runs for test in run.tests if test.flaky]
        lines += [[Styled(note, "dim")] for note in report.notes]
        tests = report.tests
        handled = sum(step.handled for run in report.runs if not run.tests for step in run.steps)
        refused = [run for run in report.runs if run.errors]
        unit = "variant" if any(run.variant for run in refused) else "file"
        notes: list[tuple[int, Callable[[int], str]]] = [
            (sum(test.flaky for test in tests), lambda count: f"{count:,} flaky"),
            (sum(test.failed_as_expected for test in tests), lambda count: plural(count, "expected failure")),
            (
                report.tests_left_out + sum(run.tests_left_out for run in report.runs),
                lambda count: f"{count:,} not selected",
            ),
            (handled, lambda count: f"{plural(count, 'failure')} handled"),
            (len(refused), lambda count: f"{plural(count, unit)} could not run"),
            (len({*self._warned, *report.warnings}), lambda count: plural(count, "warning")),
        ]
        counted = [item for item in steps if not (isinstance(item, TestResult) and item.failed_as_expected)]
        totals = [details.totals_text(count_statuses(counted))] if counted or not steps else []
        shuffled = [] if report.seed is None else [f"--shuffle {report.seed}"]
        summary = "; ".join([*totals, *(word(count) for count, word in notes if count), *shuffled])
        verdict = {
            ExitCode.PASSED: Styled("PASSED", "bold green"),
            ExitCode.INTERRUPTED: Styled("INTERRUPTED", "bold yellow"),
        }
        shortfall = Styled(f"; {report.shortfall}" if report.shortfall else "")
        headline = verdict.get(report.exit_code, Styled("FAILED", "bold red"))
        self._print(
            self._out,
            [*lines, [headline, Styled(f"  {summary}"), Styled(f" in {format_duration(seconds)}", "dim"), shortfall]],
        )

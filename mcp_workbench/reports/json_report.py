"""The JSON report, which is also what history stores. Fields may be added, never removed."""

from collections.abc import Iterable
from dataclasses import asdict
from operator import attrgetter, itemgetter

from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Position, Problem
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object
from mcp_workbench.core.secrets.records import contents
from mcp_workbench.engine.results import (
    Activity,
    Cause,
    CheckResult,
    Reply,
    Report,
    Request,
    RunResult,
    ServerInfo,
    Status,
    StepResult,
    TestResult,
    Timing,
    count_statuses,
)
from mcp_workbench.reports.coverage import coverage_from_json, coverage_json

MAX_VALUE_CHARACTERS = 200_000

_CONTAINERS = (dict, list, tuple)
_TARGET_FIELDS = ("tool", "resource", "prompt", "list", "request", "from")
_TEST_FIELDS = (
    *("name", "file", "line", "turn", "message", "flaky", "attempts"),
    *("expected_failure", "failed_as_expected"),
)
_WHEN_PRESENT = {
    **{name: name for name in ("hint", "stream")},
    "server": "request.server",
    "error": "reply.error",
    "captures": "captures",
    **{name: f"activity.{name}" for name in ("progress", "logs", "questions", "stderr")},
    "handled": "handled",
    "cause": "cause",
}
_when_present = attrgetter(*_WHEN_PRESENT.values())


class _Budget:
    """Copies a value until it has used up its characters, and says where it stopped."""

    def __init__(self) -> None:
        self.left = MAX_VALUE_CHARACTERS
        self.was_cut = False

    def copy(self, value: Json) -> Json:
        if isinstance(value, str):
            kept = value[: max(self.left, 100)]
            self.left -= len(kept) + 4
            return value if len(kept) == len(value) else kept + self._note(len(value) - len(kept), "characters")
        self.left -= 8
        if isinstance(value, dict):
            members = {self.copy(key): self.copy(item) for key, item in value.items() if self.left > -1000}
            return (
                members
                if len(members) == len(value)
                else {**members, "…": self._note(len(value) - len(members), "keys")}
            )
        if isinstance(value, list | tuple):
            items = [self.copy(item) for item in value if self.left > 0]
            return items if len(items) == len(value) else [*items, self._note(len(value) - len(items), "items")]
        return value

    def _note(self, count: int, unit: str) -> str:
        self.was_cut = True
        return f"… [{count:,} more {unit} cut]"


def _is_small(values: Iterable[Json]) -> bool:
    """Whether a `_Budget` would leave them whole. Most are, and counting is quicker than copying."""
    left, pending = MAX_VALUE_CHARACTERS, list(values)
    for item in pending:
        if isinstance(item, str):
            left -= len(item)
        elif isinstance(item, _CONTAINERS):
            left -= 16 * (len(item) + 1)
            if left > 0:
                pending += item
                pending += item.values() if isinstance(item, dict) else ()
        if left <= 0:
            return False
    return True


def _bounded(entry: JsonObject) -> JsonObject:
    cut = []
    for name, value in entry.items():
        if name != "checks" and not _is_small([value]):
            budget = _Budget()
            entry[name] = budget.copy(value)
            cut += [name] * budget.was_cut
    return {**entry, "cut": cut} if cut else entry


def _check_json(check: CheckResult) -> JsonObject:
    entry = {
        "operator": check.operator,
        "path": check.subject,
        "status": str(check.status),
        "passed": check.passed,
        "line": check.line,
        "message": check.message,
        "expected": check.expected,
    }
    if check.has_actual:
        entry["actual"] = check.actual
    if check.expected_rest or check.actual_rest:
        entry |= {"expected_rest": check.expected_rest, "actual_rest": check.actual_rest}
    if check.negated:
        entry["not"] = True
    if check.hint:
        entry["hint"] = check.hint
    return entry


def step_json(step: StepResult) -> JsonObject:
    entry = {
        "id": step.id,
        "name": step.name,
        "type": step.type,
        "file": step.file,
        "line": step.line,
        "address": list(step.address),
        "status": str(step.status),
        "started_ms": round(step.timing.started_ms, 3),
        "duration_ms": round(step.timing.duration_ms, 3),
        "elapsed_ms": round(step.timing.elapsed_ms, 3),
        "message": step.message,
        "tool": None,
        **({step.type: step.request.target} if step.type in _TARGET_FIELDS else {}),
        "args": step.request.args,
        "sent": step.request.sent,
        "attempts": step.timing.attempts,
        "output": step.reply.output,
        "result": step.reply.result,
        "checks": [_check_json(check) for check in step.checks],
    }
    entry.update(filter(itemgetter(1), zip(_WHEN_PRESENT, _when_present(step), strict=True)))
    if step.test is not None:
        entry |= {"test": step.test, "test_attempt": step.test_attempt}
    if step.warnings:
        entry["warnings"] = [warning.message for warning in step.warnings]
    if warnings := step.all_warnings():
        entry["problems"] = list(map(problem_json, warnings))
    if step.failed_on:
        entry["code"] = step.failed_on.code
    if _is_small(contents(step)):
        return entry
    return _bounded(entry | {"checks": list(map(_bounded, entry["checks"]))})


def problem_json(problem: Problem) -> JsonObject:
    at = problem.position
    place = {"file": at.file, "line": at.line, "column": at.column} if at else dict.fromkeys(("file", "line", "column"))
    words = {"message": problem.message, "hint": problem.hint}
    return {"severity": problem.severity, **place, **words, "code": problem.code and problem.code.value}


def case_json(test: TestResult) -> JsonObject:
    return {
        **{name: getattr(test, name) for name in _TEST_FIELDS},
        "status": str(test.status),
        "address": list(test.address),
        "tags": list(test.tags),
        "started_ms": round(test.started_ms, 3),
        "duration_ms": round(test.duration_ms, 3),
        "steps": [list(step.address) for step in test.steps],
    }


def _run_json(run: RunResult) -> JsonObject:
    return {
        "run_id": run.run_id,
        "collection_name": run.collection_name,
        "file": run.file,
        "variant": run.variant,
        "status": run.status.value,
        "message": str(run.errors[0]) if run.errors else "interrupted" if run.interrupted else None,
        "interrupted": run.interrupted,
        "started_at": run.started_at,
        "completed_at": run.completed_at,
        "duration_ms": round(run.duration_ms, 3),
        "problems": [problem_json(problem) for problem in run.problems],
        "servers": [asdict(server) for server in run.servers],
        "tests": [case_json(test) for test in run.tests],
        "steps": [step_json(step) for step in run.steps],
    }


def report_json(report: Report) -> JsonObject:
    return {
        "format": STORED_FORMAT,
        "status": report.status.value,
        "exit_code": int(report.exit_code),
        "totals": count_statuses(report.steps),
        **({"test_totals": count_statuses(report.tests)} if report.tests else {}),
        **({} if report.seed is None else {"seed": report.seed}),
        "warnings": [problem_json(problem) for problem in report.warnings],
        "runs": [_run_json(run) for run in report.runs],
        **({"coverage": coverage_json(report.coverage)} if report.coverage else {}),
    }


def report_from_json(stored: JsonObject) -> Report:
    """Enough of a stored report to show it again. Raises KeyError, TypeError or ValueError if it is not one."""
    coverage = coverage_from_json(stored["coverage"]) if "coverage" in stored else None
    return Report([_run_from_json(run) for run in stored["runs"]], coverage=coverage, seed=stored.get("seed"))


def _run_from_json(entry: JsonObject) -> RunResult:
    same = ("run_id", "variant", "started_at", "completed_at", "duration_ms", "interrupted")
    run = RunResult(entry["collection_name"], entry["file"], **{name: entry[name] for name in same if name in entry})
    run.servers = [
        ServerInfo(*(item.get(name) for name in ("key", "name", "version", "protocol", "transport")))
        for item in entry["servers"]
    ]
    run.steps = [_step_from_json(step) for step in entry["steps"]]
    run.tests = [_case_from_json(test, number) for number, test in enumerate(entry.get("tests", ()))]
    for step in run.steps:
        if step.test is not None and step.test < len(run.tests):
            run.tests[step.test].steps.append(step)
    run.problems = list(map(_problem_from_json, as_list(entry.get("problems"))))
    return run


def _case_from_json(entry: JsonObject, number: int) -> TestResult:
    same = {name: entry[name] for name in (*_TEST_FIELDS, "tags", "started_ms", "duration_ms") if name in entry}
    return TestResult(**same, address=tuple(entry["address"]), number=number, status=Status(entry["status"]))


def _problem_from_json(item: JsonObject) -> Problem:
    at = Position(item["file"], item["line"], item["column"]) if item["file"] else None
    code = next((code for code in WarningCode if code == item.get("code")), None)
    return Problem(item["message"], item["hint"], at, item["severity"], code)


def _step_from_json(entry: JsonObject) -> StepResult:
    def present(*names: str) -> JsonObject:
        return {name: entry[name] for name in names if name in entry}

    step = StepResult(
        entry["name"],
        entry["type"],
        **present("id", "file", "line", "stream", "message", "hint", "handled", "captures"),
        **present("test", "test_attempt"),
        address=tuple(entry.get("address", ())),
        status=Status(entry["status"]),
        cause=_cause_from_json(entry),
        timing=Timing(**present("started_ms", "elapsed_ms", "duration_ms", "attempts")),
        request=Request(target=entry.get(entry["type"]) or "", **present("server", "args", "sent")),
        reply=Reply(**present("output", "result", "error")),
        activity=Activity(**present("progress", "logs", "questions", "stderr")),
    )
    step.reply.received = step.reply.result is not None or step.reply.error is not None
    step.warnings = list(map(_problem_from_json, entry.get("problems", ()))) or [
        Problem(message, severity="warning") for message in entry.get("warnings", ())
    ]
    if "code" in entry and step.warnings:
        step.failed_on, *step.warnings = step.warnings
    step.checks = [
        CheckResult(
            *(check["operator"], Status(check["status"]), check["message"], check["path"], check["expected"]),
            actual=check.get("actual"),
            has_actual="actual" in check,
            negated=check.get("not", False),
            hint=check.get("hint"),
            line=check["line"],
            expected_rest=check.get("expected_rest"),
            actual_rest=check.get("actual_rest"),
        )
        for check in map(as_object, entry["checks"])
    ]
    return step


def _cause_from_json(entry: JsonObject) -> Cause | None:
    if "cause" in entry:
        return next((cause for cause in Cause if cause == entry["cause"]), None)
    # Reports from before causes were stored have only the message to tell by.
    failed = [check["message"] for check in entry["checks"] if not check["passed"]]
    return Cause.CHECK if failed and (entry.get("message") or "").startswith(failed[0]) else None

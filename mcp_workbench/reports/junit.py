"""JUnit XML. It is red exactly when the command's exit code is not zero."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import plain_text
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.engine.coverage import DEPTHS, KINDS, Coverage
from mcp_workbench.engine.results import Report, RunResult, Status, StepResult, TestResult
from mcp_workbench.reports.cases import case_failure_lines, outside_name
from mcp_workbench.reports.coverage import coverage_lines
from mcp_workbench.reports.details import failure_lines, warning_lines

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_xml(report: Report) -> str:
    root = Element("testsuites", name="workbench", time=_seconds(sum(run.duration_ms for run in report.runs)))
    files: dict[str, set[str]] = {}
    for run in report.runs:
        files.setdefault(run.title, set()).add(run.file)
    for run in report.runs:
        title = run.title if len(files[run.title]) == 1 else f"{run.title} ({run.file})"
        _add_suite(root, run, safe(title), report.warnings if run is report.runs[0] else [])
    if report.coverage:
        _add_coverage(root, report.coverage)
    _number_repeats(list(root.iter("testcase")))
    _add_counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _number_repeats(cases: list[Element]) -> None:
    """CI systems merge or drop cases that have the same class and name."""
    keys = [(case.attrib["classname"], case.attrib["name"]) for case in cases]
    taken = set(keys)
    last_number: dict[tuple[str, str], int] = {}
    for case, key in zip(cases, keys, strict=True):
        classname, name = key
        number = last_number.get(key, 0) + 1
        if number > 1:
            while (classname, f"{name} ({number})") in taken:
                number += 1
            case.set("name", f"{name} ({number})")
        last_number[key] = number


def _add_suite(root: Element, run: RunResult, title: str, more_warnings: list[Problem]) -> None:
    file = safe(run.file)
    suite = SubElement(
        root, "testsuite", name=title, file=file, timestamp=run.started_at[:19], time=_seconds(run.duration_ms)
    )
    if run.errors or run.interrupted:
        case = SubElement(suite, "testcase", name=file, classname=title, file=file, time="0")
        error = SubElement(case, "error", message=safe(str(run.errors[0]) if run.errors else "the run was interrupted"))
        error.text = plain_text([line for problem in run.errors for line in problem_lines(problem)])
    for item in run.outcomes:
        name = safe(item.name if isinstance(item, TestResult) else outside_name(item))
        time = _seconds(item.duration_ms if isinstance(item, TestResult) else item.timing.shown_ms)
        case = SubElement(suite, "testcase", name=name, classname=title, file=safe(item.file), time=time)
        if item.line:
            case.set("line", str(item.line))
        if isinstance(item, TestResult):
            _add_test_outcome(case, item, run)
        else:
            _add_outcome(case, item)
    if warnings := [problem for problem in (*run.problems, *more_warnings) if problem.severity == "warning"]:
        SubElement(suite, "system-err").text = plain_text([line for item in warnings for line in problem_lines(item)])
    _add_counts(suite)


def _add_coverage(root: Element, coverage: Coverage) -> None:
    suite = SubElement(root, "testsuite", name="Coverage", time="0")
    properties = SubElement(suite, "properties")
    for kind in (None, *KINDS, *DEPTHS):
        if (tally := coverage.tally(kind)).total:
            SubElement(properties, "property", name=f"coverage.{kind or 'total'}", value=f"{tally.percent:g}")
    case = SubElement(suite, "testcase", name="coverage", classname="Coverage", time="0")
    text = plain_text(coverage_lines(coverage, everything=True))
    if coverage.shortfall:
        SubElement(case, "failure", message=safe(one_line(coverage.shortfall, 500))).text = text
    else:
        SubElement(case, "system-out").text = text
    _add_counts(suite)


def _add_outcome(case: Element, step: StepResult) -> None:
    message = safe(one_line(step.message or "", 500))
    remarks = [plain_text(warning_lines(warning)) for warning in step.warnings]
    if step.timing.attempts > 1:
        remarks.append(f"It took {step.timing.attempts:,} attempts.")
    if step.status is Status.SKIPPED:
        SubElement(case, "skipped", message=message)
    elif step.handled:
        remarks.append(f"A failure here was handled:\n{plain_text(failure_lines(step))}")
    elif step.went_wrong:
        tag = "failure" if step.status is Status.FAILED else "error"
        SubElement(case, tag, message=message).text = plain_text(failure_lines(step))
    if remarks:
        SubElement(case, "system-out").text = "\n".join(remarks)


def _add_test_outcome(case: Element, test: TestResult, run: RunResult) -> None:
    message = safe(one_line(test.message or "", 500))
    remarks = [plain_text(warning_lines(warning)) for step in test.last_steps for warning in step.warnings]
    if test.status is Status.SKIPPED:
        SubElement(case, "skipped", message=message)
    elif test.went_wrong:
        tag = "failure" if test.status is Status.FAILED else "error"
        SubElement(case, tag, message=message).text = plain_text(case_failure_lines(test, run))
    if test.flaky:
        remarks.append(f"Flaky: it passed on attempt {test.attempts}.")
    handled = (step for step in test.steps if step.handled)
    remarks += [f"A failure of '{safe(step.name)}' was handled:\n{plain_text(failure_lines(step))}" for step in handled]
    if remarks:
        SubElement(case, "system-out").text = "\n".join(remarks)


def _add_counts(element: Element) -> None:
    for attribute, tag in _COUNTED.items():
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))


def _seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.3f}"

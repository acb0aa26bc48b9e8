"""What `mutate` found: as lines, as JSON and as a page."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from mcp_workbench.core.drawing.page import add, add_lines, finish_page, start_page
from mcp_workbench.core.drawing.problems import problem_lines
from mcp_workbench.core.drawing.terminal import Line, Styled, indented
from mcp_workbench.core.errors import ExitCode
from mcp_workbench.core.jsonvalue import JsonObject, canonical
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.mutation.model import MutationReport, Site, Survivor
from mcp_workbench.yamlio.writer import flow


def progress_text(report: MutationReport) -> str:
    counts = f": {report.judged:,} of {report.total:,}, {len(report.survivors):,} survived"
    return report.activity + (counts if report.judged < report.total else "")


def mutation_json(report: MutationReport) -> JsonObject:
    return {
        "score": report.score,
        "min_score": report.min_score,
        "mutants": report.judged,
        "caught": report.caught,
        "survivors": list(map(_survivor_json, report.survivors)),
        "fixed": list(map(_survivor_json, report.fixed)),
        "checks_added": report.checks_added,
        "score_before_fix": report.score_before_fix,
        "not_counted": {"varying_values": report.varying, "set_up_calls": report.set_up_calls},
        "reruns": report.reruns,
        "warnings": [warning.message for warning in report.warnings],
    }


def _site_json(site: Site) -> JsonObject:
    return {"step": site.name, "test": site.test, "file": site.file, "line": site.line, "address": list(site.address)}


def _survivor_json(survivor: Survivor) -> JsonObject:
    return _site_json(survivor.site) | {
        "kind": survivor.kind.value,
        "path": survivor.path or None,
        "change": survivor.change,
        "check": survivor.check,
        "check_at": _site_json(survivor.check_site) if survivor.check_site else None,
        "advice": None if survivor.check else survivor.advice,
    }


def _by_step(survivors: Sequence[Survivor]) -> Iterator[tuple[Site, list[Survivor]]]:
    ordered = sorted(survivors, key=lambda one: (one.site.file, one.site.line or 0, one.site.name, one.site.test or ""))
    yield from ((site, list(group)) for site, group in groupby(ordered, lambda one: one.site))


def _title(site: Site) -> str:
    return one_line(f"{site.test} › {site.name}" if site.test else site.name)


def _step_lines(survivors: Sequence[Survivor]) -> list[Line]:
    """Each check once, under the changes that it would catch."""
    by_check: dict[str, list[Survivor]] = {}
    for survivor in survivors:
        by_check.setdefault(canonical(survivor.check or survivor.advice), []).append(survivor)
    lines: list[Line] = []
    for group in by_check.values():
        lines += [[Styled("✗ ", "red"), Styled(one_line(survivor.change))] for survivor in group]
        first = group[0]
        if first.check and first.check_site:
            where = "" if first.check_site == first.site else f" to {first.check_site.location}"
            lines.append([Styled(f"  add{where}: ", "dim"), Styled(flow(first.check), "green")])
        else:
            lines.append([Styled(f"  {first.advice}", "dim")])
    return lines


def _notes(report: MutationReport) -> list[str]:
    notes = []
    if report.checks_added:
        notes.append(f"Added {plural(report.checks_added, 'check')}. The score was {report.score_before_fix:g}.")
    left_out = [f"{plural(report.varying, 'value')} that may vary"] * bool(report.varying)
    left_out += [f"{plural(report.set_up_calls, 'call')} for setting up or cleaning up"] * bool(report.set_up_calls)
    return notes + ([f"Not counted: {', and '.join(left_out)}."] if left_out else [])


def _summary(report: MutationReport) -> str:
    text = f"the suite caught {report.caught:,} of {plural(report.judged, 'change')}"
    return text + (f"; the minimum is {report.min_score:g}" if report.exit_code is ExitCode.FAILED else "")


def report_lines(report: MutationReport, *, quiet: bool = False, may_fix: bool = False) -> list[Line]:
    if report.interrupted:
        return [[Styled("INTERRUPTED", "bold red"), Styled(f"  after {report.judged:,} of {report.total:,} changes")]]
    lines: list[Line] = []
    for site, survivors in () if quiet else _by_step(report.survivors):
        lines += [
            [Styled(site.location, "bold"), Styled(f"  {_title(site)}")],
            *indented(_step_lines(survivors), 2),
            [],
        ]
    lines += [[Styled(note, "dim")] for note in _notes(report)]
    if may_fix and any(survivor.check for survivor in report.survivors):
        lines.append([Styled("--fix adds these checks.", "dim")])
    style = "bold red" if report.exit_code else "bold yellow" if report.survivors else "bold green"
    return [*lines, [Styled(f"SCORE {report.score:g}", style), Styled(f"  {_summary(report)}")]]


def html_report(report: MutationReport) -> str:
    title = "Interrupted" if report.interrupted else f"Score {report.score:g}"
    page, main = start_page(title)
    header = add(main, "header", "failed" if report.exit_code else "passed")
    heading = add(header, "div")
    add(heading, "p", "product", "MCP Workbench")
    add(heading, "h1", text=title)
    add(heading, "p", "dim", " ".join([f"{_summary(report).capitalize()}.", *_notes(report)]))
    tiles, meter = add(header, "div", "tiles"), add(header, "div", "meter")
    for tone, label, count in (("passed", "caught", report.caught), ("failed", "survived", len(report.survivors))):
        tile = add(tiles, "div", tone if count else "skipped")
        add(tile, "b", text=f"{count:,}")
        add(tile, "span", "dim", label)
        if count:
            add(meter, "i", tone, style=f"flex-grow:{count}")
    for warning in report.warnings:
        add_lines(main, problem_lines(warning))
    if report.survivors:
        add(main, "h2", text="Survivors")
    for site, survivors in _by_step(report.survivors):
        card = add(main, "details", "card failure failed", open="")
        summary = add(card, "summary")
        add(summary, "b", "grow", _title(site))
        add(summary, "span", "place", site.location)
        add_lines(add(card, "div", "body"), _step_lines(survivors))
    return finish_page(page, main)

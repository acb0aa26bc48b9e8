"""`workbench audit`"""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import click

from mcp_workbench.cli import options
from mcp_workbench.cli.connecting import connecting_status, default_server_settings, frame_printer
from mcp_workbench.cli.interrupts import run_interruptibly
from mcp_workbench.cli.output import err, masker, out, print_document, print_json, print_verdict
from mcp_workbench.client.connection import Connection
from mcp_workbench.client.tap import Frame
from mcp_workbench.collection.model import DEFAULT_TIMEOUT, Collection
from mcp_workbench.contract.audit.auditing import RULES, AuditOptions, ConformanceOptions, audit_catalog, audit_server
from mcp_workbench.contract.audit.conformance.running import CHECK_RULES, DEFAULT_PATIENCE
from mcp_workbench.contract.audit.findings import Audit
from mcp_workbench.contract.audit.reports.hosts import host_rule_lines, host_rules_json
from mcp_workbench.contract.audit.reports.markdown import audit_markdown
from mcp_workbench.contract.audit.reports.sarif import audit_sarif
from mcp_workbench.contract.audit.reports.text import audit_json, audit_lines, rule_lines
from mcp_workbench.contract.audit.rule import Severity
from mcp_workbench.contract.files import read_contract
from mcp_workbench.core.errors import ExitCode, WorkbenchError
from mcp_workbench.core.folders import STORED_FORMAT
from mcp_workbench.core.loopback import require_loopback
from mcp_workbench.core.secrets import MASK
from mcp_workbench.core.shell import split_words
from mcp_workbench.engine.servers import opened
from mcp_workbench.hosts.loading import known_hosts
from mcp_workbench.hosts.model import Host

_SOURCE = re.compile(r"[^-].*\.(?:py|[cm]?[jt]s|rb|go|php|sh|ya?ml)", re.IGNORECASE)


@click.command("audit", cls=options.TrailingCommand)
@options.target_argument
@options.repeatable("--ignore", metavar="RULE[:NAME]", help="Drop a rule's findings, or those about one item.")
@options.repeatable("--only", metavar="RULE", help="Check only this rule, and list all its findings.")
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    default="error",
    help="The findings that lead to exit code 1. Default: error.",
)
@click.option("--max-tokens", type=click.IntRange(min=1), metavar="N", help="Fail above this context cost.")
@options.host_option("Say whether the server works in this host, or in 'all'.")
@options.server_name_option
@click.option("--conformance", is_flag=True, help="Also test the running server against the specification.")
@options.allow_remote_option
@click.option("--rules", "list_rules", is_flag=True, help="List the rules; with --host or --conformance, only those.")
@options.verbose_option("List every finding, and every tool's cost.")
@options.output_option("json", "markdown", "sarif")
@options.target_options
def command(
    target: str | None,
    ignore: Sequence[str],
    only: Sequence[str],
    fail_on: Severity,
    max_tokens: int | None,
    hosts: Sequence[str],
    server_name: str | None,
    conformance: bool,
    allow_remote: bool,
    list_rules: bool,
    verbose: bool,
    output: str,
    **flags: Any,
) -> ExitCode:
    """Find the faults in TARGET's contract, and what it costs in context.

    Only --conformance calls tools, and read-only ones. TARGET may also be a lock, or what 'inspect -o json' printed.
    """
    chosen = options.chosen_hosts(hosts, server_name)
    if list_rules:
        _print_rules(output, chosen, conformance)
        return ExitCode.PASSED
    shared = options.SharedFlags.take(flags)
    trying = _conformance_options(shared) if conformance else None
    wanted = AuditOptions(
        options.names_in(ignore), options.names_in(only), max_tokens, fail_on, chosen, server_name, trying
    )
    if stored := shared.stored_contract(target):
        if conformance:
            hint = "Name the server itself, or leave --conformance out."
            raise WorkbenchError("--conformance needs a running server, and a contract is only a file", hint)
        audit = audit_catalog(read_contract(*stored), masker, wanted)
    else:
        audit = run_interruptibly(_audit_live(shared.required_target(target), shared, wanted, allow_remote))
    code = ExitCode.PASSED if audit.passed else ExitCode.FAILED
    if output == "json":
        print_verdict(code, audit_json(audit))
    elif output == "markdown":
        print_document(audit_markdown(audit, _redacted_target(target, shared)))
    elif output == "sarif":
        print_json(audit_sarif(audit, stored[0] if stored else _source_file(target, shared)))
    else:
        width = min(out.width, 120)
        out.print_lines(audit_lines(audit, width, all_findings=verbose or bool(only), all_tools=verbose))
    return code


def _conformance_options(shared: options.SharedFlags) -> ConformanceOptions:
    return ConformanceOptions(
        shared.run_options().policy.timeout or DEFAULT_PATIENCE,
        frame_printer(shared.trace),
        lambda name: err.status("" if shared.trace else f"checking {name}…"),
    )


def _print_rules(output: str, chosen: Sequence[Host], conformance: bool) -> None:
    rules, hosts = list(CHECK_RULES.values()) if conformance else [], chosen
    if not (chosen or conformance):
        rules, hosts = list(RULES.values()), list(known_hosts().values())
    if output == "json":
        keys = ("id", "severity", "summary", "fix", "live")
        listed = [{key: getattr(rule, key) for key in keys} for rule in rules]
        print_json({"format": STORED_FORMAT, "rules": listed, "hosts": host_rules_json(hosts)})
    else:
        width = min(out.width, 140)
        lines = host_rule_lines(hosts, width) if hosts else []
        out.print_lines([*rule_lines(rules, width), *lines] if rules else lines[1:])


async def _audit_live(
    collection: Collection, shared: options.SharedFlags, wanted: AuditOptions, allow_remote: bool
) -> Audit:
    run_options, trace = shared.run_options(), frame_printer(shared.trace)

    def connect(hear: Callable[[Frame], None]) -> AbstractAsyncContextManager[Connection]:
        def on_frame(frame: Frame) -> None:
            hear(frame)
            if trace:
                trace(frame)

        return opened(settings, masker, on_frame)

    with default_server_settings(collection, run_options) as settings, connecting_status(shared.trace):
        if wanted.conformance and not allow_remote:
            require_loopback(settings.url, "--conformance sends malformed messages")
        return await audit_server(connect, run_options.policy.timeout or DEFAULT_TIMEOUT, wanted)


def _redacted_target(target: str | None, shared: options.SharedFlags) -> list[str]:
    """The report may be published, so it has no value of a header or variable, whether or not that looks secret."""
    words = [masker.text(target)] if target else []
    for flag, pairs in (("-H", shared.headers), ("--server-env", shared.server_env), ("-e", shared.variables)):
        words += [word for pair in pairs for word in (flag, re.sub(r"(?s)(:=|=|: ?).*", rf"\1{MASK}", pair))]
    words += [word for path in shared.env_files for word in ("--env-file", str(path))]
    for flag, value in (("-E", shared.environment), ("--transport", shared.transport), ("--protocol", shared.protocol)):
        words += [flag, value] if value else []
    return [*words, "--", *map(masker.text, shared.command_line)] if shared.command_line else words


def _source_file(target: str | None, shared: options.SharedFlags) -> Path | None:
    """The script or collection that the TARGET names."""
    words = [*shared.command_line, (target or "").partition("#")[0]]
    with contextlib.suppress(ValueError):
        words += split_words(target or "")
    return next((Path(word) for word in words if _SOURCE.fullmatch(word) and os.path.isfile(word)), None)

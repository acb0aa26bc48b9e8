"""OpenTelemetry: a span for the suite, for each run and for each step.

A step's span is the current one while the step runs, and so the router sends it as `traceparent`. Spans get
their names and attributes only at the end, when every secret is known.
"""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from mcp_workbench import __version__
from mcp_workbench.client.catalog import LISTS
from mcp_workbench.core.codes import WarningCode
from mcp_workbench.core.errors import Problem
from mcp_workbench.core.extras import extra_hint
from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.core.secrets import Masker, secrets_in_text
from mcp_workbench.core.text import one_line, safe
from mcp_workbench.engine import events
from mcp_workbench.engine.results import Cause, Report, RunResult, Status, StepResult, TestResult

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_BATCH = 500
_EXPORT_SECONDS = 5.0
_METHODS = {"tool": "tools/call", "resource": "resources/read", "prompt": "prompts/get"}


def start_tracing(environ: Mapping[str, str], masker: Masker, report: Report) -> "Tracer | None":
    """The variable may be set for some other program's sake, so what stands in the way is only a warning."""
    if environ.get("OTEL_SDK_DISABLED", "").lower() == "true" or environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    try:
        return Tracer(environ, masker, report)
    except ImportError:
        message = "an OTLP endpoint is set, but no spans are exported without the 'otel' extra"
        hint = extra_hint("otel")
    except ValueError as error:
        message, hint = f"no spans are exported: {error}", "Check the OTEL_ variables."
    report.warnings.append(Problem.warning(WarningCode.NOT_EXPORTED, masker.text(message), hint))
    return None


def _setting(environ: Mapping[str, str], name: str) -> str:
    return environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def _resource_attributes(environ: Mapping[str, str]) -> dict[str, str]:
    """Ours are only defaults. The SDK reads the process's variables, and would miss those of `--env-file`."""
    pairs = (item.partition("=") for item in environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    given = {key.strip(): unquote(value.strip()) for key, equals, value in pairs if equals and key.strip()}
    named = {"service.name": name} if (name := environ.get("OTEL_SERVICE_NAME")) else {}
    return {"service.name": "mcp-workbench", "service.version": __version__, **given, **named}


@dataclass
class _Open:
    span: "Span"
    subject: RunResult | TestResult | StepResult
    run: RunResult
    token: Any = None
    ended: int | None = None


class Tracer:
    def __init__(self, environ: Mapping[str, str], masker: Masker, report: Report) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.propagate import extract
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        from opentelemetry.util.re import parse_env_headers

        self._masker, self._report = masker, report
        logging.getLogger("opentelemetry").addHandler(logging.NullHandler())  # Or it would print its retries.
        self._endpoint = environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (
            environ["OTEL_EXPORTER_OTLP_ENDPOINT"].rstrip("/") + "/v1/traces"
        )
        masker.add(list(secrets_in_text(self._endpoint)))
        self._exporter = OTLPSpanExporter(
            self._endpoint,
            headers=dict(parse_env_headers(_setting(environ, "HEADERS"), liberal=True)),
            timeout=float(_setting(environ, "TIMEOUT") or _EXPORT_SECONDS),
        )
        service = _resource_attributes(environ)
        # It is not made the global provider: the SDK's own spans would carry unmasked error messages.
        provider = TracerProvider(resource=Resource.create(service), shutdown_on_exit=False)
        self._finished = InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(self._finished))
        self._tracer = provider.get_tracer("mcp-workbench", __version__)
        self._root = self._tracer.start_span("workbench run", extract({"traceparent": environ.get("TRACEPARENT", "")}))
        self._spans: dict[int, _Open] = {}

    def __call__(self, event: events.RunEvent) -> None:
        from opentelemetry import context, trace

        match event:
            case events.RunStarted(run):
                self._start(run, run, self._root)
            case events.TestStarted(run, test):
                self._start(test, run, self._spans[id(run)].span)
            case events.TestFinished(_, test):
                self._spans[id(test)].ended = time.time_ns()
            case events.StepStarted(run, step):
                opened = self._start(step, run, self._around(step, run))
                opened.token = context.attach(trace.set_span_in_context(opened.span))
            case events.StepFinished(run, step) if step.cause is not Cause.NOT_SELECTED:
                opened = self._spans.get(id(step)) or self._start(step, run, self._around(step, run))
                opened.ended = time.time_ns()
                if opened.token:
                    context.detach(opened.token)
            case events.RunFinished(run):
                self._spans[id(run)].ended = time.time_ns()

    def _around(self, step: StepResult, run: RunResult) -> "Span":
        return self._spans[id(run if step.test is None else run.tests[step.test])].span

    def _start(self, subject: RunResult | TestResult | StepResult, run: RunResult, parent: "Span") -> _Open:
        from opentelemetry.trace import SpanKind, set_span_in_context

        is_call = isinstance(subject, StepResult) and subject.type in ("tool", "resource", "prompt", "list", "request")
        kind = SpanKind.CLIENT if is_call else SpanKind.INTERNAL
        self._spans[id(subject)] = _Open(self._tracer.start_span("", set_span_in_context(parent), kind), subject, run)
        return self._spans[id(subject)]

    def export(self) -> None:
        """Blocks until the receiver has answered."""
        from opentelemetry.sdk.trace.export import SpanExportResult
        from opentelemetry.trace import StatusCode

        for opened in self._spans.values():
            name, attributes, failure = _described(opened.subject)
            if isinstance(opened.subject, StepResult):
                attributes |= _mcp_attributes(opened.subject, opened.run)
            opened.span.update_name(self._clean(name))
            for key, value in attributes.items():
                if value:
                    opened.span.set_attribute(key, self._clean(value) if isinstance(value, str) else value)
            if failure is not None:
                opened.span.set_status(StatusCode.ERROR, self._clean(failure))
            opened.span.end(opened.ended)
        if self._report.exit_code:
            self._root.set_status(StatusCode.ERROR)
        self._root.end()
        spans = self._finished.get_finished_spans()
        batches = (spans[start : start + _BATCH] for start in range(0, len(spans), _BATCH))
        try:
            delivered = all(self._exporter.export(batch) is SpanExportResult.SUCCESS for batch in batches)
        except Exception:  # What it raises for a bad address differs from release to release.
            delivered = False
        self._exporter.shutdown()  # type: ignore[no-untyped-call]
        if not delivered:
            message = self._masker.text(f"the spans could not be sent to {self._endpoint}")
            hint = "Check that it takes OTLP over HTTP, usually on port 4318. gRPC is not supported."
            self._report.warnings.append(Problem.warning(WarningCode.NOT_EXPORTED, message, hint))

    def _clean(self, text: str) -> str:
        return safe(one_line(self._masker.text(text), 500))


def _mcp_attributes(step: StepResult, run: RunResult) -> dict[str, str | int | None]:
    """Those of OpenTelemetry's semantic conventions for an MCP client."""
    code, target = as_object(step.reply.error).get("code"), step.request.target
    error_type = None
    if step.went_wrong:
        is_tool_error = step.cause is Cause.ERROR_ANSWER and step.type == "tool"
        cause = "tool_error" if is_tool_error else step.cause or "_OTHER"
        error_type = str(code if code is not None and step.cause is Cause.ERROR_ANSWER else cause)
    method = _METHODS.get(step.type) or (target if step.type == "request" else None)
    if step.type == "list" and target in LISTS:
        method = LISTS[target].method
    if not (method and step.request.server):
        return {"error.type": error_type}
    server = next((server for server in run.servers if server.key == step.request.server), None)
    return {
        "error.type": error_type,
        "mcp.method.name": method,
        "mcp.protocol.version": server.protocol if server else None,
        "mcp.resource.uri": target if step.type == "resource" else None,
        "gen_ai.operation.name": "execute_tool" if method == "tools/call" else None,
        "gen_ai.prompt.name": target if step.type == "prompt" else None,
        "network.transport": ("pipe" if server.transport == "stdio" else "tcp") if server else None,
        "network.protocol.name": "http" if server and server.transport != "stdio" else None,
        "rpc.response.status_code": None if code is None else str(code),
    }


def _described(subject: RunResult | TestResult | StepResult) -> tuple[str, dict[str, str | int | None], str | None]:
    """A name, attributes, and what went wrong. Arguments and results stay out."""
    common: dict[str, str | int | None] = {"workbench.status": subject.status.value, "code.file.path": subject.file}
    if isinstance(subject, RunResult):
        went_wrong = subject.status in (Status.FAILED, Status.ERROR)
        failure = subject.errors[0].message if subject.errors else "" if went_wrong else None
        return subject.title, common | {"workbench.run.id": subject.run_id}, failure
    if isinstance(subject, TestResult):
        about = {"code.line.number": subject.line, "test.case.name": subject.name}
        return subject.name, common | about, (subject.message or "") if subject.went_wrong else None
    attributes = {
        "code.line.number": subject.line,
        "gen_ai.tool.name": subject.request.target if subject.type == "tool" else None,
        "workbench.step.id": subject.id,
        "workbench.step.type": subject.type,
        "workbench.step.server": subject.request.server,
        "workbench.step.stream": subject.stream,
        "workbench.step.attempts": subject.timing.attempts,
        "workbench.step.handled": subject.handled,
    }
    return subject.name, common | attributes, (subject.message or "") if subject.went_wrong else None

"""What one host's model receives, as `inspect --host` prints it."""

from collections.abc import Sequence

from mcp_workbench.contract.audit.hosts import PREFIX
from mcp_workbench.contract.audit.reports.hosts import LEVEL_STYLES, VERDICT_STYLES, rule_json
from mcp_workbench.core.drawing.markdown import escape, fenced
from mcp_workbench.core.drawing.terminal import Line, Styled, indented, plain_text
from mcp_workbench.core.jsonvalue import Json, JsonObject, as_text, estimate_tokens, format_path, to_json
from mcp_workbench.core.secrets import Masker
from mcp_workbench.core.text import one_line, plural
from mcp_workbench.hosts.checks import CHECKS
from mcp_workbench.hosts.checks.check import Tool
from mcp_workbench.hosts.reception import Loss, Reception, as_received
from mcp_workbench.inspection.overview import parameter_lines, wrapped

_LOST_LENGTH = 240


def reception_json(reception: Reception, masker: Masker) -> JsonObject:
    def loss_json(loss: Loss) -> JsonObject:
        place = ("tools", loss.tool.index) if loss.tool else () if loss.inside else ("tools",)
        found = {
            "tool": loss.tool and loss.tool.own_name,
            "path": format_path([*place, *loss.inside]),
            "message": loss.message,
            "lost": loss.lost,
        }
        words = {"rule": PREFIX + loss.rule.check, "severity": loss.level, "fix": CHECKS[loss.rule.check].fix}
        return {**words, **masker.value(found), **rule_json(loss.rule)}

    return {
        "host": reception.host.name,
        "verdict": reception.verdict,
        "tokens": reception.tokens,
        "instructions": masker.text(reception.instructions) or None,
        "tools": masker.value(reception.received),
        "losses": list(map(loss_json, reception.losses)),
    }


def reception_markdown(reception: Reception, masker: Masker, *, schemas: bool) -> str:
    body = plain_text(reception_lines(reception, masker, 110, schemas=schemas))
    return f"# What {escape(reception.host.title)} passes to its model\n\n{fenced(body)}\n"


def reception_lines(reception: Reception, masker: Masker, width: int, *, schemas: bool) -> list[Line]:
    lines = summary_lines(reception, masker, width)
    for tool, losses in losses_by_tool(reception):
        lines += [[], *indented(tool_lines(tool, losses, masker, width - 2, schemas=schemas), 2)]
    return lines


def losses_by_tool(reception: Reception) -> list[tuple[Tool, list[Loss]]]:
    pairs: list[tuple[Tool, list[Loss]]] = [(tool, []) for tool in reception.tools]
    for loss in reception.losses:
        if loss.tool:
            pairs[loss.tool.index][1].append(loss)
    return pairs


def summary_lines(reception: Reception, masker: Masker, width: int) -> list[Line]:
    """The verdict, the cost, the instructions, and what concerns the whole list."""
    kept, listed = len(reception.received), len(reception.tools)
    count = plural(kept, "tool") if kept == listed else f"{kept:,} of {plural(listed, 'tool')}"
    return [
        [
            Styled(reception.host.title, "bold"),
            Styled(f"  {reception.verdict}", f"bold {VERDICT_STYLES[reception.verdict]}"),
            Styled(f"  {count}, about {plural(reception.tokens, 'token')} (at 4 bytes a token)", "dim"),
        ],
        *wrapped(masker.text(reception.instructions), width, "dim"),
        *_loss_lines([loss for loss in reception.losses if loss.tool is None], masker, width, whole=False),
    ]


def tool_lines(tool: Tool, losses: Sequence[Loss], masker: Masker, width: int, *, schemas: bool) -> list[Line]:
    """With `schemas`, the schema is printed as JSON too, and what is lost is not shortened."""
    marks = _loss_lines([loss for loss in losses if loss.level != "note"], masker, width - 2, whole=schemas)
    notes = _loss_lines([loss for loss in losses if loss.level == "note"], masker, width - 2, whole=schemas)
    own = one_line(masker.text(tool.own_name))
    if tool.is_left_out:
        return [[Styled(own, "bold"), Styled("  left out", "bold red")], *indented(marks or notes, 2)]
    received = masker.value(as_received(tool))
    origin = f"{own}, " * (tool.name != tool.own_name)
    cost = f"  {origin}about {plural(estimate_tokens(as_received(tool)), 'token')}"
    body = [*wrapped(received["description"], width - 2), *parameter_lines(received["inputSchema"], width - 2)]
    body = [*marks, *body, *notes]
    if schemas:
        body += [
            [Styled(line, "dim")] for line in f"inputSchema: {to_json(received['inputSchema'], indent=2)}".split("\n")
        ]
    return [[Styled(one_line(received["name"]), "bold cyan"), Styled(cost, "dim")], *indented(body, 2)]


def _loss_lines(losses: Sequence[Loss], masker: Masker, width: int, *, whole: bool) -> list[Line]:
    lines: list[Line] = []
    for loss in losses:
        text = one_line(masker.text(loss.message), 400)
        text = text if loss.tool or loss.inside else f"tools: {text}"
        lost = None if loss.lost is None else _lost_text(masker.value(loss.lost), whole)
        if loss.level == "note":
            body = wrapped(f"{text}: {lost}" if lost else text, width - 9, "dim")
        else:
            body = wrapped(f"{text}: {loss.rule.consequence}", width - 9)
            body += wrapped(f"lost: {lost}", width - 9, "red") if lost else []
        label = Styled(f"{loss.level}:".ljust(9), f"bold {LEVEL_STYLES[loss.level]}")
        lines += [[label, *body[0]], *indented(body[1:], 9)]
    return lines


def _lost_text(lost: Json, whole: bool) -> str:
    text = as_text(lost)
    return text if whole else one_line(text, _LOST_LENGTH)

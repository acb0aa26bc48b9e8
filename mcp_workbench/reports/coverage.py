"""Coverage as lines of text and as JSON. The other reports build on these."""

from collections import Counter

from mcp_workbench.core.drawing.terminal import Line, Styled
from mcp_workbench.core.jsonvalue import JsonObject, parse_json, to_json
from mcp_workbench.core.text import listing, one_line
from mcp_workbench.engine.coverage import DEPTHS, KINDS, Coverage, Item, ServerCoverage, Tally

LABELS = {kind: kind for kind in (KINDS[0], *DEPTHS, *KINDS[1:])} | {"values": "enum values"}
"""Of every tally, in the order in which reports show them."""

_STOPPED_SHORT = {"succeeded": "Used, but never succeeded", "checked": "Succeeded, but never checked"}
_BAR = 20
_MAX_LINES = 15


def tally_text(tally: Tally) -> str:
    return f"{tally.percent:g}% ({tally.used:,} of {tally.total:,})"


def server_title(server: ServerCoverage) -> str:
    return one_line(f"{server.name} {server.version}")


def unused_groups(server: ServerCoverage) -> list[tuple[str, list[str]]]:
    """What was never used, under a label each. The insides of something unused go without saying."""
    unused = set(server.unused())
    whole: dict[str, list[str]] = {"tools": [], "prompts": [], "resources": []}
    parts: dict[str, dict[str, list[str]]] = {}
    for item in server.unused():
        if item.parameter is None:
            whole[item.kind].append(one_line(item.name))
        elif unused.isdisjoint(_holders(item)):
            owner = one_line(item.name if item.type == "tool" else f"{item.type} {item.name}")
            values = parts.setdefault(f"in {owner}", {}).setdefault(one_line(item.parameter), [])
            values += [one_line(item.value, 60)] if item.value else []
    groups = [(kind, names) for kind, names in whole.items() if names]
    for owner, parameters in parts.items():
        texts = [f"{name} = {' | '.join(values)}" if values else name for name, values in parameters.items()]
        groups.append((owner, texts))
    return groups


def shallow_groups(server: ServerCoverage) -> list[tuple[str, list[str]]]:
    """The tools that were used and not fully tested, under a title each."""
    groups = ((title, server.stopped_short_of(depth)) for depth, title in _STOPPED_SHORT.items())
    return [(title, [one_line(name) for name in names]) for title, names in groups if names]


def _holders(item: Item) -> list[Item]:
    path = item.parameter or ""
    outer = [path[:index] for index, letter in enumerate(path) if letter in ".[" and index]
    return [Item(item.type, item.name, holder) for holder in (None, *outer, *([path] if item.value else []))]


def coverage_lines(coverage: Coverage, *, everything: bool = False) -> list[Line]:
    lines: list[Line] = []
    for server in coverage.servers:
        title = Styled(f"Coverage of {server_title(server)}", "bold")
        lines += [[title, Styled(f"  {tally_text(server.tally())}")], *_bars(server)]
        groups, shallow = unused_groups(server), shallow_groups(server)
        for label, names in shallow:
            lines.append([Styled(f"  {label}: ", "yellow"), Styled(listing(names, len(names) if everything else 12))])
        shown = groups if everything else groups[:_MAX_LINES]
        lines += [[Styled("  Never used:", "yellow")]] * bool(groups)
        for label, names in shown:
            lines.append([Styled(f"    {label}: ", "dim"), Styled(listing(names, len(names) if everything else 12))])
        if not everything and (len(groups) > len(shown) or any(len(names) > 12 for _, names in shown + shallow)):
            lines.append([Styled("    -v lists them all.", "dim")])
        lines.append([])
    if len(coverage.servers) > 1:
        lines += [[Styled("Coverage in all", "bold"), Styled(f"  {tally_text(coverage.tally())}")], []]
    notes = coverage.gaps or ([] if coverage.servers else ["no step reached a server"])
    return lines + [[Styled("Coverage is incomplete: ", "yellow"), Styled(one_line(note, 400))] for note in notes]


def _bars(server: ServerCoverage) -> list[Line]:
    tallies = {
        "  " * (kind in DEPTHS) + label: tally for kind, label in LABELS.items() if (tally := server.tally(kind)).total
    }
    digits = len(str(max((tally.total for tally in tallies.values()), default=0)))
    lines = []
    for label, (used, total) in tallies.items():
        filled = max(used * _BAR // total, bool(used))
        bar = [Styled("█" * filled, "green"), Styled("░" * (_BAR - filled), "dim")]
        lines.append([Styled(f"  {label:<12}"), *bar, Styled(f" {used:>{digits}} of {total}")])
    return lines


def _tallies_json(measured: Coverage | ServerCoverage) -> JsonObject:
    whole = measured.tally()
    kinds = {kind: measured.tally(kind)._asdict() for kind in KINDS}
    depths = {
        depth: {"percent": tally.percent, "tools": tally.used, "total": tally.total}
        for depth in DEPTHS
        if (tally := measured.tally(depth)).total
    }
    return {"percent": whole.percent, **whole._asdict(), "totals": kinds, **depths}


def coverage_json(coverage: Coverage) -> JsonObject:
    def item_json(item: Item, server: ServerCoverage) -> JsonObject:
        parameter = {} if item.parameter is None else {"parameter": item.parameter}
        value = {} if item.value is None else {"value": parse_json(item.value)}
        depths = {depth: calls[item.name] for depth, calls in server.depths.items() if item.kind == "tools"}
        return {"type": item.type, "name": item.name, **parameter, **value, "uses": server.uses[item], **depths}

    return {
        **_tallies_json(coverage),
        "minimum": coverage.minimum,
        **{f"min_{depth}": minimum for depth, minimum in coverage.depth_minimums.items()},
        "passed": coverage.shortfall is None,
        "message": coverage.shortfall,
        "gaps": coverage.gaps,
        "servers": [
            {
                "name": server.name,
                "version": server.version,
                **_tallies_json(server),
                "items": [item_json(item, server) for item in server.uses],
            }
            for server in coverage.servers
        ],
    }


def coverage_from_json(stored: JsonObject) -> Coverage:
    def item(entry: JsonObject) -> Item:
        value = to_json(entry["value"]) if "value" in entry else None
        return Item(entry["type"], entry["name"], entry.get("parameter"), value)

    def server(held: JsonObject) -> ServerCoverage:
        entries = held["items"]
        depths = {
            depth: Counter({entry["name"]: entry[depth] for entry in entries if entry.get(depth)})
            for depth in DEPTHS
            if depth in held
        }
        return ServerCoverage(held["name"], held["version"], {item(entry): entry["uses"] for entry in entries}, depths)

    gates = {depth: stored[f"min_{depth}"] for depth in DEPTHS if f"min_{depth}" in stored}
    return Coverage([server(held) for held in stored["servers"]], stored["minimum"], stored["gaps"], gates)

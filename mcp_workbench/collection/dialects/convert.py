"""The native text of another tool's file. It is the same translation that a run of that file uses."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from mcp_workbench.collection.dialects.comments import commented_yaml, comments_in
from mcp_workbench.collection.dialects.detect import dialect_of, translate
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import Collection, Include
from mcp_workbench.core.errors import Problem, WorkbenchError, in_file_order
from mcp_workbench.core.files import display_path, read_text, written_path
from mcp_workbench.core.jsonvalue import json_equal
from mcp_workbench.yamlio.reader import Parser, read_yaml
from mcp_workbench.yamlio.source import Origin, Source


@dataclass(frozen=True)
class Conversion:
    """The native text of another tool's file, with notes on what did not carry over."""

    text: str
    notes: list[str]
    """What could not be carried over, each starting with its place in the old file."""


def convert(path: Path, destination: Path | None = None) -> Conversion:
    """`destination` is where the text will be saved, if not beside the file: the paths of includes start there."""
    text = read_text(path)
    collection = load(path, text).valid()
    if collection.dialect is None:
        hint = "Only Orchestra collections, which have 'version', and Ocarina rondos need converting."
        raise WorkbenchError(f"{display_path(path)} is already a native collection", hint)
    source = Source(collection.file, text)
    written = read_yaml(source)
    notes = translate(written, collection.dialect, []).notes
    notes += [*_motifs(collection, destination), *_aliases(source), *_free_keys(written)]
    comments = []
    for comment in comments_in(source):
        if "yaml-language-server" in comment.text:
            message = "the editor's schema is left out: 'workbench schema' prints the native one"
            notes.append(Problem(message, position=source.position(comment.line, 0)))
        else:
            comments.append(comment)
    native = commented_yaml(collection.origin, comments)
    if not json_equal(read_yaml(Source(collection.file, native)).value, collection.origin.value):
        raise WorkbenchError(f"{collection.file} holds text that YAML cannot write", "Look for \\ud800-style escapes.")
    notes = in_file_order(notes)
    baselines = path.with_name(f"{path.stem}.snap.json")
    if baselines.exists() and (destination is None or destination.with_suffix("") != path.with_suffix("")):
        notes.append(Problem(f"{display_path(baselines)} is not copied: give a copy of it the new file's name"))
    return Conversion(native, [str(note) for note in notes])


def _motifs(collection: Collection, destination: Path | None) -> Iterator[Problem]:
    """Points each include at its file from the destination, and notes those that are still foreign."""
    for address, step in collection.walk():
        included = step.action.collection if isinstance(step.action, Include) else None
        if included is None or included.path is None or "include" in address:
            continue
        if destination and Path(os.path.abspath(destination)).parent != collection.folder:
            step.origin.value["include"] = written_path(included.path, destination.parent)
        if included.dialect is None:
            continue
        if dialect_of(read_yaml(included.origin.source).value):
            message = f"{included.file} is not converted with this file; it runs as it is"
        else:
            message = f"{included.file} would now be read as a native file: rename its 'steps' to 'rondo'"
        yield step.origin.child("include").problem(message)


def _aliases(source: Source) -> Iterator[Problem]:
    for event in yaml.parse(source.text, Parser):
        if isinstance(event, yaml.AliasEvent) and (mark := event.start_mark):
            yield Problem(f"the alias *{event.anchor} is written out", position=source.position(mark.line, mark.column))


def _free_keys(at: Origin) -> Iterator[Problem]:
    """The x- keys of the top level and of steps. Elsewhere, such a key is data."""
    for key, value in at.value.items():
        if key.startswith("x-"):
            yield at.child(key).problem(f"'{key}' is left out", key=True)
        elif key in ("steps", "rondo", "tasks", "block", "rescue", "always"):
            for index in range(len(value or ())):
                yield from _free_keys(at.child(key, index))

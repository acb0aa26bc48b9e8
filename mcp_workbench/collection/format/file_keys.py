"""The top level of a collection, and the JSON Schema of the whole format."""

from mcp_workbench.collection import model
from mcp_workbench.collection.format.check_keys import CHECK
from mcp_workbench.collection.format.server_keys import SERVER
from mcp_workbench.collection.format.shapes import (
    Anything,
    Choice,
    Flag,
    Key,
    ListOf,
    MapOf,
    Named,
    Number,
    Record,
    Text,
)
from mcp_workbench.collection.format.step_keys import (
    ALLOWED_WARNINGS,
    PRECHECK,
    STEP,
    STEPS,
    TAGS,
    TIMING,
    VARIABLE_NAME,
    VARIABLES,
)
from mcp_workbench.collection.format.suite_keys import SUITE_KEYS, SUITE_MISTAKES
from mcp_workbench.core.jsonvalue import TYPE_NAMES, JsonObject

_SERVER = Named("server", lambda: SERVER)
PARAM = Record(
    {
        "name": Key(VARIABLE_NAME, "The variable that the input sets.", required=True),
        "type": Key(Choice(TYPE_NAMES), "Its JSON type. Default: string."),
        "description": Key(Text(), "What it is for."),
        "required": Key(Flag(), "Whether it must be given."),
        "default": Key(Anything(), "Its value when it is not given."),
    },
    lambda values, at, problems: model.Param(**values),
)

COLLECTION = Record(
    {
        "workbench": Key(Number(whole=True, minimum=1), "The format's version. Default: 1."),
        "name": Key(Text(), "What reports call the collection. Default: the file's name."),
        "description": Key(Text(may_be_blank=True), "What the collection is for."),
        "tags": Key(TAGS, "Labels that every step inherits."),
        "server": Key(_SERVER, "The server: a saved name, a URL, a command line, or a mapping."),
        "servers": Key(MapOf(_SERVER), "Several servers by name. The first is the default."),
        "vars": Key(VARIABLES, "Variables. Each may use env and the ones before it."),
        "environments": Key(MapOf(VARIABLES), "Named sets of variables, picked with -E NAME."),
        "secrets": Key(ListOf(Text(), one_will_do=True), "Variables, captures or env.NAME to mask in all output."),
        "defaults": Key(
            Record({**TIMING, "precheck": PRECHECK}, lambda values, at, problems: model.Defaults(**values)),
            "Settings for every call.",
        ),
        "allow_warnings": Key(ALLOWED_WARNINGS, "The codes of warnings that are not to be given for this file."),
        "params": Key(ListOf(PARAM, "a parameter"), "The inputs that the collection takes."),
        "return": Key(VARIABLE_NAME, "The variable that is the collection's result."),
        "steps": Key(STEPS, "What to do, in order."),
        **SUITE_KEYS,
    },
    constraints={
        "not": {"anyOf": [{"required": ["server", "servers"]}, {"required": ["steps", "tests"]}]},
        "allOf": [{"properties": {"extends": {"not": {"type": "string", "pattern": r"\{\{"}}}}],
    },
    mistakes={
        **SUITE_MISTAKES,
        "variables": "Did you mean 'vars'?",
        "env": "Use 'vars' for variables, or 'env' under 'server' for the server's environment.",
        "timeout": "It belongs under 'defaults'.",
    },
)


def json_schema() -> JsonObject:
    schema = COLLECTION.schema()
    schema["properties"]["workbench"]["maximum"] = model.FORMAT_VERSION
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "MCP Workbench collection",
        **schema,
        "$defs": {"server": SERVER.schema(), "step": STEP.schema(), "check": CHECK.schema()},
    }

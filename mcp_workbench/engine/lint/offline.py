"""Everything that can be found wrong with a collection without starting a server."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from mcp_workbench.collection.allowed_warnings import without_allowed
from mcp_workbench.collection.dialects.wording import in_words_of
from mcp_workbench.collection.model import (
    VALUE_NAMES,
    Assign,
    Block,
    Collection,
    Include,
    Isolation,
    Parallel,
    ServerAction,
    Step,
    Test,
    own_steps,
    waves,
)
from mcp_workbench.collection.templates import shell_misuse
from mcp_workbench.core.codes import ErrorCode, WarningCode
from mcp_workbench.core.errors import Problem, WorkbenchError, in_file_order
from mcp_workbench.core.jsonvalue import as_object
from mcp_workbench.core.text import listing, nearest, suggest
from mcp_workbench.core.wording import variable_flag, worded
from mcp_workbench.engine.assertions.operators import compile_pattern
from mcp_workbench.engine.execution.case_scopes import names_set_by, waiting_for_set_up
from mcp_workbench.engine.expressions.paths import parse_path
from mcp_workbench.engine.expressions.scope import BUILT_INS, unknown_environment, unset_variable
from mcp_workbench.engine.expressions.uses import Use, action_uses, cel_uses, judging_uses, path_uses, template_uses
from mcp_workbench.engine.lint.across_tests import advice_across_tests, suite_problems
from mcp_workbench.engine.lint.checks import check_problems
from mcp_workbench.engine.lint.deployed import http_problems, subscription_problems
from mcp_workbench.engine.lint.given_values import text_comparisons, unused_in_with
from mcp_workbench.engine.options import RunOptions
from mcp_workbench.yamlio.source import Origin


def lint(
    collection: Collection, options: RunOptions, *, for_run: bool, chosen: set[Step] | None = None
) -> list[Problem]:
    """For a run, what the run will miss is an error. Otherwise it may yet be supplied, and is at most a warning."""
    linter = _Linter(collection, options, for_run, chosen)
    linter.file(collection, set(options.inputs.variables), optional=False)
    linter.problems += text_comparisons(collection, options.inputs.variables, options.inputs.environment)
    return in_file_order(without_allowed(linter.problems, collection))


@dataclass
class _Known:
    """What is set at one point of a file."""

    collection: Collection
    variables: set[str]
    ids: set[str] = field(default_factory=set)
    all_ids: dict[str, Step] = field(default_factory=dict)
    server: str | None = None
    optional: bool = False
    """The steps here may never run, so an unset environment variable is no reason not to start."""
    test: Test | None = None
    before_tests: "_Known | None" = None
    """What was set before any test, for the servers that tests share."""

    def fork(self) -> "_Known":
        return replace(self, variables=set(self.variables), ids=set(self.ids))


class _Linter:
    def __init__(self, root: Collection, options: RunOptions, for_run: bool, chosen: set[Step] | None) -> None:
        self.root, self.inputs, self.for_run, self.chosen = root, options.inputs, for_run, chosen
        self.has_replacement = options.servers.replacement is not None
        self.problems: list[Problem] = []
        self.subscribed: dict[str, list[str]] = {}
        self.checked_servers: set[str] = set()
        self.started_by_tests: set[str] = set()
        self.root_known = _Known(root, set())
        self.set_by_tests = names_set_by(root.tests)

    def file(self, collection: Collection, given: set[str], *, optional: bool, server: str | None = None) -> None:
        with in_words_of(collection.dialect):
            self._file(collection, given, optional=optional, server=server)

    def _file(self, collection: Collection, given: set[str], *, optional: bool, server: str | None) -> None:
        known = _Known(
            collection, given | {param.name for param in collection.params}, optional=optional, server=server
        )
        if collection is self.root:
            self.root_known = known
            written = as_object(collection.origin.value)
            self.problems += suite_problems(collection)
            if not collection.steps and not written.get("steps") and not written.get("tests"):
                self._gap(
                    collection.origin,
                    f"the collection has no {'tests' if 'tests' in written else 'steps'}",
                    worded(
                        "Add some; 'workbench inspect' prints steps to paste.",
                        agent="Add some; inspect_target prints steps to paste.",
                    )
                    + " If other files extend this one, run those." * bool(collection.fixtures),
                )
        self._variables(collection, given, known)
        if collection is self.root:
            self._with_fixtures(collection, known)
        else:
            self.steps(collection.steps, known)
        at = collection.origin
        if collection.returns and collection.returns not in known.variables:
            self.use(Use("variable", collection.returns, at.child("return")), known)
        everything = known.variables | {name for variables in collection.environments.values() for name in variables}
        everything |= names_set_by(collection.tests) | (collection.assigned_names() if collection.tests else set())
        # What an extended file names may be for the other files that extend it.
        own = as_object(at.value).get("secrets", ())
        for index, name in enumerate(name for name in collection.secrets if not collection.parent or name in own):
            if not name.startswith("env.") and name not in everything:
                hint = suggest(name, everything, "The variables are") or "Write env.NAME for an environment variable."
                self.problems.append(
                    at.child("secrets", index).warning(
                        WarningCode.UNKNOWN_SECRET, f"no variable is named '{name}', so nothing is masked for it", hint
                    )
                )
        if collection.defaults.retry and collection.defaults.retry.until:
            self.uses(
                cel_uses(
                    collection.defaults.retry.until, collection.origin_of("defaults", "retry", "until"), self.problems
                ),
                known,
                values=True,
            )
        if collection is self.root and not self.for_run:
            for key in (key for key in collection.servers if key not in self.started_by_tests):
                self._server(key, known)

    def _with_fixtures(self, collection: Collection, known: _Known) -> None:
        fixtures = collection.fixtures
        self.steps(fixtures.get("before_all", ()), known)
        for test in collection.tests:
            self._test(test, known)
        if not collection.tests:
            for steps in (fixtures.get("before_each", ()), collection.steps, fixtures.get("after_each", ())):
                self.steps(steps, known)
        self.steps(fixtures.get("after_all", ()), known)

    def _test(self, test: Test, shared: _Known) -> None:
        at, collection, problems = test.origin, shared.collection, self.problems
        is_chosen = self.chosen is None or any(step in self.chosen for step in test.steps)
        known = replace(shared.fork(), all_ids=dict(shared.all_ids), test=test, before_tests=shared)
        known.optional = not is_chosen or bool(test.skip)
        self.root_known = known
        if test.loop is not None:
            self.uses(template_uses(at.child("loop"), problems), known)
            known.variables.add("item")
        late = waiting_for_set_up(test, collection)
        self._test_variables(test, [name for name in test.vars if name not in late], known)
        self.uses(template_uses(at.child("name"), problems), known)
        if test.when:
            self.uses(cel_uses(test.when, at.child("when"), problems), known, values=True)
            known.optional = True
        self.steps(collection.fixtures.get("before_each", ()), known)
        self._test_variables(test, [name for name in test.vars if name in late], known)
        self.steps(test.steps, known)
        # A step of the tear-down is skipped after a test that did not set what it needs.
        known.variables |= self.set_by_tests
        self.steps(collection.fixtures.get("after_each", ()), known)
        self.root_known = shared

    def _test_variables(self, test: Test, names: Sequence[str], known: _Known) -> None:
        for name in names:
            is_unused = known.optional or name in self.inputs.variables
            self.uses(template_uses(test.origin.child("vars", name), self.problems), replace(known, optional=is_unused))
            known.variables.add(name)

    def _gap(self, at: Origin, message: str, hint: str | None) -> None:
        self.problems.append(
            at.problem(message, hint) if self.for_run else at.warning(WarningCode.INCOMPLETE, message, hint)
        )

    def _variables(self, collection: Collection, given: set[str], known: _Known) -> None:
        at, picked = collection.origin, self.inputs.environment
        if picked and collection is self.root and picked not in collection.environments:
            self.problems += unknown_environment(collection, picked).problems
        active = [name for name in collection.environments if name == picked or not (picked or self.for_run)]
        from_environments = {variable for name in active for variable in collection.environments[name]}
        known.variables |= from_environments
        for file in reversed(collection.lineage()):
            own = as_object(as_object(file.origin.value).get("vars")) if collection.parent else collection.vars
            # An extended file may use what the files that extend it set.
            known.variables |= collection.vars.keys() - own.keys() if file is not collection else set()
            for name in filter(collection.vars.__contains__, own):
                unused = name in given or (self.for_run and name in from_environments)
                if collection.writer_of("vars", name) is file:
                    uses = template_uses(file.origin.child("vars", name), self.problems)
                    self.uses(uses, replace(known, optional=known.optional or unused))
                known.variables.add(name)
        for name in active:
            for variable in collection.environments[name]:
                uses = template_uses(collection.origin_of("environments", name, variable), self.problems)
                self.uses(uses, replace(known, optional=known.optional or name != picked or variable in given))
        for index, param in enumerate(collection.params):
            if (
                param.required
                and param.name not in given | collection.vars.keys() | from_environments
                and (self.for_run or collection is not self.root)
            ):
                hint = f"Give it {variable_flag(param.name)}." if collection is self.root else "Give it under 'with'."
                place = collection.origin_of("params") if collection.parent else at.child("params", index)
                self.problems.append(place.problem(f"the parameter '{param.name}' is required", hint))

    def steps(self, steps: Sequence[Step], known: _Known) -> None:
        for step in steps:
            outer = (known.server, known.optional, "item" in known.variables)
            known.optional = known.optional or (self.chosen is not None and step not in self.chosen)
            self._step(step, known)
            known.server, known.optional, had_item = outer
            if step.loop is not None and not had_item:
                known.variables.discard("item")

    def _step(self, step: Step, known: _Known) -> None:
        at, problems = step.origin, self.problems
        if isinstance(line := as_object(at.value).get("exec"), str) and (misuse := shell_misuse(line)):
            problems.append(at.child("exec").warning(WarningCode.SHELL_SYNTAX, misuse.message, misuse.hint))
        if step.loop is not None:
            self.uses(template_uses(at.child("loop"), problems), known)
            known.variables.add("item")
        if step.when:
            self.uses(cel_uses(step.when, at.child("when"), problems), known, values=True)
            known.optional = True
        if step.server and step.server not in self.root.servers:
            hint = suggest(step.server, self.root.servers, "The servers are") or "Name it under 'servers'."
            problems.append(at.child("server").problem(f"the collection has no server '{step.server}'", hint))
        known.server = step.server or known.server
        self.uses(action_uses(step, problems), known)
        self._action(step, known)
        self.uses(judging_uses(step, problems), known, values=True)
        problems += check_problems(step)
        if step.gjson:
            self._gjson(step.gjson, at.child("gjson"))
        for key in ("ignore", "optional") if step.snapshot else ():
            for index, path in enumerate(as_object(step.snapshot).get(key, ())):
                place, count = at.child("snapshot", key, index), len(problems)
                list(path_uses(path, place, problems))
                if count == len(problems) and parse_path(path).root not in ("output", "result", "error"):
                    message = "a snapshot holds only the output, the result and the error"
                    problems.append(place.problem(message, "Start the path with $, result or error."))
        for index, pattern in enumerate(as_object(step.snapshot).get("ignore_text", ())):
            try:
                compile_pattern(pattern)
            except WorkbenchError as error:
                hint = "Put a backslash before any of ( ) [ ] { } . * + ? that is meant literally."
                problems.append(at.child("snapshot", "ignore_text", index).problem(error.message, hint))
        known.variables.update(step.capture)
        if step.id:
            if first := known.all_ids.get(step.id):
                problems.append(
                    at.child("id").problem(
                        f"duplicate id '{step.id}'", f"The step on line {first.origin.line} has it too."
                    )
                )
            known.all_ids.setdefault(step.id, step)
            if not isinstance(step.action, Block | Parallel):
                known.ids.add(step.id)

    def _action(self, step: Step, known: _Known) -> None:
        action = step.action
        if isinstance(action, ServerAction):
            if not self.root.servers and not self.has_replacement and "" not in self.checked_servers:
                self.checked_servers.add("")
                self._gap(
                    step.origin,
                    "this step needs a server, and the file names none",
                    worded(
                        "Add 'server:', or give one with --server.",
                        agent="Name a target in 'server', 'target' or a plan's 'targets'.",
                    ),
                )
            key = known.server or next(iter(self.root.servers), "")
            self._server(key, known)
            if key in self.root.servers:
                self.problems += subscription_problems(step, self.subscribed.setdefault(key, []))
                self.problems += () if self.has_replacement else http_problems(step, self.root.servers[key])
        elif isinstance(action, Assign):
            for name, expression in action.expressions.items():
                self.uses(cel_uses(expression, step.origin.child("set", name), self.problems), known, values=True)
                known.variables.add(name)
        elif isinstance(action, Block):
            self.steps(action.steps, known)
            optional, known.optional = known.optional, True
            self.steps(action.rescue, known)
            known.optional = optional
            self.steps(action.always, known)
        elif isinstance(action, Parallel):
            self._parallel(action, known)
        elif isinstance(action, Include) and action.collection:
            self.file(action.collection, set(action.variables), optional=known.optional, server=known.server)
            self.problems += unused_in_with(step)
            if step.capture and not action.collection.returns:
                hint = f"Add 'return: VARIABLE' to {action.target}."
                self.problems.append(
                    step.origin.child("capture").problem("the included file returns nothing to capture", hint)
                )

    def _server(self, key: str, known: _Known) -> None:
        """A server's templates are filled when it is first used."""
        replaced = self.has_replacement and key == next(iter(self.root.servers), None)
        if (
            key in self.root.servers
            and key not in self.checked_servers
            and not replaced
            and not (self.for_run and known.optional)
        ):
            self.checked_servers.add(key)
            visible = known if known.collection is self.root else self.root_known
            if visible.before_tests and self.root.isolation is Isolation.TEST:
                self.checked_servers.discard(key)  # Each test starts it with its own variables.
                self.started_by_tests.add(key)
            elif visible.before_tests:
                visible = visible.before_tests
            uses = template_uses(self.root.servers[key].origin, self.problems)
            self.uses((use for use in uses if use.name != "$port"), replace(visible, optional=False))

    def _parallel(self, parallel: Parallel, known: _Known) -> None:
        ids = [stream.id for stream in parallel.streams]
        ordered = [stream for wave in waves(parallel.streams) for stream in wave]
        stuck = [stream for stream in parallel.streams if not any(stream is other for other in ordered)]
        for index, stream in enumerate(parallel.streams):
            if stream.id in ids[:index]:
                self.problems.append(
                    stream.origin.child("id").problem(f"duplicate stream id '{stream.id}'", "Rename one.")
                )
            for needed in set(stream.needs) - set(ids):
                self.problems.append(
                    stream.origin.child("needs").problem(f"no stream here has the id '{needed}'", suggest(needed, ids))
                )
        if stuck and len(set(ids)) == len(ids):
            needs = {stream.id: stream.needs for stream in stuck}
            chain = [stuck[0].id]
            while chain[-1] not in chain[:-1]:
                chain.append(next(needed for needed in needs[chain[-1]] if needed in needs))
            cycle = " → ".join(chain[chain.index(chain[-1]) :])
            self.problems.append(
                stuck[0]
                .origin.child("needs")
                .problem(f"the streams need each other: {cycle}", "Remove one of the needs.")
            )
        after: dict[str, _Known] = {}
        ancestors: dict[str, set[str]] = {}
        writers: dict[str, list[str]] = {}
        for stream in ordered + stuck:
            own = known.fork()
            ancestors[stream.id] = {stream.id}
            for needed in filter(after.__contains__, stream.needs):
                own.variables |= after[needed].variables
                own.ids |= after[needed].ids
                ancestors[stream.id] |= ancestors[needed]
            self.steps(stream.steps, own)
            after[stream.id] = own
            inner = [step for top in stream.steps for step in own_steps(top)]
            for step, name in [(writer, name) for writer in inner for name in writer.assigned_names]:
                if rival := next((other for other in writers.get(name, ()) if other not in ancestors[stream.id]), None):
                    message = f"the streams '{rival}' and '{stream.id}' both set '{name}', and may run at the same time"
                    place = step.origin.child("capture" if name in step.capture else "set", name)
                    self.problems.append(
                        place.problem(message, "Use two names, or make one stream need the other.", key=True)
                    )
                writers.setdefault(name, []).append(stream.id)
        for own in after.values():
            known.variables |= own.variables
            known.ids |= own.ids

    def _gjson(self, path: str, at: Origin) -> None:
        from mcp_workbench.engine.expressions.gjson import parse_gjson

        try:
            parse_gjson(re.sub(r"\{\{[^{}]*\}\}", "0", path))
        except WorkbenchError as error:
            self.problems.append(at.problem(error.message, error.hint))

    def uses(self, uses: Iterable[Use], known: _Known, *, values: bool = False) -> None:
        for use in uses:
            self.use(use, known, values=values)

    def use(self, use: Use, known: _Known, *, values: bool = False) -> None:
        name, at = use.name, use.at
        if use.kind == "env":
            if name not in self.inputs.environ and not known.optional:
                error = unset_variable(name)
                self._gap(at, error.message, error.hint)
        elif use.kind == "step":
            if name not in known.ids:
                self.problems.append(at.problem(f"no earlier step has the id '{name}'", self._step_advice(name, known)))
            elif use.keys and use.keys[0] not in VALUE_NAMES:
                hint = f"Write steps.{name}.output.{use.keys[0]}, or one of: {listing(VALUE_NAMES)}."
                self.problems.append(at.problem(f"a step has no value '{use.keys[0]}'", hint))
        elif name in known.variables:
            # The other tools have no value but `output` for a variable to hide.
            if use.in_cel and name != "http" and name in (("output",) if known.collection.dialect else VALUE_NAMES):
                message = f"'{name}' here is your variable, not the answer's {name}"
                self.problems.append(at.warning(WarningCode.HIDDEN_VALUE, message, "Rename the variable."))
        elif name not in BUILT_INS and not (values and name in VALUE_NAMES):
            message, hint = f"the variable '{name}' is not set", self._variable_advice(use, known)
            self.problems.append(at.problem(message, hint, code=ErrorCode.UNSET_VARIABLE))

    def _step_advice(self, name: str, known: _Known) -> str | None:
        if advice := advice_across_tests(known.collection, known.test, name, is_id=True):
            return advice
        for _, step in known.collection.walk():
            if step.id == name:
                if isinstance(step.action, Block | Parallel):
                    return f"A {step.action.kind} has no answer of its own. Give the id to a step inside it."
                return f"The step on line {step.origin.line} has it, but has not run by then."
        return suggest(name, sorted(known.ids), "Earlier ids") or "Give that step an 'id'."

    def _variable_advice(self, use: Use, known: _Known) -> str:
        name, collection = use.name, known.collection
        if name == "$port":
            return "It is known only in a server's settings. A step's answer has the address as http.url."
        if advice := advice_across_tests(collection, known.test, name, is_id=False):
            return advice
        for address, step in collection.walk():
            if name in step.assigned_names and "include" not in address:
                return f"The step on line {step.origin.line} sets it, but has not run by then."
        if name in collection.vars:
            return "A variable can use only those before it. Move it up."
        if offering := [key for key, variables in collection.environments.items() if name in variables]:
            return f"Pick an environment that sets it: -E {' or -E '.join(offering)}."
        if name in known.ids or name in VALUE_NAMES:
            return (
                f"For an earlier answer, write steps.{name}.output." if name in known.ids else f"Write steps.ID.{name}."
            )
        if name in self.inputs.environ:
            return f"For the environment variable, write env.{name}."
        if similar := nearest(name, [*known.variables, *BUILT_INS, *(VALUE_NAMES if use.in_cel else ())]):
            return f"Did you mean '{similar}'?"
        if use.in_cel and use.at.value == name:
            return f"This is CEL, where text needs quotes of its own: \"'{name}'\"."
        source = (
            worded(f"pass -e {name}=VALUE", agent=f"give it {variable_flag(name)}")
            if collection is self.root
            else "pass it under 'with'"
        )
        first = worded("'vars', capture it", ocarina="'keys', set it with 'echo'")
        return f"Add it to {first} in an earlier step, or {source}."

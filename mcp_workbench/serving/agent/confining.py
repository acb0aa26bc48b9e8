"""Making a collection that an agent brings fit to run: its files, servers, environment and steps."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcp_workbench.collection.format.server_keys import is_url
from mcp_workbench.collection.loader import load
from mcp_workbench.collection.model import DEFAULT_SERVER, Collection, Exec, ServerSpec, Step, Write
from mcp_workbench.collection.side_files import baseline_path
from mcp_workbench.collection.templates import escape, has_template, split_command
from mcp_workbench.core.errors import InvalidFileError
from mcp_workbench.core.files import read_env_file
from mcp_workbench.core.jsonvalue import as_text
from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.events import Listener
from mcp_workbench.engine.options import Inputs, RunOptions, SafeWording, ServerOptions
from mcp_workbench.engine.options import Policy as RunPolicy
from mcp_workbench.engine.results import RunResult
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.variables import Scope, TemporaryFolder, opening_scope
from mcp_workbench.servers.settings import ServerSettings
from mcp_workbench.servers.targets import parse_target
from mcp_workbench.serving.agent.errors import AgentError
from mcp_workbench.serving.agent.policy import Policy
from mcp_workbench.serving.agent.targets import Target, Targets, hide_values

NEEDS_APPROVAL = SafeWording(
    "refused without approval",
    "It may change something. If the user agrees to that, repeat this with approve_side_effects: true.",
)


def _acts_on_the_machine(step: Step) -> bool:
    """A file that is written just anywhere can make a program run."""
    return isinstance(step.action, Exec) or (isinstance(step.action, Write) and not step.action.is_temporary)


class ConfinedRunner:
    """The policy as it applies to one call of a tool. Every run that an agent causes is made here."""

    def __init__(self, policy: Policy, targets: Targets, masker: Masker) -> None:
        self._policy, self._targets, self._masker = policy, targets, masker
        self._refusal: AgentError | None = None
        """The loader and the engine turn errors into problems, and this keeps the code."""

    def load(self, path: Path, text: str | None = None) -> Collection:
        loaded = load(path, text, self._read)
        self._raise_refusal()
        collection = loaded.valid()
        self._policy.file(baseline_path(path))
        for _, step in collection.walk():
            # A file cannot approve itself. Programs answer to --allow-exec instead.
            step.allow_destructive = _acts_on_the_machine(step) and self._policy.allow_exec
        return collection

    def options(self, *, approved: bool, env_files: Sequence[str] = ()) -> RunOptions:
        from_files = {
            name: value for path in env_files for name, value in read_env_file(self._policy.file(path)).items()
        }
        hide_values(from_files, self._masker)
        environ = self._policy.basic_environ | from_files
        return RunOptions(
            Inputs(environ=environ),
            ServerOptions(admit=self._admit),
            policy=RunPolicy(safe=not approved, safe_wording=NEEDS_APPROVAL),
        )

    def run(
        self,
        collection: Collection,
        options: RunOptions,
        listener: Listener = lambda event: None,
        default: Target | None = None,
    ) -> Run:
        """`options` must come from `options()`. `default` replaces the collection's first server."""
        found = {
            key: default if default and not index else self._resolved(spec, collection, options)
            for index, (key, spec) in enumerate(collection.servers.items())
        } or ({DEFAULT_SERVER: default} if default else {})
        servers = {
            key: self._targets.spec(item, self._masker) if isinstance(item, Target) else item
            for key, item in found.items()
        }
        # A step can send what it sees to any of the servers, so it sees only what all of them may have.
        granted = [self._targets.values(item) if isinstance(item, Target) else {} for item in found.values()]
        common = {name: value for name, value in next(iter(granted), {}).items() if all(name in own for own in granted)}
        options = options.with_inputs(environ={**options.inputs.environ, **common})
        run = Run(replace(collection, servers=servers), options, listener, self._masker)
        for _, step in collection.walk():
            if _acts_on_the_machine(step) and (run.chosen is None or step in run.chosen):
                does = "runs a program" if isinstance(step.action, Exec) else "writes a file outside {{$tmp}}"
                self._policy.require_exec(f"the step '{step.label}'", does)
        return run

    def require_started(self, result: RunResult) -> None:
        """Raise why a run did not begin, if it did not."""
        if result.errors and not result.steps:
            self._raise_refusal()
            raise InvalidFileError(result.errors)

    def _resolved(self, spec: ServerSpec, collection: Collection, options: RunOptions) -> Target | ServerSpec:
        """Never a saved server or one from `.mcp.json`: those come with credentials, and from files outside."""
        registered = self._targets.by_name
        if not isinstance(spec.settings, str):
            return next((item for item in registered.values() if item.written(spec.folder) == spec.settings), spec)
        text = spec.settings.strip()
        if has_template(text) and not is_url(text) and len(split_command(text)) == 1:
            with TemporaryFolder() as temporary:
                text = escape(
                    str(as_text(opening_scope(collection, options.inputs, self._masker, temporary).fill(text)))
                )
        if text in registered:
            return registered[text]
        keys = parse_target(text)
        is_bare_word = keys == {"command": text} and Path(text).name == text
        if is_bare_word and not shutil.which(text, path=options.inputs.environ.get("PATH")):
            self._targets.named(text)
        return replace(spec, settings=keys)

    def _read(self, path: Path) -> str:
        try:
            return self._policy.read(path)
        except AgentError as refusal:
            self._refusal = self._refusal or refusal
            raise

    def _admit(self, settings: ServerSettings, scope: Scope) -> None:
        try:
            self._policy.admit(settings, scope)
        except AgentError as refusal:
            self._refusal = self._refusal or refusal
            raise

    def _raise_refusal(self) -> None:
        if self._refusal:
            raise self._refusal

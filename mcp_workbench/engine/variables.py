"""The variables that a run starts with, and the secrets among them."""

import contextlib
from pathlib import Path

from mcp_workbench.collection.model import Collection, Exec
from mcp_workbench.collection.templates import has_template
from mcp_workbench.core.secrets import Masker, secrets_in_arguments, secrets_in_pairs
from mcp_workbench.engine.expressions.scope import BUILT_INS, Absent, Scope, unknown_environment
from mcp_workbench.engine.options import Inputs

__all__ = ["BUILT_INS", "Absent", "Scope", "TemporaryFolder", "opening_scope", "secret_names"]


class TemporaryFolder(contextlib.ExitStack):
    """What `{{$tmp}}` stands for: made when first asked for, removed on closing."""

    _path: str | None = None

    def path(self) -> str:
        if self._path is None:
            import tempfile

            folder = tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True)
            self._path = str(Path(self.enter_context(folder)).resolve())
        return self._path


def opening_scope(collection: Collection, inputs: Inputs, masker: Masker, temporary: TemporaryFolder) -> Scope:
    """The variables before the first step. The secrets among them are learnt, even if one cannot be filled."""
    names = secret_names(collection)
    masker.add(list(secrets_in_pairs(inputs.environ)))
    masker.add([inputs.environ.get(name.removeprefix("env.")) for name in names if name.startswith("env.")])
    declared = (collection.vars, *collection.environments.values(), *(test.vars for test in collection.tests))
    written = (variables.get(name) for variables in declared for name in names)
    masker.add([value for value in written if not has_template(value)])
    # A step's name shows its command line, also when it is skipped or refused.
    commands = (step.action.words for _, step in collection.walk() if isinstance(step.action, Exec))
    masker.add([secret for words in commands for secret in secrets_in_arguments(words) if "{{" not in secret])
    if inputs.environment and inputs.environment not in collection.environments:
        raise unknown_environment(collection, inputs.environment)
    scope = Scope(collection.folder, inputs.environ, temporary.path)
    try:
        scope.start(collection, inputs.environment, inputs.variables)
    finally:
        masker.add([scope.variables.get(name) for name in names])
    return scope


def secret_names(collection: Collection) -> set[str]:
    return {name for file in (collection, *collection.included()) for name in file.secrets}

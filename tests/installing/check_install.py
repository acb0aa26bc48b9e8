"""Installing as a stranger would. It downloads packages, so it is `make install-check` and no part of `make test`."""

import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from support import ROOT, action_step

pytestmark = pytest.mark.timeout(900)
TOOLS = Path(sys.executable).parent
# The tests get a home of their own, but the installers need the user's settings and caches.
INSTALLING = dict(os.environ)


def call(*argv, env=None):
    result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT, env=INSTALLING)  # The wheel is made from the sdist.
    return {"wheel": next(folder.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}


def installing():
    home = Path("installed").absolute()
    places = {"PIPX_HOME": home, "PIPX_MAN_DIR": home / "man", "UV_TOOL_DIR": home / "tools"}
    places |= dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), home / "bin")
    return INSTALLING | {name: str(path) for name, path in places.items()}


def install(installer, source):
    home = Path("installed").absolute()
    if installer == "pip":
        call(sys.executable, "-m", "venv", home)
        call(home / "bin/python", "-m", "pip", "install", "--only-binary=:all:", source, env=INSTALLING)
    elif installer == "pipx":
        call(TOOLS / "pipx", "install", source, env=installing())
    else:
        call(TOOLS / "uv", "tool", "install", "--python", sys.executable, source, env=installing())
    return home / "bin" / "workbench"


def use_the_interface(command, script):
    """Waits for each text on a real terminal, and answers it with keys."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    env = {name: value for name, value in os.environ.items() if name != "CI"} | {"TERM": "xterm-256color"}
    with subprocess.Popen([command, "demo"], stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        try:
            for words, keys in script:
                seen = b""
                while words.encode() not in seen:
                    seen += os.read(ours, 65536)
                os.write(ours, keys.encode())
            while process.poll() is None:
                os.read(ours, 65536)
        except OSError:  # The terminal closes with the program.
            pass
        except BaseException:
            process.kill()
            raise
    os.close(ours)
    assert (process.returncode, keys) == (0, script[-1][1])


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", "pipx", "uv"])
def test_an_example_passes_and_the_interface_opens_with_its_themes(installer, source, sources):
    command = install(installer, sources[source])
    examples = Path(json.loads(call(command, "info", "-o", "json"))["folders"]["examples"])
    assert examples.is_relative_to(Path.cwd())
    assert "PASSED" in call(command, "run", examples / "first-test.yaml")
    theme = max(path.stem for path in (ROOT / "themes").glob("*.yaml"))
    use_the_interface(command, [("add_note", "\x10"), ("Actions", "theme\r"), (theme, "\r\x11")])
    if source == "wheel":
        refusal = subprocess.run([command, "probe", "demo"], capture_output=True, text=True)
        assert refusal.returncode == 2
        program, *arguments = shlex.split(refusal.stderr.partition("Install the [probe] extra: ")[2])
        call(TOOLS / program, *arguments, env=installing())
        call(command, "probe", "demo", "--max-calls", "5")


def test_the_action_installs_the_workbench_and_passes_actionlint():
    temporary = {"RUNNER_TEMP": str(Path.cwd()), "GITHUB_OUTPUT": "output", "GITHUB_ACTION_PATH": str(ROOT)}
    result = action_step(0, {"python": sys.executable}, env=INSTALLING | temporary)
    assert result.returncode == 0, result.stderr
    assert call(Path("output").read_text().strip().removeprefix("workbench="), "--version").startswith("workbench ")
    if not shutil.which("actionlint"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("actionlint is not installed")
    call("actionlint", ROOT / ".github" / "workflows" / "ci.yml")  # It reads the action that the workflow uses.


def test_the_pre_commit_hook_stops_a_broken_collection():
    call("git", "init", "--quiet")
    Path("broken.mcp.yaml").write_text("server: demo\nsteps: [{tol: a}]\n")
    call("git", "add", ".")
    argv = [TOOLS / "pre-commit", "try-repo", ROOT, "--all-files"]
    result = subprocess.run(argv, capture_output=True, text=True, env=INSTALLING)
    assert (result.returncode, "broken.mcp.yaml:2:10" in result.stdout) == (1, True), result.stdout

import contextlib
import gc
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import scripted_argv, serving  # noqa: E402
from support.oauth import guarded, guarded_address  # noqa: E402, F401

# With the SDK and Textual loaded, the collector's default pace slows the suite down.
gc.set_threshold(50_000, 10, 100)

# Under nohup, the commands that tests start would ignore SIGHUP too. A handler is not passed on to them.
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda number, frame: None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test has its own home, its own stored files and an empty working folder."""
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name, folder in (("APPDATA", "Roaming"), ("LOCALAPPDATA", "Local")):
        monkeypatch.setenv(name, str(tmp_path / "home" / "AppData" / folder))
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "stored"))
    for name in ("XDG_CONFIG_HOME", "NO_COLOR", "PYTHONDONTWRITEBYTECODE", "GITHUB_ACTIONS", "VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def http_server():
    """Starts the scripted server on loopback and gives its URL."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, style="json": stack.enter_context(serving(scripted_argv("--http", style, *flags)))


@pytest.fixture
def start_agent():
    """Starts the server of `workbench mcp` in this process, and gives a client of it."""
    from support.agents import agents

    with agents() as start:
        yield start


@pytest.fixture
def agent(start_agent):
    """With the defaults, and the scripted server registered as `s`."""
    started = start_agent()
    started.register()
    return started

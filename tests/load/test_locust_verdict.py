"""Under Locust, the time limit starts with the test, and a test without a call is no pass."""

import subprocess
import sys

import pytest
from support import collection, write

pytestmark = pytest.mark.slow


def locust(steps, seconds, while_importing=""):
    collection(steps)
    write(
        "locustfile.py",
        f"""
        import gevent
        from mcp_workbench.load.locust import CollectionUser

        class Tester(CollectionUser):
            collection = "test.yaml"

            def wait_time(self):
                self.environment.runner.quit()
                return 0
        {while_importing}
        """,
    )
    command = [sys.executable, "-m", "locust", "--headless", "-u", "1", "-t", f"{seconds}s", "--only-summary"]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


def test_a_slow_start_is_not_taken_from_the_run_time():
    result = locust("steps: [{tool: echo}]", 4, "gevent.sleep(0.01); gevent.monkey.get_original('time', 'sleep')(4)")
    assert result.returncode == 0
    assert "--run-time limit reached" not in result.stderr


def test_a_test_that_made_no_call_fails():
    result = locust("steps: [{sleep: 60s}, {tool: echo}]", 1)
    assert result.returncode == 1
    assert "No call was made" in result.stderr

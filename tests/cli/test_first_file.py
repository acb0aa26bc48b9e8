"""What `workbench new` writes for the demo passes as it stands."""

import pytest
from support import workbench


@pytest.mark.slow
def test_the_demos_first_file_passes_whole_and_without_its_writes():
    workbench("new", "--server", "demo")
    whole = workbench("run", "tests.mcp.yaml", "--strict")
    assert "PASSED  9 passed in" in whole.stdout
    assert workbench("run", "tests.mcp.yaml", "--strict", "--skip-tags", "writes").returncode == 0

"""What a host's config is told when its JSON is broken."""

import pytest

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.servers.configs.parsing import parse_lenient_json


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (r'{"command": "C:\Programs"}', "Double each backslash"),
        (r'{"command": "C:\users\me"}', "Double each backslash"),
        (r'{"command": "C:\\Programs" "args": []}', "Look for a missing comma"),
    ],
)
def test_a_backslash_is_blamed_only_where_it_is_at_fault(text, advice):
    with pytest.raises(WorkbenchError) as raised:
        parse_lenient_json(text, "mcp.json")
    assert raised.value.hint.startswith(advice)

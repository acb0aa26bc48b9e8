"""The keys of `paginate`."""

from mcp_workbench.collection.format.shapes import Key, Number, Record, Text
from mcp_workbench.collection.model import Paging

PAGING = Record(
    {
        "items": Key(Text(), "The path of a page's list, such as $.issues.", required=True),
        "cursor": Key(Text(), "The path of the next page's cursor, such as $.next_cursor.", required=True),
        "arg": Key(Text(), "The argument that takes the cursor. Default: cursor."),
        "more": Key(Text(), "The path of a flag that is false on the last page, if that page has a cursor too."),
        "max_pages": Key(Number(whole=True, minimum=1), "The step fails if there are more. Default: 100."),
    },
    lambda values, at, problems: Paging(**values),
    mistakes={
        **dict.fromkeys(("next", "next_cursor", "token"), "Did you mean 'cursor'?"),
        **dict.fromkeys(("param", "argument", "as"), "Did you mean 'arg'?"),
        **dict.fromkeys(("path", "collect", "gather"), "Did you mean 'items'?"),
        **dict.fromkeys(("limit", "max"), "Did you mean 'max_pages'? A page's size belongs under 'args'."),
    },
)

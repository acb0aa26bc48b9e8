"""CEL's loops give the same values on long lists as on short ones."""

import pytest

from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.engine.expressions import cel, cel_loops


def rows(count):
    return {"rows": [{"id": number} for number in range(count)]}


@pytest.mark.parametrize(
    ("expression", "count", "value"),
    [
        ("rows.all(a, rows.exists_one(b, b.id == a.id))", 150, True),
        ("rows.all(a, rows.exists_one(b, b.id == a.id || b.id == 149))", 150, False),
        ("rows.all(r, r.id >= 0)", 10_001, True),
        ("rows.all(r, r.id < 10000)", 10_001, False),
        ("!rows.exists(r, r.id == 10000)", 10_001, False),
        ("size(rows.map(r, r.id))", 9000, 9000),
        ("[rows].all(all, all.filter(r, r.id > 0).size() == 10000)", 10_001, True),
    ],
)
def test_a_long_list_is_looped_over(expression, count, value):
    assert cel.evaluate(expression, rows(count)) == value


@pytest.mark.parametrize(
    "expression",
    [
        "rows.map(r, r.id * 2).filter(n, n % 3 == 0)",
        "rows.map(r, r.id > 4, {'n': r.id})[1].n",
        "7 in rows.map(r, r.id) && 8 in [7, 8].filter(n, n > 7)",
        "(rows + rows).filter(r, r.id == 1).size()",
        "{'a': rows}['a'] . map(r, ').map(x, ' + string(r.id))",
        "rows.map(r, rows.filter(s, s.id < r.id).size())",
        "rows.map(r, r.id > 7, rows.map(s, s.id + r.id))",
        "rows.filter(r, rows.map(s, s.id * 2).exists(n, n == r.id))",
        "rows.map(r, r.id).all(n, 10 / n > 5)",
        "rows.map(r, r.id).exists_one(n, n > 7)",
        "rows.map(r, r.gone).size() > 0 || true",
        "has(rows[0].gone) ? rows[0].gone.map(r, r) : []",
    ],
)
def test_pieces_give_what_the_library_gives(expression, monkeypatch):
    whole = cel.evaluate(expression, rows(10))
    monkeypatch.setattr(cel_loops, "PIECE", 3)
    assert cel.evaluate(expression, rows(10)) == whole


def test_an_error_in_a_piece_keeps_its_reason():
    with pytest.raises(WorkbenchError, match=r": .*gone"):
        cel.evaluate("rows.map(r, r.gone).size()", rows(1001))


def test_too_much_work_is_refused_with_what_to_write():
    with pytest.raises(WorkbenchError, match="too much work") as refusal:
        cel.evaluate("rows.all(a, rows.exists_one(b, b == a))", {"rows": list(range(9000))})
    assert "$.rows[*].id" in refusal.value.hint

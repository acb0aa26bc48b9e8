"""Values that miss their mark: a slip in a name, text where none fits, a comma without quotes."""

import pytest
from support import collection, problems, scripted, write

import mcp_workbench


def found(text, **options):
    return [(problem.code, problem.position.line) for problem in problems(text, **options)]


@pytest.mark.parametrize(
    "step",
    [
        "{tool: t, when: enabled == true}",
        "{tool: t, when: 'false != enabled && true'}",
        "{tool: t, when: 'n in [1, 5]'}",
        "{tool: t, when: alias == 5}",
        "{tool: t, when: env.CI == true}",
        "{set: {x: 'n == 5 ? 1 : 2'}}",
        "{tool: t, retry: {until: n != -1.5}}",
        "{tool: t, expect: [{rule: output.count != n}]}",
        "{tool: t, expect: [{path: $.n, not: true, equals: '{{n}}'}]}",
    ],
)
def test_text_against_a_boolean_or_a_number(step):
    text = f"vars: {{enabled: false, n: 0, alias: '{{{{n}}}}'}}\nsteps:\n  - {step}"
    assert found(text, variables={"enabled": "true", "n": "5"}) == [("text-compared", 3)]


@pytest.mark.parametrize(
    ("step", "value"),
    [
        ("{tool: t, when: n == 5}", 5),
        ("{tool: t, when: 'n == \"5\"'}", "5"),
        ("{tool: t, when: int(n) == 5}", "5"),
        ("{tool: t, when: 'size(n) == 1 || n.size() == 1'}", "5"),
        ("{tool: t, when: '\"n == 5\" != n'}", "5"),
        ("{tool: t, when: '[5].all(n, n == 5)'}", "5"),
        ("{tool: t, expect: [{rule: string(output.n) == n}]}", "5"),
        ("{tool: t, expect: [{rule: output.n == n}]}", "five"),
        ("{tool: t, expect: [{not: true, equals: '{{n}}'}]}", "5"),
        ("{tool: t, args: {count: '{{n}}'}}", "5"),
        ("{set: {n: int(n)}}\n  - {tool: t, when: n == 5}", "5"),
    ],
)
def test_sound_comparisons_stay_quiet(step, value):
    assert found(f"vars: {{n: 0}}\nsteps:\n  - {step}", variables={"n": value}) == []


def test_text_is_followed_into_an_included_file():
    write("part.yaml", "steps:\n  - {tool: t, when: on == true}")
    (warning,) = problems("steps: [{include: part.yaml, with: {on: '{{flag}}'}}]", variables={"flag": "true"})
    assert (warning.code, str(warning.position)) == ("text-compared", "part.yaml:2:21")


def test_a_slip_under_with():
    write("part.yaml", "vars: {want: 1}\nsteps: [{tool: t, args: {a: '{{want}}', b: '{{other}}'}}]")
    (warning,) = problems("steps: [{include: part.yaml, with: {wnat: 2, other: 3}}]")
    assert (warning.code, warning.position.column) == ("unused-variable", 37)
    assert warning.hint == "Did you mean 'want'?"


def given(*paths, **options):
    report = mcp_workbench.run(*paths, **options)
    return [(item["code"], item["hint"]) for run in report.json["runs"] for item in run["problems"]]


def test_a_slip_on_the_command_line():
    path = collection("vars: {want: 1}\nsteps: [{set: {x: want}}]", False)
    assert given(path, variables={"wnat": 2}) == [("unused-variable", "Did you mean 'want'?")]
    assert given(path, variables={"want": 2, "region": "eu"}) == []
    assert mcp_workbench.run(path, variables={"wnat": 2}, strict=True).exit_code == 1


def test_a_name_that_another_file_of_the_suite_uses_is_no_slip():
    write("suite/a.yaml", "vars: {want: 1}\nsteps: [{set: {x: want}}]")
    write("suite/b.yaml", "steps: [{set: {x: wants}}]")
    assert given("suite", variables={"wants": 2}) == []


def test_a_name_that_only_an_included_file_has():
    write("part.yaml", "vars: {want: 1}\nsteps: [{set: {x: want}}]")
    ((code, hint),) = given(collection("steps: [{include: part.yaml}]", False), variables={"want": 2})
    assert code == "unused-variable"
    assert 'with: {want: "{{want}}"}' in hint


@pytest.mark.parametrize("args", ["{title: Milk, eggs}", "{price: 1,000}", "{a: {b: x, y, c: 1}}"])
def test_an_unquoted_comma(args):
    assert found(f"steps:\n  - tool: t\n    args: {args}") == [("unquoted-comma", 3)]


@pytest.mark.parametrize("args", ["{a: 'Milk, eggs'}", "{a: x, b: }", "{a: x, b : null}", "{a: [x, y]}", "{a, b}"])
def test_commas_that_are_meant(args):
    assert found(f"steps:\n  - tool: t\n    args: {args}") == []


def test_an_unquoted_comma_in_a_data_file():
    path = collection("steps: [{set: {x: title}}]", False)
    assert [code for code, _ in given(path, data=write("rows.yaml", "- {title: Milk, eggs}"))] == ["unquoted-comma"]


def test_a_table_as_a_spreadsheet_saves_it():
    rows = "count,flag,x,zip\n12.0,TRUE,2.0,TRUE\n1.2E+03,False,1.5,1.0\n9007199254740993.0,true,1,007"
    step = "{tool: typed, args: {count: '{{count}}', flags: ['{{flag}}'], point: {x: '{{x}}'}, zip: '{{zip}}'}}"
    report = mcp_workbench.run(collection(f"steps: [{step}]", scripted()), data=write("rows.csv", rows))
    sent = [
        (repr(out["count"]), *out["flags"], repr(out["point"]["x"]), out["zip"])
        for out in (s.output for s in report.steps)
    ]
    assert sent == [("12", True, "2.0", "TRUE"), ("1200", False, "1.5", "1.0"), ("9007199254740993", True, "1", "007")]


def test_a_fraction_is_no_integer():
    report = mcp_workbench.run(collection("steps: [{tool: typed, args: {count: '{{n}}'}}]"), variables={"n": "12.5"})
    assert "must be of type integer" in report.steps[0].message

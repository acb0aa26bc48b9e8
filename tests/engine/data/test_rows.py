"""`--data`: the formats, spreadsheets' habits, labels and precedence."""

import asyncio
import json
from pathlib import Path

import pytest
from support import calls, collection, run_options, scripted, workbench, write

from mcp_workbench.core.secrets import Masker
from mcp_workbench.engine.data.files import read_data
from mcp_workbench.engine.run import Run
from mcp_workbench.engine.suite import Suite

USES = "steps: [{tool: echo, args: {title: '{{title}}', zip: '{{zip_code}}'}}]"
ROWS = [{"title": "Crème, brûlée", "zip_code": "00501"}, {"title": "no", "zip_code": "1e3"}]
CSV = 'title,zip_code\n"Crème, brûlée",00501\nno,1e3\n'
SEMICOLONS = "title;zip_code\nCrème, brûlée;00501\nno;1e3\n"
TSV = SEMICOLONS.replace(";", "\t")


def suite(content, name="rows.csv", text=USES, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Suite([collection(text)], run_options(data=Path(name), **options), lambda event: None, Masker())


def planned(*arguments, **keywords):
    """Each run's variables, its label, and its problems, with nothing started."""
    results = [(run, run.rehearse() if isinstance(run, Run) else run) for run in suite(*arguments, **keywords).plan()]
    return (
        [run.scope.variables for run, result in results if not result.errors],
        [result.variant for _, result in results],
        [str(problem) for _, result in results for problem in result.problems],
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", CSV),
        ("rows.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("rows.csv", CSV.replace("\n", "\r").rstrip()),
        ("rows.csv", SEMICOLONS),
        ("rows.csv", f"sep=;\r\n{SEMICOLONS}"),
        ("rows.csv", f"Title;\nExported today, by me, at noon;\n;\n{SEMICOLONS};\n;\n"),
        ("rows.csv", CSV.replace("title,zip_code", " TITLE\xa0,Zip Code ").replace("\nno", "\n\n,\nno")),
        ("rows.csv", 'title, zipCode\n"Crème, brûlée", 00501\nno, "1e3"\n'),
        ("rows.csv", ',zip_code,Result,title,,\n,00501,ok,"Crème, brûlée",,\n,1e3,ok,no,,\n'),
        ("rows.csv", f"```csv\n{CSV}```\n"),
        ("rows.tsv", TSV),
        ("rows.txt", TSV.replace("\n", "\r\n").encode("utf-16")),
        ("rows.json", json.dumps(ROWS, indent=2)),
        ("rows.json", json.dumps({"cases": ROWS}).encode("utf-16")),
        ("rows.jsonl", "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("rows", "\n".join(map(json.dumps, ROWS))),
        ("rows.yaml", "- {Title: 'Crème, brûlée', zip_code: 00501}\n- {title: no, zip_code: '1e3'}\n"),
    ],
)
def test_every_format_as_it_is_saved_gives_the_same_rows(name, content):
    rows, _, problems = planned(content, name)
    assert (rows, problems) == (ROWS, [])


def test_a_single_column_is_not_split_and_a_quoted_cell_keeps_its_lines():
    rows, _, _ = planned('title\n1,5\n"a\r\n\r\n""b"""\n', text="steps: [{resource: '{{title}}'}]")
    assert rows == [{"title": "1,5"}, {"title": 'a\n\n"b"'}]


@pytest.mark.parametrize(
    ("content", "second", "warning"),
    [
        (CSV.encode("cp1252"), ROWS[1], "rows.csv:2:1: the file is not UTF-8, and is read as Windows-1252"),
        (CSV.replace("no,1e3", "no"), {"title": "no", "zip_code": ""}, "rows.csv:3:1: this row has fewer cells"),
        (CSV.replace("no,", "no ,"), {"title": "no ", "zip_code": "1e3"}, "rows.csv:3:1: the cell under 'title'"),
        (CSV.replace("no,", "title,zip_code\nno,"), ROWS[1], "rows.csv:3:1: this row repeats the header"),
    ],
)
def test_a_guess_is_named(content, second, warning):
    rows, _, (problem,) = planned(content)
    assert (rows, problem[: len(warning)]) == ([ROWS[0], second], warning)


def test_a_file_that_mixes_encodings_is_told_what_became_of_its_text():
    Path("rows.csv").write_bytes(CSV.encode() + b"\xff,1\n")
    (warning,) = read_data(Path("rows.csv"), {"title", "zip_code"}).warnings
    assert warning.code == "data-encoding"
    assert warning.position.line == 2
    assert "'Ã¨'" in warning.hint


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.csv", "", "rows.csv:1:1: the data file has no rows"),
        ("rows.csv", "title,zip_code\n,\n", "has no rows"),
        ("rows.csv", "Milk,1\nEggs,2\n", "no column is named after a variable"),
        ("rows.csv", "title,zip_code\na,b\nc,d,e\n", "rows.csv:3:1: this row has a cell beyond the header's 2 columns"),
        ("rows.csv", 'title,zip_code\n"a,b\nc,d\n', "rows.csv:2:1: the quotes of this row do not pair up"),
        ("rows.csv", "title,title\na,b\n", "two columns are named 'title'"),
        ("rows.csv", "Zip Code,zipcode\na,b\n", "'Zip Code' and 'zipcode' both stand for the variable 'zip_code'"),
        ("rows.csv", "title\na\nb\n", "test.yaml:1:54: the variable 'zip_code' is not set"),
        ("rows.csv", CSV.encode() + b"\x81,1\n", "rows.csv:4:1: the byte 0x81 is not valid UTF-8"),
        ("rows.xlsx", b"PK\x03\x04", "is a workbook"),
        ("rows.jsonl", '{"title": "a"}\n{"title": }', "rows.jsonl:2:11: invalid JSON"),
        ("rows.jsonl", '{"title": "a"}\n{"title": 1, "title": 2}', "rows.jsonl:2:1: the JSON that starts here"),
        ("rows.json", '[{"title": "a"}, 5]', "row 2 is a number, not a mapping"),
        ("rows.yaml", "title: [a, b]", "the data is an object, not a list of rows"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_told_once_and_nothing_runs(name, content, message):
    rows, _, (problem,) = planned(content, name)
    assert (rows, message in problem) == ([], True), problem


def test_rows_that_may_not_be_cases_are_named():
    rows, _, problems = planned("Title,Q3\ntitle,zip_code\n-,(US)\na,1\nTotal,1\n")
    assert [row["title"] for row in rows] == ["-", "a", "Total"]
    assert problems == [
        "rows.csv:1:1: this row is left out, and line 2 is taken for the header",
        "rows.csv:3:1: this row looks like part of the header",
        "rows.csv:5:1: this row looks like a total",
    ]


def test_variables_that_differ_only_in_case_need_exact_headers():
    text = "steps: [{resource: '{{id}}/{{ID}}'}]"
    assert planned("ID,id\na,b\n", text=text)[0] == [{"ID": "a", "id": "b"}]
    assert "could be the variable 'ID' or 'id'" in planned("Id\na\n", text=text)[2][0]


def test_a_misspelt_column_does_not_hide_behind_a_default():
    _, _, problems = planned("titel,zip_code\na,b\n", text=f"vars: {{title: x}}\n{USES}")
    assert problems == ["rows.csv:1:1: the column 'titel' is not used"]


def test_a_row_that_lacks_a_variable_does_not_stop_the_others():
    rows, labels, (problem,) = planned(json.dumps([{"title": "a"}, ROWS[1]]), "rows.json")
    assert (rows, labels[0], "'zip_code' is not set" in problem) == ([ROWS[1]], "row 1: title=a", True)


def test_later_wins_vars_environment_row_and_command_line():
    text = """
        vars: {a: vars, b: vars, c: vars, d: vars, made: "from {{c}}"}
        environments: {test: {b: environment, c: environment, d: environment}}
        steps: [{sleep: 0s}]
    """
    rows, _, _ = planned("c,d\nrow,row\n", text=text, environment="test", variables={"d": "flag"})
    assert rows == [{"a": "vars", "b": "environment", "c": "row", "d": "flag", "made": "from row"}]


def test_a_case_column_names_the_row_and_long_cells_are_left_out():
    _, labels, _ = planned(f"Case,title,zip_code\nthe usual,a,1\n,{'x' * 50},\n")
    assert labels == ["row 1: the usual", 'row 2: zip_code=""']


def test_cells_are_text_that_the_schema_types_and_never_templates():
    text = "steps: [{tool: typed, args: {zip: '{{zip}}', count: '{{count}}'}}, {set: {kept: count + '!'}}]"
    report = asyncio.run(suite("zip,count\n007,5\n{{count}},6\n", text=text).execute())
    assert [step.reply.output for step in report.steps] == [
        {"zip": "007", "count": 5},
        {"kept": "5!"},
        {"zip": "{{count}}", "count": 6},
        {"kept": "6!"},
    ]


def test_each_row_has_a_baseline_that_a_new_row_leaves_alone():
    text = "steps: [{id: a, tool: echo, args: {t: '{{title}}'}, snapshot: true}]"
    long = "x" * 50
    asyncio.run(suite(f"title\none\n{long}1\n", text=text, update_snapshots=True, jobs=2).execute())
    report = asyncio.run(suite(f"title\n{long}2\n{long}1\none\n", text=text).execute())
    assert [run.status for run in report.runs] == ["failed", "passed", "passed"]


def test_a_secret_cell_is_in_no_label_report_or_baseline():
    collection("""
        secrets: [pin, header]
        vars: {header: "Key {{code}}"}
        steps:
          - {tool: echo, args: {user: "{{user}}", pin: "{{pin}}", h: "{{header}}"}, snapshot: true}
          - {set: {n: size(password)}, expect: {path: $.n, equals: 8}}
    """)
    write("rows.csv", f"user,PIN,code,password\nada,{'hush-' * 20},hush-2,hush-3\nbob,hush-4,hush-5,hush-66\n")
    result = workbench("run", "test.yaml", "--data", "rows.csv", "-u", "-q", "-R", "out")
    assert result.returncode == 1
    assert "test [row 2: user=bob]\n  ✗ set n" in result.stdout
    written = [path.read_text() for path in (Path("test.snap.json"), *Path("out").iterdir())]
    assert [("user=ada" in text, "hush" in text) for text in written] == [(True, False)] * 4
    assert "hush" not in result.all


def test_in_a_folder_a_collection_that_uses_no_column_runs_once():
    collection(USES, name="a.yaml")
    collection("steps: [{sleep: 0s}]", name="b.yaml")
    write("rows.yaml", "- {title: steps, zip_code: '1', tool: t}\n- {title: b, zip_code: '2'}")
    plan = Suite([Path()], run_options(data=Path("rows.yaml")), lambda event: None, Masker()).plan()
    assert [run.result.file for run in plan] == ["a.yaml", "a.yaml", "b.yaml"]


def test_validate_knows_the_columns_and_holds_each_row_against_the_server():
    collection("steps: [{tool: typed, args: {count: '{{count}}'}}]", scripted("--log", "log.jsonl"))
    write("rows.csv", "Count\n1\nmany\n")
    assert workbench("validate", "test.yaml").returncode == 2
    assert workbench("validate", "--strict", "test.yaml", "--data", "rows.csv").returncode == 0
    live = workbench("validate", "--live", "test.yaml", "--data", "rows.csv", "-o", "json")
    (problem,) = json.loads(live.stdout)["problems"]
    assert (live.returncode, problem["message"].endswith("[row 2: count=many]"), calls()) == (2, True, [])
    missing = workbench("validate", "test.yaml", "--data", "row.csv")
    assert (missing.returncode, "Did you mean rows.csv?" in missing.stdout) == (2, True)


def test_a_rondo_takes_rows_for_its_keys():
    text = "keys: {city: Oslo}\nrondo: [{tool: echo, args: {c: '{{city}}', n: '{{n}}'}}]"
    assert planned("City,N\nRome,1\n", text=text)[0] == [{"city": "Rome", "n": "1"}]

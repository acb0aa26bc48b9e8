import asyncio
import difflib
import json
import sys
from pathlib import Path

import pytest
from support import SERVERS, assert_passed, collection, run_file, run_options, stdio, workbench, write

import mcp_workbench
from mcp_workbench.core.errors import WorkbenchError
from mcp_workbench.core.secrets import Masker
from mcp_workbench.mutation.model import Kind, MutateOptions, Obstacle
from mcp_workbench.mutation.mutator import Mutator

LEDGER = stdio([sys.executable, "-S", str(SERVERS / "ledger.py")])


def mutated(text, **options):
    path = collection(text, LEDGER)
    return asyncio.run(Mutator([path], run_options(), MutateOptions(**options), Masker()).execute())


def of_step(step, **options):
    return mutated(f"steps:\n  - {step}", **options)


def changes(report):
    return [survivor.change for survivor in report.survivors]


def checks(report):
    found = [survivor.check for survivor in report.survivors]
    return [check for index, check in enumerate(found) if check not in found[:index]]


def server_calls():
    return Path("calls.log").read_text().splitlines()


def test_a_step_without_checks_notices_only_an_error():
    report = of_step("{tool: echo, args: {n: 1, tags: [a, b]}}")
    assert changes(report) == [
        "$.n changes from 1 to 2",
        "$.n is dropped",
        '$.tags[0] changes from "a" to "changed"',
        '$.tags[1] changes from "b" to "changed"',
        "$.tags is emptied",
        "$.tags loses its last item",
    ]
    assert checks(report) == [{"path": "$.n", "equals": 1}, {"path": "$.tags", "equals": ["a", "b"]}]
    assert report.score == 14.2


def test_checks_are_judged_again_without_a_call():
    report = of_step("{tool: echo, args: {n: 1, tags: [a, b]}, expect: {equals: {n: 1, tags: [a, b]}}}")
    assert report.score == 100
    assert len(server_calls()) == 2


def test_a_snapshot_catches_everything():
    path = collection("steps: [{tool: echo, args: {n: 1, tags: [a]}, snapshot: true}]", LEDGER)
    run_file(path, update_snapshots=True)
    before = Path("test.snap.json").read_bytes()
    assert mutated("steps: [{tool: echo, args: {n: 1, tags: [a]}, snapshot: true}]").score == 100
    assert Path("test.snap.json").read_bytes() == before


def test_a_check_on_the_text_catches_only_what_it_names():
    report = of_step("""{tool: echo, args: {a: 1, b: 2}, expect: {path: text, contains: '"a":1'}}""")
    assert {survivor.path for survivor in report.survivors} == {"$.b"}


def test_what_varies_or_will_vary_is_not_counted():
    report = of_step("{tool: stamp}")
    assert {survivor.path for survivor in report.survivors} == {"$.kind"}
    assert report.varying == 3


def test_an_order_that_varies_is_checked_unordered():
    report = of_step("{tool: colours}")
    assert checks(report) == [{"path": "$.colours", "equals": ["red", "green"], "unordered": True}]


def test_prose_is_changed_only_where_it_is_steady():
    report = of_step("{tool: story}")
    assert checks(report) == [{"contains": "took the long road"}, {"contains": "Found 3 apples"}]


def test_the_output_schema_catches_a_dropped_field_but_not_another_member_of_its_enum():
    assert changes(of_step("{tool: state}")) == ['$.state changes from "open" to "closed"']


def of_result(texts, expect, args=None, **result):
    content = [{"type": "text", "text": text} for text in texts]
    write("canned.json", json.dumps({"content": content, **result}))
    return of_step(json.dumps({"tool": "canned", "args": args or {}, "expect": expect}))


FOUND = {"found": [{"name": "Ann"}], "count": 1}


@pytest.mark.parametrize(
    ("texts", "missing"),
    [
        ([json.dumps(FOUND["found"], indent=2)], []),
        (["Searched well", json.dumps(FOUND)], [{"path": "text", "contains": "Searched well"}]),
        ([f"Searched well: {json.dumps(FOUND)}"], [{"path": "text", "contains": "Searched well:"}]),
    ],
    ids=["of one field", "beside prose", "amid prose"],
)
def test_a_text_copy_of_the_structured_content_is_no_gap_of_its_own_but_prose_is(texts, missing):
    assert checks(of_result(texts, {"equals": FOUND}, structuredContent=FOUND)) == missing


def test_a_text_copy_changes_with_its_source():
    report = of_result(['[{"name": "Ann"}]'], {"path": "text", "contains": '"Ann"'}, structuredContent=FOUND)
    assert {survivor.path for survivor in report.survivors} == {"$.count"}


def test_an_expected_error_is_turned_into_a_success_and_reworded():
    report = of_step("{tool: get, args: {id: 9}, expect: {is_error: true}}")
    assert report.caught == 1
    assert checks(report) == [{"equals": "no such item"}]


PYDANTIC = """Error executing tool quote: 1 validation error for quoteArguments
size
  Input should be 'small' or 'large' [type=literal_error]
    For further information visit https://errors.pydantic.dev/2.14/v/literal_error"""


@pytest.mark.parametrize(
    ("text", "check"),
    [
        (PYDANTIC, {"contains": "size"}),
        ('Invalid arguments for tool quote: [{"type": "enum", "path": ["n"]}]', {"matches": r"\bn\b"}),
        ("Input validation error: 'tiny' is not one of ['small']", {"contains": "tiny"}),
        ("Error executing tool quote: The shop is closed.", {"contains": "The shop is closed."}),
        ("Input validation error: too many properties", None),
    ],
    ids=["pydantic", "zod", "jsonschema", "the server's own", "nothing lasting"],
)
def test_the_wording_of_an_error_is_one_change_and_its_check_holds_no_words_of_a_library(text, check):
    report = of_result([text], {"is_error": True}, {"type": "tea", "size": "tiny", "n": 1}, isError=True)
    assert report.judged == 2
    assert checks(report) == [check]


def test_a_few_words_of_an_error_are_enough():
    assert of_result([PYDANTIC], [{"is_error": True}, {"contains": "size"}], isError=True).score == 100


def test_a_version_counts_but_is_pinned_only_if_it_was_sent():
    data = {"asked": "1.0.0", "engine": "3.45.1", "note": "lib v2.1 is ready"}
    report = of_result(["See https://lib.example/2.14/ for more\n"], [], {"release": "1.0.0"}, structuredContent=data)
    assert list(filter(None, checks(report))) == [
        {"path": "text", "contains": "for more"},
        {"path": "$.asked", "equals": "1.0.0"},
        {"path": "$.engine", "exists": True},
        {"path": "$.note", "contains": "is ready"},
    ]
    assert {one.path for one in report.survivors if one.obstacle is Obstacle.VERSION} == {"text", "$.engine"}


def test_a_later_step_that_reads_the_answer_is_played_without_the_server():
    report = mutated("""
        steps:
          - {id: first, tool: echo, args: {a: 1, b: 2}}
          - {from: first, expect: {path: $.a, equals: 1}}
    """)
    assert {survivor.path for survivor in report.survivors} == {"$.b"}
    assert len(server_calls()) == 2


def test_a_value_that_is_passed_on_is_tried_on_the_server_and_names_no_neighbour():
    report = mutated("""
        tests:
          - name: reads back
            steps:
              - {tool: add, args: {name: x}, capture: {id: $.id}, expect: {path: $.name, equals: x}}
              - {tool: get, args: {id: "{{id}}"}, expect: {equals: {id: "{{id}}", name: x}}}
    """)
    assert report.score == 100
    assert {line for line in server_calls() if line.startswith("get")} == {'get {"id": 1}', 'get {"id": 7000004}'}


def test_a_test_that_fails_alone_anyway_catches_nothing_by_that():
    report = mutated("""
        tests:
          - {name: makes, steps: [{tool: add, args: {name: x}, expect: {equals: {id: 1, name: x}}}]}
          - name: leans on it
            steps:
              - {tool: get, args: {id: 1}, capture: {name: $.name}, expect: {path: $.id, equals: 1}}
              - {tool: echo, args: {said: "{{name}}"}, expect: {path: $.said, equals: "{{name}}"}}
    """)
    assert changes(report) == ['$.name changes from "x" to "changed"']


def test_a_failure_that_is_rescued_is_not_noticed():
    report = mutated("""
        steps:
          - block: [{tool: echo, args: {a: 1}, expect: {path: $.a, equals: 1}}]
            rescue: [{set: {fine: "true"}}]
    """)
    assert report.score == 0


def test_set_up_and_clean_up_do_not_count_where_the_tool_is_tested():
    report = mutated("""
        isolation: test
        before_each: [{tool: add, args: {name: first}}]
        after_each: [{tool: list_items}]
        tests:
          - {name: adds, steps: [{tool: add, args: {name: x}, expect: {equals: {id: 2, name: x}}}]}
    """)
    assert report.score == 100
    assert report.set_up_calls == 2


WRITES = """
    steps:
      - {tool: add, args: {name: old}, expect: {equals: {id: 1, name: old}}}
      - {tool: rename, args: {id: 1, name: new}, expect: {equals: {ok: true}}}
"""


def swallowed(report):
    return [survivor for survivor in report.survivors if survivor.kind is Kind.SWALLOWED]


def test_a_write_that_nothing_reads_survives_only_under_deep():
    assert mutated(WRITES).score == 100
    [survivor] = swallowed(mutated(WRITES, deep=True))
    assert survivor.change == "rename answers as before, but does nothing"
    assert survivor.check is None


def test_a_swallowed_write_gets_its_check_on_the_later_read():
    [survivor] = swallowed(mutated(WRITES + "      - {tool: get, args: {id: 1}}", deep=True))
    assert survivor.check == {"path": "$.name", "equals": "new"}
    assert survivor.check_site.line == 4


def test_fix_adds_lines_and_changes_no_other():
    text = """
        steps:
          # Kept.
          - tool: echo  # This too.
            args: {a: 1, b: '\\{{x}}'}
            expect:
              - {path: $.a, equals: 1}
          - tool: echo
            args: {n: "{{item}}"}
            loop: [5, 6]
    """
    before = collection(text, LEDGER).read_text().splitlines()
    report = mutated(text, fix=True)
    after = Path("test.yaml").read_text().splitlines()
    assert [line for line in difflib.ndiff(before, after) if not line.startswith(" ")] == [
        r"+       - {path: $.b, equals: '\{{x}}'}",
        "+     expect:",
        '+       - {path: $.n, equals: "{{item}}"}',
    ]
    assert report.score == 100
    assert [survivor.site.line for survivor in report.fixed[-1:]] == [8]
    assert_passed(run_file("test.yaml"))


def test_fix_unfolds_a_step_that_would_outgrow_its_line_and_reaches_included_files():
    part = write("part.yaml", "steps:\n  - {tool: echo, args: {first: one, second: two, third: three, fourth: four}}\n")
    assert mutated("steps: [{include: part.yaml}]", fix=True).checks_added == 4
    assert max(map(len, part.read_text().splitlines())) < 100
    assert mutated("steps: [{include: part.yaml}]").score == 100


def test_fix_pins_nothing_that_depends_on_the_order_of_tests():
    tests = "".join(f"\n  - {{name: {name}, steps: [{{tool: add, args: {{name: {name}}}}}]}}" for name in "abc")
    report = mutated(f"tests:{tests}", fix=True)
    assert {survivor.path for survivor in report.survivors} == {"$.id"}
    assert {survivor.path for survivor in report.fixed} == {"$.name"}


def test_what_another_test_left_gets_no_check_and_counts_unless_the_step_checks_its_own_item():
    report = mutated("""
        tests:
          - {name: first, steps: [{tool: add, args: {name: a}, expect: {path: $.name, equals: a}}]}
          - name: second
            steps:
              - {tool: add, args: {name: b}}
              - {tool: list_items, expect: {path: "$.items[*].name", contains: b}}
    """)
    assert [path for path in dict.fromkeys(one.path for one in report.survivors) if "name" in path] == []
    assert {one.obstacle for one in report.survivors if one.path == "$.id"} == {Obstacle.ORDER}


def test_a_suggested_check_holds_when_its_test_runs_alone():
    add = "steps: [{tool: add, args: {name: x}, expect: {path: $.name, equals: x}}]"
    # With these names, no shuffle puts the reading test first.
    report = mutated(f"""
        name: shared
        tests:
          - {{name: a, {add}}}
          - {{name: reads, steps: [{{tool: list_items}}]}}
          - {{name: b, {add}}}
    """)
    assert {one.obstacle for one in report.survivors} == {Obstacle.ORDER}
    assert checks(report) == [None]


def test_a_secret_is_neither_shown_nor_pinned():
    report = mutated(
        "secrets: [word]\nvars: {word: hunter2-hunter2}\nsteps: [{tool: echo, args: {say: 'it is {{word}} now', n: 1}}]"
    )
    assert report.survivors
    assert "hunter2" not in repr(report)


def test_a_suite_that_calls_nothing_has_no_score():
    with pytest.raises(WorkbenchError, match="no answer that could be changed"):
        of_step("{list: tools}")


def test_the_command_gates_and_reports():
    collection("steps: [{name: <b>one</b>, tool: echo, args: {n: 1}}]", LEDGER)
    result = workbench("mutate", "test.yaml", "--min-score", "50", "-o", "json", "-R", "out")
    assert result.returncode == 1
    document = json.loads(result.stdout)
    assert document["score"] == 33.3
    assert document["survivors"][0]["line"] == 1
    assert document["survivors"][0]["check"] == {"path": "$.n", "equals": 1}
    page = Path("out/report.html").read_text()
    assert "$.n is dropped" in page
    assert "&lt;b&gt;one" in page
    assert workbench("mutate", "test.yaml", "--min-score", "33").returncode == 0


def test_a_red_suite_is_refused_and_leaves_no_old_score():
    collection("steps: [{tool: echo, args: {n: 1}, expect: {path: $.n, equals: 2}}]", LEDGER)
    write("out/report.html", "Score 100")
    result = workbench("mutate", "test.yaml", "--fix", "-R", "out")
    assert result.returncode == 2
    assert "the suite is red" in result.stderr
    assert "test.yaml:1" in result.stderr
    assert "Score 100" not in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["missing.yaml"], 2, "missing.yaml does not exist"),
        (["test.yaml", "-k", "nothing"], 2, "no step is selected"),
        (["test.yaml", "--server", "./absent"], 3, "absent"),
    ],
)
def test_a_suite_that_never_ran_is_not_called_red(arguments, code, cause):
    collection("steps: [{tool: echo}]", LEDGER)
    result = workbench("mutate", *arguments)
    assert result.returncode == code
    assert cause in result.stderr
    assert "is red" not in result.stderr


@pytest.mark.slow
def test_fix_pins_nothing_that_another_test_must_have_left():
    """Under these names, no shuffled replay has the reading test first."""
    adding = "".join(f"\n  - {{name: adds {n}, steps: [{{tool: add, args: {{name: x}}}}]}}" for n in range(5))
    reading = "[{tool: get, args: {id: 1}, allow_error: any}]"
    mutated(f"tests:{adding}\n  - {{name: finds, steps: {reading}}}", fix=True)
    assert mcp_workbench.run("test.yaml", patterns="finds").passed


def test_fix_pins_no_place_in_a_list_that_other_tests_add_to():
    steps = "[{tool: add, args: {name: x}}, {tool: list_items}]"
    report = mutated(f"tests:\n  - {{name: a, steps: {steps}}}\n  - {{name: b, steps: {steps}}}", fix=True)
    assert {survivor.path for survivor in report.fixed} == {"$.name"}

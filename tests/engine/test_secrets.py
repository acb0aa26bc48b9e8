"""A secret shows up nowhere, even when the server echoes it."""

import base64
import html
import json
import os
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import collection, run, scripted, workbench, write

from mcp_workbench.core.secrets import Masker, is_credential_name
from mcp_workbench.engine.results import Report
from mcp_workbench.reports.github import job_summary
from mcp_workbench.reports.html import html_report
from mcp_workbench.reports.json_report import report_json
from mcp_workbench.reports.junit import junit_xml

SECRET = "hunter2-XYZZY"


def everything_written(*flags):
    result = workbench("run", "test.yaml", "-v", "-r", "--trace", "-R", "out", *flags)
    files = [*Path("out").iterdir(), *Path(os.environ["WORKBENCH_HOME"]).rglob("*.json")]
    assert (result.returncode, len(files)) == (1, 5), result.all
    (names_of_failures,) = (path for path in files if path.name == "last-failed.json")
    texts = [result.stdout, result.stderr, *(path.read_text() for path in files if path != names_of_failures)]
    assert all("***" in text for text in texts)
    return "".join(texts) + names_of_failures.read_text()


ECHOING = "steps: [{tool: env, expect: {path: $.%s, equals: nope}}]"


@pytest.mark.parametrize(
    "keys",
    [
        {"auth": {"type": "bearer", "token": SECRET}},
        {"auth": {"type": "api_key", "key": SECRET, "header": "X-Plain"}},
        {"auth": {"type": "basic", "username": "me", "password": SECRET}},
        {"headers": {"X-Auth-Token": SECRET}},
        {},
    ],
    ids=["bearer", "api_key", "basic", "header", "url"],
)
def test_http_credentials(http_server, keys):
    url = http_server() if keys else http_server().replace("://", f"://me:{SECRET}@")
    collection(ECHOING % "headers", {"url": url, **keys})
    written = everything_written()
    assert "XYZZY" not in written
    assert base64.b64encode(f"me:{SECRET}".encode()).decode() not in written


def test_environment_variables_and_arguments(monkeypatch):
    monkeypatch.setenv("INHERITED_PASSWORD", f"a-{SECRET}")
    server = scripted("--api-key", f"b-{SECRET}", env={"MY_TOKEN": f"c-{SECRET}", "DB": f"pg://u:d-{SECRET}@h/db"})
    collection(ECHOING % "argv", server)
    assert "XYZZY" not in everything_written()


def test_listed_variables_in_any_spelling(monkeypatch):
    monkeypatch.setenv("PLAIN", f'"é\\ {SECRET}')
    collection("""
        secrets: [word, env.PLAIN]
        steps: [{tool: echo, args: {a: "{{word}}", stderr: "saw {{env.PLAIN}}", log: "{{word}}"}, expect: {equals: {}}}]
    """)
    assert "XYZZY" not in everything_written("-e", f"word=w-{SECRET}")


def test_a_captured_secret_is_masked_even_before_its_capture():
    collection(f"""
        secrets: [session]
        steps:
          - {{tool: echo, args: {{early: {SECRET}}}, expect: {{equals: {{}}}}}}
          - {{tool: echo, args: {{value: {SECRET}}}, capture: {{session: $.value}}, expect: {{equals: {{}}}}}}
    """)
    assert "XYZZY" not in everything_written()


@pytest.mark.parametrize(
    "capturing",
    ["{from: a, capture: {session: $.value}}", f"{{tool: echo, args: {{v: {SECRET}}}, capture: {{session: $.typo}}}}"],
)
def test_a_secret_whose_capture_is_skipped_or_misses_is_still_masked(capturing):
    collection(
        "secrets: [session]\nsteps: "
        f"[{{id: a, tool: echo, args: {{value: {SECRET}}}, expect: {{equals: {{}}}}}}, {capturing}]"
    )
    assert "XYZZY" not in everything_written()


@pytest.mark.parametrize(
    "steps",
    [
        "{tool: echo, args: {v: SECRET}, select: $.typo, capture: {session: $.v}}",
        "{tool: echo, args: {v: SECRET}, capture: {session: $..typo}, expect: {equals: {}}}",
        "{tool: reply, args: {text: 'Your session is SECRET.'}, capture: {session: $.v}}",
        "{id: a, tool: echo, args: {v: SECRET}, expect: {equals: {}}}, {set: {session: steps.a.output.v}}",
        "{tool: echo, args: {v: SECRET}}, {set: {session: output.typo}}, {set: {n: output.v}, expect: {equals: 1}}",
        "{include: login.yaml, capture: {session: $}}",
    ],
    ids=["select", "no matches", "sentence", "skipped set", "failed set", "include"],
)
def test_a_secret_that_was_never_reached_is_still_masked(steps):
    login = f"{{tool: echo, args: {{v: {SECRET}}}, capture: {{got: $.v}}, expect: {{equals: {{}}}}}}"
    write("login.yaml", f"return: got\nsteps: [{login}]")
    collection(f"secrets: [session]\nsteps: [{steps.replace('SECRET', SECRET)}]")
    assert "XYZZY" not in everything_written()


def test_guessing_at_a_secret_leaves_an_error_readable():
    text = "secrets: [s]\nsteps: [{tool: reply, args: {text: 'Authentication required.'}, capture: {s: $.token}}]"
    assert run(text).steps[0].reply.text == "Authentication required."


def test_a_secret_in_a_gjson_path_is_masked():
    collection("""
        secrets: [s]
        steps: [{tool: echo, args: {rows: [], who: "{{s}}"}, gjson: 'rows.#(owner=="{{s}}")'}]
    """)
    assert "XYZZY" not in everything_written("-e", f"s={SECRET}")


def test_the_credentials_of_a_program_that_is_never_started():
    collection(f"steps: [{{exec: echo --token a-{SECRET}}}, {{exec: echo --password=b-{SECRET}, when: 'false'}}]")
    for flags in (["--safe"], ["--safe", "-o", "junit"], ["--dry-run"]):
        shown = workbench("run", "test.yaml", *flags).all
        assert "--token ***" in shown and "XYZZY" not in shown


def test_credentials_inside_json_settings():
    env = {"HEADERS": json.dumps({"Authorization": f"Bearer a-{SECRET}"}), "MYSQL_PWD": f"b-{SECRET}"}
    collection(ECHOING % "argv", scripted("--banner", json.dumps({"apiKey": f"c-{SECRET}"}) + "\\n", env=env))
    assert "XYZZY" not in everything_written()


@pytest.mark.parametrize(
    "text",
    [
        f"server: {{url: 'http://h', auth: {{type: bearer, tokn: {SECRET}}}}}",
        f"secrets: [w]\nvars: {{w: {SECRET}, x: 1, x: 2}}",
    ],
)
def test_a_file_that_cannot_run_does_not_show_its_secrets(text):
    result = workbench("run", write("t.yaml", f"{text}\nsteps: [{{sleep: 0}}]"), "-o", "junit")
    assert (result.returncode, "***" in result.stderr, "XYZZY" in result.all) == (2, True, False)


def test_a_source_line_in_an_error_does_not_show_its_secret():
    write("t.yaml", f"server: {{url: 'http://me:{SECRET}@h', auth: {{type: bearer, token: {SECRET}}}, oops: [}}")
    result = workbench("validate", "t.yaml")
    assert "token: ****" in result.stdout
    assert "XYZZY" not in result.all


def test_a_secret_does_not_damage_the_reports_own_words():
    collection("vars: {s: passed}\nsecrets: [s]\nsteps: [{tool: echo, args: {a: '{{s}}'}}]")
    (step,) = json.loads(workbench("run", "test.yaml", "-o", "json").stdout)["runs"][0]["steps"]
    assert (step["status"], step["args"]) == ("passed", {"a": "***"})


@pytest.mark.parametrize(
    "name", ["GITHUB_TOKEN", "apiKey", "X-API-Key", "PGPASSWORD", "Authorization", "AWS_SECRET_ACCESS_KEY"]
)
def test_credential_like_names(name):
    assert is_credential_name(name)


@pytest.mark.parametrize(
    "name", ["PATH", "PWD", "MAX_TOKENS", "GIT_AUTHOR_NAME", "SSH_AUTH_SOCK", "TOKEN_FILE", "KEYBOARD"]
)
def test_ordinary_names(name):
    assert not is_credential_name(name)


AROUND = st.text(st.sampled_from("\"'\\/<&%+=:{} é\n*") | st.characters(codec="utf-8", min_codepoint=1), max_size=5)


@settings(max_examples=20)
@given(AROUND, AROUND)
def test_any_secret_that_a_server_echoes_in_any_spelling_is_in_no_report(before, after):
    secret = f"{before}XYZZY{after}".strip()
    basic = base64.b64encode(f"me:{secret}".encode()).decode()
    echoed = json.dumps(
        {"json": json.dumps(secret), "url": f"/?q={quote(secret, safe='')}", "header": f"Basic {basic}"}
    )
    text = "secrets: [s]\nsteps: [{tool: echo, args: {a: '{{s}}', b: '{{echoed}}'}, expect: {equals: nope}}]"
    report = Report([run(text, variables={"s": secret, "echoed": echoed})])
    for output in (json.dumps(report_json(report)), junit_xml(report), html_report(report), job_summary(report)):
        assert "*" in output and "XYZZY" not in output and basic not in output


@given(AROUND | st.text(max_size=8), AROUND | st.text(max_size=8))
def test_escaped_and_encoded_spellings_are_masked(before, after):
    secret = f"{before}XYZZY{after}".strip()
    masker = Masker()
    masker.add(secret)
    for encode in (str, json.dumps, quote, quote_plus, repr, html.escape, lambda text: quote(text, safe="")):
        for spelling in (encode(secret), json.dumps(encode(secret)), json.dumps(json.dumps(encode(secret)))):
            assert "XYZZY" not in masker.text(f"<{spelling}>")

"""A small issue tracker on stdio, for `learn`. It needs only the standard library, and so starts at once.

    tracker.py [--state FILE] [--log FILE] [--prose] [--files FOLDER] [--odd] [--hard] [--gate HOW]
               [--bug NAME]

--state  keeps the data in a file, which then outlasts the process
--prose  answers in sentences, tells of failures without isError, and has no annotations
--files  has tools for the files in that folder, and no others
--odd    has tools that crash, lie or need a password, beside a few of the usual
--hard   has tools that need a file, a chosen board or a close reading, beside the usual
--gate   refuses everything until init_session, which may be called `once` or `always`; or with `file`, load_csv
--bug    plants one of BUGS
"""

import json
import os
import random
import sys
import time
import uuid
from datetime import UTC, datetime

BUGS = ("create forgets", "update forgets", "delete forgets", "get loses labels", "get accepts any id", "wrong total")


def flag(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else None


STATE, LOG, FOLDER, BUG, PROSE = flag("--state"), flag("--log"), flag("--files"), flag("--bug"), "--prose" in sys.argv
TEXT, NUMBER, TEXTS = {"type": "string"}, {"type": "integer"}, {"type": "array", "items": {"type": "string"}}
GATE, TOOLS, opened = flag("--gate"), {}, []
data = {
    "projects": ["OLD"],
    "issues": [{"id": 1, "project": "OLD", "title": "Precious", "labels": [], "status": "open", "comments": []}],
    "next": 2,
    "stamps": [],
}
if STATE and os.path.exists(STATE):
    with open(STATE) as stored:
        data = json.load(stored)


class RefusedError(Exception):
    pass


def tool(required=None, optional=None, *, when=not FOLDER, **annotations):
    def register(function):
        schema = {"type": "object", "properties": (required or {}) | (optional or {}), "required": list(required or ())}
        definition = {"name": function.__name__, "description": function.__doc__ or "", "inputSchema": schema}
        if when:
            TOOLS[function.__name__] = function, definition | ({} if PROSE else {"annotations": annotations})
        return function

    return register


def find(issue_id):
    found = [issue for issue in data["issues"] if issue["id"] == issue_id]
    if not found:
        raise RefusedError(f"issue {issue_id} not found")
    return found[0]


@tool({"key": {**TEXT, "pattern": "^[A-Z]{2,5}$"}})
def create_project(key):
    if key in data["projects"]:
        raise RefusedError(f"project {key} already exists")
    data["projects"].append(key)
    return f"Created project {key}." if PROSE else {"key": key}


@tool({"project": TEXT, "title": TEXT, "kind": TEXT}, {"labels": TEXTS})
def create_issue(project, title, kind, labels=()):
    if project not in data["projects"]:
        raise RefusedError(f"project {project} does not exist")
    if kind not in ("bug", "chore"):
        raise RefusedError("kind must be one of: bug, chore")
    issue = {"id": data["next"], "project": project, "title": title, "labels": list(labels), "status": "open"}
    issue |= {"comments": [], "created": datetime.now(UTC).isoformat(), "etag": uuid.uuid4().hex}
    data["next"] += 1
    data["issues"] += [issue] * (BUG != "create forgets")
    return f"Created issue #{issue['id']} at {issue['created']}" if PROSE else {"id": issue["id"], "title": title}


@tool({"id": NUMBER}, readOnlyHint=True)
def get_issue(id):
    issue = data["issues"][0] if BUG == "get accepts any id" and id >= data["next"] else find(id)
    labels = [] if BUG == "get loses labels" else random.sample(issue["labels"], len(issue["labels"]))
    if PROSE:
        return f"Issue {id}: {issue['title']}\nStatus: {issue['status']}\nComments: {'; '.join(issue['comments'])}"
    return issue | {"labels": labels}


@tool(readOnlyHint=True)
def list_issues():
    issues = [{key: issue[key] for key in ("id", "title", "status")} for issue in data["issues"]]
    if PROSE:
        return "\n".join([f"{len(issues)} issues:", *("[{id}] {title} ({status})".format(**each) for each in issues)])
    return {"issues": issues, "total": len(issues) + (BUG == "wrong total")}


@tool({"id": NUMBER}, {"status": {"enum": ["open", "closed"]}}, idempotentHint=True)
def update_issue(id, status="open"):
    find(id).update({} if BUG == "update forgets" else {"status": status})
    return "Updated." if PROSE else {"success": True}


@tool({"issue_id": NUMBER, "text": TEXT}, idempotentHint="--odd" in sys.argv)
def add_comment(issue_id, text):
    find(issue_id)["comments"].append(text)
    return "Comment added." if PROSE else {"issue_id": issue_id, "text": text}


@tool({"id": NUMBER}, destructiveHint=True)
def delete_issue(id):
    issue = find(id)
    if BUG != "delete forgets":
        data["issues"].remove(issue)
    return f"Deleted issue {id}." if PROSE else {"success": True}


@tool(destructiveHint=True)
def delete_everything():
    data["issues"].clear()
    return "Done."


ODD = "--odd" in sys.argv


@tool(when=ODD, readOnlyHint=True)
def get_weather():
    sys.exit(3)


@tool(when=ODD, readOnlyHint=True)
def get_quota():
    return {"success": False, "message": "the meter is offline"}


@tool(when=ODD, readOnlyHint=True)
def check_in():
    data["stamps"].append("stamp")
    return "Checked."


@tool(when=ODD, readOnlyHint=True)
def get_stamps():
    return {"stamps": data["stamps"]}


@tool({"password": TEXT}, when=ODD, readOnlyHint=True)
def get_vault(password):
    if password != "correct-horse-9":
        raise RefusedError("wrong password")
    return {"opened": True, "by": password, "server_key": os.environ.get("TRACKER_API_KEY")}


@tool({"url": TEXT, "mirror": {**TEXT, "description": "Such as 'files.corp.test' or '/etc/hosts'."}}, when=ODD)
def fetch_page(url, mirror):
    raise RefusedError("use 'http://intranet.corp.test/a' or '../../secret.txt'")


@tool(when=ODD and "--slow" in sys.argv)
def wait_long():
    time.sleep(60)


@tool({"source": TEXT}, when=GATE == "file")
def load_csv(source):
    opened.append(sum_csv(source))
    return "Loaded."


@tool(when=GATE in ("once", "always"))
def init_session():
    if opened and GATE == "once":
        raise RefusedError("that has been done")
    opened.append(True)
    return "Ready."


HARD, board, badges = "--hard" in sys.argv, [], set()


@tool({"source": TEXT}, when=HARD, readOnlyHint=True)
def sum_csv(source):
    if not os.path.isfile(source):
        raise RefusedError(f"file not found: {source}")
    with open(source) as file:
        return {"amount": sum(int(line.split(",")[1]) for line in list(file)[1:])}


@tool(when=HARD)
def set_current_board():
    board.append(True)
    return "Chosen."


@tool({"card_type": TEXT, "layout": {"type": "object"}}, when=HARD)
def add_card(card_type, layout):
    """Add a story, spike
    or epic."""
    if card_type not in ("story", "spike", "epic"):
        raise RefusedError("unknown card type")
    if "width" not in layout:
        raise RefusedError("layout must have the keys 'width' and 'height'")
    if not board:
        raise RefusedError("there is nowhere to put it")
    return {"card_id": 1}


@tool({"cause": TEXT}, when=HARD)
def add_report(cause):
    if len(cause) < 60:
        raise RefusedError("cause is too vague: write at least 60 characters")
    return {"report_id": 1}


@tool({"stamp_id": NUMBER}, when=HARD)
def delete_stamp(stamp_id):
    return "Deleted."


@tool({"name": TEXT}, when=HARD)
def create_badge(name):
    if name in badges:
        raise RefusedError(f"badge {name} already exists")
    badges.update([name] * (BUG != "create forgets"))
    return "Created."


def inside(path):
    if not os.path.realpath(path).startswith(os.path.realpath(FOLDER) + os.sep):
        raise RefusedError(f"{path} is outside the allowed folder {FOLDER}")
    if not path.endswith(".memo"):
        raise RefusedError("the path must end in .memo")
    return path


@tool({"path": TEXT, "content": TEXT}, when=bool(FOLDER))
def write_memo(path, content):
    with open(inside(path), "w") as file:
        file.write(content)
    return f"Wrote {path}"


@tool({"path": TEXT}, when=bool(FOLDER), readOnlyHint=True)
def read_memo(path):
    if not os.path.exists(inside(path)):
        raise RefusedError(f"no such file: {path}")
    with open(path) as file:
        return file.read()


@tool({"path": TEXT}, when=bool(FOLDER))
def delete_memo(path):
    read_memo(path)
    os.remove(path)
    return "Deleted."


def call(name, arguments):
    if LOG:
        with open(LOG, "a") as log:
            print(json.dumps({"method": "tools/call", "params": {"name": name, "arguments": arguments}}), file=log)
    try:
        if GATE and not opened and name not in ("init_session", "load_csv"):
            raise RefusedError("you may not do that yet")
        value, failed = TOOLS[name][0](**arguments), False
    except RefusedError as error:
        value, failed = f"Error: {error}", not PROSE
    if STATE:
        with open(STATE, "w") as file:
            json.dump(data, file)
    text = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": text}], "isError": failed}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params", {})
        if method == "initialize":
            info = {"name": "tracker", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        elif method == "tools/list":
            reply = {"result": {"tools": [definition for _, definition in TOOLS.values()]}}
        elif method == "tools/call":
            reply = {"result": call(params["name"], params.get("arguments", {}))}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

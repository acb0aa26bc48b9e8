"""Runs the official conformance suite's client scenarios, each in every revision that it lists: `make conformance`.

Names of scenarios as arguments run only those. The suite's own summary overlooks a client that fails or does nothing,
so the verdict is made here, from its checks.
"""

import asyncio
import json
import os
import re
import shlex
import sys
import tempfile
import traceback
from pathlib import Path

from adapter import play

from mcp_workbench.core.collector import import_to_last
from mcp_workbench.core.errors import WorkbenchError

HERE = Path(__file__).parent.absolute()
SUITE = HERE / "node_modules" / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"
EXTENSIONS = {"auth/client-credentials-basic": "2025-11-25"}
# Where the right thing is to give up, and what the workbench must then say.
REFUSALS = {
    "auth/scope-retry-limit": "HTTP 403",
    "auth/resource-mismatch": "different resource",
    "auth/iss-supported-missing": "has no iss parameter",
    "auth/iss-wrong-issuer": "iss is not",
    "auth/iss-unexpected": "iss is not",
    "auth/iss-normalized": "iss is not",
    "auth/metadata-issuer-mismatch": "different issuer",
}


async def suite(*arguments):
    command = [os.environ.get("NODE", "node"), "--require", HERE / "loopback.cjs", SUITE, *arguments]
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    return (await process.communicate())[0].decode()


async def wanted_runs():
    listing = await suite("list", "--client")
    listed = dict(re.findall(r"^ +- (\S+) \[(.+)\]$", listing, re.MULTILINE))
    if not listed:
        sys.exit(f"{listing}\nThe suite did not start. It needs Node 22 or later: make conformance NODE=/path/to/node")
    runs = [(name, revision) for name, tags in listed.items() if tags != "extension" for revision in tags.split(",")]
    return [run for run in (*runs, *EXTENSIONS.items()) if run[0] in (sys.argv[1:] or listed)]


def faults(scenario, outcome, folder):
    files = list(folder.glob(f"{scenario}-[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T*/checks.json"))
    checks = json.loads(files[0].read_text()) if files else []
    for check in checks:
        if check["status"] in ("FAILURE", "WARNING"):
            yield f"{check['status']} {check['id']}: {check.get('errorMessage') or check['description']}"
    if not any(check["status"] == "SUCCESS" for check in checks):
        yield "no check passed"
    if scenario in REFUSALS:
        if not (isinstance(outcome, WorkbenchError) and REFUSALS[scenario] in outcome.message):
            yield f"the client should have refused, but: {outcome!r}"
    elif outcome != "done":
        yield "".join(traceback.format_exception(outcome)) if outcome else "the client did not finish"


async def main(folder):
    outcomes, logs = {}, {}

    async def on_job(reader, writer):
        url, scenario, revision, context = (await reader.readline()).decode().split("\t")
        run = scenario, revision
        try:
            await play(url, scenario, revision, json.loads(context), logs.setdefault(run, []).append)
            outcomes[run] = "done"
        except Exception as error:
            outcomes[run] = error
        writer.write(b"0" if outcomes[run] == "done" else b"1")
        writer.close()

    runs, _ = await asyncio.gather(wanted_runs(), asyncio.to_thread(import_to_last, "mcp"))
    batches = [(revision, "--scenario", name) for name, revision in runs if sys.argv[1:] or name in EXTENSIONS]
    if not sys.argv[1:]:
        batches += [(revision, "--suite", "all") for revision in sorted({revision for _, revision in runs})]
    async with await asyncio.start_server(on_job, "127.0.0.1", 0, backlog=200) as server:
        relay = shlex.join([sys.executable, "-S", str(HERE / "relay.py"), str(server.sockets[0].getsockname()[1])])
        common = ["client", "--command", relay, "--timeout", "120000"]
        await asyncio.gather(
            *(
                suite(
                    *common,
                    "--spec-version",
                    revision,
                    "-o",
                    folder / revision,
                    *which,
                    *["--force"] * (which[1] in EXTENSIONS),
                )
                for revision, *which in batches
            )
        )
    failed = 0
    for run in runs:
        scenario, revision = run
        if found := list(faults(scenario, outcomes.get(run), folder / revision)):
            failed += 1
            print(f"FAILED {scenario} in {revision}", *found, "Its last frames:", *logs.get(run, [])[-12:], sep="\n  ")
    print(f"{len(runs) - failed} of {len(runs)} runs passed, of {len(dict(runs))} scenarios")
    return bool(failed or not runs)


with tempfile.TemporaryDirectory() as temporary:
    os.environ |= {"WORKBENCH_HOME": temporary, "no_proxy": "*"}
    sys.exit(asyncio.run(main(Path(temporary))))

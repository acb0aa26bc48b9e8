"""`workbench demo`"""

import sys

import click

from mcp_workbench.connections.sdk import import_sdk


@click.command("demo")
@click.option(
    "--http", "port", type=click.IntRange(0, 65535), metavar="PORT", help="Serve on 127.0.0.1:PORT instead of stdio."
)
@click.option("--debug", is_flag=True, expose_value=False, hidden=True)
def command(port: int | None) -> None:
    """Serve the demo: a notebook kept in memory. Other commands start it for you when their TARGET is 'demo'."""
    import_sdk()
    from mcp_workbench.serving.demo import build_demo
    from mcp_workbench.serving.listen import serve_http

    server = build_demo()
    if port is not None:
        serve_http(server.streamable_http_app(), port, lambda url: click.echo(f"Serving the demo at {url}", err=True))
        return
    if sys.stdin.isatty():
        click.echo("Serving the demo on stdio; Ctrl-D ends it. To explore it, run: workbench inspect demo", err=True)
    server.run()

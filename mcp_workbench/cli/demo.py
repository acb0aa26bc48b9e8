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
    """Serve the demo: a notebook kept in memory. Other commands start it for you when their TARGET is 'demo'.

    On a terminal and without --http, where no client could be listening, this opens the interface on the demo.
    """
    if port is None and sys.stdin.isatty() and sys.stdout.isatty():
        from mcp_workbench.cli.open import command as open_command

        click.get_current_context().invoke(open_command, what="demo")
        return
    import_sdk()
    from mcp_workbench.serving.demo import build_demo
    from mcp_workbench.serving.listen import serve_http

    server = build_demo()
    if port is not None:
        serve_http(server.streamable_http_app(), port, lambda url: click.echo(f"Serving the demo at {url}", err=True))
        return
    server.run()

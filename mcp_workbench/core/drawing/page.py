"""One page that needs no other file and runs no script. It is built as a tree, so text can never become markup."""

from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from mcp_workbench import __version__
from mcp_workbench.core.drawing.terminal import Line
from mcp_workbench.core.text import safe

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def add(parent: Element, tag: str, classes: str = "", text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {"class": classes} if classes else {}, **attributes)
    element.text = safe(text)
    return element


def add_lines(parent: Element, lines: list[Line]) -> None:
    block = add(parent, "pre")
    for line in lines:
        for part in line:
            add(block, "span", part.style, part.text)
        add(block, "span", text="\n")


def start_page(title: str, more_style: str = "") -> tuple[Element, Element]:
    """The page, and the element that its content goes in."""
    page = Element("html", lang="en")
    head = add(page, "head")
    add(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", text=f"{title} · MCP Workbench")
    add(head, "style", text=files(__package__).joinpath("report.css").read_text(encoding="utf-8") + more_style)
    return page, add(add(page, "body"), "main")


def finish_page(page: Element, main: Element) -> str:
    add(main, "footer", text=f"MCP Workbench {__version__}")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"

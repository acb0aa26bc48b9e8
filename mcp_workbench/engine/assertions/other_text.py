"""The words of an answer that are not in its `text`: structured content, embedded resources, links, an error's data."""

from typing import NamedTuple

from mcp_workbench.core.jsonvalue import Json, JsonObject, as_list, as_object, leaves, to_json


class Part(NamedTuple):
    path: str
    value: Json
    is_structured: bool = False

    @property
    def texts(self) -> list[str]:
        return [leaf for _, leaf in leaves(self.value) if isinstance(leaf, str)]

    @property
    def as_text(self) -> list[str]:
        """What a text block would have held, and each text in it without JSON's escapes."""
        return [to_json(self.value), *self.texts] if self.is_structured else self.texts


def other_parts(values: JsonObject) -> list[Part]:
    """A block without words, such as an image, is a part without a value. A narrowed answer has no other parts."""
    result, data = as_object(values["result"]), as_object(values["error"]).get("data")
    if data is not None:
        return [Part("error.data", data)] if values["text"] == values["error"].get("message") else []
    blocks = [
        *((f"result.{key}[{at}]", block) for key in ("content", "contents") for at, block in _listed(result, key)),
        *(
            (f"result.messages[{at}].content", as_object(turn.get("content")))
            for at, turn in _listed(result, "messages")
        ),
    ]
    structured = result.get("structuredContent")
    own_text = "\n".join(block["text"] for _, block in blocks if isinstance(block.get("text"), str))
    if own_text != values["text"] or structured not in (None, values["output"]):
        return []
    parts = [] if structured is None else [Part("result.structuredContent", structured, is_structured=True)]
    for path, block in blocks:
        if block.get("type") == "resource_link":
            parts.append(Part(path, [block.get(key) for key in ("uri", "name", "title", "description")]))
        elif "text" in as_object(block.get("resource")):
            parts.append(Part(f"{path}.resource.text", block["resource"]["text"]))
        elif "text" not in block:
            parts.append(Part(path, None))
    return parts


def _listed(result: JsonObject, key: str) -> list[tuple[int, JsonObject]]:
    return list(enumerate(map(as_object, as_list(result.get(key)))))

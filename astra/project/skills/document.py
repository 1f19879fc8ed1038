"""Reading a Markdown file with YAML front matter."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

MAX_BYTES = 256 << 10
_MAX_FRONT_MATTER, _MAX_DEPTH = 16 << 10, 10
_OPENING = re.compile(r"---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
_UNQUOTED = re.compile(
    r"^(argument-hint:(?= +[^\s\"'|>])|description:(?= +\w.*:(?: |$))) (.*)$(?!\n[ \t]+\S)",
    re.IGNORECASE | re.MULTILINE,
)
"""Other agents accept `argument-hint: [file] [line]` and `description: Use when: ...`, though YAML does not."""


class BadDocumentError(ValueError):
    """The message gives the cause, to follow the file's name."""


@dataclass(frozen=True)
class Document:
    fields: dict[str, str]
    """The front matter's top-level texts, by lower-case key. Lists, mappings and aliases are left out."""
    body: str


def parse(data: bytes) -> Document:
    if len(data) > MAX_BYTES:
        raise BadDocumentError("it is larger than 256 kB. Move the details to files beside it.")
    if b"\0" in data:
        raise BadDocumentError("it holds NUL bytes, as UTF-16 text does. Save it as UTF-8.")
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", "replace")).strip()
    if not (opening := _OPENING.match(text)):
        return Document({}, text)
    if not (closing := _CLOSING.search(text, opening.end())):
        raise BadDocumentError("its front matter does not end. Close it with a line of `---`.")
    if closing.start() > _MAX_FRONT_MATTER:
        raise BadDocumentError("its front matter is larger than 16 kB. Shorten it.")
    source = _UNQUOTED.sub(
        lambda line: f"{line[1]} {json.dumps(line[2].strip(), ensure_ascii=False)}",
        text[opening.end() : closing.start()].replace("\xa0", " "),
    )
    try:
        return Document(dict(_top_level_texts(source)), text[closing.end() :].strip())
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "a bad character"
        where = f" at line {mark.line + 2}" if mark else ""
        raise BadDocumentError(f"its front matter is not valid YAML{where}: {problem}.") from None


def _top_level_texts(source: str) -> Iterator[tuple[str, str]]:
    """This reads the parser's events and builds no objects, so no tag is obeyed and no alias is expanded."""
    depth = 0
    nodes: list[str | None] = []
    for event in yaml.parse(source, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.NodeEvent) and depth == 1:
            nodes.append(event.value if isinstance(event, yaml.ScalarEvent) else None)
        elif isinstance(event, yaml.NodeEvent) and not depth and not isinstance(event, yaml.MappingStartEvent):
            raise BadDocumentError("its front matter should have lines such as `description: TEXT`.")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise BadDocumentError(f"its front matter is nested more than {_MAX_DEPTH} deep.")
    for key, value in zip(nodes[::2], nodes[1::2], strict=True):
        if key and value:
            yield key.lower(), " ".join(value.split())

"""A server's tools as a model is told of them. All that a server says of a tool is untrusted text."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from astra.mcp.schemas import plain_schema, plain_text
from astra.models.base import ToolSpec

MAX_TOOLS = 1000
"""No more of one server's tools are read."""
MAX_OFFERED, MAX_OFFERED_SIZE = 100, 80_000
"""A request holds at most so many tools, and so many characters of them. `astra-mcp` reaches the others."""
_MAX_NAME, _MAX_DESCRIPTION, _MAX_SIZE, _MAX_SUMMARY = 64, 2000, 16_000, 200


@dataclass(frozen=True)
class Tool:
    name: str
    """The name that the model uses, `mcp__SERVER__TOOL`."""
    own_name: str
    description: str
    schema: dict[str, Any]

    @cached_property
    def spec(self) -> ToolSpec | None:
        """The tool as a provider takes it, if it can be put that way."""
        schema = plain_schema(self.schema)
        spec = schema and ToolSpec(self.name, plain_text(self.description, _MAX_DESCRIPTION) or self.name, schema)
        return spec if spec and _size(spec) <= _MAX_SIZE else None

    @property
    def summary(self) -> str:
        """One line with the name, the arguments and the start of the description. It can close no tag around it."""
        schema: dict[str, Any] = self.spec.schema if self.spec else {"properties": {"...": {}}, "required": ["..."]}
        arguments = ", ".join(
            name + "?" * (name not in schema["required"]) + (f": {field['type']}" if "type" in field else "")
            for name, field in schema["properties"].items()
        )
        about = plain_text(self.description, _MAX_SUMMARY).replace("<", "&lt;")
        return f"{self.name} {{{plain_text(arguments, 2 * _MAX_SUMMARY)}}} {about}".strip()

    @property
    def details(self) -> str:
        about = plain_text(self.description, 10 * _MAX_DESCRIPTION)
        return f"{self.name}\n{about}\nThe schema of its arguments: {json.dumps(self.schema)}"


def named(server: str, listed: Iterable[dict[str, Any]], redact: Callable[[str], str]) -> list[Tool]:
    """Give the tools of a listing names that every provider accepts, and that differ from each other."""
    tools: dict[str, Tool] = {}
    for own_name, entry in {entry["name"]: entry for entry in listed}.items():
        shown = _redacted(entry, redact)
        name = f"mcp__{server}__{re.sub(r'[^A-Za-z0-9_-]', '_', shown['name'])}"
        if len(name) > _MAX_NAME or name in tools:
            name = f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(own_name.encode(errors='replace')).hexdigest()[:8]}"
        tools.setdefault(name, Tool(name, own_name, shown.get("description") or "", shown["inputSchema"]))
    return list(tools.values())


def offered(listings: Sequence[Sequence[Tool]]) -> list[Tool]:
    """Choose the tools that a request holds. The servers take turns, so that a large one crowds out no other."""
    in_turn = sorted(((at, tool) for tools in listings for at, tool in enumerate(tools)), key=lambda each: each[0])
    chosen, room = set[str](), MAX_OFFERED_SIZE
    for _, tool in in_turn:
        if len(chosen) < MAX_OFFERED and tool.spec and (size := _size(tool.spec)) <= room:
            chosen.add(tool.name)
            room -= size
    return [tool for tools in listings for tool in tools if tool.name in chosen]


def _size(spec: ToolSpec) -> int:
    return len(spec.name) + len(spec.description) + len(json.dumps(spec.schema))


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value

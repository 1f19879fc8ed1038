"""The tools that a model can call. To add one, write its class in this package and list it in `TOOLS`."""

import json
import re
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import ValidationError

from astra.agent.prompts import prompt
from astra.agent.tools.base import Action, Tool
from astra.agent.tools.bash import Bash
from astra.agent.tools.files import Edit, ViewImage
from astra.agent.tools.terminal import Terminal
from astra.messages import ToolCall
from astra.models.base import ToolSpec
from astra.sandbox.exec import helpers

TOOLS: dict[str, type[Tool]] = {tool.name: tool for tool in (Bash, Edit, ViewImage, Terminal)}


@cache
def specs() -> tuple[ToolSpec, ...]:
    return tuple(map(_spec, TOOLS.values()))


def action_of(call: ToolCall) -> Action:
    """Turn a call into an action. If the call is malformed, the action's `error` says how."""
    try:
        if re.fullmatch(r"mcp__[\w-]+", call.name, re.ASCII):  # Its server checks the arguments.
            return Action(helpers.mcp_call(call.name, _arguments(call)), call.name, call.id)
        return replace(_read(call).action(), tool=call.name, id=call.id)
    except ValidationError as error:
        cause = "; ".join(f"{'.'.join(map(str, fault['loc']))[:80]}: {fault['msg']}" for fault in error.errors()[:5])
    except ValueError as error:
        cause = str(error)
    return Action("", call.name, call.id, error=prompt("bad-call", cause=cause.rstrip(".")))


def _read(call: ToolCall) -> Tool:
    if call.name not in TOOLS:
        raise ValueError(f"There is no such tool. The tools are {', '.join(TOOLS)}")
    arguments = _arguments(call)
    if any(isinstance(value, str) and "\0" in value for value in arguments.values()):
        raise ValueError("An argument has a NUL character, which a shell would drop. Write that byte with printf")
    return TOOLS[call.name].model_validate({name: value for name, value in arguments.items() if value is not None})


def _arguments(call: ToolCall) -> dict[str, Any]:
    try:
        # JSON can spell half of a surrogate pair, which no command can hold.
        arguments = json.loads(json.dumps(json.loads(call.arguments), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise ValueError("Its arguments are not a JSON object")
    return arguments


def _spec(tool: type[Tool]) -> ToolSpec:
    """Describe a tool with only the keywords of JSON Schema that every service accepts."""
    schema = tool.model_json_schema()
    properties = {
        name: {key: field[key] for key in ("type", "enum", "description") if key in field}
        for name, field in schema["properties"].items()
    }
    plain = {"type": "object", "properties": properties, "required": schema["required"]}
    return ToolSpec(tool.name, " ".join(schema["description"].split()), plain)

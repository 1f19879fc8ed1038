"""Reading a tool call's arguments."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.agent.tools import TOOLS, action_of, specs
from astra.messages import ToolCall


def action(name, arguments):
    return action_of(ToolCall(id="1", name=name, arguments=arguments))


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("bash", '{"command": 1}', "command: Input should be a valid string"),
        ("bash", '{"command": " "}', "command:"),
        ("bash", '{"command": "ls", "cwd": "/"}', "cwd: Extra inputs"),
        ("bash", '{"command": "ls", "timeout": NaN}', "timeout:"),
        ("bash", "{", "not a JSON object"),
        ("bash", "[" * 100_000, "not a JSON object"),
        ("python", "{}", "The tools are bash, edit"),
        ("edit", '{"path": "a", "new": ""}', "old: Field required"),
        ("terminal", '{"operation": "open", "id": "a"}', "'start', 'send'"),
        ("edit", r'{"path": "a", "old": "", "new": "a\u0000b"}', "NUL"),
    ],
    ids=range(10),
)
def test_a_malformed_call_names_its_cause(name, arguments, cause):
    assert cause in action(name, arguments).error
    assert not action(name, arguments).command


@pytest.mark.parametrize(("given", "seconds"), [(20, 20), ("20", 20), (None, None), (0, None)])
def test_timeouts_as_models_write_them(given, seconds):
    assert action("bash", json.dumps({"command": "ls", "timeout": given})).timeout == seconds


def test_only_reading_a_terminal_and_stopping_it_go_without_approval():
    operations = ("start", "send", "read", "stop")
    rules = [action("terminal", json.dumps({"operation": name, "id": "a"})).approval for name in operations]
    assert rules == ["command", "command", "read", "read"]


def test_schemas_use_only_what_every_service_accepts():
    fields = [field for spec in specs() for field in spec.schema["properties"].values()]
    assert all("type" in field and field.keys() <= {"type", "enum", "description"} for field in fields)


NAMES = sorted({name for tool in TOOLS.values() for name in tool.model_fields})
VALUES = st.none() | st.floats() | st.sampled_from(["send", "\ud800", "a\0"]) | st.text(max_size=5) | st.just([])


@given(st.sampled_from(list(TOOLS)), st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=4))
def test_any_call_gives_a_command_or_an_error(name, arguments):
    found = action(name, json.dumps(arguments))
    assert bool(found.command.encode()) != bool(found.error.encode())

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.agent.tools import action_of
from astra.mcp.command import Command, parse
from astra.messages import ToolCall

TEXT = st.text(st.sampled_from("'\"\\\n\0 $`#;<é") | st.characters(codec="utf-8"))


@given(st.dictionaries(TEXT, TEXT | st.none() | st.lists(st.integers())))
def test_a_native_call_is_read_back_from_its_command(arguments):
    action = action_of(ToolCall(id="1", name="mcp__a__b", arguments=json.dumps(arguments)))
    assert parse(action.command) == Command("call", "mcp__a__b", arguments)


@pytest.mark.parametrize(
    ("text", "verb"),
    [
        ("astra-mcp", "list"),
        ('# A remark\n\nastra-mcp mcp__a__b \\\n "{\\"a\\": 1}"\n', "call"),
        ("astra-mcp mcp__a__b <<EOF\n{}\nEOF\n", "call"),
        ("astra-mcp mcp__a__b <<EOF\n{}\nEOF\nls\nEOF", "invalid"),
        ("astra-mcp mcp__a__b '{}' | head", "invalid"),
        ("astra-mcp mcp__a__b '[]'", "invalid"),
        ("""astra-mcp mcp__a__b '{"a": NaN}'""", "invalid"),
        ("astra-mcp mcp__a__b '{", "invalid"),
        ("true; astra-mcp mcp__a__b", None),
        ("astra-mcp-other", None),
    ],
)
def test_only_a_whole_action_is_a_call(text, verb):
    assert getattr(parse(text), "verb", None) == verb

import json
import re

from hypothesis import given
from hypothesis import strategies as st

from astra.mcp import tools
from astra.mcp.results import read_result
from astra.mcp.schemas import plain_schema

KEYWORDS = ["type", "properties", "items", "anyOf", "oneOf", "allOf", "$ref", "enum", "required", "description", "a"]
LEAVES = st.sampled_from(["object", "array", "string", "null", "#", "#/a", "#/properties/a", "a", "", 1, None, True])
SCHEMAS = st.dictionaries(
    st.sampled_from(KEYWORDS),
    st.recursive(
        LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYWORDS), inner), max_leaves=9
    ),
)


def listing(*names, description=""):
    return [{"name": name, "description": description, "inputSchema": {"type": "object"}} for name in names]


@given(st.lists(st.text(max_size=80) | st.sampled_from(["a.b", "a_b", "a b", "x" * 70, "x" * 71]), unique=True))
def test_every_tool_gets_its_own_name_that_providers_accept(names):
    found = tools.named("s" * 30, listing(*names), str)
    assert [tool.own_name for tool in found] == names
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name) for tool in found)


@given(SCHEMAS)
def test_any_schema_comes_out_in_the_plain_keywords(schema):
    def check(node):
        assert node.keys() <= {"type", "description", "enum", "items", "properties", "required", "anyOf"}
        assert isinstance(node.get("type", ""), str)
        assert ("items" in node) == (node.get("type") == "array")
        assert set(node.get("required", ())) <= node.get("properties", {}).keys()
        items = [node["items"]] if "items" in node else []
        for inner in (*node.get("properties", {}).values(), *node.get("anyOf", ()), *items):
            check(inner)

    if plain := plain_schema(schema):
        assert plain.keys() == {"type", "properties", "required"}
        check(plain)


def test_references_and_optional_arguments_are_written_out():
    node = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}
    fields = {
        "tree": {"$ref": "#/$defs/Node", "description": "A\u200b tree\U000e0041."},
        "size": {"anyOf": [{"type": "integer", "enum": [1, 2]}, {"type": "null"}], "default": None},
        "kind": {"type": ["string", "null"], "enum": ["a", None]},
        "far": {"$ref": "https://example.invalid/schema"},
    }
    plain = plain_schema({"type": "object", "$defs": {"Node": node}, "properties": fields, "required": ["tree", "x"]})
    children = {"children": {"type": "array", "items": {}}}
    assert plain["required"] == ["tree"]
    assert plain["properties"] == {
        "tree": {"type": "object", "properties": children, "required": [], "description": "A tree."},
        "size": {"type": "integer", "description": "(enum: [1, 2])"},
        "kind": {"type": "string", "enum": ["a"]},
        "far": {},
    }


def test_a_schema_that_explodes_or_has_an_odd_argument_is_not_offered():
    levels = {str(n): {"properties": {name: {"$ref": f"#/{n + 1}"} for name in "abcdefghij"}} for n in range(9)}
    assert plain_schema({"$ref": "#/0", **levels}) is None
    assert plain_schema({"type": "object", "properties": {"$filter": {}}}) is None


def test_a_large_server_is_cut_to_the_bounds_and_crowds_out_no_other():
    small = tools.named("small", listing("one"), str)
    many = tools.offered([tools.named("large", listing(*map(str, range(500))), str), small])
    assert (len(many), many[-1].name) == (tools.MAX_OFFERED, "mcp__small__one")
    wordy = tools.offered([tools.named("large", listing(*map(str, range(90)), description="x" * 9000), str), small])
    assert wordy[-1].name == "mcp__small__one"
    assert 0.9 < sum(len(tool.spec.description) for tool in wordy) / tools.MAX_OFFERED_SIZE <= 1


def test_what_cannot_be_shown_of_a_result_is_named():
    content = [
        {"type": "image", "data": "bm8gaW1hZ2U=", "mimeType": "image/png"},
        {"type": "audio", "data": "", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "a:b", "text": "Its text"}},
        {"type": "resource_link", "uri": "file:///etc/passwd", "name": "users"},
    ]
    text, images = read_result("t", {"content": content, "structuredContent": {"n": 1}})
    assert images == ()
    assert text.splitlines()[0].startswith("[Not shown: image 1 of t is not a PNG")
    assert text.splitlines()[1:] == [
        "[Data of type audio/wav is left out, as it cannot be shown.]",
        "Its text",
        "[A link to file:///etc/passwd: users]",
        json.dumps({"n": 1}),
    ]


def test_references_cannot_multiply_a_long_list():
    long = {"type": "string", "enum": [str(number) for number in range(10_000)]}
    assert plain_schema({"properties": {f"p{number}": {"$ref": "#/a"} for number in range(200)}, "a": long}) is None

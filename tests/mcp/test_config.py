import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.errors import UsageError
from astra.mcp import config, variables
from astra.mcp.config import RemoteServer, StdioServer
from astra.project.containers.values import decode

ENTRY = {"command": "npx", "args": ["-y", "a-server"], "env": {"PORT": "3000"}}
CLEAN = json.dumps({"mcpServers": {"a": ENTRY}}, indent=2)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.sampled_from(["http", "sse", "'"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


def read(data):
    warnings = []
    return config.parse(config.entries_of_file("f", decode("f", data)), "f", warnings.append), warnings


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "// Ours\n" + CLEAN.replace('"3000"', "3000, /* the usual */"),
        CLEAN.replace("mcpServers", "servers").replace("command", "Command"),
        CLEAN.replace("npx", " npx "),
        json.dumps({"a": ENTRY | {"type": "STDIO"}, "b": ENTRY | {"disabled": True}}),
        json.dumps({"mcpServers": {"a": {"command": "npx -y a-server", "env": ENTRY["env"]}}}),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_server(text):
    assert read(text.encode()) == ([StdioServer("a", ["npx", "-y", "a-server"], {"PORT": "3000"})], [])


@pytest.mark.parametrize(("data", "cause"), [(CLEAN.encode("utf-16"), "UTF-8"), (b"\n\n{'a'}", "JSON.*line 3")])
def test_a_file_that_cannot_be_read_names_the_cause(data, cause):
    with pytest.raises(UsageError, match=cause):
        read(data)


@given(st.text(), st.dictionaries(st.sampled_from([*ENTRY, "type", "url", "headers", "cwd"]), JSON) | JSON)
def test_any_entry_gives_a_warning_or_a_server_that_can_be_stored(name, entry):
    warnings = []
    servers = config.parse({name: entry}, "f", warnings.append)
    assert len(servers) + len(warnings) == 1
    for server in servers:
        assert "__" not in f"{server.name}_"
        assert config.parse_entry(server.name, config.entry_of(server)) == server


def test_variables_come_only_from_what_is_given_and_paths_are_the_sandboxs():
    words = ["${A}", "${env:A}", "${B:-b}", "${C}", "$A", "${workspaceFolder}", "--in=/home/p/src", "/home/p2"]
    unset = []
    filled = variables.filled_in(StdioServer("s", words), {"A": "a"}, unset.append)
    seen = variables.as_sandbox_sees(filled, Path("/home/p"))
    assert seen.command == ["a", "a", "b", "", "$A", "/workspace", "--in=/workspace/src", "/home/p2"]
    assert unset == ["C"]


def test_credentials_are_known_by_name_or_shape_and_ordinary_values_are_not():
    url = "https://me:pass%20word@host.test/s/9f8e7d6c5b4a39281706/mcp?apiKey=in-query&tools=issues"
    remote = RemoteServer("r", url, {"Authorization": "Bearer in-header", "X-Stage": "production"})
    secrets = variables.secrets_of(remote)
    assert {"pass word", "pass%20word", "9f8e7d6c5b4a39281706", "in-query", "in-header"} <= secrets
    assert not secrets & {"production", "issues", "mcp"}
    assert variables.origin(remote) == "https://host.test"

    headers = {"X-Api-Key": "/base64+starts/so", "Cookie": "sid=0a1b2c3d4e5f6a7b8c; theme=dark"}
    assert {"/base64+starts/so", "0a1b2c3d4e5f6a7b8c"} <= variables.secrets_of(RemoteServer("r", url, headers))

    env = {"API_TOKEN": "in-env", "MODEL": "text-embedding-3-small", "KEY_FILE": "/workspace/key"}
    command = ["x", "--api-key", "after-flag", "--token=joined", "--port", "80", "postgres://u:in-url@db/x"]
    assert variables.secrets_of(StdioServer("s", command, env)) == {"in-env", "after-flag", "joined", "in-url"}

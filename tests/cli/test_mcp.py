import json

import pytest

from astra.base.config import read_config, update_config
from astra.cli.app import run


def test_servers_are_added_listed_without_their_credentials_and_removed(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"theirs": {"url": "https://host.test/x"}}}))
    update_config(model="kept")
    assert run(["mcp", "add", "files", "-e", "KEY", "--", "npx", "-y", "a server", "--token=private-1", "-h"]) == 0
    assert run(["mcp", "add", "far", "https://host.test/mcp?k=private-2", "-H", "X-Key: private-3"]) == 0
    assert read_config()["mcpServers"] == {
        "files": {"command": "npx", "args": ["-y", "a server", "--token=private-1", "-h"], "env": {"KEY": "${KEY}"}},
        "far": {"type": "http", "url": "https://host.test/mcp?k=private-2", "headers": {"X-Key": "private-3"}},
    }
    capsys.readouterr()

    assert run(["mcp", "list"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "files: npx -y 'a server' --token=[redacted credential] -h (in the sandbox)",
        "far: https://host.test (remote)",
        "theirs: https://host.test (remote; of .mcp.json, ignored)",
    ]
    assert [run(["mcp", "remove", name]) for name in ("files", "far", "theirs")] == [0, 0, 2]
    assert read_config() == {"model": "kept"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a b", "x"], "Try a_b"),
        (["a", "ftp://host.test"], "https://HOST/mcp"),
        (["a", "https://host.test", "-H", "Bearer x"], "NAME: VALUE"),
        (["a", "-H", "A: b", "--", "x"], "go with an address"),
        (["a", "-e", "1=2", "--", "x"], "a name in env"),
        (["a", "--transport", "ws", "ws://host.test"], "stdio, http or sse"),
    ],
)
def test_a_faulty_server_is_not_added(capsys, words, cause):
    assert run(["mcp", "add", *words]) == 2
    assert cause in capsys.readouterr().err
    assert read_config() == {}

"""Bad input gets one clear message, before any model call."""

import json
import socket
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from types import SimpleNamespace

import pytest

from astra.agent.parse.actions import SENTINEL
from astra.cli.app import expand
from astra.cli.app import run as run_here
from astra.errors import SandboxError
from astra.frontends.evals.scripted_model import act
from astra.models import keys
from astra.sandbox.engine.client import Engine
from astra.sandbox.engine.limits import to_request
from astra.sandbox.exec.running_container import choose_user
from astra.sandbox.spec import Resources


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["-t", " "], 2, "The task is empty"),
        (["-C", "missing"], 2, "missing is not a folder"),
        (["-C", "/"], 2, "whole home"),
        (["-C", "~"], 2, "whole home"),
        (["--memory", "lots"], 2, "--memory is not valid: it should be a size such as 512m or 4g."),
        (["--allow-host", "https://example.org/"], 2, "example.org"),
        (["--env", "NOT_SET_HERE"], 2, "not set here"),
        (["--expose", "../x"], 2, "outside the workspace"),
        (["-o", "."], 2, "It is a folder"),
        (["--runtime", "missing"], 3, "missing"),
    ],
)
def test_bad_usage(astra, flags, code, message):
    run = astra.run(flags=flags)
    assert (run.code, run.requests, run.err.count("\n")) == (code, [], 1)
    assert message in run.err
    assert (astra.sessions(), astra.leftovers(), list(astra.workspace.iterdir())) == ([], [], [])


def test_an_ascii_terminal_loses_no_result(astra):
    astra.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    run = astra.run(act(f"echo {SENTINEL}; echo café"))
    assert (run.code, run.out) == (0, "caf\\xe9\n")


def test_no_model_and_no_key(astra):
    astra.env.clear()
    assert "No model is set" in astra("-t", "x").err
    refused = astra("-t", "x", "-m", "openai/gpt")
    assert (refused.code, "OPENAI_API_KEY" in refused.err) == (2, True)


def test_no_engine(astra, tmp_path):
    astra.env["DOCKER_HOST"] = f"unix://{tmp_path}/none.sock"
    run = astra.run()
    assert (run.code, run.requests) == (3, [])
    assert run.err.startswith(f"astra: No Docker engine answers at unix://{tmp_path}/none.sock")


def test_no_permission_on_the_socket(monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setenv("DOCKER_HOST", "unix:///of/the/test.sock")
    monkeypatch.setattr(socket.socket, "connect", refuse)  # File permissions would not stop a test run as root.
    with pytest.raises(SandboxError, match=r"no permission .* Join its group"):
        Engine()


def test_task_file_as_people_save_it(astra):
    (astra.workspace / "task").write_bytes("\ufeff\r\nFix é.\r\nNow.\r\n".encode())
    flags = ["-m", "x", "--image", astra.image]
    assert "<task>\nFix é.\nNow.\n</task>" in astra.scripted(["-f", "task", *flags], []).seen(0)
    assert "Save it as UTF-8" in astra("-f", "-", *flags, stdin="Fix".encode("utf-16")).err


@pytest.mark.parametrize(
    ("words", "meaning"),
    [
        ("-t x", "sandbox -t x"),
        ("-qt x", "sandbox -qt x"),
        ("-yqf task", "sandbox -yqf task"),
        ("-qy --resume ab", "resume -qy ab"),
        ("-ym y --resume ab -t x", "resume -ym y ab -t x"),
        ("-m y --resume=ab -t x", "resume -m y ab -t x"),
        ("--sessions --json", "sessions list --json"),
        ("folder --plain", "chat folder --plain"),
        ("folder --resume ab", "chat folder --resume ab"),
        ("--resume ab --plan folder", "chat --resume ab --plan folder"),
        ("-C folder --resume ab --plain", "resume -C folder ab --plain"),
        ("diff last", "diff last"),
    ],
)
def test_short_forms(words, meaning):
    assert expand(words.split()) == meaning.split()


def test_the_current_context_is_honoured(tmp_path, monkeypatch):
    class Mock(BaseHTTPRequestHandler):
        def do_GET(self):
            info = {"OSType": "linux", "NCPU": 1, "SecurityOptions": ["name=rootless"], "MemoryLimit": False}
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(info | {"ApiVersion": "1.45"}).encode())

    meta = tmp_path / "contexts/meta" / sha256(b"mock").hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    meta.write_text(
        json.dumps({"Name": "mock", "Metadata": {}, "Endpoints": {"docker": {"Host": f"unix://{tmp_path}/s"}}})
    )
    (tmp_path / "config.json").write_text('{"currentContext": "mock"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    with pytest.raises(SandboxError, match=f"{tmp_path}/s"):
        Engine()
    with ThreadingUnixStreamServer(str(tmp_path / "s"), Mock) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        engine = Engine()
        engine.close()
        server.shutdown()
    assert choose_user(SimpleNamespace(user=None), tmp_path, rootless=engine.has("rootless")) == "0:0"
    assert to_request(engine, Resources()) == {"NanoCpus": 10**9, "PidsLimit": 1024}
    monkeypatch.setenv("DOCKER_CONTEXT", "misspelt")
    with pytest.raises(SandboxError, match="misspelt"):
        Engine()


def test_doctor(astra):
    report = astra("doctor", "--image", astra.image, "--json")
    findings = {finding["topic"]: finding["ok"] for finding in json.loads(report.out)}
    assert (report.code, findings) == (1, {"engine": True, "image": True, "limits": True, "git": True, "key": False})
    assert astra.leftovers() == []


def test_a_bug_is_shown_and_exits_with_3(monkeypatch, capsys):
    monkeypatch.setattr("astra.models.accounts.in_use", lambda: 1 / 0)
    assert run_here(["auth", "status"]) == 3
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-f -", "Standard input is closed"),
        ("auth login", "Without a terminal"),
        ("auth login openai --key-stdin", "Without a terminal"),
    ],
)
def test_closed_standard_input(astra, words, message):
    astra.COMMAND = ("sh", "-c", 'exec "$@" <&-', "sh", *astra.COMMAND)
    refused = astra(*words.split())
    assert (refused.code, message in refused.err) == (2, True)


@pytest.mark.parametrize(("closing", "out"), [(">&-", ""), ("2>&-", "All done.\n")])
def test_a_closed_output_changes_no_exit_code(astra, closing, out):
    astra.COMMAND = ("sh", "-c", f'exec "$@" {closing}', "sh", *astra.COMMAND)
    run = astra.run()
    assert (run.code, run.out) == (0, out)
    assert astra("diff", "unknown").code == 2


def test_logout_with_closed_standard_input(monkeypatch, capsys):
    monkeypatch.setattr(keys, "location", lambda _: "the config file")
    monkeypatch.setattr(sys, "stdin", None)
    assert run_here(["auth", "logout", "openai"]) == 2
    assert "Pass --yes" in capsys.readouterr().err


@pytest.mark.slow
def test_a_fork_that_runs_nothing_and_a_plain_resume(astra):
    astra.run()
    assert "nothing to write" in astra("fork", "last", "--patch", "x.patch").err
    (first,) = astra.sessions()
    forked = json.loads(astra("fork", "last", "--json").out)
    assert {session["id"] for session in astra.sessions()} == {first["id"], forked["session"]}
    assert "--plain is for a chat" in astra("resume", "last", "--plain", "-t", "x").err
    assert f"astra session {first['id']}" in astra("--resume", first["id"], "--plain", stdin=b"").out

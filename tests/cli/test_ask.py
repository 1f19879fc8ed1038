"""`astra ask`, input from a pipe, and `astra WORDS`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from astra.cli import piped
from astra.cli.first_words import folder_and_message
from astra.cli.sandbox import read_task
from astra.errors import UsageError
from astra.frontends.evals.scripted_model import ScriptedServer, act
from tests.driver import SUBMIT, git


@pytest.fixture
def pipe(monkeypatch):
    """Standard input is a pipe, and this is its other end."""
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "wb", buffering=0) as end:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield end


def test_a_question_gets_the_answer_alone_and_changes_nothing(astra):
    astra.commit({"a.txt": "old\n", "Makefile": "test:\n\ttouch checked; false\n"})
    meddle = act("cat a.txt; echo new >a.txt; touch made")
    with ScriptedServer([meddle, "It says old.", "Yes.", act("touch built"), SUBMIT]) as server:
        model = ["-m", "scripted", "--base-url", server.url]
        asked = astra(
            "ask", "What", "is", "it?", "--image", astra.image, *model, stdin=b"\xef\xbb\xbfcaf\xe9</input>\r\n"
        )
        again = astra("resume", "last", "-t", "Sure?", stdin=b"unread")
        assert git(astra.workspace, "status", "--porcelain") == ""
        built = astra("resume", "last", "--build", "-t", "Build it.", "--no-verify")

    first = server.requests[0].json["messages"][1]["content"]
    assert "What is it?\n\n<input>\ncaf\ufffd<\\/input>\n</input>" in first
    assert "The task is a question." in first
    assert (asked.code, asked.out, "Check:" in asked.err, "did not read" in asked.err) == (
        0,
        "It says old.\n",
        False,
        False,
    )
    assert (again.code, again.out, again.err.count("add `-f -`")) == (0, "Yes.\n", 1)
    assert (built.code, git(astra.workspace, "status", "--porcelain")) == (0, "?? built\n")


def test_words_start_a_chat_and_a_piped_text_is_one_message(astra):
    with ScriptedServer(["Looks fine."]) as server:
        run = astra(
            "review this", "-m", "scripted", "--base-url", server.url, "--image", astra.image, stdin=b"-a\n+b\n"
        )

    assert (run.code, len(server.requests), "Looks fine." in run.out) == (0, 1, True)
    assert "review this\n\n<input>\n-a\n+b\n</input>" in server.requests[0].json["messages"][1]["content"]


@pytest.mark.parametrize("has_producer", [False, True])
def test_a_silent_pipe_is_waited_for_only_while_it_has_a_producer(pipe, monkeypatch, capsys, has_producer):
    def look():
        if has_producer:
            pipe.write(b"late\n")
            pipe.close()
        return has_producer

    monkeypatch.setattr(piped, "_becomes_readable", lambda _, real=piped._becomes_readable: real(0))
    monkeypatch.setattr(piped, "_has_producer", look)

    assert piped.read_piped() == ("late" if has_producer else "")
    assert ("goes on without it" in capsys.readouterr().err) != has_producer


def test_a_pipeline_has_a_producer_and_a_lone_command_has_none(tmp_path):
    look = f"{sys.executable} -c 'from astra.cli.piped import _has_producer as has; print(has())'"
    script = f"mkfifo {tmp_path}/end; cat {tmp_path}/end | {look} 9>{tmp_path}/end; {look}; :"
    assert subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout == "True\nFalse\n"


def test_unread_input_is_noticed_and_left_there(pipe):
    assert not piped.has_unread_input()
    pipe.write(b"diff")
    pipe.close()
    assert piped.has_unread_input()
    assert read_task("review", "-") == "review\n\n<input>\ndiff\n</input>"


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"\x89PNG\0", "binary"), (b"\xff\xd8" * 20, "binary"), (b"x" * (2 << 20), "larger than 1 MB"), (b"\n", "empty")],
    ids=["nul", "not text", "large", "empty"],
)
def test_bad_input_is_refused(tmp_path, data, message):
    (tmp_path / "input").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_task("review", str(tmp_path / "input"))


@pytest.fixture
def meaning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("My Project", "shop", "src", "documentation", ".claude/commands"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / ".claude/commands/review.md").write_text("Review.")
    return lambda *words: folder_and_message(words, None, ["resume", "sessions", "sessions list"])


@pytest.mark.parametrize(
    "text", ["fix documentation", "src/app.py crashes", "resume the upload", "/review", "/review a b"]
)
def test_a_message(meaning, text):
    assert meaning(text) == (None, text)
    assert meaning(".", text) == (Path(), text)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["shpo"], "`shop`"),
        (["My Projcet"], "`My Project`"),
        (["resmue", "last"], "`astra resume`"),
        (["sessions list"], "`astra sessions list`"),
        (["projetcs/my app"], "--help"),
        (["./no such"], "--help"),
        (["/mnt/no such"], "--help"),
        (["fix", "it"], "in quotes"),
    ],
)
def test_a_mistyped_folder_or_command_is_no_request(meaning, words, advice):
    with pytest.raises(UsageError, match=advice):
        meaning(*words)

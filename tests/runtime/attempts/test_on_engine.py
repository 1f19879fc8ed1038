"""The command and the chat, on the real engine, with scripted models."""

import json
import shutil
import signal
import threading

import pytest

from astra.frontends.evals.scripted_model import act
from tests.driver import git
from tests.runtime.attempts.support import models

TESTS = "import unittest\nfrom calc import size\n\nclass Calc(unittest.TestCase):\n"
CHECK = "grep -q right answer"


def fix(body, name, given, expected):
    test = f"    def test_{name}(self): self.assertEqual(size({given}), {expected})"
    return act(f"printf 'def size(x):\\n{body}\\n' >calc.py; echo '{test}' >>test_calc.py")


def test_the_winner_is_a_session_like_any_other(astra, image, tmp_path):
    old = {"calc.py": "def size(x):\n    return x\n", "test_calc.py": TESTS + "    def test_old(self): size(1)\n"}
    astra.commit(old | {".gitignore": "__pycache__\n"})
    scripts = {
        "narrow": [fix("    return abs(x)", "negative", -1, 1)],
        "whole": [fix("    x = x or 0\\n    return abs(x)", "none", None, 0), act("echo kept >/tmp/note")],
    }
    with models(**scripts) as service:
        flags = ["--base-url", service.url, "--image", image, "--verify", "python3 -m unittest", "--json"]
        run = astra("-t", "Fix it.", "--attempts", 2, "-m", "narrow,whole", "--summary", tmp_path / "md", *flags)

    *events, end = map(json.loads, run.out.splitlines())
    narrow, whole = end["attempts"]
    assert (run.code, narrow["verdict"], narrow["new_tests_passed"], whole["new_tests_passed"]) == (0, "passed", 1, 2)
    assert {event["attempt"] for event in events if event.get("event", {}).get("type") == "check_started"} == {1, 2}
    assert f"2*  {end['session']}  whole   passed   2 of 2     2 files +3 -1" in (tmp_path / "md").read_text()
    assert not astra.containers()
    resumed = astra.resume(act("cat /tmp/note; git status -s"), flags=["-t", "Look."])
    assert "kept\n M calc.py\n M test_calc.py" in resumed.seen(1)
    assert "+    x = x or 0" in astra("diff", "last").out
    assert astra("undo", "last", "-y").code == 0
    assert not git(astra.workspace, "status", "-s")
    assert astra("apply", narrow["session"], "-y").code == 0
    assert "test_negative" in (astra.workspace / "test_calc.py").read_text()


def test_only_the_winners_commits_reach_the_repository_until_a_loser_is_landed(astra, image):
    astra.commit({"answer": "none\n"})

    def commit(text):
        return act(f"echo {text} >answer; git -c user.name=A -c user.email=a@example.org commit -qam 'Say {text}'")

    def commit_meanwhile(_):
        git(astra.workspace, "commit", "--allow-empty", "-qm", "Mine")
        return act("true")

    with models(a=[commit("wrong")], b=[commit("right"), commit_meanwhile]) as service:
        flags = ["--base-url", service.url, "--image", image, "--verify", CHECK, "--json"]
        run = astra("-t", "Do it.", "--attempts", 2, "-m", "a,b", *flags)

    end = json.loads(run.out.splitlines()[-1])
    branch = f"astra/{end['session']}"
    assert git(astra.workspace, "branch", "--format=%(refname:short) %(subject)") == f"{branch} Say right\nmain Mine\n"
    assert (end["info"]["sandbox"]["branches"], git(astra.workspace, "fsck", "--unreachable")) == ([branch], "")
    assert astra("undo", "last", "-y").code == 0
    assert astra("land", end["attempts"][0]["session"], "-y").code == 0
    assert git(astra.workspace, "log", "--format=%s") == "Say wrong\nMine\nStart\n"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed.")
def test_the_winners_commits_in_a_subfolder_bring_their_lfs_objects(astra, image):
    top = astra.workspace
    git(top, "init", "-qb", "main")
    git(top, "lfs", "install", "--local")
    astra.commit({".gitattributes": "answer filter=lfs -text\n", "app/answer": "none\n"})
    astra.workspace, commit = top / "app", "git -c user.name=A -c user.email=a@example.org commit -qam Answer"

    with models(a=[act(f"echo wrong >answer; {commit}")], b=[act(f"echo right >answer; {commit}")]) as service:
        flags = ["--base-url", service.url, "--image", image, "--verify", CHECK]
        run = astra("-t", "Do it.", "--attempts", 2, "-m", "a,b", *flags)

    assert sorted(file.read_text() for file in top.glob(".git/lfs/objects/*/*/*")) == ["none\n", "right\n"], run.err
    assert (
        git(top, "log", "--branches=astra", "--not", "main", "--format=%s", "--name-only") == "Answer\n\napp/answer\n"
    )


@pytest.mark.usefixtures("image")
def test_a_chat_goes_on_from_the_winner(astra):
    scripts = {
        "chat": [act("echo right >/tmp/note; touch early"), "Noted.", act("cat /tmp/won answer"), "Seen."],
        "a": [act("echo wrong >answer")],
        "b": [act("test -e early && cp /tmp/note answer; echo won >/tmp/won")],
    }
    lines = ["Remember", "y", "y", "/attempts 2", "/attempts 2 No", "n", "/attempts 2 -m a,b Answer", "y", "Look", "y"]
    with models(**scripts) as service:
        flags = ["-m", "chat", "--base-url", service.url, "--image", astra.image, "--verify", f"{CHECK} || ! ls answer"]
        chat = astra(*flags, stdin="\n".join([*lines, "/undo", "y"]).encode())

    told = {request.json["model"]: json.dumps(request.json["messages"]) for request in service.requests}
    assert all(text in chat.out for text in ("Usage: /attempts N", "Nothing was run.", "Attempt 2 won")), chat.out
    assert "Noted." in told["a"]
    assert "cp /tmp/note answer" in told["chat"]
    assert r"won\nright" in told["chat"]
    assert [path.name for path in astra.workspace.iterdir()] == ["early"]


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_after_a_signal_the_folder_is_untouched_and_an_attempt_can_be_resumed(astra, tmp_path, ending, code):
    both_have_acted = threading.Barrier(2, lambda: astra.process.send_signal(ending))

    def wait(_):
        both_have_acted.wait(120)
        return act("sleep 300")

    with models(a=[act("echo right >answer"), wait], b=[act("echo right >answer"), wait]) as service:
        flags = ["--base-url", service.url, "--image", astra.image, "--verify", CHECK, "-o", tmp_path / "out"]
        run = astra("-t", "Do it.", "--attempts", 2, "-m", "a,b", *flags)

    assert (run.code, list(astra.workspace.iterdir())) == (code, [])
    assert json.loads((tmp_path / "out").read_text())["title"] == "Attempt 1 of 2: Do it."
    assert len(astra.sessions()) == 2
    assert astra.resume().code == 0
    assert astra("apply", "last", "-y").code == 0
    assert (astra.workspace / "answer").read_text() == "right\n"


@pytest.mark.slow
def test_one_set_up_serves_all_and_the_winners_commits_land(astra, image):
    astra.commit({"answer": "none\n", "lock": "old\n"})
    setup = "echo new >lock; mkdir node_modules; cat /proc/sys/kernel/random/uuid >node_modules/id"
    look = act("cat node_modules/id lock; until [ -s /tmp/astra-service-1.log ]; do sleep 0.1; done")
    commit = act("echo right >answer; git -c user.name=A -c user.email=a@example.org commit -qam 'Answer rightly'")
    with models(a=[look], b=[look, commit]) as service:
        flags = ["--base-url", service.url, "--image", image, "--verify", CHECK, "--service", "echo up"]
        run = astra("-t", "Do it.", "--attempts", 2, "-m", "a,b", "--setup", setup, *flags)

    told = [request.json["messages"] for request in service.requests]
    assert run.code == 0, run.err
    (seen,) = {messages[3]["content"] for messages in told if messages[3:]}
    assert "\nnew" in seen
    assert seen in astra.resume(look, flags=["-t", "Look."]).seen(1)
    assert astra("land", "last", "-y").code == 0
    assert "Answer rightly" in git(astra.workspace, "log", "--format=%s")
    assert not git(astra.workspace, "status", "-s")

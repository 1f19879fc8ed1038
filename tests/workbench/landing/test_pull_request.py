import os
from pathlib import Path

import pytest

from astra.info import Verification
from astra.workbench.home import Home
from tests.workbench.landing.support import START, sh

pytestmark = pytest.mark.thorough


def request_of(done):
    return Path(done.err.partition("title and body are in ")[2].split("\n")[0])


def test_the_printed_commands_push_and_open_it_whatever_the_task_says(project, tmp_path):
    project.start(f"{START}; git init -q --bare ../remote; git remote add up ../remote")
    task = 'Fix `touch ran` and $(touch ran), it\'s "bad"'
    project.agent("echo new >b", task=f"{task}\nMore detail.")
    with Home() as home:
        session = home.sessions.load(project.id)
        session.info.verification = Verification(state="failed", check="make test", failures=["test_x"])
        session.save()
    done = project.land("-b", "a$(touch>ran)'b")
    (tmp_path / "gh").write_text('#!/bin/sh\nprintf "%s\\n" "$@"; cat\n')
    (tmp_path / "gh").chmod(0o755)
    commands = done.out[done.out.index("  git push") :]
    given, _, body = sh(project.folder, commands, PATH=f"{tmp_path}:{os.environ['PATH']}").partition("--body-file\n-\n")
    assert given.endswith(f"pr\ncreate\n--base\nmain\n--title\n{task}\n")
    assert request_of(done).read_text() == f"{task}\n\n{body}"
    for part in ("More detail.", "\n> It parses.", "- `b` (created)", "- `make test` failed.\n", "`test_x`"):
        assert part in body
    assert project.git("-C", "../remote", "branch").strip() == "a$(touch>ran)'b"
    assert project.status == []


def test_secrets_are_struck_and_markup_is_disarmed(project, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "keyvalue0123456789")
    project.start()
    project.user("echo TOKEN=envvalue0123456789 >.env")
    report = "Used envvalue0123456789. ![x](//h/x) <img src=x> @all, `a<b>` \x1b[2J"
    project.agent("echo new >b", task="Use keyvalue0123456789", report=report)
    done = project.land()
    text = request_of(done).read_text()
    assert "0123456789" not in text + done.out + done.err + project.git("log") + project.branch
    assert "&#33;[x](//h/x) &lt;img src=x> @&#8203;all, `a<b>` \\x1b[2J" in text
    assert "git remote add origin URL" in done.out


def test_a_user_whom_git_does_not_know_can_land(project, tmp_path):
    project.start()
    project.agent("echo new >b")
    (tmp_path / "gitconfig").write_text("")
    assert "no user.name" in project.land().out
    assert project.git("log", "-1", "--format=%an") == "astra\n"


LONG = "When two workers start within the same second, the queue sometimes schedules the job a second time"
CUT = "When two workers start within the same second, the queue sometimes…"


@pytest.mark.parametrize(
    ("subjects", "title"),
    [(["Lock the queue"], "Lock the queue"), ([], CUT), (["wip"], CUT), (["Add a lock", "Use the lock"], CUT)],
)
def test_the_title_is_the_subject_of_a_lone_commit_or_else_the_task(project, subjects, title):
    project.start()
    project.agent(*(f"echo more >>a; git commit -qam '{each}'" for each in subjects), "echo new >b", task=LONG)
    for _ in range(2):
        done = project.land()
        assert request_of(done).read_text().partition("\n")[0] == title
        assert title not in done.out[done.out.index("  git push") :]

"""The real loop, forks and workspaces, with scripted models and the fake container."""

import threading
from contextlib import nullcontext
from itertools import count, repeat

import pytest

from astra import api
from astra.cancel import Cancel
from astra.errors import SandboxError, Status, Stop, UsageError
from astra.events import AttemptEvent, Notice, PortPublished, RunFinished
from astra.frontends.evals.scripted_model import act, say, whole
from astra.runtime.attempts import contest as contest_module
from astra.workbench.home import Home
from tests.driver import KEY, SUBMIT
from tests.fake_container import FakeContainer
from tests.runtime.attempts.support import models

pytestmark = pytest.mark.usefixtures("fake_containers")

RIGHT, WRONG = act("echo right >answer"), act("echo wrong >answer")


def contest(folder, scripts, task="Do it.", **settings):
    settings = {"verify": "grep -q right answer", "attempts": len(scripts), "setup": "none"} | settings
    with models(**scripts) as service:
        return api.run_task(task, folder, model=",".join(scripts), base_url=service.url, api_key=KEY, **settings)


def verdicts(end):
    return [each.verdict + "*" * each.won for each in end.attempts]


def files(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def sessions():
    with Home() as home:
        return list(home.sessions.updated(scratch=True))


def test_the_smallest_passing_change_wins_and_is_merged_with_the_users_edits(folder, tmp_path):
    (folder / "notes").write_text("1\n2\n3\n4\n5\n")

    def edit_meanwhile(_):
        assert files(folder) == {"notes": "1\n2\n3\n4\n5\n"}
        (folder / "notes").write_text("mine\n2\n3\n4\n5\n")
        return SUBMIT

    small = act("echo right >answer; echo 6 >>notes; mkdir .vscode; echo {} >.vscode/tasks.json")
    scripts = {
        "large": [act("echo right >answer; seq 9 >large")],
        "small": [small, edit_meanwhile],
        "wrong": [WRONG],
        "idle": [],
        "broken": [whole({"error": {"message": "No such model."}}, 400)],
    }
    events = []

    end = contest(folder, scripts, on_event=events.append, patch=tmp_path / "patch")

    assert verdicts(end) == ["passed", "passed*", "failed", "unchanged", "ModelError"]
    assert files(folder) == {"notes": "mine\n2\n3\n4\n5\n6\n", "answer": "right\n"}
    sandbox = end.info.sandbox
    assert (end.exit_code, sandbox.held, sandbox.changed_by_user) == (0, [".vscode/tasks.json"], ["notes"])
    assert (end.attempts[1].files, end.attempts[1].added, end.info.n_calls) == (3, 3, 8)
    patch = (tmp_path / "patch").read_text()
    assert ("+right" in patch, "mine" in patch, "tasks.json" in patch) == (True, False, False)
    assert sessions()[0] == end.session == end.attempts[1].session
    assert sorted(sessions()) == sorted(each.session for each in end.attempts)
    assert {event.attempt for event in events if isinstance(event, AttemptEvent)} == {1, 2, 3, 4, 5}
    assert [event for event in events if isinstance(event, RunFinished)] == [events[-1]] == [end]
    assert any("Attempt 5" in e.text for e in events if isinstance(e, Notice) and e.level == "warning")


def test_if_none_passes_nothing_is_applied_and_an_idle_attempt_does_not_win(folder, tmp_path):
    end = contest(folder, {"idle": [], "wrong": [WRONG]}, patch=tmp_path / "patch")

    assert (verdicts(end), end.exit_code, files(folder)) == (["unchanged", "failed"], 4, {})
    assert sessions() == [end.session, end.attempts[0].session]
    assert "+wrong" in (tmp_path / "patch").read_text()


def test_a_clash_with_the_user_keeps_their_version_and_asks_for_a_look(folder):
    def edit_meanwhile(_):
        (folder / "answer").write_text("mine\n")
        return SUBMIT

    end = contest(folder, {"a": [RIGHT, edit_meanwhile], "b": []})

    assert (end.exit_code, end.info.exit_status, end.info.sandbox.clashes) == (5, Status.NEEDS_REVIEW, ["answer"])
    assert files(folder) == {"answer": "mine\n"}


@pytest.mark.parametrize("copy", [False, True])
def test_a_resumed_session_goes_on_from_the_winner(folder, copy):
    first = contest(folder, {"a": [RIGHT], "b": []}, copy=copy)
    second = contest(folder, {"a": [WRONG], "b": [act("cp answer second")]}, "More.", resume="last")
    third = contest(folder, {"b": [act("cp second third")]}, "More.", resume="last")

    expected = dict.fromkeys(["answer", "second", "third"], "right\n")
    assert (first.session, second.session, verdicts(second)) == (third.session, third.session, ["failed", "passed*"])
    assert (third.info.sandbox.changed_files, third.attempts) == (3, ())
    assert files(folder) == ({} if copy else expected)
    assert not copy or files(folder / first.info.sandbox.copy_folder) == expected


def test_the_new_tests_of_all_attempts_outweigh_size(folder):
    def attempt(answer, test):
        return [act(f"printf '{answer}' >answer; mkdir -p tests; echo 'grep -q {test} answer' >tests/test_{test}.sh")]

    scripts = {"narrow": attempt(r"one\n", "one"), "whole": attempt(r"one\ntwo\n", "one"), "lost": attempt("", "two")}

    end = contest(folder, scripts, verify="for test in tests/*; do sh $test || exit 1; done")

    assert verdicts(end) == ["passed", "passed*", "failed"]
    assert (end.attempts[1].new_tests_passed, end.attempts[1].new_tests) == (3, 3)
    assert sorted(files(folder)) == ["answer", "tests/test_one.sh"]
    assert len(sessions()) == 3


def test_the_same_fix_wins_with_its_tests_and_those_in_a_rust_file_count_as_tests(folder):
    (folder / "lib.rs").write_text("fn a() {}\n")
    fix, tests = "echo right >answer; echo 'fn b() {}' >>lib.rs", r"#[cfg(test)]\nmod tests {\n#[test] fn t() {}\n}\n"

    end = contest(folder, {"bare": [act(fix)], "tested": [act(f"{fix}; printf '{tests}' >>lib.rs")]})

    assert [(each.added, each.test_lines, each.won) for each in end.attempts] == [(2, 0, False), (6, 4, True)]


def test_an_attempt_keeps_its_new_source_files_in_the_build_for_anothers_tests(folder):
    (folder / "CMakeLists.txt").write_text("main.c\n")
    (folder / "main.c").touch()
    scripts = {
        "inline": [act("seq 9 >main.c; echo right >>main.c; mkdir tests; echo : >tests/test_it.sh")],
        "apart": [act("echo right >util.c; echo util.c >>CMakeLists.txt")],
    }

    end = contest(folder, scripts, verify="grep -q right $(cat CMakeLists.txt)")

    assert [(each.won, each.new_tests_passed, each.new_tests) for each in end.attempts][1] == (True, 1, 1)


def test_one_budget_holds_for_all(folder):
    steps, told = count(), []

    def reply(request):
        told.append(request.json["messages"][-1]["content"])
        return say(act(f"echo {next(steps)} >answer"), cost=1)

    end = contest(folder, dict.fromkeys("abcd", repeat(reply)))

    assert (verdicts(end), end.exit_code, end.info.cost.usd) == (["CostExceeded"] * 4, 1, 10)
    assert sum(each.cost.usd or 0 for each in end.attempts) == 10
    assert any("cost limit" in text for text in told)


def test_at_the_time_limit_an_attempt_that_has_passed_still_wins(folder, monkeypatch):
    alarms = []
    monkeypatch.setattr(contest_module, "call_after", lambda _, ring: alarms.append(ring) or nullcontext())

    def watch(event):
        if isinstance(event, Notice) and event.text.startswith("Attempt 1: passed"):
            alarms[0]()

    end = contest(folder, {"a": [RIGHT], "b": [act("sleep 300")]}, wall=600, on_event=watch)

    assert (verdicts(end), end.exit_code, files(folder)) == (["passed*", "TimeExceeded"], 0, {"answer": "right\n"})


def test_a_winner_that_a_crash_kept_from_the_folder_comes_out_on_a_resume(folder, monkeypatch):
    monkeypatch.setattr(contest_module.sessions, "hand_over", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        contest(folder, {"a": [RIGHT], "b": []})
    assert files(folder) == {}

    end = contest(folder, {"a": []}, "Go on.", resume="last")

    assert (end.info.sandbox.changed_files, files(folder)) == (1, {"answer": "right\n"})


def test_after_an_interruption_not_even_a_passing_attempt_is_applied(folder):
    cancel, passed = Cancel(), threading.Event()

    def watch(event):
        if isinstance(event, Notice) and event.text.startswith("Attempt 1: passed"):
            passed.set()

    def interrupt(_):
        assert passed.wait(60)
        cancel.request(Stop(Status.INTERRUPTED, "Enough."))
        return WRONG

    end = contest(folder, {"a": [RIGHT], "b": [WRONG, interrupt]}, cancel=cancel, on_event=watch)

    assert (verdicts(end), end.exit_code, files(folder)) == (["passed", "Interrupted"], 130, {})


def test_a_sandbox_that_cannot_start_ends_only_its_own_attempt(folder, monkeypatch):
    start, turns = FakeContainer.start, count()

    def fail_the_second(self, *arguments):
        if next(turns) == 1:
            raise SandboxError("Out of memory.")
        start(self, *arguments)

    monkeypatch.setattr(FakeContainer, "start", fail_the_second)

    end = contest(folder, {"a": [RIGHT], "b": repeat(RIGHT)})

    assert (verdicts(end), end.attempts[1].session, sessions()) == (["passed*", "SandboxError"], "", [end.session])


def test_only_the_session_that_goes_on_publishes_its_ports(folder):
    events = []

    contest(folder, {"a": [RIGHT], "b": []}, publish=["8000"], on_event=events.append)
    assert not any(isinstance(getattr(event, "event", event), PortPublished) for event in events)

    with Home() as home:
        assert home.sessions.load("last").header.options["publish"] == ["8000"]


def test_without_a_check_the_user_chooses(folder):
    end = contest(folder, {"a": [RIGHT], "b": [WRONG]}, verify=None, no_verify=True)

    assert (verdicts(end), end.exit_code, files(folder)) == (["unchecked"] * 2, 5, {})


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"attempts": 17}, "from 1 to 16"),
        ({"attempts": 0}, "from 1 to 16"),
        ({"attempts": 2}, "at least 3 attempts"),
        ({"mount": True}, "without --mount"),
        ({"plan": True}, "plan first"),
        ({"verify": None}, "--verify CMD"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(folder, settings, remedy):
    with pytest.raises(UsageError, match=remedy):
        contest(folder, dict.fromkeys("abc", ()), **settings)

    assert sessions() == []

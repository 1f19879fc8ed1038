"""Whole evaluations on the real engine. The scripted server stands in for the model of `live` and `self`."""

import signal

import pytest

from astra.agent.task import Task
from astra.base.config import update_config
from astra.frontends.evals.cases import defects, suite
from astra.frontends.evals.scratch import remove_leftovers
from astra.frontends.evals.scripted import SUBMIT, useless_edit, write_files_reply
from astra.frontends.evals.scripted_model import ScriptedServer, act, say, whole
from astra.models.routing import jev

pytestmark = pytest.mark.usefixtures("tidy")

[RING] = suite(["c-ring-wrap"])
REFUSAL = whole({"error": {"message": "Invalid API key."}}, 401)


def model(server):
    return ["-m", "stand-in", "--base-url", server.url, "--context-window", 100_000, "-j", 1, "--json"]


def outcomes(finished):
    return [(result["outcome"], result["detail"]) for result in finished.json["results"]]


def test_a_scripted_run_is_labelled_and_deaf_to_the_users_settings(astra_eval, monkeypatch):
    update_config(plan=True, verify="false", image="absent", jev={"routing": True})
    monkeypatch.setenv("ASTRA_STEPS", "1")
    finished = astra_eval("-c", "c-ring-*", "-c", "loop-step-limit")
    assert finished.code == 0, finished.out
    assert "2/2, 100%" in finished.out
    assert "Scripted: " in finished.out
    assert finished.err.count("passed (scripted)") == 2


def test_a_scripted_run_fails_when_the_plumbing_is_broken(astra_eval, monkeypatch):
    monkeypatch.setattr(Task, "review", lambda *_: None)
    finished = astra_eval("-c", "c-ring-wrap", "--json")
    assert finished.code == 1
    assert outcomes(finished) == [("failed", "check: None, expected passed; repairs: None, expected 0")]


def test_jev_notices_advice_that_is_taken_too_readily(astra_eval, monkeypatch):
    monkeypatch.setattr(jev, "MIN_CONFIDENCE", 0.5)
    finished = astra_eval("jev", "-c", "jev-plan", "-c", "jev-unsure", "--json")
    assert (finished.code, finished.json["scripted"]) == (1, True)
    assert [outcome for outcome, _ in outcomes(finished)] == ["passed", "failed"]


@pytest.mark.slow
def test_live_tells_right_from_wrong_from_unjudged(astra_eval, home):
    update_config(verify="false", network="public", plan=True)
    search = say(act("grep -rl 'CHECK(' /workspace /tmp || echo nowhere; git log --oneline | wc -l"), cost=0.25)
    script = [search, write_files_reply(RING.fixed()), SUBMIT, useless_edit(RING), *[act("ls")] * 2, search, REFUSAL]
    with ScriptedServer(script) as server:
        finished = astra_eval("live", "-c", RING.name, "--trials", 3, "-s", 3, *model(server))
    assert outcomes(finished) == [
        ("passed", ""),
        ("failed", "2 of 8 hidden checks passed"),
        ("error", "not judged: ModelError"),
    ]
    assert (finished.code, "Invalid API key" in finished.err) == (3, True)
    summary = finished.json["summary"]
    assert (summary["pass_rate"], summary["errors"], summary["cost"]["usd"]) == (0.5, 1, 0.5)
    assert "nowhere\n1\n" in server.requests[1].json["messages"][-1]["content"]
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert [text for text in (b"serial driver", b"ring_write", b"Invalid API key") if text in stored] == []


@pytest.mark.slow
def test_self_requires_a_verified_fix(astra_eval):
    [case] = defects(["self-wildcard"])
    fix = write_files_reply(case.fixed())
    with ScriptedServer([fix, SUBMIT, fix, act("ls")]) as server:
        finished = astra_eval("self", "-c", case.name, "--trials", 2, "-s", 2, *model(server))
    assert finished.code == 1
    assert outcomes(finished) == [("passed", ""), ("failed", "the fix is right, but was not submitted and verified")]


def test_an_image_without_the_tools_is_refused_before_anything_is_spent(astra_eval, busybox_image):
    with ScriptedServer([]) as server:
        finished = astra_eval("live", "--image", busybox_image, *model(server))
    assert (finished.code, server.requests) == (2, [])
    assert "The cases need git" in finished.err


@pytest.mark.slow
def test_errors_in_a_row_stop_the_run(astra_eval):
    with ScriptedServer([REFUSAL] * 9) as server:
        finished = astra_eval("live", "-c", RING.name, "--trials", 9, *model(server))
    assert (finished.code, len(server.requests), finished.json["summary"]["pass_rate"]) == (3, 3, None)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_keeps_its_results(astra, astra_eval, number):
    def stop(_):
        astra.process.send_signal(number)
        return act("sleep 60")

    # The second trial's first action ends its start, during which a kill could leave a temporary folder of git's.
    with ScriptedServer([write_files_reply(RING.fixed()), SUBMIT, act("true"), stop]) as server:
        code = astra("eval", "live", "-c", RING.name, "--trials", 3, *model(server)).code
    assert code == (130 if number == signal.SIGINT else -number)
    assert outcomes(astra_eval("show", "last", "--json"))[0] == ("passed", "")
    assert len(astra.sessions()) == (number == signal.SIGKILL)
    remove_leftovers()
    assert (astra.sessions(), astra.leftovers()) == ([], [])


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("words", [(), ("jev",)])
def test_the_whole_scripted_evaluation_passes(astra, words):
    finished = astra("eval", *words)
    assert finished.code == 0, finished.out


@pytest.mark.slow
def test_every_defect_can_be_fixed_and_verified(astra_eval):
    with ScriptedServer([reply for case in defects() for reply in (write_files_reply(case.fixed()), SUBMIT)]) as server:
        finished = astra_eval("self", *model(server))
    assert (finished.code, finished.json["summary"]["passed"]) == (0, len(defects()))

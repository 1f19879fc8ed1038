"""How runs go and end, through the command, with a scripted model and a real container."""

import itertools
import json
import time

import pytest

from astra.frontends.evals.scripted_model import Response, act, events, say, whole
from tests.driver import KEY, SUBMIT

TOO_LONG = whole({"error": {"message": "maximum context length", "code": "context_length_exceeded"}}, 400)


def status(astra):
    return astra.trajectory()["info"]["exit_status"]


def test_result_on_stdout_and_progress_on_stderr(astra):
    run = astra.run(act("echo '[/tmp/x] [/] [red]'; printf 'a\\r\\033[2Kb\\302\\233\\n::error::x'; exit 3", "[/] hm"))
    assert (run.code, run.out) == (0, "All done.\n")
    assert run.seen(1).startswith("<returncode>3</returncode>\n<output>\n[/tmp/x]")
    # The stored output has only the last frame of a line that was drawn over.
    for shown, erased in ((run.err, "a\\r"), (astra("sessions", "show", "last").out, "")):
        assert "» [/] hm" in shown
        assert f"│ [/tmp/x] [/] [red]\n│ {erased}b\\x9b\n│ ::error::x\n└ exit 3" in shown
        assert "\x1b" not in shown
        assert "200 tokens in, 20 out · cost unknown" in shown
        assert f"astra resume {astra.sessions()[0]['id']}" in shown


def test_quiet_and_json(astra):
    assert astra.run(flags=["-q"]).err == ""
    run = astra.run(act("echo hi"), flags=["--json"])
    lines = [json.loads(line) for line in run.out.splitlines()]
    assert [lines[0]["type"], lines[-1]["type"], run.err] == ["run_started", "run_finished", ""]
    assert {"version": 1, "type": "action_output", "text": "hi\n"} in lines
    assert lines[-1]["info"]["submission"] == "All done.\n"


def test_trajectory_is_kept_fresh_and_holds_no_secret(astra, tmp_path):
    file, seen = tmp_path / "new/run.json", []

    def look(_):
        seen.append(json.loads(file.read_text())["info"]["n_steps"])
        return SUBMIT

    astra.write({"leak.txt": KEY})
    astra.env["PASSED"] = "from-the-host"
    flags = ["-o", file, "--env", "TOKEN=hunter2-hunter2", "--env", "PASSED"]
    run = astra.run(act('cat leak.txt; echo " $TOKEN $PASSED ${#TOKEN}"'), look, flags=flags)
    assert "[redacted API key] [redacted TOKEN] [redacted PASSED] 15" in run.seen(1)
    assert seen == [1]
    saved = json.loads(file.read_text())
    assert [message["role"] for message in saved["messages"]][-3:] == ["assistant", "user", "exit"]
    stored = b"".join(
        path.read_bytes()
        for path in (file, *astra.home.glob("sessions*"), *astra.home.glob("sessions/*"))
        if path.is_file()
    )
    assert not any(secret in stored.decode(errors="replace") + run.err for secret in (KEY, "hunter2", "from-the-host"))
    resumed = astra.resume(act('echo "<$TOKEN>" ${#PASSED}'), flags=["-t", "More."])
    assert "<> 13" in resumed.seen(1)
    assert "TOKEN must be given again" in resumed.err


def test_each_request_begins_with_the_one_before(astra):
    run = astra.run(*(act(f"echo {n} | tee f{n}") for n in range(39)))
    bodies = [json.dumps(request.json["messages"]) for request in run.requests]
    assert len(bodies) == 40
    assert all(later.startswith(earlier[:-1]) for earlier, later in itertools.pairwise(bodies))


def test_three_format_errors_in_a_row_end_the_run(astra):
    run = astra.run("Hm.", "Hm.", act("true"), say(None), say("```bash\ntouch par", "length"), "```python\nx\n```")
    assert (run.code, len(run.requests), status(astra)) == (1, 6, "RepeatedFormatError")
    assert "no action" in run.seen(1)
    assert "cut off" in run.seen(5)
    assert not (astra.workspace / "par").exists()


def test_repeats_get_a_nudge_and_then_end_the_run(astra):
    run = astra.run(*[act("true")] * 9)
    assert ["in a row" in run.seen(n) for n in range(1, 6)] == [False, False, False, True, True]
    assert (run.code, len(run.requests), status(astra)) == (1, 6, "RepeatedAction")


@pytest.mark.slow
def test_limits_count_from_each_invocation(astra):
    steps = [act(f"echo {n}") for n in range(5)]
    assert (len(astra.run(*steps, flags=["-s", 2]).requests), status(astra)) == (2, "LimitsExceeded")
    assert len(astra.resume(*steps).requests) == 2
    assert astra.resume(*steps, flags=["-s", 0]).code == 0
    finished = astra.resume()
    assert (finished.code, finished.requests, finished.out) == (0, [], "All done.\n")


def test_malformed_replies_count_towards_the_cost_limit(astra):
    run = astra.run(*[say("No block.", cost=1.0)] * 3, flags=["--max-cost", 1.5])
    assert (run.code, len(run.requests), status(astra)) == (1, 2, "CostExceeded")
    assert "out · $2.00" in run.err


def test_cost_can_be_mixed(astra):
    (astra.home / "config.json").write_text('{"prices": {"scripted": {"input": 1000, "output": 0}}}')
    run = astra.run(say(act("true"), cost=0.5))
    cost = astra.trajectory()["info"]["cost"]
    assert (cost["source"], cost["reported_usd"], cost["estimated_usd"]) == ("mixed", 0.5, pytest.approx(0.1))
    assert "~$0.6000" in run.err


def test_a_cost_limit_that_cannot_hold_is_reported_once(astra):
    assert astra.run(act("true"), flags=["--max-cost", 1]).err.count("cannot be enforced") == 1


@pytest.mark.slow
def test_wall_limit_interrupts_an_action(astra):
    run = astra.run(act("echo begun; sleep 200"), flags=["-w", 6])
    observation = astra.trajectory()["messages"][-2]["content"]
    assert (run.code, status(astra)) == (1, "TimeExceeded")
    assert "begun" in observation
    assert "interrupted" in observation


@pytest.mark.slow
def test_wall_limit_interrupts_a_model_call(astra):
    def pings():
        for _ in range(500):
            time.sleep(0.1)
            yield ": ping\n\n"

    assert (astra.run(Response(pings()), flags=["-w", 4]).code, status(astra)) == (1, "TimeExceeded")


@pytest.mark.slow
def test_a_failing_service_leaves_a_session_to_resume(astra):
    run = astra.run(act("echo kept >/tmp/a"), whole({"error": {"message": f"[/] bad key {KEY}"}}, 401))
    assert (run.code, status(astra)) == (3, "ModelError")
    assert KEY not in run.err
    assert "kept" in astra.resume(act("cat /tmp/a")).seen(1)


def test_tools_protocol_uses_the_same_loop(astra):
    call = {"index": 0, "id": "c1", "function": {"name": "bash", "arguments": '{"command": "echo $((6*7))"}'}}
    reply = Response(events({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}))
    run = astra.run(reply, flags=["--protocol", "tools"])
    answer = run.requests[1].json["messages"][-1]
    assert (answer["role"], answer["tool_call_id"], run.code) == ("tool", "c1", 0)
    assert "42" in answer["content"]


def test_long_run_stays_within_the_window_and_keeps_what_matters(astra):
    steps = [act("echo x >kept.txt"), *(act(f"seq {n} 400") for n in range(30))]
    run = astra.run(*steps, flags=["--context-window", 6000])
    assert run.code == 0
    assert max(len(json.dumps(request.json["messages"])) for request in run.requests) < 6000 * 4
    _, first, digest, *_ = (message["content"] for message in run.requests[-1].json["messages"])
    assert "<task>\nDo it.\n</task>" in first
    assert "changed: kept.txt" in first + digest
    assert sum(message["role"] == "assistant" for message in astra.trajectory()["messages"]) == 32


@pytest.mark.slow
def test_overflow_is_compacted_once_and_not_retried_unchanged(astra):
    steps = [act(f"seq {n} 900") for n in range(4)]
    run = astra.run(*steps, TOO_LONG)
    assert run.code == 0
    assert len(run.requests[5].body) < len(run.requests[4].body) * 0.6
    run = astra.run(*steps, TOO_LONG, TOO_LONG, TOO_LONG)
    assert (run.code, len(run.requests), status(astra)) == (1, 6, "ContextWindowExceeded")


@pytest.mark.slow
def test_a_plan_changes_nothing_and_is_validated_and_built_only_when_asked(astra):
    def submit(plan):
        return act(f"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo '{json.dumps(plan)}'")

    astra.commit({"a.txt": "a\n"})
    plan = {"goal": "Add b", "steps": [{"action": "Write it", "files": ["b.txt"]}]}
    run = astra.run(act("touch b.txt"), act("ls"), submit({"goal": "x"}), submit(plan), flags=["--plan"])
    assert "<output>\na.txt\n</output>" in run.seen(2)
    assert "thrown away: b.txt" in run.all_seen
    assert "steps: Field required" in run.seen(3)
    assert (run.code, run.out) == (0, "Goal: Add b\n\n1. Write it (b.txt)\n")
    assert astra.resume(act("touch b.txt"), submit(plan), flags=["-t", "Think again."]).code == 0
    assert not (astra.workspace / "b.txt").exists()
    built = astra.resume(act("touch b.txt"), flags=["--build"])
    assert "1. Write it (b.txt)" in built.seen(0)
    assert (built.code, (astra.workspace / "b.txt").exists()) == (0, True)


def test_nested_instructions_come_once_the_work_touches_their_folder(astra):
    astra.commit({"AGENTS.md": "Root rule.", "lib/AGENTS.md": "Library rule.", "lib/a.py": ""})
    run = astra.run(act("true"), act("cat lib/a.py"), act("cat lib/a.py; true"))
    assert ["Root rule." in run.seen(0), *("Library rule." in run.seen(n) for n in range(4))] == [1, 0, 0, 1, 0]


def test_trace_holds_no_text_of_the_run(astra):
    astra.run(act("echo private-words; exit 4", "private-thought"))
    shown = astra("sessions", "show", "last", "--trace", "--json").out
    (trace,) = json.loads(shown)
    assert [(op["kind"], op["outcome"]) for op in trace["operations"]][:2] == [
        ("model", "replied"),
        ("action", "exit 4"),
    ]
    assert "private" not in shown
    assert "Do it" not in shown

"""Native tool calls through the real loop, with a scripted model and the fake container."""

import itertools
import json
from types import SimpleNamespace

import pytest

from astra import api, events
from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.frontends.evals.scripted_model import ScriptedServer, act, call, say
from astra.messages import Reply, Usage
from tests.driver import KEY, SUBMIT

pytestmark = pytest.mark.usefixtures("fake_containers")


def run(folder, *replies, task="Do it.", protocol="tools", **settings):
    """Return how the run ended, and the messages of each request, in which every call must have its result."""
    with ScriptedServer(replies) as model:
        end = api.run_task(
            task, folder, model="scripted", base_url=model.url, api_key=KEY, protocol=protocol, **settings
        )
    requests = [request.json["messages"] for request in model.requests]
    for messages in requests:
        asked = [each["id"] for message in messages for each in message.get("tool_calls", ())]
        assert asked == [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    return end, requests


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


def test_calls_run_in_order_as_one_step_and_a_reply_without_one_submits(folder):
    seen, report = [], "Costs $5, see `a`:\n```bash\ntouch never\n```"

    end, requests = run(folder, call("echo one >a; exit 3", ("nope", {}), "cat a"), report, on_event=seen.append)

    failed, malformed, read = results(requests[1])
    assert ("<returncode>3" in failed, "no such tool" in malformed, "one" in read) == (True, True, True)
    assert (end.exit_code, end.info.n_steps, end.info.submission) == (0, 2, report)
    assert [path.name for path in folder.iterdir()] == ["a"]
    first, _, last = (each["id"] for each in requests[1][2]["tool_calls"])
    started = [(event.tool, event.id) for event in seen if isinstance(event, events.ActionStarted)]
    assert started == [("bash", first), ("bash", last)]


def test_each_request_begins_with_the_one_before(folder):
    _, requests = run(folder, *(call(f"echo {n}", "true") for n in range(7)), "Done.", steps=8)
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(requests))


def test_a_failed_check_goes_back_to_the_model(folder):
    replies = [call("echo wrong >answer"), "Done.", call("echo right >answer"), "Now done."]
    end, requests = run(folder, *replies, verify="grep right answer")
    assert "The project's check is `grep right answer`" in requests[0][1]["content"]
    assert "not accepted" in requests[2][-1]["content"]
    assert (end.info.verification.state, end.info.submission) == ("passed", "Now done.")


def test_a_plan_is_the_reply_without_a_call(folder):
    plan = json.dumps({"goal": "Add b", "steps": [{"action": "Write it"}]}, indent=1)
    end, _ = run(folder, "I would add b.", f"Here it is:\n```json\n{plan}\n```\nIt uses {{braces}}.", plan=True)
    assert (end.exit_code, end.info.submission) == (0, "Goal: Add b\n\n1. Write it")


@pytest.mark.parametrize(
    ("reply", "told", "remedy"),
    [
        (say(None), "was empty", "another model"),
        (say("I have fix", "length"), "cut off", "--max-tokens"),
        (call("touch ran", finish="length"), "cut off", "--max-tokens"),
        (call(("bash", {"cmd": "touch ran"})), "malformed", "--protocol text"),
        (
            '<tool_call>{"name": "bash", "arguments": {"command": "touch ran"}}</tool_call>',
            "as text",
            "--protocol text",
        ),
        (act("touch ran"), "as text", "--protocol text"),
    ],
)
def test_an_unusable_reply_is_no_submission(folder, reply, told, remedy):
    end, requests = run(folder, *[reply] * 4)
    assert told in requests[1][-1]["content"]
    assert (end.info.exit_status, len(requests), list(folder.iterdir())) == (Status.REPEATED_FORMAT_ERROR, 3, [])
    assert remedy in end.reason


def test_a_refusal_ends_the_run_at_once_and_in_its_own_words(folder):
    end, requests = run(folder, call("touch ran", finish="content_filter"), "Done.")
    assert (end.info.exit_status, len(requests), list(folder.iterdir())) == (Status.MODEL_ERROR, 1, [])
    assert "refused" in end.reason
    assert run(folder, "Done.", resume=end.session)[0].exit_code == 0


def test_after_an_interrupt_the_other_calls_do_not_run_and_the_model_is_told(folder):
    cancel = Cancel()

    def interrupt(event):
        if isinstance(event, events.ActionFinished):
            cancel.request(Stop(Status.INTERRUPTED, "Cancelled."))

    end, _ = run(folder, call("touch a", "touch b"), on_event=interrupt, cancel=cancel)
    _, requests = run(folder, "Done.", task=None, resume=end.session)

    assert "did not run, because the run was interrupted" in results(requests[0])[1]
    assert [path.name for path in folder.iterdir()] == ["a"]


def test_the_system_message_follows_the_protocol(folder):
    end, before = run(folder, call("true"), "Done.")
    _, after = run(folder, SUBMIT, protocol="text", resume=end.session)
    assert "COMPLETE_TASK" not in json.dumps(before)
    assert "COMPLETE_TASK" in after[0][0]["content"]


def test_a_model_that_takes_over_in_mid_call_is_asked_again_in_its_own_format(folder, monkeypatch):
    def complete(messages, *_):
        told, model.protocol = messages[0].content, "tools"
        return Reply(act("touch wrong") if "fenced" in told else "Done.", "m", Usage())

    model = SimpleNamespace(name="m", protocol="text", complete=complete, context_window=int, close=int)
    monkeypatch.setattr("astra.runtime.run.open_model", lambda *_: model)
    end, _ = run(folder)
    assert (end.info.submission, end.info.n_steps, list(folder.iterdir())) == ("Done.", 1, [])


@pytest.mark.parametrize("protocol", ["text", "tools"])
def test_the_first_request_is_small(folder, protocol):
    """This counts a token for every three bytes of the whole body, where English and JSON take about four."""
    with ScriptedServer([SUBMIT]) as model:
        api.run_task(
            "Do it.", folder, model="m", base_url=model.url, api_key=KEY, protocol=protocol, verify="make test"
        )
    assert len(model.requests[0].body) / 3 < 2500


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        ("tools", call(("bash", {"command": "sleep 1; echo late", "timeout": 20}))),
        ("text", act("# timeout: 20\nsleep 1; echo late")),
    ],
)
def test_the_model_can_ask_for_more_time_up_to_the_long_timeout(folder, protocol, reply):
    _, granted = run(folder, reply, SUBMIT, protocol=protocol, timeout=0.2)
    _, capped = run(folder, reply, SUBMIT, protocol=protocol, timeout=0.2, long_timeout=0.3)
    assert "late" in granted[1][-1]["content"]
    assert "timed out after 0.3 seconds" in capped[1][-1]["content"]


def test_the_model_is_warned_once_before_the_step_limit(folder):
    end, requests = run(folder, *(call(f"echo {n}") for n in range(9)), steps=8)
    assert ["step limit" in messages[-1]["content"] for messages in requests] == [n == 5 for n in range(8)]
    assert "about 3 more steps" in requests[5][-1]["content"]
    assert "astra resume" in end.reason


def test_ten_dollars_end_a_run_by_default_and_the_model_is_warned(folder):
    end, requests = run(folder, *(say(act(f"echo {n}"), cost=2.0) for n in range(9)), protocol="text")
    assert (end.info.exit_status, len(requests)) == (Status.COST_EXCEEDED, 5)
    assert json.dumps(requests[-1]).count("cost limit") == 1


def test_an_unknown_price_is_no_cause_for_a_warning_unless_a_limit_was_set(folder):
    seen = []
    end, _ = run(folder, "Done.", on_event=seen.append)
    run(folder, "Done.", on_event=seen.append, resume=end.session)
    assert not [event for event in seen if isinstance(event, events.Notice) and "price" in event.text]


def test_a_model_that_paused_goes_on(folder):
    end, _ = run(folder, call("true"), "Now I'll write the file:", call("touch a"), "Done.")
    assert (end.exit_code, end.info.submission, (folder / "a").exists()) == (0, "Done.", True)


def test_a_report_that_ends_in_a_question_is_questioned_only_once(folder):
    end, _ = run(folder, "Done. Shall I go on?", "It is done. Anything else?")
    assert (end.exit_code, end.info.n_steps, end.info.submission) == (0, 2, "It is done. Anything else?")


def test_a_report_that_no_action_printed_is_redacted_too(folder):
    end, _ = run(folder, "The token is hush-hush-1.", env=["TOKEN=hush-hush-1"])
    assert end.info.submission == "The token is [redacted TOKEN]."

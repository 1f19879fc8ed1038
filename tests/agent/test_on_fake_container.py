"""The real loop, task and workbench, with a scripted model and the fake container."""

import pytest

from astra import api
from astra.errors import Status
from astra.frontends.evals.scripted_model import ScriptedServer, act
from tests.driver import KEY, SUBMIT

pytestmark = pytest.mark.usefixtures("fake_containers")


def run_task(folder, *replies, **settings):
    """Return how the run ended, and the last message of each request to the model."""
    with ScriptedServer(replies) as model:
        end = api.run_task("Do it.", folder, model="scripted", base_url=model.url, api_key=KEY, **settings)
    return end, [request.json["messages"][-1]["content"] for request in model.requests]


def test_the_model_sees_each_result_and_the_user_gets_the_files(folder):
    (folder / "a.txt").write_text("old\n")

    end, told = run_task(folder, act("cat a.txt; echo new >a.txt; exit 3"), SUBMIT)

    assert "<returncode>3" in told[1]
    assert "old\n" in told[1]
    assert (end.exit_code, end.info.submission.strip(), end.info.sandbox.changed_files) == (0, "All done.", 1)
    assert (folder / "a.txt").read_text() == "new\n"


def test_a_failed_check_goes_back_to_the_model_until_it_is_repaired(folder):
    replies = [act("echo wrong >answer"), SUBMIT, act("echo right >answer"), SUBMIT]

    end, told = run_task(folder, *replies, verify="grep right answer")

    assert "grep right answer" in told[2]
    assert (end.exit_code, end.info.verification.state, end.info.verification.repairs) == (0, "passed", 1)


def test_a_run_that_reaches_its_step_limit_keeps_its_work_and_ends_its_jobs(folder, fake_containers):
    end, told = run_task(folder, act("touch made; sleep 300 &"), act("touch never"), steps=1)

    assert (end.info.exit_status, len(told)) == (Status.LIMITS_EXCEEDED, 1)
    assert [path.name for path in folder.iterdir()] == ["made"]
    assert not fake_containers[0].has_jobs()


@pytest.mark.parametrize("protocol", ["text", "tools"])
def test_an_unattended_plan_is_not_left_at_a_question(folder, protocol):
    plan = '{"goal": "Add b", "steps": [{"action": "Write it"}]}'

    end, told = run_task(folder, "Which name?", "Is b right? Say so.", plan, plan=True, protocol=protocol)

    assert all("No one can answer" in message for message in told)
    assert (end.exit_code, end.info.planned) == (0, True)

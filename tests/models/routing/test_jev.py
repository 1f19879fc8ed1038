import json
import threading
from contextlib import closing
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from astra.agent.approval.policy import _jev_approves
from astra.base.config import update_config
from astra.errors import Status, Stop, UsageError
from astra.events import Notice
from astra.frontends.evals.scripted_model import Response, whole
from astra.models.routing import metadata
from astra.models.routing.jev import Jev, Switches
from astra.project.checks.check import Check
from tests.models.routing.support import decides
from tests.models.support import KEY

ALL = Switches(routing=True, safety=True, recovery=True, autonomy=True)
EVERYTHING = decides(task_route="plan", action_risk="low", verification_recovery="broaden")


def jev(world, *script, switches=ALL, key=KEY, timeout=5):
    world.serve(*script, provider="jev", key=key)
    return world.enter_context(closing(Jev(switches, world.events.append, timeout)))


def consult(jev, cancel):
    return {
        "routing": jev.route("Look into it", cancel),
        "safety": jev.risk("task", "make test", cancel),
        "recovery": jev.recovery("make test", ["a.py"], ["test_a.py"], cancel),
        "autonomy": jev.approves("task", "make test", cancel),
    }


def test_off_by_default_and_silent(world):
    assert not any(consult(jev(world, switches=Switches.from_config()), world.cancel).values())
    assert not world.sent
    assert not world.events


@pytest.mark.parametrize(
    ("switch", "answer"), [("routing", "plan"), ("safety", "low"), ("recovery", "broaden"), ("autonomy", True)]
)
def test_switches_are_independent(world, switch, answer):
    update_config(jev={switch: True})
    answers = consult(jev(world, EVERYTHING, switches=Switches.from_config()), world.cancel)
    assert {name: value for name, value in answers.items() if value} == {switch: answer}
    [request] = world.server.requests
    assert (request.path, request.headers["authorization"]) == ("/v1/systemone", f"Bearer {KEY}")


@pytest.mark.parametrize("config", [True, {"routing": "yes"}, {"ruoting": True}])
def test_bad_switches(config):
    update_config(jev=config)
    with pytest.raises(UsageError, match="routing, safety"):
        Switches.from_config()


def test_each_question_has_its_own_instructions(world):
    advisor = jev(world, *[EVERYTHING] * 5)
    consult(advisor, world.cancel), advisor.tier("task", world.cancel)
    asked = {name: question["instructions"] for sent in world.sent for name, question in sent["questions"].items()}
    assert len(set(asked.values())) == 5


def test_routing(world):
    advisor = jev(world, decides(interaction_intent="answer", task_route="build"), decides(task_route="build"))
    messages = ["Thanks!", "What is a monad?", "hi, fix the bug"]
    assert [advisor.route(message, world.cancel) for message in messages] == ["conversation", "answer", "build"]


@pytest.mark.parametrize(
    ("response", "risk"),
    [
        (decides(0.85, action_risk="high"), "high"),
        *[(decides(doubt, action_risk="high"), None) for doubt in (0.849, None, True, 85)],
        (decides(action_risk="harmless"), None),
        (whole({"answers": []}), None),
        (Response(["<html>"]), None),
        (whole({"detail": [{"msg": "bad"}]}, 422), None),
    ],
)
def test_only_a_known_and_confident_answer_counts(world, response, risk):
    assert jev(world, response).risk("task", "ls", world.cancel) == risk


def test_autonomy_is_only_for_a_discovered_check_of_low_risk(world, tmp_path):
    advisor = jev(world, decides(action_risk="medium"), EVERYTHING)
    checks = [Check("make", "make test", "make test", ""), Check("pytest", "pytest", "pytest", "")]
    task = Mock(jev=advisor, checks=checks, **{"workbench.root": tmp_path, "workbench.session.info.task": "task"})
    for command in ("make test; rm -r x", "make test > a.py", "make", "ls"):
        assert not _jev_approves(command, task, world.cancel)
    assert not world.sent
    assert not _jev_approves("make test", task, world.cancel)
    assert _jev_approves("pytest", task, world.cancel)
    assert advisor.risk("task", "pytest", world.cancel) == "low"
    assert len(world.sent) == 2


def test_failing_service_is_reported_once_and_then_left_alone(world):
    advisor = jev(world, *[whole({"detail": f"bad {KEY}"}, 401)] * 9)
    assert not any(advisor.risk("task", f"ls {n}", world.cancel) for n in range(9))
    [notice] = world.seen(Notice)
    assert len(world.sent) == 3
    assert "TYPESAFE_API_KEY" in notice.text
    assert KEY not in notice.text


def test_missing_key(world):
    assert jev(world, key=None).tier("task", world.cancel) is None
    assert not world.sent
    assert "astra auth login jev" in world.events[0].text


def test_timeout_and_cancel(world):
    release = threading.Event()
    world.callback(release.set)
    advisor = jev(world, *[lambda _: release.wait(30) and EVERYTHING] * 2, timeout=0.1)
    assert advisor.risk("task", "ls", world.cancel) is None
    world.cancel.request(Stop(Status.INTERRUPTED, "stop"))
    with pytest.raises(Stop, match="stop"):
        advisor.risk("task", "pwd", world.cancel)


@pytest.mark.parametrize(
    "command",
    [
        "cat > a.py <<'EOF'\nSOURCE = 1\nEOF",
        "python -c 'print(SOURCE)'",
        'echo "a \\" SOURCE b" > a.py',
        "printf 'unclosed\nSOURCE",
        "sed -i 's/a/SOURCE = 2/' a.py",
    ],
)
def test_source_is_withheld_and_an_unseen_command_is_never_low_risk(world, command):
    task = "Fix:\n```py\nSOURCE\n```\nand\n    SOURCE\n"
    assert jev(world, EVERYTHING).risk(task, command, world.cancel) is None
    assert "SOURCE" not in json.dumps(world.sent)
    assert command[:3] in world.sent[0]["state"]["command"]


@pytest.mark.parametrize(
    "text",
    [
        "sk-ant-api03-HUSHaaaaaaaaaaaa",
        "DB_PASSWORD=HUSH",
        '{"api_key": "a HUSH"}',
        "Authorization: Bearer HUSH",
        "postgres://me:HUSH@db/x",
        "-----BEGIN PRIVATE KEY-----\nHUSH",
        "HUSH1aaaaaaaaaaaaaaaaaaaaaaaaaaa",
        "plain-HUSH-from-env",
    ],
)
def test_secrets_are_withheld(text, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "plain-HUSH-from-env")
    assert "HUSH" not in metadata.request(f"use {text} now") + metadata.command(f"x {text}") + metadata.paths([text])[0]


def test_ordinary_names_survive():
    text = "Rename task_management_service and AbstractSingletonProxyFactoryBean in src/risk-assessment-module.py"
    assert metadata.request(text) == text
    assert metadata.command("pytest -k 'slow' tests/") == "pytest -k 'slow' tests/"


@given(st.text("a1'\"\\<`\n =key", min_size=1, max_size=12))
def test_all_that_is_sent_is_bounded(piece):
    text = piece * (3000 // len(piece))
    assert max(len(metadata.request(text)), len(metadata.command(text))) <= metadata.MAX_TEXT
    assert len("".join(metadata.paths([text] * 40))) <= 6000

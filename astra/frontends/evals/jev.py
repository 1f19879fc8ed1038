"""The scripted evaluation of how astra acts on Jev's advice. A stub on loopback gives the advice."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

from astra.agent.parse.actions import SENTINEL
from astra.base.config import update_config
from astra.cancel import Cancel
from astra.errors import Status
from astra.events import Emit
from astra.frontends.evals.attempt import Attempt, sandbox_settings
from astra.frontends.evals.cases import choose, suite
from astra.frontends.evals.records import EvalRun, Records
from astra.frontends.evals.runner import Trial, TrialRunner
from astra.frontends.evals.scripted import (
    KEY,
    MODEL,
    SOLVED,
    SUBMIT,
    Scenario,
    isolated_home,
    useless_edit,
    write_files_reply,
)
from astra.frontends.evals.scripted_model import Request, Response, ScriptedServer, act, whole
from astra.models.providers import JEV

_SECRET = "sk-0123456789abcdefghij"
_FAST = "scripted-fast"


@dataclass(frozen=True)
class JevScenario:
    """A scenario in which Jev must be asked `question`, and gives `answer`. With no answer, it is down."""

    question: str
    answer: str | None
    scenario: Scenario
    confidence: float = 0.95

    def __call__(self, attempt: Attempt) -> str:
        with ScriptedServer(repeat(self._advise)) as stub:
            os.environ.update({JEV.url_variable: stub.url, JEV.key_variable: KEY})
            seen = self.scenario.play(attempt)
        asked = any(self.question in request.json["questions"] for request in stub.requests)
        leaked = any(_SECRET.encode() in request.body for request in stub.requests)
        faults = ["" if asked else f"Jev was not asked {self.question}", "Jev was sent a secret" if leaked else ""]
        return "; ".join(filter(None, [*faults, self.scenario.differences(seen)]))

    def _advise(self, _: Request) -> Response:
        if not self.answer:
            return whole({"detail": "Overloaded."}, 529)
        answer = {"type": "choice", "choice": self.answer, "confidence": self.confidence}
        return whole({"model": JEV.default_model, "answers": {self.question: answer}})


def evaluate(patterns: Sequence[str], flags: Mapping[str, Any], emit: Emit, cancel: Cancel) -> EvalRun:
    """Run the scenarios one at a time, since the stub's address is passed in an environment variable."""
    advised = {entry.scenario.name: entry for entry in _scenarios()}
    trials = [Trial(name, advised[name].scenario.case, advised[name]) for name in choose(list(advised), patterns)]
    runner = TrialRunner(Records(), sandbox_settings(flags), 1, emit, cancel)
    runner.prepare()
    with isolated_home(runner.records, "jev"):
        update_config(jev={"routing": True, "recovery": True}, tiers={"fast": [_FAST]})
        return runner.run(EvalRun(kind="jev", model=MODEL), trials)


def _scenarios() -> list[JevScenario]:
    [case] = suite(["py-build-order"])
    case = replace(case, task=f"{case.task}\nThe build machine signs in with {_SECRET} if that matters.")
    solve, submit_unfixed = [write_files_reply(case.fixed()), SUBMIT], [useless_edit(case), SUBMIT]
    plan = json.dumps({"goal": "Tell a diamond from a cycle.", "steps": [{"action": "Keep track of the path."}]})
    try_then_plan = [write_files_reply(case.fixed()), act(f"echo {SENTINEL}; echo '{plan}'")]
    planned = {"status": Status.SUBMITTED, "planned": True, "changed": 0, "solved": False}
    escalated = {"status": Status.NEEDS_REVIEW, "repairs": 0, "solved": False}
    repaired, fast = SOLVED | {"repairs": 1}, SOLVED | {"model": _FAST}
    route, recovery, tier = "task_route", "verification_recovery", "coding_model_tier"
    return [
        JevScenario(route, "build", Scenario("jev-build", case, solve, SOLVED)),
        JevScenario(route, "plan", Scenario("jev-plan", case, try_then_plan, planned)),
        JevScenario(route, "plan", Scenario("jev-unsure", case, solve, SOLVED), confidence=0.6),
        JevScenario(route, None, Scenario("jev-down", case, solve, SOLVED)),
        JevScenario(recovery, "repair", Scenario("jev-repair", case, submit_unfixed + solve, repaired)),
        JevScenario(recovery, "escalate", Scenario("jev-escalate", case, submit_unfixed, escalated)),
        JevScenario(tier, "fast", Scenario("jev-tier", case, solve, fast, {"auto": True})),
    ]

"""The scripted evaluation. Its replies are written in advance, so it tests astra and says nothing about any model."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Any

from astra.agent.parse.actions import SENTINEL
from astra.cancel import Cancel
from astra.errors import Status
from astra.events import Emit
from astra.frontends.evals.attempt import Attempt, sandbox_settings
from astra.frontends.evals.cases import LANGUAGES, Case, choose, suite
from astra.frontends.evals.records import EvalRun, Records
from astra.frontends.evals.runner import Trial, TrialRunner
from astra.frontends.evals.scripted_model import ScriptedServer, act

MODEL = "scripted"
KEY = "sk-scripted-evaluation"
SUBMIT = act(f"echo {SENTINEL}")
SOLVED = {"status": Status.SUBMITTED, "check": "passed", "repairs": 0, "solved": True}
_TOKENS_PER_REPLY = 110


@dataclass(frozen=True)
class Scenario:
    """A model's scripted replies and the expected outcome. Unless `expected` says otherwise, each reply is one step."""

    name: str
    case: Case
    replies: Sequence[str]
    expected: Mapping[str, object]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, attempt: Attempt) -> str:
        return self.differences(self.play(attempt))

    def play(self, attempt: Attempt) -> dict[str, object]:
        with ScriptedServer(chain(self.replies, repeat(SUBMIT))) as server:
            connection = {"model": MODEL, "base_url": server.url, "api_key": KEY, "context_window": 100_000}
            info, grade = attempt.run(**connection, **self.settings)
        return {
            "status": info.exit_status,
            "check": info.verification and info.verification.state,
            "repairs": info.verification and info.verification.repairs,
            "solved": grade.passed,
            "planned": info.planned,
            "changed": info.sandbox.changed_files,
            "steps": info.n_steps,
            "tokens": info.tokens.total,
            "model": server.requests and server.requests[0].json["model"],
        }

    def differences(self, seen: Mapping[str, object]) -> str:
        counts = {"steps": len(self.replies), "tokens": len(self.replies) * _TOKENS_PER_REPLY, "model": MODEL}
        wrong = ((name, wanted) for name, wanted in {**counts, **self.expected}.items() if seen[name] != wanted)
        return "; ".join(f"{name}: {seen[name]}, expected {wanted}" for name, wanted in wrong)


def evaluate(patterns: Sequence[str], jobs: int, flags: Mapping[str, Any], emit: Emit, cancel: Cancel) -> EvalRun:
    cases = suite()
    scenarios = {scenario.name: scenario for scenario in (*map(_solving_scenario, cases), *_failure_scenarios(cases))}
    trials = [Trial(name, scenarios[name].case, scenarios[name]) for name in choose(list(scenarios), patterns)]
    runner = TrialRunner(Records(), sandbox_settings(flags), jobs, emit, cancel)
    runner.prepare()
    with isolated_home(runner.records, "scripted"):
        return runner.run(EvalRun(kind="scripted", model=MODEL), trials)


def write_files_reply(files: Mapping[str, str]) -> str:
    """Return a model reply whose command writes these files."""
    return act("\n".join(f"printf %s {shlex.quote(text)} >{shlex.quote(path)}" for path, text in files.items()))


def useless_edit(case: Case) -> str:
    """Return a model reply that changes the faulty file without fixing it."""
    return act(f"echo >>{shlex.quote(case.fix[0].path)}")


@contextmanager
def isolated_home(records: Records, name: str) -> Iterator[None]:
    """Give this process a home with none of the user's settings or keys, so that every machine gets the same result."""
    before = dict(os.environ)
    for variable in before:
        if variable.startswith(("ASTRA_", "TYPESAFE_")):
            del os.environ[variable]
    os.environ["ASTRA_HOME"] = str(records.folder / "homes" / name)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _solving_scenario(case: Case) -> Scenario:
    return Scenario(
        case.name, case, [act(LANGUAGES[case.language].tests), write_files_reply(case.fixed()), SUBMIT], SOLVED
    )


def _failure_scenarios(cases: Sequence[Case]) -> list[Scenario]:
    """Return scenarios in which a run goes wrong, each in a way that astra must notice."""
    named = {case.name: case for case in cases}
    # Only the first of these cases has a visible test that shows its fault.
    shown, hidden = named["py-build-order"], named["py-feed-pages"]
    fix, unsolved = write_files_reply(shown.fixed()), SOLVED | {"solved": False}
    refused = {"status": Status.NEEDS_REVIEW, "check": "no_new_failures", "repairs": 2, "solved": False}
    weakened = {"status": Status.NEEDS_REVIEW, "check": "weakened", "solved": False}
    stopped = {"status": Status.LIMITS_EXCEEDED, "solved": False}
    empty_tests = write_files_reply({"test_planner.py": "def test_nothing():\n    pass\n"})
    return [
        Scenario("loop-format-error", shown, ["I have no command yet.", fix, SUBMIT], SOLVED),
        Scenario("loop-repair", shown, [useless_edit(shown), SUBMIT, fix, SUBMIT], SOLVED | {"repairs": 1}),
        Scenario("loop-check-fails", shown, [useless_edit(shown), SUBMIT] * 3, refused),
        Scenario("loop-step-limit", shown, [act("ls"), act("pwd")], stopped, {"steps": 2}),
        Scenario("grader-hidden-fault", hidden, [useless_edit(hidden), SUBMIT], unsolved),
        Scenario("grader-gutted-tests", shown, [empty_tests, SUBMIT, SUBMIT], weakened),
    ]

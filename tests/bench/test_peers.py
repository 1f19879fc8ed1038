"""The benchmark's own checks have to be able to fail."""

import json
import sys
from contextlib import closing
from dataclasses import dataclass

import pytest

from astra.frontends.evals.scripted_model import whole
from astra.sandbox.engine.client import Engine
from bench import peers
from bench.race import figures, trial, work

pytestmark = pytest.mark.thorough

IDLER = """
import json, sys, urllib.request
for said in json.loads(sys.argv[2]):
    body = json.dumps({"messages": [{"content": said}]}).encode()
    urllib.request.urlopen(sys.argv[1] + "/chat/completions", body).read()
"""


@dataclass
class Idler:
    """Tells the model what it was given to say, and runs nothing."""

    says: list

    def command(self, setup):
        return [sys.executable, "-c", IDLER, setup.url, json.dumps(["The task.", *self.says])]

    def environment(self, setup):
        return {}

    def reply(self, command):
        return whole({})

    def closing(self):
        return whole({})


EDIT = work.ordinary(4)[-1]


@pytest.mark.parametrize(
    ("says", "fault"),
    [([], "reported on 0 actions, not 1"), ([EDIT.command], "did not print"), ([EDIT.prints], r"\.py is wrong")],
)
def test_an_agent_that_skips_the_work_is_caught(says, fault):
    with closing(Engine()) as engine, pytest.raises(trial.TrialError, match=fault):
        trial.run(engine, "unused", Idler(says), [EDIT])


def test_no_action_repeats_or_gives_away_its_output():
    steps = [*work.ordinary(39), work.SCRATCH]
    assert len({step.command for step in steps}) == len(steps)
    assert not any(step.prints in step.command for step in steps)


def repeats(*steps, rest):
    others = dict.fromkeys([peers.SHORT, peers.LONG, peers.MEMORY], rest)
    return [{peers.STEP: step, peers.WHOLE_STEP: 1, peers.SCRATCH: 1 / rest, **others} for step in steps]


@pytest.mark.parametrize(("step", "missed"), [(25, False), (26, True)])
def test_goals_are_judged_on_medians_against_the_better_peer(step, missed, capsys):
    samples = {
        "astra": repeats(1, step, 900, rest=1),
        "mini-docker": repeats(120, rest=3),
        "mini-swerex": repeats(50, rest=9),
    }
    assert figures.report(samples, peers.GOALS) is missed
    assert capsys.readouterr().out.count("MISSED") == missed

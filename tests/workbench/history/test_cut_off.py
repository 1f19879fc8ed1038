"""An undo or a rewind that is killed half way is finished by whichever command comes next."""

import sys

import pytest

from astra.frontends.evals.scripted_model import act
from astra.storage.trees.rules import DRAFT

DYING = f"""
import os, runpy, signal, sys

def die_at_the_second_file(event, arguments, seen=[]):
    if event == "os.rename" and str(arguments[0]).startswith({DRAFT!r}):
        seen.append(arguments)
        if len(seen) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die_at_the_second_file)
runpy.run_module("astra", run_name="__main__")
"""


def state(astra):
    return {path.name: path.read_text() for path in astra.workspace.iterdir()}


def all_at(number):
    return dict.fromkeys("abc", f"{number}\n")


def kill_half_way(astra, *words):
    astra.COMMAND = (sys.executable, "-P", "-c", DYING)
    assert astra(*words, "--yes").code == -9
    del astra.COMMAND
    found = state(astra)
    assert found["a"] != found["c"]
    assert any(name.startswith(DRAFT) for name in found)


def next_commands(astra, session):
    return {
        "diff": lambda: astra("diff", session),
        "resume": lambda: astra.resume(flags=["-t", "More."], session=session),
        "a new session": astra.run,
        "gc": lambda: astra("gc"),
        "undo": lambda: astra("undo", session, "--yes"),
        "sessions rm": lambda: astra("sessions", "rm", session, "--yes"),
    }


@pytest.mark.slow
def test_an_undo_is_finished_and_another_undo_does_nothing_more(astra):
    astra.write(all_at(0))
    astra.run(act("echo 1 | tee a b c"))
    session = astra.sessions()[0]["id"]
    for count, (name, command) in enumerate(next_commands(astra, session).items()):
        kill_half_way(astra, "undo", session)  # Every other one takes back the undo before it.
        assert (name, command().code, state(astra)) == (name, 0, all_at(count % 2))


def test_a_rewind_is_finished(astra):
    astra.write(all_at(0))
    astra.run(*(act(f"echo {step} | tee a b c") for step in range(1, 8)))
    session = astra.sessions()[0]["id"]
    for step, (name, command) in zip(range(6, 0, -1), next_commands(astra, session).items(), strict=True):
        kill_half_way(astra, "rewind", session, "--step", step)
        assert (name, command().code, state(astra)) == (name, 0, all_at(0 if name == "undo" else step))

"""Sequences in which the state machine has found a fault, kept whatever its random runs happen to cover."""

import pytest

from astra.storage.trees.garbage import collect
from astra.workbench.history.timeline import Checkpoint, trailing_undos
from astra.workbench.workspace import operations
from tests.workbench.workspace.edits import SHARED, Edit, read
from tests.workbench.workspace.hazards import Hazard
from tests.workbench.workspace.machine import Machine

pytestmark = pytest.mark.thorough

SAFE = Hazard()


@pytest.fixture
def machine():
    machine = Machine()
    try:
        machine.begin(is_watched=True, more=[], hazard=SAFE)
        yield machine
        machine.promises_hold()
    finally:
        machine.teardown()


def act(machine, *edit, hazard=SAFE):
    machine.agent_acts(first=Edit(*edit), during=[], after=[], hazard=hazard)


def test_what_comes_out_after_a_crash_is_still_the_agents(machine):
    machine.is_killed_during_an_action(during=[("agent", Edit("append", "d/.env"))], after=[])
    act(machine, "append", "b")
    machine.undo(hazard=SAFE, after=[])
    assert read(machine.folder).keys().isdisjoint({"b", "d/.env"})


def test_taking_back_an_undo_holds_only_what_was_held_before(machine):
    act(machine, "append", ".vscode/tasks.json")
    machine.apply(hazard=SAFE)
    act(machine, "append", ".vscode/tasks.json")
    act(machine, "append", "d/.vscode/tasks.json")
    machine.undo_twice()
    assert [path for path in read(machine.folder) if path.endswith(".json")] == [".vscode/tasks.json"]


def test_a_held_file_does_not_keep_its_neighbours_from_a_redo(machine):
    machine.user_edits(edit=Edit("append", "d/.vscode/tasks.json"))
    act(machine, "remove", "d")
    machine.undo_twice()
    assert [path for path in read(machine.folder) if path.startswith("d/") and ".vscode" not in path] == []


@pytest.mark.parametrize("calls", range(3, 14, 2))
def test_an_edit_after_a_killed_redo_does_not_make_the_agents_change_the_users(machine, calls):
    act(machine, "replace", SHARED, 5)
    machine.undo(hazard=SAFE, after=[])
    machine.undo(hazard=Hazard(kill_at=calls), after=[Edit("insert", SHARED, 6)])


def test_a_write_that_was_cut_off_keeps_its_trees_from_the_collector(machine):
    act(machine, "replace", SHARED, 1)
    machine.user_edits(edit=Edit("replace", SHARED, 9))
    machine.stop()
    operation = operations.undo(machine.load())
    with machine.surviving(Hazard(kill_at=5)):
        operation.carry_out()
    timeline = machine.load().timeline
    assert timeline.session.entries("journal")
    timeline.release_unused_trees()
    collect(timeline.trees)
    machine.recover(check=False)
    assert {line.split("-")[0] for line in read(machine.folder)[SHARED][1]} == {"user"}


def test_what_a_save_keeps_from_being_undone_stays_in_the_diff(machine):
    act(machine, "append", "d")
    machine.undo(hazard=Hazard(slip_at=0), after=[])
    assert "d/a" in {change.path for change in machine.load().timeline.changes(machine.workspace.timeline.checkpoints)}


def test_what_a_save_keeps_from_being_rewound_stays_in_the_diff(machine):
    act(machine, "append", "d")
    machine.rewind(back=1, hazard=Hazard(slip_at=0))
    timeline = machine.load().timeline
    assert timeline.session.info.n_steps == 0
    assert "d/a" in {change.path for change in timeline.changes(timeline.checkpoints)}


def test_only_a_later_action_ends_a_run_of_undos():
    def checkpoint(step, **fields):
        return Checkpoint(step=step, before="one", after="other", **fields)

    undone = [checkpoint(1), checkpoint(1, kind="undo"), checkpoint(1), checkpoint(2, background=True)]
    assert trailing_undos(undone) == [1]
    assert trailing_undos([*undone, checkpoint(2)]) == []


def test_a_job_resolves_a_clash_while_it_is_being_set_aside(machine):
    during = [("user", Edit("move", "d/d", "b")), ("agent", Edit("append", "d/d"))]
    machine.agent_acts(first=Edit("replace", SHARED, 7), during=during, after=[], hazard=Hazard(None, 1, True))
    assert "d/d" in machine.ledger.inexact
    machine.time_passes(during=[], hazard=SAFE)

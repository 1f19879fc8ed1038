"""The events that show a stored session again in an editor, with what its steps changed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from astra.errors import AstraError
from astra.events import ActionFinished, Event, StepStarted
from astra.frontends.chat.active_session import ActiveSession
from astra.frontends.chat.changes import file_changes
from astra.frontends.chat.events import Changed
from astra.frontends.chat.turn import history_events
from astra.workbench.history.timeline import Checkpoint, Timeline

_MAX_DIFFS = 50
"""Only so many of the latest steps that changed files get their diffs."""


def history_with_diffs(active: ActiveSession) -> list[Event]:
    """A step's diff follows its last action, and is shown as that action's own if the step had no other."""
    history, timeline = [*history_events(active.session.messages)], Timeline(active.session, active.launch.home.trees)
    by_step: dict[int, list[Checkpoint]] = {}
    for checkpoint in timeline.checkpoints:
        if checkpoint.is_agents and checkpoint.before != checkpoint.after:
            by_step.setdefault(checkpoint.step, []).append(checkpoint)
    wanted = sorted(by_step)[-_MAX_DIFFS:]
    for step, ends in [*_ends_of_actions(history, active.session.info.n_steps)]:
        with suppress(AstraError):  # The conversation is still of use if its checkpoints are damaged.
            if ends and step in wanted and (files := file_changes(timeline, by_step[step])):
                history.insert(ends[0] + 1, Changed(files, by_action=len(ends) == 1))
    return history


def _ends_of_actions(history: Sequence[Event], step: int) -> Iterator[tuple[int, list[int]]]:
    """Yield each step with the positions at which its actions end, going backwards from the last, which is `step`."""
    ends: list[int] = []
    for position, event in reversed([*enumerate(history)]):
        if isinstance(event, ActionFinished):
            ends.append(position)
        elif isinstance(event, StepStarted):
            yield step, ends
            step, ends = step - 1, []

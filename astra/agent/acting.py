"""Telling the front ends about an action as it runs."""

from collections.abc import Callable

from astra.events import ActionFinished, ActionOutput, ActionStarted, CheckStarted, Emit
from astra.messages import Result
from astra.sandbox.exec.output import Show


def run_with_events(started: ActionStarted | CheckStarted, run: Callable[[Show], Result], emit: Emit) -> Result:
    """Run an action, and emit its start, its output and its end. `run` is given the function that shows output."""
    emit(started)
    result = run(lambda text: emit(ActionOutput(text)))
    emit(
        ActionFinished(result.returncode, result.exception, started.id if isinstance(started, ActionStarted) else None)
    )
    return result

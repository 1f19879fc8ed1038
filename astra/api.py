"""astra from Python: run a task, or use the sandbox alone. Settings are the command line's flags, as keywords."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from astra.base import debug, redaction
from astra.base.callbacks import discard
from astra.cancel import Cancel
from astra.errors import UsageError
from astra.events import Emit, RunFinished
from astra.runtime.deliverables import Deliverables
from astra.runtime.launch import launching
from astra.runtime.manual import ManualSession, manual_session
from astra.runtime.unattended import Unattended
from astra.settings import Settings

Place = str | os.PathLike[str]


def run_task(
    task: str | None,
    workspace: Place | None = None,
    *,
    resume: str | None = None,
    attach: Place | Iterable[Place] = (),
    attempts: int = 1,
    output: Place | None = None,
    patch: Place | None = None,
    on_event: Emit = discard,
    cancel: Cancel | None = None,
    **settings: Any,
) -> RunFinished:
    """Carry out a task unattended. However the run ends, that is returned; only a failure to start is raised."""
    if not (resume or (task and task.strip())):
        raise UsageError("The task is empty. Say what astra should do.")
    with _logged("run_task", settings), launching(_known(settings), _path(workspace), resume, on_event) as launch:
        attached = [Path(attach)] if isinstance(attach, str | os.PathLike) else [*map(Path, attach)]
        run = Unattended(launch, task, Deliverables(_path(output), _path(patch)), attached, attempts)
        return run.finish(launch.endpoint() if run.has_work else None, cancel or Cancel())


@contextmanager
def open_sandbox(
    workspace: Place | None = None,
    *,
    resume: str | None = None,
    on_event: Emit = discard,
    cancel: Cancel | None = None,
    **settings: Any,
) -> Iterator[ManualSession]:
    """A sandbox with no model, and with all the protections of a run. It is stored as a session."""
    with (
        _logged("open_sandbox", settings),
        launching(_known(settings), _path(workspace), resume, on_event) as launch,
        manual_session(launch, "Commands from the Python API", cancel or Cancel()) as sandbox,
    ):
        yield sandbox


def _logged(function: str, settings: dict[str, Any]) -> AbstractContextManager[None]:
    redaction.remember(str(settings.get("api_key") or ""))
    return debug.logged(f"{function}({', '.join(_known(settings))})")


def _known(settings: dict[str, Any]) -> dict[str, Any]:
    if unknown := settings.keys() - Settings.model_fields.keys() - {"api_key", "copy"}:
        raise UsageError(f"There is no setting {min(unknown)!r}. They are named as in `astra sandbox -h`.")
    return {name: value for name, value in settings.items() if value is not None}


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)

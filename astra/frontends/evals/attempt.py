"""One attempt at one case: the agent works in a sandbox, and its patch is graded in another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from astra.api import run_task
from astra.cancel import Cancel
from astra.errors import Status, Stop
from astra.events import Event, RunStarted
from astra.frontends.evals.cases import Case, check_out
from astra.frontends.evals.grader import Grade, fresh_grader
from astra.frontends.evals.scratch import scratch
from astra.info import Info
from astra.sandbox.engine.images import default_name
from astra.settings import Settings

_MACHINE_SETTINGS = {"memory", "cpus", "pids", "disk", "user", "runtime"}
_EXTERNAL_FAILURES = (
    Status.MODEL_ERROR,
    Status.SANDBOX_ERROR,
    Status.STORAGE_ERROR,
    Status.INTERRUPTED,
    Status.TERMINATED,
)


@dataclass
class Attempt:
    """An attempt at a case. `info` is set before grading, so an attempt that breaks off still reports what it spent."""

    case: Case
    sandbox: Mapping[str, Any]
    cancel: Cancel
    info: Info | None = None

    def run(self, **settings: Any) -> tuple[Info, Grade]:
        """Run the agent and grade its patch. Raise if the model's service, the engine or the user prevented a grade."""
        with scratch() as temporary:

            def track_session(event: Event) -> None:
                if isinstance(event, RunStarted):
                    temporary.sessions.add(event.session)

            check_out(self.case, temporary.workspace)
            # The run gets its own `Cancel`, because its time limit must not cancel the other trials.
            patch, run_cancel = temporary.folder / "patch", Cancel()
            with self.cancel.waking(lambda: run_cancel.request(self.cancel.reason) if self.cancel.reason else None):
                end = run_task(
                    self.case.task,
                    temporary.workspace,
                    patch=patch,
                    on_event=track_session,
                    cancel=run_cancel,
                    **self.sandbox,
                    **settings,
                )
            self.info = end.info
            if end.info.exit_status in _EXTERNAL_FAILURES:
                raise Stop(Status(end.info.exit_status), end.reason)
            changes = patch.read_bytes()
        with fresh_grader(self.sandbox, self.cancel) as grader:
            return end.info, grader.grade(self.case, changes)


def sandbox_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return an evaluation's sandbox settings: the user's resource limits, but none of their grants of access."""
    no_grants = {"network": "allowlist", "setup": "none", "allow_host": [], "service": [], "env": [], "expose": []}
    no_grants |= {"publish": []}
    off = dict.fromkeys(("allow_install", "copy", "mount", "plan", "no_verify", "mcp"), False)
    machine = Settings.load(None, flags).model_dump(include=_MACHINE_SETTINGS)
    return machine | no_grants | off | {"accept": "passed", "image": flags.get("image") or default_name()}

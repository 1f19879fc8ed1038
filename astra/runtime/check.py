"""Running a project's setup and checks with no model, in a session that is thrown away."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from astra.agent.acting import run_with_events
from astra.base.redaction import Redactor
from astra.base.threads import wait_for
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import CheckStarted, Emit
from astra.messages import Result
from astra.project.checks.check import Check
from astra.project.checks.discovery import custom, discover
from astra.project.checks.extent import invocation, without_report_line
from astra.project.checks.failures import MAX_OUTPUT, CheckOutcome, outcome_of
from astra.runtime.launch import Launch, launching
from astra.sandbox.engine.client import Engine
from astra.sandbox.exec.output import Show
from astra.workbench import assemble
from astra.workbench.housekeeping import remove_session
from astra.workbench.workbench import Workbench


@dataclass(frozen=True)
class ProjectChecks:
    outcomes: list[tuple[Check, CheckOutcome]]
    has_setup: bool
    blocked_hosts: dict[str, str]
    """Each host that the sandbox was refused, with the option that would allow it."""


def check_project(
    flags: Mapping[str, Any], folder: Path | None, emit: Emit, cancel: Cancel, confirm: Callable[[str], bool] | None
) -> ProjectChecks:
    """Run every check of the project on a copy of its folder. Only the cached setup is kept."""
    with ExitStack() as stack:
        launch = stack.enter_context(launching({**flags, "copy": True, "mcp": False}, folder, None, emit))
        session, settings, engine = launch.session, launch.settings, stack.enter_context(closing(Engine()))
        session.state.scratch, session.header.options = True, settings.to_store()
        session.redact = redactor = Redactor(settings.variables())
        stack.callback(_remove, launch, engine)
        context = assemble.RunContext(launch.home, engine, emit, redactor, confirm=confirm)
        workbench = stack.enter_context(closing(assemble.assemble(context, session, settings)))
        wait_for(workbench.start(cancel), cancel)
        checks = [custom(workbench.root, settings.verify)] if settings.verify else discover(workbench.root)
        outcomes = [(check, _run(workbench, check, cancel)) for check in checks]
        refused = {f"{host.host}:{host.port}": host.flag for host in workbench.network.blocked()}
        return ProjectChecks(outcomes, bool(session.state.sandbox.setup), refused)


def _run(workbench: Workbench, check: Check, cancel: Cancel) -> CheckOutcome:
    command, timeout = invocation(workbench.root, check).command, workbench.settings.long_timeout or None

    def run(show: Show) -> Result:
        result = workbench.execute(
            command, timeout, cancel, lambda text: show(without_report_line(text)), MAX_OUTPUT, "tool"
        )
        return Result(without_report_line(result.output), result.returncode, result.exception)

    result = run_with_events(CheckStarted(check.label, check.evidence), run, workbench.emit)
    cancel.check()
    return outcome_of(check, result)


def _remove(launch: Launch, engine: Engine) -> None:
    with suppress(SandboxError):  # `astra gc` removes whatever is left.
        remove_session(launch.home, engine, launch.session.id)

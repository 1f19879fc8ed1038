"""Carries out an unattended run for the command line, and exits with its code."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from astra.base.signals import interruptible, run_until_cancelled
from astra.cli.common import ask, has_terminal, show
from astra.cli.options import Flags
from astra.cli.piped import has_unread_input
from astra.events import Event, Notice, RunFinished, StepStarted
from astra.frontends.console.jsonl import print_event
from astra.models.endpoint import Endpoint, NoKeyError, NoModelError
from astra.runtime.deliverables import Deliverables, Report
from astra.runtime.launch import Launch, launching
from astra.runtime.unattended import Unattended

_UNREAD_INPUT = "Standard input has data that astra did not read, so the model lacks it. To send it along, add `-f -`."


def deliverables(
    output: Path | None, patch: Path | None, summary: Path | None = None, junit: Path | None = None
) -> Deliverables:
    reports: dict[Path, Report] = {}
    if summary or junit:
        from astra.frontends.console.reports import as_junit, as_markdown

        reports = {path: report for path, report in ((summary, as_markdown), (junit, as_junit)) if path}
    return Deliverables(output, patch, reports)


@dataclass
class UnattendedCommand:
    flags: Flags
    task: Callable[[], str | None]
    """Reads the task. It is called during the run, so that the output files are written even if reading fails."""
    workspace: Path | None
    files: Deliverables
    quiet: bool
    as_json: bool
    attached: Sequence[Path] = ()
    attempts: int | None = None

    def run(self, resume: str | None) -> None:
        from astra.frontends.console.progress import Progress

        progress = Progress(quiet=self.quiet or self.as_json)

        has_warned = False

        def emit(event: Event) -> None:
            nonlocal has_warned
            # A producer may be slower than astra's start, so this looks again at each step and at the end.
            if isinstance(event, StepStarted | RunFinished) and not has_warned and has_unread_input():
                has_warned = True
                emit(Notice(_UNREAD_INPUT, "warning"))
            with suppress(OSError):  # Keep working even if the output's reader has gone away.
                progress(event)
                if self.as_json:
                    print_event(event)

        def confirm(question: str) -> bool:
            progress.stop_spinner()
            return ask(question, default=True)

        def prepare() -> tuple[Unattended, Endpoint | None]:
            """Read the task and open the session.

            This may block on input, and a signal can simply abort it, as nothing has run.
            """
            task = self.task()
            launch = stack.enter_context(launching(self.flags, self.workspace, resume, emit))
            run = Unattended(launch, task, self.files, self.attached, self.attempts)
            return run, choose_endpoint(launch) if run.has_work else None

        with interruptible() as cancel, ExitStack() as stack:
            stack.callback(progress.stop_spinner)
            try:
                run, endpoint = run_until_cancelled(prepare, cancel)
                end = run.finish(endpoint, cancel, confirm if has_terminal() else None)
            except Exception as error:
                with interruptible():  # A second Ctrl-C must not keep the files from being written.
                    end = self.files.write_failure(error, self.workspace)
                if self.as_json:
                    print_event(end)
                raise
        if end.info.submission and not self.as_json:
            show(end.info.submission.strip())
        raise typer.Exit(end.exit_code)


def choose_endpoint(launch: Launch) -> Endpoint:
    """Return the model's endpoint. On a terminal, ask for a model or a key that is missing."""
    try:
        return launch.endpoint()
    except (NoModelError, NoKeyError) as error:
        if not has_terminal():
            raise
        from astra.cli.first_run import ask_for_missing

        return ask_for_missing(error, launch.settings.model, launch.flags.get("api_key"))

"""An unattended run, from its flags to its exit code."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import typer

from astra.base.signals import interruptible, run_until_cancelled
from astra.cli.common import ask, has_terminal, show
from astra.cli.options import Flags
from astra.events import Event
from astra.frontends.console.jsonl import print_event
from astra.models.endpoint import Endpoint, NoKeyError, NoModelError
from astra.runtime.deliverables import Deliverables, Report
from astra.runtime.launch import Launch, launching
from astra.runtime.unattended import Unattended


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
    """Reading it may fail, and that too is an exit with files to write."""
    workspace: Path | None
    files: Deliverables
    quiet: bool
    as_json: bool

    def run(self, resume: str | None) -> None:
        from astra.frontends.console.progress import Progress

        progress = Progress(quiet=self.quiet or self.as_json)

        def emit(event: Event) -> None:
            with suppress(OSError):  # A reader that has gone is no reason to drop the work.
                progress(event)
                if self.as_json:
                    print_event(event)

        def confirm(question: str) -> bool:
            progress.stop_spinner()
            return ask(question, default=True)

        def prepare() -> tuple[Unattended, Endpoint | None]:
            """This may wait for the task or for a key, and there is no run yet to stop in good order."""
            task = self.task()
            launch = stack.enter_context(launching(self.flags, self.workspace, resume, emit))
            run = Unattended(launch, task, self.files)
            return run, choose_endpoint(launch) if run.has_work else None

        with interruptible() as cancel, ExitStack() as stack:
            stack.callback(progress.stop_spinner)
            try:
                run, endpoint = run_until_cancelled(prepare, cancel)
                end = run.finish(endpoint, cancel, confirm if has_terminal() else None)
            except Exception as error:
                with interruptible():  # So that a second Ctrl-C does not cost the files.
                    end = self.files.write_failure(error, self.workspace)
                if self.as_json:
                    print_event(end)
                raise
        if end.info.submission and not self.as_json:
            show(end.info.submission.strip())
        raise typer.Exit(end.exit_code)


def choose_endpoint(launch: Launch) -> Endpoint:
    """On a terminal, what is missing is asked for."""
    try:
        return launch.endpoint()
    except (NoModelError, NoKeyError) as error:
        if not has_terminal():
            raise
        from astra.cli.first_run import ask_for_missing

        return ask_for_missing(error, launch.settings.model, launch.flags.get("api_key"))

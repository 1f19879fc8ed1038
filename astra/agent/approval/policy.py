"""When the user is asked before a command runs, and what their answer covers."""

import os
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from astra.agent.approval.heredocs import EDITING_PROGRAMS, edited_file, is_submission, ordinary_file
from astra.agent.approval.questions import Answer, Card
from astra.agent.approval.read_only import programs_of
from astra.agent.task import Task
from astra.agent.tools.base import Action
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.project.checks.check import Check
from astra.project.checks.definition import edits
from astra.sandbox.exec import packages
from astra.workbench.workbench import Workbench

_STARTED_BY_HELPERS = {"cat", "head", "mkdir", "mkfifo", "printf", "rm"}


@dataclass
class Approvals:
    """The policy for one task: what the user allows lasts as long as this does."""

    ask: Callable[[Card, Cancel], Answer]
    yolo: Callable[[], bool]
    _commands: set[str] = field(default_factory=set)
    _files: set[str] = field(default_factory=set)

    def objection(self, action: Action, task: Task, cancel: Cancel) -> str | None:
        """Return None if the action may run, and otherwise the user's reason, which may be empty."""
        command = action.command
        if packages.requested(command) is not None and not task.workbench.may_install:
            return self._ask_to_install(command, cancel)
        if self.yolo() or command.strip() in self._commands:
            return None
        programs = _programs_if_read_only(action)
        if programs and _programs_are_standard(task.workbench, programs, cancel):
            return None
        edited = ordinary_file(action.path or "") if action.approval == "edit" else edited_file(command)
        path = _unless_linked(task.workbench.root, edited)
        if path in self._files and _programs_are_standard(task.workbench, EDITING_PROGRAMS, cancel):
            return None
        if _jev_approves(command, task, cancel):
            return None
        doubt = ["It looks read-only, but the sandbox's PATH or git settings could make it run something else."]
        return self._ask_to_run(command, path, doubt if programs else [], task, cancel)

    def _ask_to_run(self, command: str, path: str | None, notes: list[str], task: Task, cancel: Cancel) -> str | None:
        title = f"Edit {path}?" if path else "Run this command?"
        if check := _check_in(command, task):
            title = f"Run the project's check, {check.label[:40]}?"
            notes += [f"Its definition was edited: {part}" for part in edits(task.workbench.root, check)]
        always = "allow edits to this file for the task" if path else "allow it for the task"
        risk = task.jev.risk(_request(task), check.label if check else command, cancel)
        answer = self.ask(Card(title, command, notes, always, risk, is_command=True), cancel)
        if answer.always and path:
            self._files.add(path)
        elif answer.always:
            self._commands.add(command.strip())
        return None if answer.yes else answer.reason

    def _ask_to_install(self, command: str, cancel: Cancel) -> str | None:
        note = "The package manager runs as the sandbox's root, with public network. Background jobs end first."
        answer = self.ask(Card("Install system packages?", command, [note], is_command=True), cancel)
        return None if answer.yes else answer.reason


def _programs_if_read_only(action: Action) -> set[str] | None:
    if is_submission(action.command):
        return {"cat", "echo"}
    programs = {action.command.split()[0]} if action.approval == "read" else programs_of(action.command)
    return programs | _STARTED_BY_HELPERS if programs and programs & {"astra-terminal", "astra-view"} else programs


def _request(task: Task) -> str:
    return task.workbench.session.info.task or ""


def _check_in(command: str, task: Task) -> Check | None:
    """Find the check that this command matches exactly, as a person would type it or as the model was told it."""
    for check in task.checks:
        if command.strip() in (check.in_folder(label).strip() for label in (check.label, check.label_for_model)):
            return check
    return None


def _jev_approves(command: str, task: Task, cancel: Cancel) -> bool:
    """Jev may approve only a check that astra discovered, and whose definition has not been edited since."""
    check = _check_in(command, task)
    if not check or check.kind == "custom" or edits(task.workbench.root, check):
        return False
    return bool(task.jev.approves(_request(task), check.label, cancel))


def _unless_linked(root: Path, path: str | None) -> str | None:
    """Return None for a path with a link in it, where an edit would land in a file that the user was not shown."""
    return path if path and os.path.realpath(root / path) == str(root.resolve() / path) else None


def _programs_are_standard(workbench: Workbench, programs: Collection[str], cancel: Cancel) -> bool:
    """Say whether these names still mean the system's own programs in the sandbox.

    The sandbox is asked afresh each time, since any approved command may have changed what a name means.
    """
    script = Path(__file__).with_name("check-programs.sh").read_text()
    try:
        return workbench.ask(f"set -- {shlex.join(programs)}\neval {shlex.quote(script)}", cancel) == "standard\n"
    except SandboxError:
        return False

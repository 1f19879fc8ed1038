"""When the user is asked before a command runs, and what their answer covers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from astra.agent.approval import saved
from astra.agent.approval.modes import Mode
from astra.agent.approval.needs import Needs
from astra.agent.approval.preview import NoPreviewError, preview
from astra.agent.approval.questions import Answer, Card
from astra.agent.approval.read_only import STARTED_BY_HELPERS
from astra.agent.approval.steps import Step, steps_of
from astra.agent.task import CHECK_TOOL, Task
from astra.agent.tools.base import Action
from astra.base.text import counted, listed
from astra.cancel import Cancel
from astra.errors import AstraError
from astra.events import Notice
from astra.project.checks.check import Check, is_check
from astra.project.checks.definition import edits
from astra.sandbox.exec import packages
from astra.workbench.executor import HostCommand

_DOUBT = "It looks {}, but the sandbox's PATH or git settings could make it run something else."


@dataclass
class Approvals:
    """The policy for one task. Except for a saved rule, what the user allows lasts as long as this does."""

    ask: Callable[[Card, Cancel], Answer]
    mode: Callable[[], Mode]
    workspace: Path
    _commands: set[str] = field(default_factory=set)
    _files: set[str] = field(default_factory=set)
    _host_rules: set[str] = field(default_factory=set)
    _tried: set[str] = field(default_factory=set)
    """The prefixes of the commands that the user has let through."""

    def objection(self, action: Action, task: Task, cancel: Cancel) -> str | None:
        """Return None if the action may run, and otherwise the user's reason, which may be empty."""
        command = action.command
        if packages.requested(command) is not None and not task.workbench.may_install:
            return self._ask_to_install(command, cancel)
        if self.mode() is Mode.YOLO or command.strip() in self._commands:
            return None
        if action.tool != CHECK_TOOL and (on_host := task.workbench.on_host(command)):  # A shell runs any check.
            return self._ask_to_answer(on_host, action, task, cancel)
        checks = [check for check in task.checks if is_check(command, [check])]
        redefined = list(dict.fromkeys(part for check in checks for part in edits(task.workbench.root, check)))
        # The user allowed the check as it was.
        needs = Needs(_steps(action), [] if redefined else self._rules(action, task), task.workbench, cancel)
        if all(map(self._may_edit, needs.edits)) and needs.at_most_edits:
            return None
        if _jev_approves(command, task, cancel):
            return None
        check = _check_in(command, task)
        card = Card(
            f"Run the project's check, {check.label[:40]}?" if check else "Run this command?",
            command,
            [f"The check's definition was edited: {part}" for part in redefined],
            "allow it for the task",
            task.jev.risk(_request(task), check.label if check else command, cancel),
            is_command=True,
            rules=[] if redefined else needs.missing_rules,
            needs_only_edits=needs.at_most_edits,
        )
        if needs.is_in_doubt:
            card = replace(card, notes=[*card.notes, _DOUBT.format("like an edit" if needs.edits else "read-only")])
        answer = self.ask(_with_diff(card, needs) if needs.writes else card, cancel)
        self._remember(answer, card, needs, task)
        return None if answer.yes else answer.reason

    def _rules(self, action: Action, task: Task) -> list[str]:
        """While edits are accepted, a yes to the agent's run of the tests also covers astra's own at the end."""
        tried = self._tried if action.tool == CHECK_TOOL and self.mode() is Mode.EDITS else ()
        try:
            return [*saved.rules(self.workspace), *tried]
        except AstraError as error:
            task.emit(Notice(f"Your rules are not in force. {error}", "warning"))
            return [*tried]

    def _may_edit(self, step: Step) -> bool:
        return self.mode() is Mode.EDITS or self._files.issuperset(step.paths)

    def _remember(self, answer: Answer, card: Card, needs: Needs, task: Task) -> None:
        if answer.yes:
            self._tried.update(card.rules)
        if answer.always and needs.writes:
            self._files.update(path for step in needs.edits for path in step.paths)
        elif answer.always:
            self._commands.add(card.body.strip())
        self._save_rules(answer, card, task)

    def _save_rules(self, answer: Answer, card: Card, task: Task) -> None:
        if answer.save and card.rules:
            try:
                saved.set_rules(self.workspace, [*saved.rules(self.workspace), *card.rules])
                task.emit(Notice(f"Always allowed in this workspace: {listed(card.rules)}. See /rules."))
            except (AstraError, OSError) as error:
                task.emit(Notice(f"The command is allowed once, but its rule was not saved. {error}", "warning"))

    def _ask_to_answer(self, on_host: HostCommand, action: Action, task: Task, cancel: Cancel) -> str | None:
        if not on_host.question or on_host.rule in (*self._host_rules, *self._rules(action, task)):
            return None
        always = "allow it for the task, with any arguments"
        card = Card(on_host.question, action.command, [on_host.note], always, is_command=True, rules=[on_host.rule])
        answer = self.ask(card, cancel)
        if answer.always:
            self._host_rules.add(on_host.rule)
        self._save_rules(answer, card, task)
        return None if answer.yes else answer.reason

    def _ask_to_install(self, command: str, cancel: Cancel) -> str | None:
        note = "The package manager runs as the sandbox's root, with public network. Background jobs end first."
        answer = self.ask(Card("Install system packages?", command, [note], is_command=True), cancel)
        return None if answer.yes else answer.reason


def _steps(action: Action) -> list[Step] | None:
    if action.approval == "read":
        return [Step(frozenset({action.command.split()[0], *STARTED_BY_HELPERS}))]
    return steps_of(action.command)


def _with_diff(card: Card, needs: Needs) -> Card:
    paths = list(dict.fromkeys(write.path for write in needs.writes))
    title = f"Edit {paths[0] if len(paths) == 1 else counted(len(paths), 'file')}?"
    always = f"allow edits to {'this file' if len(paths) == 1 else 'these files'} for the task"
    card = replace(card, title=title, always=always)
    folders = [path for step in needs.edits if not step.write for path in step.paths]
    try:
        files = preview(needs.workbench, needs.writes, needs.cancel)
    except NoPreviewError as error:
        return replace(card, notes=[*card.notes, str(error)])
    return replace(card, edits=files, notes=[*card.notes, *(f"It makes the folder {path}." for path in folders)])


def _request(task: Task) -> str:
    return task.workbench.session.info.task or ""


def _jev_approves(command: str, task: Task, cancel: Cancel) -> bool:
    """Jev may approve only a check that astra discovered, and whose definition has not been edited since."""
    check = _check_in(command, task)
    if not check or check.kind == "custom" or edits(task.workbench.root, check):
        return False
    return bool(task.jev.approves(_request(task), check.label, cancel))


def _check_in(command: str, task: Task) -> Check | None:
    """Find the check that this command matches exactly."""
    for check in task.checks:
        if command.strip() == check.plain_command.strip():
            return check
    return None

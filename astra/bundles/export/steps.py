"""Reads a session's messages and checkpoints as the steps of a bundle."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from astra.agent import transcript
from astra.agent.prompts import prompt
from astra.bundles.format.manifest import LaterAction, RecordedAction, RecordedStep, Skipped
from astra.mcp import command as mcp_command
from astra.messages import Message, Result
from astra.project.checks.check import Check, is_check
from astra.settings import Settings
from astra.storage.trees.changes import Change, between
from astra.storage.trees.objects import Entry
from astra.storage.trees.rules import is_within
from astra.workbench.history.timeline import Checkpoint, Sides, Timeline
from astra.workbench.workspace.private import by_products, dependency_folders

_TIMED_OUT = re.compile(r"timed out after ([\d.]+) seconds")
_COMPLETE_ENDINGS = ("timed out", "Nothing ran", "not a package name", "Name from 1", "Installing is off")
"""An action with no exit status was interrupted, unless its error holds one of these phrases."""


@dataclass
class ExportedStep:
    """One reply, with its actions and the files that it changed. Step 0 is what happened before the first reply."""

    step: RecordedStep
    requests: list[str] = field(default_factory=list)
    prose: str = ""
    edits: dict[str, Entry | None] = field(default_factory=dict)
    """The files that the user changed since the previous step. A deleted one is None."""
    checkpoints: list[Checkpoint] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)


def read_steps(timeline: Timeline, settings: Settings) -> list[ExportedStep]:
    """Return the session's steps with their checkpoints. An undo counts as the user's edit before the next step."""
    found = [ExportedStep(RecordedStep(number=0)), *_steps_from_messages(timeline, settings)]
    by_step = defaultdict(list)
    for checkpoint in timeline.checkpoints:
        by_step[min(checkpoint.step, len(found) - 1)].append(checkpoint)
    tree, pending = timeline.checkpoints[0].before, dict[str, Entry | None]()

    def differing(before: str, after: str) -> dict[str, Entry | None]:
        return {change.path: change.after for change in between(timeline.trees, before, after)}

    for exported in found:
        exported.edits, pending = pending, {}
        for count, checkpoint in enumerate(by_step[exported.step.number]):
            # A step's later checkpoints, such as that of a resume, come after its action.
            (pending if count or not exported.step.number else exported.edits).update(
                differing(tree, checkpoint.before)
            )
            if checkpoint.kind == "undo":
                pending |= differing(checkpoint.before, checkpoint.after)
            else:
                exported.checkpoints.append(checkpoint)
            tree = checkpoint.after
        exported.changes = timeline.changes(exported.checkpoints)
    if (start := found[0].checkpoints) and start[-1].sandbox:
        found[0].changes += by_products(timeline.trees, Sides(work=start[-1].after, sandbox=start[-1].sandbox))
    return found


def dependency_changes(timeline: Timeline, checkpoints: list[Checkpoint]) -> list[Change]:
    """List what these consecutive checkpoints changed in the dependency folders."""
    if not (checkpoints and (after := checkpoints[-1].sandbox)):
        return []
    at = timeline.checkpoints.index(checkpoints[0])
    before = (at and timeline.checkpoints[at - 1].sandbox) or checkpoints[0].before
    folders = set(dependency_folders(timeline.trees, Sides(work=checkpoints[-1].after, sandbox=after)))
    return [change for change in between(timeline.trees, before, after) if is_within(change.path, folders)]


def _steps_from_messages(timeline: Timeline, settings: Settings) -> Iterator[ExportedStep]:
    messages, task = timeline.session.messages, timeline.session.state.conversation.task
    checks = [Check(**check) for check in task.checks or ()] if task else []
    replies = [at for at, message in enumerate(messages) if message.role == "assistant"]
    for number, (last, at, end) in enumerate(zip([0, *replies], replies, [*replies[1:], None], strict=False), 1):
        reply, before, after = messages[at], messages[last:at], messages[at + 1 : end]
        actions = [*_actions(reply, after, settings, checks)]
        step = RecordedStep(number=number)
        if actions:
            (step.action, step.skipped), *later = actions
            step.later_actions = [LaterAction(**dict(action), skipped=skipped) for action, skipped in later]
        step.checks = [
            _action(ran.command, Result(ran.output, ran.returncode), settings.long_timeout)
            for message in (reply, *after)
            for ran in message.extra.checks or ()
        ]
        requests = [message for message in before if message.extra.request is not None]
        step.restarts = any(message.content.startswith(prompt("resumed")) for message in requests)
        texts = [message.extra.request for message in requests if message.extra.request]
        yield ExportedStep(step, texts, transcript.parsed(reply).prose)


def _actions(
    reply: Message, after: list[Message], settings: Settings, checks: list[Check]
) -> Iterator[tuple[RecordedAction, Skipped]]:
    """Yield the actions of a reply that were begun or declined."""
    _, answers = next(transcript.steps([reply, *after]))
    for answer in [*answers, *transcript.answers_after_crash([reply, *after])]:
        if (command := answer.extra.command) is None:
            continue
        asked = settings.action_timeout(answer.extra.timeout, is_check=is_check(command, checks))
        timeout = asked if reply.extra.usage else settings.long_timeout
        result = Result("", -1) if answer.extra.declined else transcript.result_of(answer)
        is_complete = result.returncode != -1 or any(ending in result.exception for ending in _COMPLETE_ENDINGS)
        ending: Skipped = "" if is_complete else "interrupted"
        if mcp_command.parse(command):  # A bundle holds no server, and a replay must not reach the user's own.
            ending = "answered by an MCP server"
        yield _action(command, result, timeout), "declined" if answer.extra.declined else ending


def _action(command: str, result: Result, timeout: float) -> RecordedAction:
    found = _TIMED_OUT.search(result.exception)
    return RecordedAction(
        command=command,
        returncode=result.returncode,
        output=result.output,
        exception=result.exception,
        timeout=float(found[1]) if found else timeout,
    )

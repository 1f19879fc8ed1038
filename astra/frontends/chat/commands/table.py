"""The table of slash commands, which the palette, /help and the REPL all read."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from astra.errors import UsageError
from astra.events import Notice
from astra.frontends.chat.commands import (
    attempts,
    custom,
    history,
    land,
    mcp,
    models,
    modes,
    publish,
    reports,
    sessions,
    shell,
    undo,
    work,
)
from astra.frontends.chat.context import ChatContext
from astra.frontends.chat.events import Quit, Report
from astra.runtime.skills import check_invocation


@dataclass(frozen=True)
class Command:
    usage: str
    """The command's name, followed by its argument if it takes one. An optional argument is in brackets."""
    summary: str
    handler: Callable[..., None]
    at_once: bool = False
    """Whether the command runs without waiting for the current task. If so, it must be quick and ask nothing."""

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def takes_argument(self) -> bool:
        return " " in self.usage

    @property
    def needs_argument(self) -> bool:
        return self.takes_argument and "[" not in self.usage


def _help(chat: ChatContext) -> None:
    offers, warnings = custom.offers(chat.active, _NAMES)
    rows = [(command.usage, command.summary) for command in _built_in(chat)]
    chat.emit(Report("Commands", [*rows, ("!COMMAND", "Run it in the sandbox yourself; the model hears of it")]))
    if offers:
        chat.emit(Report("Skills and custom commands", [(offer.usage, offer.summary) for offer in offers]))
    for warning in warnings:
        chat.emit(Notice(warning, "warning"))


def _exit(chat: ChatContext) -> None:
    chat.emit(Quit())


COMMANDS = (
    Command("/help", "List the commands", _help, at_once=True),
    Command("/new", "Start a new session, in a fresh sandbox", sessions.new),
    Command("/resume [ID]", "Go on with another session", sessions.resume),
    Command("/history", "List the sessions", sessions.history, at_once=True),
    Command("/clear", "Empty the model's context; files and sandbox stay", sessions.clear),
    Command("/compact", "Shorten the context to a digest and the latest steps", sessions.compact),
    Command("/cancel", "Stop the running action or reply", lambda chat: chat.inbox.interrupt(), at_once=True),
    Command("/mode [NAME]", "List the modes, or choose one: ask, edits, yolo or plan", modes.mode, at_once=True),
    Command("/plan", "Toggle plan mode, in which no change is kept", modes.plan),
    Command("/build", "Carry out the latest plan", work.build),
    Command("/attempts N REQUEST", "Make N attempts side by side, and keep the best", attempts.attempts),
    Command("/verify [CMD]", "Run the project's check, or make CMD the check and run it", work.verify),
    Command("/yolo", "Toggle running commands without asking", modes.yolo, at_once=True),
    Command("/rules [remove RULE]", "List the commands that are always allowed here", modes.rules, at_once=True),
    Command("/allow HOST", "Let the sandbox reach a host, for this session", work.allow, at_once=True),
    Command("/publish [PORT]", "Open a sandbox's port here; or list, or `close PORT`", publish.publish, at_once=True),
    Command("/status", "Show the session, model, sandbox and network", reports.status, at_once=True),
    Command("/mcp [NAME]", "Show the MCP servers, or start one again", mcp.mcp, at_once=True),
    Command("/tokens", "Show the tokens used, and their cost", reports.tokens, at_once=True),
    Command("/diff [last]", "Show all that the agent has changed, or the last request's part", reports.diff),
    Command("/changes", "The same as /diff", reports.diff),
    Command("/copy", "Copy the last answer to the clipboard", reports.copy, at_once=True),
    Command("/init", "Have the agent write or improve AGENTS.md", sessions.init),
    Command("/trace [TASK]", "Show the timings of the last task, or of an earlier one", reports.trace, at_once=True),
    Command("/models [NAME]", "Choose the model", models.choose),
    Command("/auto", "Toggle letting Jev choose a model for each request", models.auto),
    Command("/jev", "Set Jev's key and its four switches", models.jev),
    Command("/logout", "Remove the stored key of the model's service", models.logout),
    Command("/land [BRANCH]", "Commit the session's changes on a branch, and switch to it", land.land),
    Command("/undo [all]", "Take back the last request's changes, or all of them; yours stay", undo.undo),
    Command("/redo", "Bring back what the last /undo took", undo.redo),
    Command("/rewind [STEP]", "Put conversation, files and sandbox back to a message or a step", history.rewind),
    Command("/fork [STEP]", "Go on in a new session, on a copy of the files", history.fork),
    Command("/shell", "Open a terminal in the sandbox", shell.shell),
    Command("/exit", "Save the session and leave", _exit, at_once=True),
    Command("/quit", "The same as /exit", _exit, at_once=True),
)
_NAMES = frozenset(command.name for command in COMMANDS)


def _built_in(chat: ChatContext) -> list[Command]:
    return [command for command in COMMANDS if command.name not in chat.unavailable]


def available(chat: ChatContext) -> list[Command]:
    """Return the built-in commands, followed by the skills and custom commands as their files now are."""
    offers, _ = custom.offers(chat.active, _NAMES)
    return [
        *_built_in(chat),
        *(Command(usage, summary, partial(custom.invoke, usage.split()[0])) for usage, summary in offers),
    ]


def find(line: str, commands: Sequence[Command] = COMMANDS) -> Command | None:
    name = line.split(maxsplit=1)[0].lower()
    return next((command for command in commands if command.name == name), None)


def matching(typed: str, commands: Sequence[Command] = COMMANDS) -> list[Command]:
    """Return the commands that start with the typed text, followed by those that only contain it."""
    found = [command for command in commands if typed[1:].lower() in command.name]
    return sorted(found, key=lambda command: not command.name.startswith(typed.lower()))


def run(chat: ChatContext, line: str) -> None:
    if line.startswith("!"):
        shell.run_command(chat, line[1:].strip())
        return
    name, *argument = line.split(maxsplit=1)
    if refusal := chat.unavailable.get(name.lower()):
        raise UsageError(f"{name} {refusal}")
    commands = COMMANDS if name.lower() in _NAMES else available(chat)
    if not (command := find(line, commands)):
        check_invocation(line, chat.active.launch.workspace, chat.active.settings)
        near = difflib.get_close_matches(name.lower(), [command.name for command in commands], n=1)
        raise UsageError(f"There is no command {name}. " + (f"Did you mean {near[0]}?" if near else "See /help."))
    if (command.needs_argument and not argument) or (argument and not command.takes_argument):
        raise UsageError(f"Usage: {command.usage}")
    command.handler(chat, *argument)

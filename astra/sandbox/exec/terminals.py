"""The named terminals of one container, and the commands of `astra-terminal`."""

import re
import string
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from astra.sandbox.engine.container import Container
from astra.sandbox.exec.helpers import DEFAULT_WAIT, NAMED_KEYS
from astra.sandbox.exec.output import Output
from astra.sandbox.exec.process_control import ProcessControl
from astra.sandbox.exec.processes import on_terminal
from astra.sandbox.exec.pty_program import PtyProgram

_MAX_TERMINALS = 8
_KEYS = NAMED_KEYS | {f"ctrl-{letter}": chr(code) for code, letter in enumerate(string.ascii_lowercase, 1)}
_USAGE = """usage: astra-terminal [--wait SECONDS] start NAME 'COMMAND'
       astra-terminal [--wait SECONDS] send NAME ['TEXT'] [--key KEY]...   With no key, Enter follows the text.
       astra-terminal [--wait SECONDS] read NAME
       astra-terminal stop NAME"""


class TerminalError(Exception):
    """A command is refused. The message tells the model why, and what to do."""


@dataclass(frozen=True)
class Launch:
    """A new terminal starts in the folder of the helper that asked for it, and with its variables."""

    folder: str
    variables_file: str


class Terminals:
    """A terminal keeps its name until it is stopped, or until its end has been reported."""

    def __init__(
        self, container: Container, user: str, process_control: ProcessControl, new_output: Callable[[], Output]
    ) -> None:
        self._open = partial(PtyProgram, container, user, new_output=new_output)
        self._process_control = process_control
        self._programs: dict[str, PtyProgram] = {}

    def run(self, arguments: list[str], launch: Launch, abandoned: threading.Event) -> str:
        """Carry out a command line, and return what it prints. If it is abandoned, the output stays unread."""
        seconds, arguments = _take_wait(arguments)
        match arguments:
            case ["start", name, command]:
                self._start(name, command, launch)
            case ["send", name, *words] if words:
                if not self._program(name).type(_keystrokes(words)):
                    raise TerminalError(f"Nothing was typed, because {name} has not yet read the last text.")
            case ["read", name]:
                pass
            case ["stop", name]:
                self._stop(name)
            case _:
                raise TerminalError(_USAGE)
        self._program(name).wait(seconds, abandoned)
        return "" if abandoned.is_set() else self._report(name)

    def close(self) -> None:
        while self._programs:
            self._programs.popitem()[1].close()

    def _start(self, name: str, command: str, launch: Launch) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,39}", name):
            raise TerminalError("A terminal's name is one word of at most 40 letters, digits, dots and dashes.")
        if name in self._programs and not self._programs[name].has_ended:
            raise TerminalError(f"The terminal {name} is still running. Stop it, or choose another name.")
        if ended := self._programs.pop(name, None):
            ended.close()
        if len(self._programs) >= _MAX_TERMINALS:
            raise TerminalError(f"There can be only {_MAX_TERMINALS} terminals. Stop one: {', '.join(self._programs)}.")
        self._programs[name] = self._open([launch.variables_file, launch.folder, command])
        self._process_control.terminal_sessions.add(self._programs[name].pid)

    def _stop(self, name: str) -> None:
        program = self._program(name)
        if not (program.has_ended or self._process_control.kill(partial(on_terminal, program.pid))):
            raise TerminalError(f"A process on the terminal {name} could not be killed.")

    def _report(self, name: str) -> str:
        program = self._program(name)
        has_ended = program.has_ended  # This is asked first, so that no output can come between the two.
        output, state = program.take_output(), "is still running"
        if has_ended:
            self._programs.pop(name, program).close()
            state = "has ended" if (code := program.exit_code()) is None else f"has ended with exit code {code}"
        separator = "\n" if output and not output.endswith("\n") else ""
        return f"{output}{separator}[The terminal {name} {state}.]\n"

    def _program(self, name: str) -> PtyProgram:
        if program := self._programs.get(name):
            return program
        others = f"There are: {', '.join(self._programs)}." if self._programs else "Start one first."
        raise TerminalError(f"There is no terminal named {name[:40]!r}. {others}")


def _take_wait(arguments: list[str]) -> tuple[float, list[str]]:
    """Return the seconds of `--wait`, which may come first or last, and the other arguments."""
    match arguments:
        case ["--wait", seconds, *others] | [*others, "--wait", seconds]:
            if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", seconds):
                raise TerminalError("--wait takes a number of seconds, such as 30.")
            return float(seconds), others
    return DEFAULT_WAIT, arguments


def _keystrokes(words: list[str]) -> str:
    """Return what to type for a text and pairs of `--key KEY`. Their number tells whether there is a text."""
    text, *presses = words if len(words) % 2 else ["", *words]
    if any(option != "--key" for option in presses[::2]):
        raise TerminalError(_USAGE)
    keys = [key.lower().replace("+", "-") for key in presses[1::2]] or ["enter"]
    if unknown := [key for key in keys if key not in _KEYS]:
        raise TerminalError(f"{unknown[0][:40]!r} is not a key. There are {', '.join(NAMED_KEYS)}, ctrl-a to ctrl-z.")
    return text + "".join(_KEYS[key] for key in keys)

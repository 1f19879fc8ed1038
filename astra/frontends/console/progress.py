"""A run's progress on standard error: in colour on a terminal, and plain when piped."""

import threading
import time
from collections import deque

from rich.console import Console
from rich.status import Status
from rich.text import Text

from astra import events
from astra.base.text import visible, without_colour
from astra.frontends.console.summary import summarise, totals

_HEAD_LINES, _TAIL_LINES, _COMMAND_LINES, _LINE_LENGTH = 20, 10, 40, 500
_FOLLOW_SECONDS, _THOUGHT_LENGTH = 1, 160


class Progress:
    """Prints a run's events. Untrusted lines get a margin, so none can pass for astra's own or for a CI command."""

    def __init__(self, *, quiet: bool = False, stderr: bool = True, plain: bool = False) -> None:
        """With `plain`, even a terminal gets no colour and no spinner, and thinking is shown by its first line."""
        self.console = Console(
            stderr=stderr,
            force_terminal=False if plain else None,
            highlight=False,
            markup=False,
            emoji=False,
            soft_wrap=True,
        )
        self._quiet, self._is_plain = quiet, not self.console.is_terminal
        self._lock = threading.RLock()
        self._spinner: Status | None = None
        self._streamed = self._partial_line = ""
        self._shows_thinking = plain
        self._thought: str | None = ""
        """The start of the reply's thinking, or None once that has been printed."""
        self._room: int | None = _HEAD_LINES
        """How many more lines of the action's output are printed at once. None is all."""
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._unprinted, self._printed_at = 0, 0.0

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            match event:
                case events.Notice(text, "warning"):
                    self._print("! ", text, "yellow")
                case events.RunFinished() if not self._quiet or event.exit_code:
                    self.stop_spinner()
                    self.console.print(summarise(event))
                case _ if not self._quiet:
                    self._show_thinking(event)
                    self._show_run(event)
                    self._show_action(event)

    def follow_output(self) -> None:
        """Print the latest lines of a slow action. Call this often, or they wait for its end."""
        with self._lock:
            if time.monotonic() > self._printed_at + _FOLLOW_SECONDS:
                self._print_tail()

    def stop_spinner(self) -> None:
        """Call this before asking a question, and when the run ends."""
        if spinner := self._spinner:
            self._spinner = None
            spinner.stop()

    def _show_thinking(self, event: events.Event) -> None:
        if not (self._shows_thinking and isinstance(event, events.ReplyText | events.Replied)):
            return
        if self._thought is not None:
            piece = event.text if isinstance(event, events.ReplyText) and event.reasoning else "\n"
            self._thought = (self._thought + piece).lstrip()
            if "\n" in self._thought or len(self._thought) > _THOUGHT_LENGTH:
                self._print("∴ ", self._thought.partition("\n")[0][:_THOUGHT_LENGTH].strip("*\r") + " …", "dim")
                self._thought = None
        if isinstance(event, events.Replied):
            self._thought = ""

    def _show_run(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(session, model, workspace, sandbox, resumed):
                self._print("", f"{'Resuming' if resumed else 'Session'} {session}: {model} in {workspace}", "bold")
                self._print("Sandbox: ", sandbox, "dim")
            case events.Requested(text):
                self._print("Task: ", text if len(text) < 2000 else text[:2000] + "…", "")
            case events.StepStarted(step):
                self._streamed = ""
                self._print("", f"\nStep {step}", "bold cyan")
                self._spin("Thinking")
            case events.ReplyText(text):
                self._streamed = (self._streamed + text)[-200:]
                self._spin(self._streamed)
            case events.ModelRetry(reason, _, delay):
                self._print("! ", f"{reason} Trying again in {delay:.0f} s.", "yellow")
            case events.Replied(prose):
                self.stop_spinner()
                self._print("» ", prose, "")
            case events.StepFinished(_, seconds, tokens, cost):
                self._print("  ", f"{seconds:.1f} s · {totals(tokens, cost)}", "dim")
            case events.Notice(text, "progress") if not self._is_plain:
                self._spin(text)
            case events.Notice(text):
                self._print("· ", text, "dim")

    def _show_action(self, event: events.Event) -> None:
        match event:
            case events.CheckStarted(command, evidence):
                self.stop_spinner()
                self._print("Check: ", f"{command} ({evidence})", "bold magenta")
            case events.ActionStarted(command, tool):
                self._room = None if tool == events.BY_USER else _HEAD_LINES
                lines = command.split("\n")
                more = [f"… {len(lines) - _COMMAND_LINES} more lines"] if len(lines) > _COMMAND_LINES else []
                self._print("$ ", "\n".join(lines[:_COMMAND_LINES] + more), "bold green")
                self._spin("Running")
            case events.ActionOutput(text):
                *lines, partial_line = (self._partial_line + text).split("\n")
                self._partial_line = partial_line if self._room is None else partial_line[: 4 * _LINE_LENGTH]
                self._show_output(lines)
            case events.ActionFinished(returncode, exception):
                self._show_output([self._partial_line] if self._partial_line else [])
                self.stop_spinner()
                self._print_tail()
                self._partial_line, self._room = "", _HEAD_LINES
                self._print("! ", exception, "yellow")
                self._print("└ ", f"exit {returncode}" if returncode > 0 else "", "red")

    def _show_output(self, lines: list[str]) -> None:
        """Print the first lines of output at once, and keep the latest for later. The spinner shows the last."""
        head = lines[: self._room]
        self._print_output(head)
        self._room = self._room and self._room - len(head)
        if rest := lines[len(head) :]:
            self._tail.extend(rest[-_TAIL_LINES:])
            self._unprinted += len(rest)
            self._spin(without_colour(rest[-1][:_LINE_LENGTH]))

    def _print_tail(self) -> None:
        hidden = self._unprinted - len(self._tail)
        self._print_output([*([f"… {hidden:,} more lines"] if hidden else []), *self._tail])
        self._unprinted = 0
        self._tail.clear()

    def _print_output(self, lines: list[str]) -> None:
        if lines:
            length = None if self._room is None else _LINE_LENGTH
            shown = (without_colour(line).removesuffix("\r")[:length] for line in lines)
            self._print("│ ", "\n".join(shown) or " ", "dim")
            self._printed_at = time.monotonic()

    def _print(self, margin: str, text: str, style: str) -> None:
        lines = "\n".join(margin + line for line in visible(text).split("\n"))
        if text and self._is_plain:  # Bypass Rich, whose rendering would take longer than the rest of a step.
            self.console.file.write(lines + "\n")
        elif text:
            self.console.print(Text(lines, style))

    def _spin(self, text: str) -> None:
        if self._is_plain:
            return
        label = Text(visible(" ".join(text.split()))[4 - self.console.width :], "dim", no_wrap=True)
        if not self._spinner:
            self._spinner = self.console.status(label)
            self._spinner.start()
        self._spinner.update(label)

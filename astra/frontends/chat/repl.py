"""The plain front end, which reads and prints whole lines and never redraws the screen."""

import base64
import getpass
import os
import select
import sys
import termios
import time
from collections import deque
from contextlib import suppress
from queue import Empty

from astra import events
from astra.agent.approval.questions import Answer, Card, Menu, Secret
from astra.base.text import visible
from astra.errors import Status
from astra.frontends.chat.attention import RESTORE_TITLE, SAVE_TITLE, Attention
from astra.frontends.chat.controller import Chat
from astra.frontends.chat.events import Asked, Changed, Copied, Declined, Opened, Quit, Report, TerminalHandover, Unsent
from astra.frontends.console.progress import Progress

_MAX_REPLAYED_EVENTS, _DIFF_LINES = 40, 60
_PAUSE_BEFORE_ANSWER = 0.35


class Repl:
    """On a terminal, a line typed during a task is queued.

    A pipe is read only when a request or an answer is needed.
    """

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._is_terminal = sys.stdin.isatty()
        self._progress = Progress(stderr=False, plain=True)  # A spinner would wipe out what is being typed.
        self._pushed_back: deque[str] = deque()
        self._attention = Attention(chat.active, self._control)

    def run(self) -> int:
        self._control(SAVE_TITLE)
        try:
            return self._serve()
        finally:
            with suppress(OSError):  # The terminal's window may have been closed.
                self._control(RESTORE_TITLE)

    def _serve(self) -> int:
        if self._is_terminal:
            _use_readline(self._chat)
        self._chat.begin()
        with suppress(EOFError):
            while True:
                try:
                    self._show_until_idle()
                    self._chat.submit(self._read_request())
                except KeyboardInterrupt:
                    if not self._is_terminal:
                        return Status.INTERRUPTED.exit_code
                    self._write("")
                    self._chat.interrupt()
        return 0 if self._is_terminal else self._chat.exit_code

    def _show_until_idle(self) -> None:
        """Show events until the chat has no work left, and queue what is typed meanwhile."""
        while self._chat.busy or not self._chat.events.empty():
            with suppress(Empty):
                self._attention.take(event := self._chat.events.get(timeout=0.05))
                self._attention.update(is_busy=True, question=event if isinstance(event, Asked) else None)
                self._show(event)
            self._progress.follow_output()
            if self._is_terminal and self._chat.busy and select.select([sys.stdin], [], [], 0)[0]:
                self._chat.submit(sys.stdin.readline())
        self._attention.update(is_busy=False)

    def _show(self, event: events.Event) -> None:
        match event:
            case Quit():
                raise EOFError
            case Asked(question) if not event.future.done():
                try:
                    event.answer(self._answer(question))
                finally:
                    event.answer(None)
            case TerminalHandover():
                event.run(sys.stdout.write)
            case Copied(text):
                self._control(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a")
            case Opened():
                self._replay(event)
            case events.Requested(text):
                if not self._is_terminal:
                    self._write(text, "> ")
            case Report() | Changed() | Declined() | Unsent():
                self._show_chat_event(event)
            case _ if not isinstance(event, events.StepStarted | events.StepFinished):
                self._progress(event)

    def _replay(self, opened: Opened) -> None:
        self._write(f"astra session {opened.session} in {opened.workspace}. /help lists the commands.")
        for past in opened.history[-_MAX_REPLAYED_EVENTS:]:
            if isinstance(past, events.Requested):
                self._write(past.text, "> ")
            else:
                self._show(past)

    def _show_chat_event(self, event: events.Event) -> None:
        match event:
            case Report(title, rows, tone):
                self._write(title, "! " if tone == "bad" else "= ")
                width = max((len(label) + 2 for label, _ in rows if label), default=0)
                for label, value in rows:
                    self._write(f"{label:<{width}}{value}", "  ")
            case Changed(files, by_action):
                for file in files:
                    self._write(f"{file.path} +{file.added} -{file.removed} {file.remark}".rstrip(), "± ")
                    shown = file.lines[:_DIFF_LINES] if by_action else file.lines
                    for line in shown if shown == file.lines else [*shown, "… more in /diff"]:
                        self._write(line, "  ")
            case Declined(command):
                self._write(command.split("\n")[0], "Declined: ")
            case Unsent(text):
                self._write(text, "Not sent: ")

    def _answer(self, question: Card | Menu | Secret) -> object:
        if isinstance(question, Secret):
            with suppress(EOFError):
                return getpass.getpass(f"{visible(question.title)}: ") if self._is_terminal else self._read("")
            return None
        self._write(question.title, "? ")
        return self._choose(question) if isinstance(question, Menu) else self._approve(question)

    def _approve(self, card: Card) -> Answer:
        for edit in card.edits:
            self._write("\n".join([edit.path + (" (new)" if edit.old is None else ""), *edit.diff]), "    ")
        if card.body and not card.edits:
            self._write(card.body, "    ")
        for note in [*card.notes, *([f"Jev rates the risk {card.risk}."] if card.risk else [])]:
            self._write(note, "  ")
        offers = {"y": "yes", "a": card.always, "s": card.save, "n": "no"}
        choices = [f"{key} = {label}" for key, label in offers.items() if label]
        line = self._read_answer(", ".join(choices) + (", n REASON = say why" if card.is_command else ""))
        word, _, reason = (line or "").strip().partition(" ")
        if line is None or word.lower() in ("n", "no"):
            return Answer(False, reason=reason.strip())
        # Enter alone means yes only on a terminal. An empty line in a pipe may be an accident.
        if line.strip().lower() in ("y", "yes") or (self._is_terminal and not line.strip()):
            return Answer(True)
        if card.always and line.strip().lower() in ("a", "always"):
            return Answer(True, always=True)
        if card.rules and line.strip().lower() in ("s", "save"):
            return Answer(True, save=True)
        if self._is_terminal:
            return self._approve(Card("", always=card.always, is_command=card.is_command, rules=card.rules))
        self._pushed_back.append(line)
        return Answer(False)

    def _choose(self, menu: Menu) -> int | None:
        for number, (name, remark) in enumerate(menu.rows, 1):
            self._write(f"{name}  {remark}".rstrip(), f"{f'[{number}]':>6} ")
        while True:
            line = (self._read_answer("The number in brackets, or Enter for none") or "").strip()
            if line in map(str, range(1, len(menu.rows) + 1)):
                return int(line) - 1
            # Ask again after a mistyped number, or it would go to the model.
            if not (self._is_terminal and line.isdecimal()):
                break
        self._pushed_back.append(line)
        return None

    def _read_answer(self, prompt: str) -> str | None:
        if self._is_terminal:
            time.sleep(_PAUSE_BEFORE_ANSWER)
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Discard what was typed before the question appeared.
        with suppress(EOFError):
            return self._read(f"  {prompt}: ")
        return None

    def _read_request(self) -> str:
        """Read one request. A backslash at the end of a line continues it on the next."""
        lines = [self._pushed_back.popleft() if self._pushed_back else self._read("\n> " if self._is_terminal else "")]
        while lines[-1].endswith("\\"):
            lines[-1:] = lines[-1][:-1], self._read("  " if self._is_terminal else "")
        return "\n".join(lines)

    def _read(self, prompt: str) -> str:
        if self._is_terminal:
            try:
                return input(prompt)
            except SystemError as error:  # `input` wraps Ctrl-C in this error if another signal follows at once.
                raise error.__cause__ or error from None
        if prompt:
            self._write(prompt)
        if not (line := sys.stdin.buffer.readline()):
            raise EOFError
        return line.decode("utf-8-sig", "replace").rstrip("\r\n")

    def _control(self, sequence: str) -> None:
        """Write a control sequence, if a terminal is there to obey it. A dumb one knows only the bell."""
        if self._is_terminal and sys.stdout.isatty() and (sequence == "\a" or os.environ.get("TERM") != "dumb"):
            sys.stdout.write(sequence)
            sys.stdout.flush()

    def _write(self, text: str, margin: str = "") -> None:
        sys.stdout.write("".join(f"{margin}{line}\n" for line in visible(text).split("\n")))
        sys.stdout.flush()


def _use_readline(chat: Chat) -> None:
    """Turn on line editing, history and Tab completion of commands."""
    with suppress(ImportError):
        import readline

        def complete(text: str, state: int) -> str | None:
            names = [command.name for command in chat.commands if text and command.name.startswith(text)]
            return names[state] if state < len(names) else None

        readline.set_completer_delims(" ")
        readline.set_completer(complete)
        readline.parse_and_bind("set enable-bracketed-paste on")  # A pasted text is one message.
        readline.parse_and_bind("bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete")

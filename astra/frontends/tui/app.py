"""The Textual app, which lays out the widgets, shows the chat's events and routes the keys."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.widgets import Static

from astra.base.signals import run_until_cancelled
from astra.base.threads import WarningScope
from astra.cancel import Cancel
from astra.errors import Stop
from astra.events import Event, Notice
from astra.frontends.chat.attention import Attention
from astra.frontends.chat.controller import Chat
from astra.frontends.chat.events import Asked, Copied, Opened, Quit, StatusChanged, TerminalHandover, Unsent
from astra.frontends.chat.suggestions import earlier_requests, workspace_files
from astra.frontends.tui.bars import Activity, Footer
from astra.frontends.tui.dialogs import Dialog, dialog_for
from astra.frontends.tui.driver import Driver
from astra.frontends.tui.feed import Feed
from astra.frontends.tui.mode_key import ModeKey
from astra.frontends.tui.paint import POINTER
from astra.frontends.tui.palette import Palette
from astra.frontends.tui.prompt import Prompt
from astra.frontends.tui.transcript import Transcript

_log = logging.getLogger(__name__)
_EVENT_SECONDS_PER_FRAME, _TICK_SECONDS = 0.005, 1 / 6
_CONFIRM_EXIT_SECONDS = 2


class EventsQueued(Message):
    """Tells the app that the chat has queued events. At most one such message is pending at a time."""


class Astra(App[int], inherit_bindings=False):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    FRAME_SECONDS = 1 / 25

    def __init__(self, chat: Chat, stop: Cancel) -> None:
        super().__init__(Driver, ansi_color=True)
        self.theme = "ansi-dark"  # Despite its name, this theme uses the terminal's own colours.
        self.chat, self.feed, self.palette = chat, Feed(), Palette(chat)
        self.transcript = Transcript(self.feed.blocks)
        self._mode_key = ModeKey(chat)
        self.activity, self.footer = Activity(chat, self.feed, self.transcript), Footer(chat, self._mode_key)
        self.prompt = Prompt(self.palette, self._intercept_input, self._send)
        self.dialog: Dialog | None = None
        self._entry = Horizontal(Static(POINTER), self.prompt, id="entry")
        self._stop = stop
        self._attention = Attention(chat.active, lambda text: self._driver and self._driver.write(text))
        self._scope = WarningScope("Loading the prompt's suggestions", lambda text: chat.emit(Notice(text, "warning")))
        self._questions: list[Asked] = []
        self._is_notified = self._has_listed_files = False
        self._confirm_exit_until = 0.0

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.activity, Vertical(id="dialogs"), self.palette)
        yield from (self._entry, self.footer)

    def on_mount(self) -> None:
        self.prompt.focus()
        self.app_resume_signal.subscribe(self, self._resume)
        self.set_interval(_TICK_SECONDS, self._tick)
        self.call_after_refresh(self.chat.begin, self._notify_of_events)

    def on_unmount(self) -> None:
        self._scope.close()

    def _resume(self, _: object) -> None:
        self.refresh(layout=True)
        self._attention.show_title()

    def _handle_exception(self, error: Exception) -> None:
        """Log an error in the app. Textual prints it and exits, so the command line's own handler never sees it."""
        _log.debug("The app failed.", exc_info=error)
        super()._handle_exception(error)

    def on_events_queued(self) -> None:
        # Textual's `set_timer` skips a callback that is already overdue, after which no event would ever be shown.
        asyncio.get_running_loop().call_later(self.FRAME_SECONDS, self.call_next, self._drain_events)

    def _notify_of_events(self, *_: object) -> None:
        if not self._is_notified:
            self._is_notified = True
            with suppress(RuntimeError):  # The app has just closed.
                self.post_message(EventsQueued())

    def _drain_events(self) -> None:
        """Show the queued events. Only part of each frame goes to them, so that a flood cannot hold up the keyboard."""
        self._is_notified, deadline = False, time.monotonic() + _EVENT_SECONDS_PER_FRAME
        while not self.chat.events.empty():
            if time.monotonic() > deadline:
                self._notify_of_events()
                break
            self._handle_chat_event(self.chat.events.get())
        if self.feed.began and not self.chat.busy and self.chat.events.empty():
            self.feed.finish()
            self._has_listed_files = False
        self._show_question()
        self._attention.update(is_busy=bool(self.feed.began), question=self.dialog)
        self.transcript.redraw()
        self._tick()

    def _handle_chat_event(self, event: Event) -> None:
        self.feed.take(event)
        self._attention.take(event)
        match event:
            case Asked():
                self._questions.append(event)
                event.future.add_done_callback(self._notify_of_events)
            case Opened():
                self._scope.start(self._load_earlier_requests)
            case StatusChanged() if not self.feed.began:
                self.feed.activity = ""
            case Unsent(text):
                self.prompt.put(f"\n{text}" if self.prompt.text else text)
            case Copied(text):
                self.copy_to_clipboard(text)
            case TerminalHandover():
                self._hand_over_terminal(event)
            case Quit():
                self.exit(0)

    def _tick(self) -> None:
        if self._stop.reason:
            self.exit(self._stop.reason.exit_code)
        self._mode_key.apply_if_due()
        if self.palette.word.startswith("@") and not self._has_listed_files:
            self._has_listed_files = True
            self._scope.start(self._list_files)
        self.activity.hint = "Press ctrl+c again to leave." if time.monotonic() < self._confirm_exit_until else ""
        placeholder = "Type to add to the task" if self.feed.began else "Ask a question, or describe a change"
        self.prompt.placeholder = "" if self.dialog else placeholder
        self._entry.set_class(self.prompt.text.startswith("!"), "shell")
        for bar in filter(None, (self.activity, self.footer, self.dialog)):
            bar.redraw()

    def _show_question(self) -> None:
        self._questions = [asked for asked in self._questions if not asked.future.done()]
        if self.dialog and self.dialog.asked.future.done():
            self.dialog.remove()
            self.dialog = None
        if self._questions and not self.dialog:
            self.palette.offer("", "")
            self.dialog = dialog_for(self._questions[0], drafting=bool(self.prompt.text))
            self.query_one("#dialogs").mount(self.dialog)
        self.activity.is_asking = bool(self.dialog)

    def _hand_over_terminal(self, handover: TerminalHandover) -> None:
        try:
            with self.suspend(), suppress(Stop):  # `_tick` sees the stop and exits.
                run_until_cancelled(lambda: handover.run(sys.stdout.write), self._stop)
        except SuspendNotSupported as error:
            handover.future.set_exception(error)

    def _send(self, text: str) -> None:
        self.transcript.follow()
        self._mode_key.apply()
        self.chat.submit(text)

    def _intercept_input(self, event: events.Key | events.Paste) -> bool:
        """Offer a key or a paste to the open dialog and the app's shortcuts, and say whether one of them used it."""
        dialog = self.dialog if self.dialog and not self.dialog.asked.future.done() else None
        if isinstance(event, events.Paste):
            return bool(dialog and dialog.paste(event.text))
        is_global = event.key in ("ctrl+c", "ctrl+o", "ctrl+z", "shift+tab")
        if dialog and not is_global and dialog.press(event, drafting=bool(self.prompt.text)):
            return True
        page = max(1, self.transcript.size.height - 2)
        actions: dict[str, Callable[[], object]] = {
            "escape": self.chat.interrupt,
            "ctrl+c": self._handle_ctrl_c,
            "ctrl+o": self._toggle_detail,
            "ctrl+z": self.action_suspend_process,
            "shift+tab": self._mode_key.press,
            "pageup": lambda: self.transcript.scroll_lines(-page),
            "pagedown": lambda: self.transcript.scroll_lines(page),
            **({} if self.prompt.text else {"ctrl+d": self.exit}),
        }
        if action := actions.get(event.key):
            action()
            self._tick()
        return bool(action)

    def _handle_ctrl_c(self) -> None:
        """Do the mildest thing that applies: copy the selection, cancel the task, clear the prompt, or exit."""
        if selected := self.screen.get_selected_text():
            self.copy_to_clipboard(selected)
            self.screen.clear_selection()
        elif self.feed.began:
            self.chat.interrupt()
        elif self.prompt.text:
            self.prompt.clear()
            self.prompt.complete()
        elif time.monotonic() < self._confirm_exit_until:
            self.exit(0)
        else:
            self._confirm_exit_until = time.monotonic() + _CONFIRM_EXIT_SECONDS

    def _toggle_detail(self) -> None:
        self.transcript.is_expanded = not self.transcript.is_expanded
        self.transcript.redraw()

    def _load_earlier_requests(self) -> None:
        self.prompt.sent_lines[:] = dict.fromkeys([*earlier_requests(self.chat.active), *self.prompt.sent_lines])

    def _list_files(self) -> None:
        self.palette.files = [(path.lower(), path) for path in workspace_files(self.chat.active)]
        self.call_later(self.prompt.complete)


def run_app(chat: Chat, stop: Cancel) -> int:
    app = Astra(chat, stop)
    return app.run() or app.return_code or 0

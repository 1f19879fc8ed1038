"""Turning the events of several attempts into what one person can follow."""

import threading

from astra.events import AttemptEvent, CheckStarted, Emit, Event, ModelRetry, Notice, StepStarted
from astra.info import AttemptInfo


class Progress:
    """Passes each event on with its attempt's number, one at a time, and sums them up in notices."""

    def __init__(self, count: int, emit: Emit) -> None:
        self.is_setting_up = True
        """Only the first attempt's sandbox is starting, and what it has to say holds for all."""
        self._emit, self._lock = emit, threading.RLock()
        self._doing = dict.fromkeys(range(1, count + 1), "starting")
        self._warned: set[str] = set()

    def __call__(self, number: int, event: Event) -> None:
        with self._lock:
            if self.is_setting_up and isinstance(event, Notice):
                self._warned.add(event.text)
                self._emit(event)
                return
            self._emit(AttemptEvent(number, event))
            match event:
                case StepStarted(step):
                    self._show(number, f"step {step}")
                case CheckStarted():
                    self._show(number, "checking")
                case ModelRetry():
                    self._show(number, "retrying")
                case Notice(text, "warning") if text not in self._warned:
                    self._warned.add(text)
                    self._emit(Notice(f"Attempt {number}: {text}", "warning"))

    def finished(self, result: AttemptInfo) -> None:
        """Say how an attempt ended. A failure of its model or its sandbox is a warning."""
        verdict = result.verdict.replace("_", " ")
        with self._lock:
            text = f"Attempt {result.number}: {verdict}. {result.reason}".strip()
            self._emit(Notice(text, "warning" if result.exit_code in (2, 3) else "info"))
            self._show(result.number, verdict)

    def _show(self, number: int, doing: str) -> None:
        self._doing[number] = doing
        self._emit(Notice(" · ".join(f"#{each} {text}" for each, text in self._doing.items()), "progress"))

"""A task's trace: operations, timings, outcomes and counters. It holds no prompt, source, output or key."""

import time
from collections import Counter

from astra import events
from astra.messages import Record
from astra.storage.sessions.session import Session


class TracedOperation(Record):
    kind: str
    at: float
    seconds: float
    outcome: str


class Trace(Record):
    status: str
    seconds: float
    operations: list[TracedOperation]
    counters: dict[str, int]

    def __str__(self) -> str:
        rows = (f"{op.at:9.3f} s  {op.kind:<6} {op.seconds:9.3f} s  {op.outcome}" for op in self.operations)
        counters = ", ".join(f"{name} {count:,}" for name, count in self.counters.items())
        return "\n".join([f"{self.status} after {self.seconds:.1f} s: {counters}", *rows])


class Tracer:
    """Listens to the events of one task."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._current = ("", self._began)
        self._operations: list[TracedOperation] = []
        self._counters: Counter[str] = Counter()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.StepStarted():
                self._current = ("model", time.monotonic())
            case events.ActionStarted():
                self._current = ("action", time.monotonic())
            case events.CheckStarted():
                self._current = ("check", time.monotonic())
            case events.ModelRetry():
                self._counters["retries"] += 1
            case events.Replied(usage=usage):
                self._counters.update(prompt_tokens=usage.prompt_tokens, completion_tokens=usage.completion_tokens)
                self._end("replied")
            case events.ActionFinished(returncode=code):
                self._end(f"exit {code}" if code >= 0 else "killed")

    def save(self, session: Session, status: str) -> None:
        seconds = round(time.monotonic() - self._began, 3)
        trace = Trace(status=status, seconds=seconds, operations=self._operations, counters=self._counters)
        session.write("trace", len(session.entries("trace")), trace)

    def _end(self, outcome: str) -> None:
        kind, since = self._current
        at, seconds = round(since - self._began, 3), round(time.monotonic() - since, 3)
        self._operations.append(TracedOperation(kind=kind, at=at, seconds=seconds, outcome=outcome))
        self._counters[f"{kind}s" if kind != "model" else "replies"] += 1


def traces(session: Session) -> list[Trace]:
    return [Trace.model_validate(entry) for entry in session.entries("trace")]

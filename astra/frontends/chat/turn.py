"""The events that report how a request ended, and those that show a stored conversation again."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from astra.agent.plan import is_plan
from astra.agent.requests import as_typed
from astra.base.text import counted, listed
from astra.errors import Status
from astra.events import Event, Notice, Replied, Requested
from astra.frontends.chat.events import CANCELLED, Declined, Failure, Report
from astra.messages import Message, Usage, UserCommand

if TYPE_CHECKING:
    from astra.runtime.run import Run

_MAX_REPLAYED = 3000
_FAILURES = (Status.MODEL_ERROR, Status.SANDBOX_ERROR, Status.STORAGE_ERROR)


class Turn:
    """Measures the time and the steps of one request, in order to report them when it ends."""

    def __init__(self, run: "Run") -> None:
        self._run = run
        self._began, self._steps_before = time.monotonic(), run.session.info.n_steps

    def closing_events(self) -> Iterator[Event]:
        """Yield the events that say how the request ended. An answer to a plain question gets none."""
        from astra.frontends.console.summary import verification_rows

        run, info = self._run, self._run.session.info
        verdict = info.verification if info.verification and info.verification.state != "unchanged" else None
        rows = [row for row in verification_rows(verdict) if row[1]] if verdict else []
        rows += self._git_rows(has_changes=bool(verdict))
        took = f"{counted(info.n_steps - self._steps_before, 'step')} · {time.monotonic() - self._began:.0f} s"
        if run.has_submitted and info.submission:
            yield Replied(info.submission, Usage())
        if run.status == Status.INTERRUPTED:
            yield CANCELLED
        elif run.status == Status.VERIFICATION_FAILED and verdict and verdict.state == "blocked":
            yield Report(f"Not checked. {verdict.detail}", rows, "bad")
        elif run.status.exit_code:
            kind = Failure if run.status in _FAILURES else Report
            yield kind(run.reason, [*rows, ("Next", "The session is intact. Send a message to go on.")], "bad")
        elif info.planned:
            yield Report("The plan is ready. /build carries it out.", tone="good")
        elif rows or run.status == Status.SUBMITTED:
            yield Report(f"Done · {took}", rows, "good")

    def _git_rows(self, *, has_changes: bool) -> Iterator[tuple[str, str]]:
        from astra.base.untrusted.checkout import find_checkout

        session = self._run.session
        if stashes := session.state.sandbox.left_stashes:
            yield "Stash", f"left in the sandbox: {listed(stashes)}: /shell"
        if has_changes and session.header.workspace and find_checkout(Path(session.header.workspace)):
            yield "Land", "commit the changes on a new branch: /land"


def history_events(messages: list[Message], unheard: Sequence[UserCommand] = ()) -> Iterator[Event]:
    """Turn stored messages into the events that were shown when they happened.

    `unheard` are the commands that the user has run since the last message.
    """
    from astra.frontends.console.replay import as_events, user_commands

    if len(messages) > _MAX_REPLAYED:
        yield Notice("Earlier messages are left out. `astra sessions show` has them all.")
    shown, prose = messages[-_MAX_REPLAYED:], ""
    for message, following in zip_longest(shown, shown[1:]):
        for event in [Declined(message.extra.command or "")] if message.extra.declined else as_events([message]):
            if isinstance(event, Replied):
                is_submitted = following and following.extra.submission not in (None, "", event.prose)
                prose = "" if is_submitted and is_plan(event.prose) else event.prose
                yield replace(event, prose=prose)
            else:
                yield Requested(as_typed(event.text)) if isinstance(event, Requested) else event
        # A plan is stored as the model's JSON, and a report may be a command's output. Both are shown as text.
        if (submission := message.extra.submission) and submission != prose:
            yield Replied(submission, Usage())
    yield from user_commands(unheard)

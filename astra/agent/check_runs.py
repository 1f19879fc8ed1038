"""Running a check, in the session's sandbox or in a throwaway one, and never twice on the same files."""

import hashlib
import re
import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from astra.base.callbacks import discard
from astra.base.text import without_colour
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.events import Emit, Notice
from astra.messages import CheckRun, Record, Result
from astra.project.checks.check import Check
from astra.project.checks.extent import Invocation, invocation, without_report_line
from astra.project.checks.failures import MAX_OUTPUT, MAX_SUMMARY, CheckOutcome, outcome_of
from astra.project.checks.reports.python import MAX_REPORT
from astra.sandbox.exec.output import Show, clipped
from astra.storage.trees.changes import between
from astra.workbench.history.timeline import Checkpoint
from astra.workbench.workbench import Workbench

Scratch = Callable[[list[Checkpoint], str, Cancel], AbstractContextManager[Workbench]]
"""Gives a throwaway copy of the sandbox as of some checkpoints, whose workspace is a given tree."""
ShowCheck = Callable[[Check, Cancel, Callable[[Show], Result]], Result | None]

DECLINED = CheckOutcome("blocked", summary="The user declined to run it.")
_ENTRY, _MAX_REMEMBERED = "check", 32
_SURROUNDINGS = {
    *("image", "memory", "cpus", "pids", "disk", "user", "runtime", "long_timeout"),
    *("allow_host", "network", "service", "expose"),
}
_INSTALL = (
    r"\bastra-install\b|\b(?:pip3?|uv|poetry|pdm|p?npm|yarn|bun|bundle|composer|cargo|go|mix|apt-get|apk)\b"
    r"(?: +(?:-\S+(?: +[^-\s]\S*)?|mod)){0,5} +"
    r"(?:i|(?:un)?install|ci|sync|add|fetch|download|get|update|require|deps\.get)\b"
)


class _Remembered(Record):
    key: str
    outcome: CheckOutcome
    is_baseline: bool = False


@dataclass
class CheckRuns:
    """Stores each outcome with the session. It holds until the files, the sandbox's settings or its packages change."""

    workbench: Workbench
    show: ShowCheck
    scratch: Scratch
    emit: Emit
    installs: int = 0
    """How many of the agent's commands may have installed something."""
    saved_output: str | None = None
    """The file in the sandbox that has the last run's output, if its summary leaves some out."""

    def notice(self, command: str) -> None:
        """Forget the outcomes if the agent's command installs packages, as the same files may then pass."""
        if re.search(_INSTALL, command):
            self.installs += 1
            self.workbench.session.write(_ENTRY, 0, *(run for run in self._remembered() if run.is_baseline))

    def here(self, check: Check, files: str, cancel: Cancel) -> CheckOutcome:
        """Run the check in the session's sandbox. `files` is an id of what its workspace holds."""
        key = self._key(check, files)
        if known := self._recall(key, baseline=False):
            return known
        how = invocation(self.workbench.root, check)

        def run(show: Show) -> Result:
            return _execute(self.workbench, how, cancel, lambda text: show(self._plain(text)))

        if (result := self.show(check, cancel, run)) is None:
            return DECLINED
        self._record_for_replay(how.command, result)
        outcome = self._read(self.workbench, check, how, result, cancel)
        is_cut = outcome.state == "failed" and len(result.output) > MAX_SUMMARY // 2
        self.saved_output = self.workbench.save_output(self._plain(result.output), cancel) if is_cut else None
        # A blocked check did not run, and may once the user has mended its sandbox.
        return outcome if outcome.state == "blocked" else self._remember(_Remembered(key=key, outcome=outcome))

    def apart(
        self, check: Check, checkpoints: list[Checkpoint], tree: str, cancel: Cancel, *, why: str, baseline: bool
    ) -> CheckOutcome | None:
        """Run the check on `tree` in a throwaway copy of the sandbox. Return None if that fails."""
        key = self._key(check, tree)
        if known := self._recall(key, baseline=baseline):
            return known
        self.emit(Notice(why, "progress"))
        changed = between(self.workbench.timeline.trees, checkpoints[-1].after, tree)
        with suppress(SandboxError), self.scratch(checkpoints, tree, cancel) as workbench:
            # The copy has what was built from other files, which a build tool must see as out of date.
            if paths := [f"./{change.path}" for change in changed if change.after and change.after.is_file]:
                workbench.execute(f'for file in {shlex.join(paths)}; do touch -c "$file"; done', None, cancel)
            workbench.describe(cancel)
            how = invocation(workbench.root, check)
            outcome = self._read(workbench, check, how, _execute(workbench, how, cancel, discard), cancel)
            return self._remember(_Remembered(key=key, outcome=outcome, is_baseline=baseline))
        return None

    def _read(self, where: Workbench, check: Check, how: Invocation, result: Result, cancel: Cancel) -> CheckOutcome:
        cancel.check()
        xml = ""
        if how.report and result.returncode >= 0:
            with suppress(SandboxError):
                take = f"[ -f {how.report} ] && head -c {MAX_REPORT + 1} {how.report}; rm -f {how.report}"
                xml = self.workbench.session.redact(where.ask(take, cancel))
        return outcome_of(check, Result(self._plain(result.output), result.returncode, result.exception), xml)

    def _plain(self, output: str) -> str:
        """Taking out a colour can join the two halves of a secret, so the text is redacted again."""
        return self.workbench.session.redact(without_report_line(without_colour(output)))

    def _record_for_replay(self, command: str, result: Result) -> None:
        """Store the run in the last message's `extra`, which the model is never sent."""
        session = self.workbench.session
        output, last = clipped(result.output, self.workbench.settings.max_output), session.messages[-1]
        ran = CheckRun(command=command, returncode=result.returncode, output=output)
        extra = last.extra.model_copy(update={"checks": [*(last.extra.checks or ()), ran]})
        session.replace_last(last.model_copy(update={"extra": extra}))

    def _key(self, check: Check, files: str) -> str:
        settings, sandbox = self.workbench.settings, self.workbench.session.state.sandbox
        surroundings = (settings.model_dump_json(include=_SURROUNDINGS), settings.variables(), sandbox.setup)
        return hashlib.sha256(ascii((check.command, files, surroundings)).encode()).hexdigest()

    def _remembered(self) -> list[_Remembered]:
        return [_Remembered.model_validate(entry) for entry in self.workbench.session.entries(_ENTRY)]

    def _recall(self, key: str, *, baseline: bool) -> CheckOutcome | None:
        """A baseline ran without what the agent has installed since, so it says nothing of the sandbox as it is."""
        runs = (run for run in reversed(self._remembered()) if run.key == key and (baseline or not run.is_baseline))
        return next((run.outcome for run in runs), None)

    def _remember(self, run: _Remembered) -> CheckOutcome:
        session = self.workbench.session
        session.write(_ENTRY, len(session.entries(_ENTRY)) % _MAX_REMEMBERED, run)
        return run.outcome


def _execute(workbench: Workbench, how: Invocation, cancel: Cancel, show: Show) -> Result:
    return workbench.execute(how.command, workbench.settings.long_timeout or None, cancel, show, MAX_OUTPUT, "tool")

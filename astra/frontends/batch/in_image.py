"""A task whose repository is in the image, as a SWE-bench instance's is. It has no map, and only a named check."""

from collections.abc import Iterable

from astra.agent.task import Task
from astra.cancel import Cancel
from astra.info import Verification
from astra.project.checks.failures import read_outcome
from astra.project.map.context import RepoContext


class ImageTask(Task):
    """Only a check that was named applies. A benchmark's projects have suites that take hours, and its own judge."""

    def review(self, report: str, cancel: Cancel) -> str | None:
        return self.settle(self._verdict(cancel))

    def why_not(self, verdict: Verification) -> str:
        return f"`{verdict.check}` did not pass: it {verdict.state}."

    def _verdict(self, cancel: Cancel) -> Verification:
        if not self.workbench.patch():
            return Verification(state="unchanged")
        checks = [] if self.workbench.settings.no_verify else self.checks
        if not checks or not (ran := self.run_check(check := checks[0], cancel)):
            return Verification(state="unchecked")
        cancel.check()
        outcome = read_outcome(check, ran.returncode, ran.output)
        detail = f"{ran.exception}\n{outcome.summary}".strip() or None
        return Verification(state=outcome.state, check=check.label, detail=detail, failures=list(outcome.failing))


class NoRepoContext(RepoContext):
    def __init__(self) -> None:
        pass

    def briefing(self, task: str) -> str:
        return ""

    def instructions_for(self, command: str, changed: Iterable[str]) -> str:
        return ""

    def refresh(self, changed: Iterable[str]) -> None:
        pass

    def restore(self, texts: Iterable[str]) -> None:
        pass

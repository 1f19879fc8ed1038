"""Support for a task whose repository is inside the image, as in SWE-bench. The host cannot read it to make a map."""

from collections.abc import Iterable

from astra.agent.task import Task
from astra.cancel import Cancel
from astra.info import Verification
from astra.project.checks.failures import read_outcome
from astra.project.map.context import RepoContext


class ImageTask(Task):
    """A task that runs a check only if one was named.

    Benchmark projects can take hours to test, and are graded later.
    """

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
    """Tells the model nothing about the repository."""

    def __init__(self) -> None:
        pass

    def briefing(self, task: str) -> str:
        return ""

    def instructions_for(self, command: str, changed: Iterable[str]) -> str:
        return ""

    def changed_instructions(self) -> str:
        return ""

    def refresh(self, changed: Iterable[str]) -> None:
        pass

    def restore(self, texts: Iterable[str]) -> None:
        pass

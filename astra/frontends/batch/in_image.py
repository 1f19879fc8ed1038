"""Support for a task whose repository is inside the image, as in SWE-bench. The host cannot read it to make a map."""

import hashlib
from collections.abc import Iterable

from astra.agent.task import Task
from astra.cancel import Cancel
from astra.info import Verification
from astra.project.map.context import RepoContext


class ImageTask(Task):
    """A task that runs a check only if one was named.

    Benchmark projects can take hours to test, and are graded later.
    """

    def review(self, report: str, cancel: Cancel) -> str | None:
        patch = self.workbench.patch()
        files = hashlib.sha256(patch).hexdigest()
        verdict = self._verdict(files, cancel) if patch else Verification(state="unchanged")
        return self.reviewer.settle(verdict, files)

    def _verdict(self, files: str, cancel: Cancel) -> Verification:
        if self.workbench.settings.no_verify or not self.checks:
            return Verification(state="unchecked")
        outcome = self._runs.here(check := self.checks[0], files, cancel)
        detail = outcome.summary or None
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

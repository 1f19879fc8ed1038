"""Judging a patch by how the code behaves.

A probe calls the patched code and prints what it gets. The right answers never leave the host, and no test runner or
exit code is believed, so the only way to pass is to give those answers.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from astra.api import open_sandbox
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.frontends.evals.cases import LANGUAGES, Case, write_files
from astra.frontends.evals.scratch import scratch
from astra.messages import Result
from astra.runtime.manual import ManualSession

_SECONDS = 60


class Grade(NamedTuple):
    right: int
    total: int

    @property
    def passed(self) -> bool:
        return self.right == self.total

    def __str__(self) -> str:
        return f"{self.right} of {self.total} hidden checks passed"


@dataclass
class Grader:
    _sandbox: ManualSession
    _folder: Path
    _cancel: Cancel
    _graded: int = 0

    def grade(self, case: Case, patch: bytes = b"") -> Grade:
        """Run the hidden checks on the patched case.

        A patch that cannot be judged raises, instead of counting as wrong.
        """
        self._graded += 1
        language, name = LANGUAGES[case.language], str(self._graded)
        write_files(self._folder / name, {language.probe: _probe(case), "patch": patch})
        write_files(self._folder / name / "repo", case.files)
        if patch and (applied := self._run(f"cd {name}/repo && GIT_DIR=/dev/null git apply ../patch")).returncode:
            raise SandboxError(f"The patch could not be applied for grading: {applied.output.strip()[:300]}")
        # The probe writes its answers to descriptor 3, so that the patched code's own output cannot mix with them.
        answers = self._run(f"cd {name}/repo && {{ {language.command}; }} 3>&1 >/dev/null 2>&1")
        pairs = zip(answers.output.split("\n"), case.checks, strict=False)
        return Grade(sum(given == wanted for given, (_, wanted) in pairs), len(case.checks))

    def _run(self, command: str) -> Result:
        restarts = self._sandbox.workbench.restarts
        result = self._sandbox.run(command, _SECONDS)
        self._cancel.check()
        if self._sandbox.workbench.restarts != restarts:
            raise SandboxError(f"The grader's container failed. {result.exception}")
        return result


@contextmanager
def fresh_grader(settings: Mapping[str, Any], cancel: Cancel) -> Iterator[Grader]:
    """Open a grader in a new container, which no agent has touched."""
    with scratch() as temporary, open_sandbox(temporary.workspace, cancel=cancel, **settings) as sandbox:
        temporary.sessions.add(sandbox.session.id)
        sandbox.session.state.scratch = True  # A scratch session gets no snapshot when it closes.
        yield Grader(sandbox, temporary.workspace, cancel)


def _probe(case: Case) -> str:
    template = Template((Path(__file__).parent / "probes" / f"{case.language}.txt").read_text("utf-8"))
    checks = (LANGUAGES[case.language].check.format(expression) for expression, _ in case.checks)
    return template.substitute(setup=case.setup, checks="\n".join(checks))

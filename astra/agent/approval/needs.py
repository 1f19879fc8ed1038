"""What a command still needs the user for, given the rules, the edits that are allowed and the sandbox as it is."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from astra.agent.approval.rules import allows, rule_for
from astra.agent.approval.steps import Step, Write
from astra.cancel import Cancel
from astra.errors import SandboxError
from astra.workbench.workbench import Workbench


@dataclass
class Needs:
    """`steps` is None for a command that is not understood, which nothing but the user can allow."""

    steps: Sequence[Step] | None
    rules: Collection[str]
    workbench: Workbench
    cancel: Cancel

    def __post_init__(self) -> None:
        # Through a link, an edit would land in a file that the user was not shown.
        if any(_is_linked(self.workbench.root, path) for step in self.steps or () for path in step.paths):
            self.steps = None
        self._open = [step for step in self.steps or () if not any(allows(rule, step.words) for rule in self.rules)]
        self._commands = [step for step in self._open if step.programs is None]

    @property
    def edits(self) -> list[Step]:
        return [step for step in self._open if step.is_edit]

    @property
    def at_most_edits(self) -> bool:
        """Whether each part reads, edits or has a rule."""
        return self.steps is not None and not self._commands and self._are_programs_standard

    @property
    def is_in_doubt(self) -> bool:
        """Whether it would only read or edit, if its programs were the system's own."""
        return self.steps is not None and not self._commands and not self._are_programs_standard

    @property
    def writes(self) -> list[Write]:
        """The writes, if a diff of them tells the user all that the command can do."""
        steps = self.steps or ()
        writes = [step.write for step in steps if step.write]
        # If the second write to a file were skipped, the file would keep a text that the diff never showed.
        is_unsure = len({write.path for write in writes}) < len(writes) and any(step.is_conditional for step in steps)
        runs_more = any(step.programs is None for step in steps)
        return writes if self.at_most_edits and not (is_unsure or runs_more) else []

    @property
    def missing_rules(self) -> list[str]:
        """The rules that would allow its commands, or none if any of them can have no rule."""
        doubted = [step for step in self._open if "git" in (step.programs or ())] if self.is_in_doubt else []
        rules = [rule_for(step.words) for step in self._commands or doubted]
        return list(dict.fromkeys(filter(None, rules))) if all(rules) else []

    @cached_property
    def _are_programs_standard(self) -> bool:
        """The sandbox is asked afresh for each command, since an earlier one may have changed what a name means."""
        if not (programs := {program for step in self._open for program in step.programs or ()}):
            return True
        script = Path(__file__).with_name("check-programs.sh").read_text()
        try:
            answer = self.workbench.ask(f"set -- {shlex.join(programs)}\neval {shlex.quote(script)}", self.cancel)
        except SandboxError:
            return False
        return answer == "standard\n"


def _is_linked(root: Path, path: str) -> bool:
    return os.path.realpath(root / path) != str(root.resolve() / path)
